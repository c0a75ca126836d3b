"""Pretrained weights, from a pinned revision on the Hugging Face Hub or from a local path."""

import hashlib
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from pettrack_train.core.paths import StrPath
from pettrack_train.core.progress import ProgressBar
from pettrack_train.errors import PetTrackError

DINOV2 = {size: f"timm/vit_{size}_patch14_dinov2.lvd142m" for size in ("small", "base")}
DETR = "facebook/detr-resnet-50"
# VGG-19 is not pinned, because a run stores all of its weights.
REVISIONS = {
    DINOV2["small"]: "4610ca143709d58a633b6397a74412c2c3842454",
    DINOV2["base"]: "4685c99dabffe5affac90bd99dbffd25801ae58d",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    DETR: "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
}
_WEIGHTS_SHA256 = {
    DINOV2["small"]: "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
    DINOV2["base"]: "55cbb5d887b336d430e649c277b85a1429e724871f9d02ac16203235886d8c7b",
    "timm/resnet50.a1_in1k": "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    DETR: "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
}
_WEIGHTS_FILE = "model.safetensors"
_MAX_TIMEOUT_SECONDS = 86_400
# Key prefixes of the transformers checkpoint, and their equivalents in ``networks.detr``.
_DETR_KEY_PREFIXES = {
    "model.backbone.conv_encoder.model.": "resnet.",
    "model.encoder.layers.": "encoder.",
    "model.decoder.layers.": "decoder.",
    "model.decoder.layernorm.": "norm.",
    "model.input_projection.": "embed.",
    "model.query_position_embeddings.weight": "queries",
    "class_labels_classifier.": "classes.",
    "bbox_predictor.layers.": "box.",
}


def load_pretrained_weights(
    repository: str, source: StrPath | None, framework: str = "pt"
) -> dict[str, Any]:
    """Load a state dict without executing code from the file.

    Args:
        repository: The model's name on the hub.
        source: A weights file, or a directory with ``model.safetensors``. None uses the hub.
        framework: ``pt`` for torch tensors, or ``np`` for NumPy arrays.
    """
    path = _resolve_weights_file(repository, source or _download_weights(repository))
    try:
        if path.suffix in (".pth", ".pt", ".bin"):
            return _load_torch_checkpoint(path, framework)
        with safe_open(path, framework) as file:
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (
        OSError,
        RuntimeError,
        EOFError,
        TypeError,
        SafetensorError,
        pickle.UnpicklingError,
    ) as error:
        raise PetTrackError(f"{path} is not a valid weights file") from error


def load_detr_weights(source: StrPath | None) -> dict[str, np.ndarray]:
    """Load DETR's weights from ``source`` or the hub, with the keys of ``networks.detr``."""
    weights = {}
    for name, array in load_pretrained_weights(DETR, source, framework="np").items():
        prefix = next(filter(name.startswith, _DETR_KEY_PREFIXES), "")
        weights[_DETR_KEY_PREFIXES.get(prefix, "") + name.removeprefix(prefix)] = array
    return weights


def get_weights_version(repository: str, source: StrPath | None) -> str:
    """Return the pinned revision, or the SHA-256 of ``source``, without a network request."""
    if not source:
        return REVISIONS[repository]
    return _compute_sha256(_resolve_weights_file(repository, source))


def compute_weights_fingerprint(weights: Mapping[str, Any]) -> str:
    """Return a short hash of arrays or tensors that is independent of their file format."""
    digest = hashlib.sha256()
    for _, values in sorted(weights.items()):
        array = values if isinstance(values, np.ndarray) else values.float().cpu().numpy()
        digest.update(np.ascontiguousarray(array, np.float32).data)
    return digest.hexdigest()[:16]


def validate_backbone(actual: str, expected: str | None, source: StrPath | None) -> None:
    """Raise if the fingerprint ``actual`` of ``source`` differs from a recorded ``expected``."""
    if expected not in (None, actual):
        raise PetTrackError(
            f"this model was trained on another backbone than {source or 'the hub default'}; "
            "pass the original weights with --backbone"
        )


def create_mismatch_error(repository: str, source: StrPath | None) -> PetTrackError:
    """Return the error for a ``source`` with other keys or shapes than ``repository``."""
    return PetTrackError(f"{source} does not contain the weights of {repository}")


def _get_option_name(repository: str) -> str:
    """Return the name of the command-line option that replaces ``repository``."""
    return "detector" if repository == DETR else "backbone"


def _resolve_weights_file(repository: str, source: StrPath) -> Path:
    path = Path(source, _WEIGHTS_FILE) if Path(source).is_dir() else Path(source)
    if not path.is_file():
        raise PetTrackError(f"no {_get_option_name(repository)} weights at {path}")
    return path


def _load_torch_checkpoint(path: Path, framework: str) -> dict[str, Any]:
    import torch  # optional: only pickled checkpoints require it

    weights = dict(torch.load(path, map_location="cpu", weights_only=True))
    if framework == "pt":
        return weights
    return {name: tensor.float().numpy() for name, tensor in weights.items()}


def _compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_intact(repository: str, path: Path) -> bool:
    """Compare a hub file with its pinned SHA-256, or else with the one that names its blob."""
    expected = _WEIGHTS_SHA256.get(repository, path.resolve().name)
    return expected in (_WEIGHTS_FILE, _compute_sha256(path))


def _download_weights(repository: str) -> str:
    """Return the path of verified weights, with no network request if they are cached."""
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache  # slow

    revision = REVISIONS.get(repository)
    cached_path = try_to_load_from_cache(repository, _WEIGHTS_FILE, revision=revision)
    is_cached = isinstance(cached_path, str)
    if is_cached and _is_intact(repository, Path(str(cached_path))):
        return str(cached_path)
    constants.HF_HUB_DISABLE_TELEMETRY = True  # the library may have been imported before this one
    # httpcore2 passes this timeout to epoll, which overflows above 24 days.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    damage = f"{cached_path} is damaged, and PetTrack " if is_cached else ""
    remedy = f"download its {_WEIGHTS_FILE} and pass that with --{_get_option_name(repository)}"
    try:
        path = hf_hub_download(
            repository,
            _WEIGHTS_FILE,
            revision=revision,
            force_download=is_cached,
            tqdm_class=ProgressBar,
        )
    except Exception as error:  # the errors of its HTTP and Xet clients share no base class
        raise PetTrackError(
            f"{damage}cannot download {repository} from the model hub ({type(error).__name__}); "
            f"{remedy}"
        ) from error
    if not _is_intact(repository, Path(path)):
        raise PetTrackError(f"the download of {repository} has a wrong checksum; {remedy}")
    return path
