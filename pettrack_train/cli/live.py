"""``pettrack live``."""

import errno
import os
import signal
import sys
from contextlib import ExitStack, closing, redirect_stdout, suppress
from typing import TYPE_CHECKING, Any, TextIO

import click

from pettrack_train.cli import options, videos

if TYPE_CHECKING:
    from pettrack_train.pipelines.live import LiveSession


def _print_statistics(session: LiveSession) -> None:
    latency = session.latency
    if latency.frames:
        click.echo(
            f"Tracked {latency.frames:,} frames and dropped {latency.dropped:,}. "
            f"Latency from frame to pose: median {1000 * latency.median:.0f} ms, "
            f"99th percentile {1000 * latency.p99:.0f} ms.",
            err=True,
        )
    if corrupt_count := session.source.corrupt_frame_count:
        click.echo(f"{corrupt_count:,} frames could not be decoded.", err=True)


def _discard_output(output: TextIO) -> None:
    """Redirect a closed pipe to the null device, so that flushing it at exit does not fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), output.fileno())


@click.command()
@click.argument("source")
@options.model
@videos.animals
@videos.focal
@options.withers_height
@click.option("--window", is_flag=True, help="Display the frames with their skeletons.")
@click.option(
    "--timeout",
    type=float,
    default=10.0,
    metavar="SECONDS",
    help="Fail if a camera or stream sends no frame for this long. Default: 10.",
)
@videos.runtime
@options.device
@options.backbone
def live(source: str, window: bool, **arguments: Any) -> None:
    """Track a camera (0, 1, ...), a stream URL or a file in real time, and print JSON lines."""
    # With hardware transforms, some webcams take minutes to open on Windows. OpenCV reads this
    # variable when it is imported.
    os.environ.setdefault("OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS", "0")
    from pettrack_train.pipelines.live import live
    from pettrack_train.tracking.live.window import PreviewWindow

    output = sys.stdout
    # Ctrl-C and SIGTERM are the normal ways to end a run on a camera.
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, previous_handler)
        stack.enter_context(redirect_stdout(sys.stderr))
        preview = stack.enter_context(closing(PreviewWindow())) if window else None
        session = stack.enter_context(live(source, **arguments))
        stack.callback(_print_statistics, session)
        for line_index, frame in enumerate(session):
            keypoint_names = () if line_index else session.skeleton.keypoint_names
            try:
                print(frame.to_json(keypoint_names), file=output, flush=True)
            except OSError as error:
                # Windows reports a closed pipe as EINVAL.
                if error.errno not in (errno.EPIPE, errno.EINVAL):
                    raise
                _discard_output(output)
                return
            if preview:
                preview.show_frame(frame, session.skeleton)
                if not preview.is_open:
                    return
