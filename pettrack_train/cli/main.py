"""The ``pettrack`` command."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from pettrack_train.cli import (
    adapt,
    bench,
    datasets,
    gait,
    generate,
    horse_clips,
    horses,
    live,
    models,
    relabel,
    retarget,
    training,
    videos,
)
from pettrack_train.core.source_names import redact_arguments
from pettrack_train.errors import PetTrackError, format_install_hint

logger = logging.getLogger(__name__)

_MODULES_BY_EXTRA = {
    "run": "av certifi cv2 huggingface_hub jinja2 loky matplotlib onnxruntime psutil safetensors "
    "scipy sleap_io threadpoolctl",
    "train": "albumentations lightning onnx pycocotools tensorboard timm torch torchvision xarray",
    "dlc": "pandas tables",
}
EXTRA_OF_MODULE = {
    module: extra for extra, modules in _MODULES_BY_EXTRA.items() for module in modules.split()
}
# These commands need the whole "train" extra, whichever module fails to import first.
_TORCH_COMMANDS = ("demo", "train", "adapt", "prepare", "experiment", "export-model")


class ConsoleHandler(logging.Handler):
    """Print INFO records to standard output, and all other records to standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        # format_filename escapes file names that are not valid Unicode.
        click.echo(click.format_filename(self.format(record)), err=record.levelno != logging.INFO)


class ErrorReportingGroup(click.Group):
    """A command group that reports invalid input, I/O errors and missing extras in one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the command names in registration order."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        arguments = list(ctx.args)
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            usage_message = redact_arguments(error.format_message(), arguments)
            if usage_message == error.format_message():
                raise
            raise click.UsageError(usage_message, error.ctx) from None
        except BrokenPipeError:
            raise  # click exits silently when the reader of standard output has closed it.
        except (PetTrackError, ImportError, OSError) as error:
            message = _format_error(error, ctx.invoked_subcommand)
            if message is None:
                raise
            logger.debug("The command failed:", exc_info=True)
            raise click.ClickException(redact_arguments(message, arguments)) from error


def _format_error(error: Exception, command_name: str | None) -> str | None:
    """Return a one-line message for ``error``, or None if it indicates a bug."""
    if isinstance(error, ModuleNotFoundError):
        module = (error.name or "").partition(".")[0]
        if module not in EXTRA_OF_MODULE:
            return None
        extra = "train" if command_name in _TORCH_COMMANDS else EXTRA_OF_MODULE[module]
        return (
            f"this command needs {module}, which comes with PetTrack's '{extra}' extra: "
            f"{format_install_hint(extra)}"
        )
    if isinstance(error, ImportError):
        if "DLL load failed" not in str(error):
            return None
        return f"{error}; install the Microsoft Visual C++ Redistributable"
    if isinstance(error, OSError):
        prefix = f"{error.filename}: " if error.filename else ""
        return f"{prefix}{error.strerror or error}"
    return str(error)


@contextmanager
def _log_to_console(level: int) -> Iterator[None]:
    """Print the package's log records of ``level`` and above until the block exits."""
    package_logger = logging.getLogger("pettrack_train")
    handler = ConsoleHandler()
    previous_level = package_logger.level
    package_logger.addHandler(handler)
    package_logger.setLevel(level)
    try:
        yield
    finally:
        package_logger.setLevel(previous_level)
        package_logger.removeHandler(handler)


@click.group(
    cls=ErrorReportingGroup,
    context_settings={"help_option_names": ["-h", "--help"]},
    commands=[
        training.demo,
        generate.generate,
        generate.script_path,
        generate.assets,
        generate.install_blender,
        bench.bench,
        datasets.inspect,
        datasets.export,
        training.train,
        models.predict,
        models.evaluate,
        adapt.adapt,
        videos.track,
        gait.gait,
        live.live,
        relabel.relabel,
        retarget.retarget,
        videos.augment,
        horses.horse,
        horse_clips.prepare,
        horse_clips.evaluate_horse,
        horse_clips.experiment,
        models.export_model,
    ],
)
@click.version_option(package_name="pettrack")
@click.option("--debug", is_flag=True, help="Print the debug log and tracebacks to standard error.")
@click.pass_context
def main(context: click.Context, debug: bool) -> None:
    """Render labelled animals, train pose networks on them, and run those on photos and video."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected output can have a legacy encoding that lacks the characters of a file name.
        sys.stdout.reconfigure(errors="backslashreplace")
    context.with_resource(_log_to_console(logging.DEBUG if debug else logging.INFO))
