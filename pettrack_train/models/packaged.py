"""Locate model directories and their files, and add a trained run to the packaged models."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from pettrack_train.core.paths import StrPath
from pettrack_train.errors import PetTrackError
from pettrack_train.io.atomic import compute_digest, write_atomically
from pettrack_train.io.migrations.models import find_equivalent_model
from pettrack_train.io.output import create_output_directory
from pettrack_train.models.description import DESCRIPTION_FILE, ModelDescription
from pettrack_train.models.graph_template import GRAPH_FILES
from pettrack_train.models.presets import NETWORK_SETTINGS
from pettrack_train.models.weight_files import find_weight_file

WEIGHTS_DIRECTORY = Path(__file__).parents[1] / "weights"
DETR_GRAPH_PATH = WEIGHTS_DIRECTORY / "detr" / GRAPH_FILES["onnx"]
DEFAULT_IMAGE_MODEL = "accurate"
DEFAULT_VIDEO_MODEL = "fast"


def list_packaged_models() -> dict[str, Path]:
    """Return the directory of each packaged pose model, by name."""
    descriptions = sorted(WEIGHTS_DIRECTORY.glob(f"*/{DESCRIPTION_FILE}"))
    return {path.parent.name: path.parent for path in descriptions}


def find_model(model: StrPath | None, default: str = DEFAULT_IMAGE_MODEL) -> Path:
    """Resolve ``model`` as a directory, then as a packaged model's name. None is ``default``."""
    if model is None:
        return WEIGHTS_DIRECTORY / default
    if Path(model).is_dir():
        return Path(model)
    packaged = list_packaged_models()
    if str(model) not in packaged:
        raise PetTrackError(
            f"{model} is not a trained model: no such directory; "
            f"packaged models: {', '.join(packaged)}"
        )
    return packaged[str(model)]


def find_graph_file(model: ModelDescription, directory: Path, runtime: str) -> Path | None:
    """Return the ONNX graph of the model in ``directory`` for ``int8`` or ``onnx``, or None."""
    name = GRAPH_FILES[runtime]
    if (directory / name).is_file():
        return directory / name
    candidates = {
        path.parent: ModelDescription.load(path.parent).to_dict()
        for path in WEIGHTS_DIRECTORY.glob(f"*/{name}")
        if path != DETR_GRAPH_PATH
    }
    equivalent = find_equivalent_model(model.to_dict(), candidates, NETWORK_SETTINGS)
    return equivalent and equivalent / name


def find_body_files(directory: Path) -> dict[str, Path]:
    """Return a model's body model files by name, or the packaged ones if it has none."""
    parent = directory if (directory / "bodies").is_dir() else WEIGHTS_DIRECTORY
    return {path.stem: path for path in sorted(parent.glob("bodies/*.npz"))}


def compute_model_fingerprint(directory: Path) -> str:
    """Return a short hash of the trained weights in a model directory."""
    paths = _find_weight_files(directory)
    return compute_digest([hashlib.sha256(path.read_bytes()).hexdigest() for path in paths])


def copy_files(paths: Iterable[Path], directory: Path) -> None:
    """Copy each of ``paths`` into ``directory`` atomically."""
    for path in paths:
        write_atomically(directory / path.name, path.read_bytes())


def copy_model(source: Path, destination: Path) -> None:
    """Copy the weights, graphs and description, but no checkpoints, logs or body models."""
    graphs = filter(Path.exists, (source / name for name in GRAPH_FILES.values()))
    copy_files([*_find_weight_files(source), *graphs, source / DESCRIPTION_FILE], destination)


def pack_model(run: StrPath, name: str) -> Path:
    """Copy the run directory ``run`` to a new packaged model ``name``, and return its directory."""
    with create_output_directory(WEIGHTS_DIRECTORY / name) as staging_directory:
        copy_model(Path(run), staging_directory)
        copy_files(find_body_files(Path(run)).values(), WEIGHTS_DIRECTORY / "bodies")
    return WEIGHTS_DIRECTORY / name


def _find_weight_files(directory: Path) -> list[Path]:
    stages = ModelDescription.load(directory).weight_stages
    return [find_weight_file(directory, stage) for stage in stages]
