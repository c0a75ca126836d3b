"""Loading and validating a user's serialized albumentations pipeline."""

import inspect
import json
import re
import warnings
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from pettrack_train.data.photometric import create_downscale, import_albumentations
from pettrack_train.errors import PetTrackError

MAX_PIPELINE_BYTES = 2**20
_MAX_YAML_NODES = 100_000  # with aliases expanded
_MAX_TRANSFORMS = 1000
_CONTAINER_TRANSFORMS = ("Compose", "OneOf", "SomeOf", "Sequential", "RandomOrder")
_CLASS_KEY = "__class_fullname__"
# The pixel-level transforms whose arguments can displace the image.
_RESAMPLING_TRANSFORMS = re.compile(r"\w*Blur|Defocus|ChromaticAberration")
_MAX_SHIFT_PIXELS = 1.25
_SHIFT_TRIAL_COUNT = 9


def read_pipeline(path: Path, size: int) -> Any:
    """Load a JSON or YAML file written by ``albumentations.save``, for views of ``size`` pixels.

    A transform that moves the image is rejected, because the labels would not move with it.
    """
    try:
        if path.stat().st_size > MAX_PIPELINE_BYTES:
            raise ValueError(f"it exceeds the limit of {MAX_PIPELINE_BYTES // 2**20} MiB")
        text = path.read_text("utf-8-sig")
        # PyYAML would parse a JSON number such as 1e-06 as a string.
        content = json.loads(text) if text.lstrip().startswith("{") else _parse_yaml(text)
        if not isinstance(content, dict) or "transform" not in content:
            raise ValueError("it lacks the key 'transform' that albumentations.save writes")
        with warnings.catch_warnings(action="error", category=UserWarning):
            transform = _build_transform(content["transform"], size, [])
            return import_albumentations().Compose([transform])
    except OSError as error:
        raise PetTrackError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())[:300]
        raise PetTrackError(f"cannot use the pipeline {path}: {cause}") from error


def _parse_yaml(text: str) -> Any:
    """Parse ``text``, unless its aliases expand to more than ``_MAX_YAML_NODES`` nodes."""
    pending, node_count = [yaml.compose(text, yaml.SafeLoader)], 0
    while pending:
        node = pending.pop()
        if isinstance(node, yaml.CollectionNode):
            is_mapping = isinstance(node, yaml.MappingNode)
            children = [item for pair in node.value for item in pair] if is_mapping else node.value
            pending += children
            node_count += len(children)
        if node_count > _MAX_YAML_NODES:
            raise ValueError(f"it expands to over {_MAX_YAML_NODES:,} values")
    return yaml.safe_load(text)


def _build_transform(entry: Any, size: int, built_names: list[str]) -> Any:
    """Build a serialized transform recursively. ``built_names`` accumulates the class names."""
    if not isinstance(entry, dict) or not isinstance(entry.get(_CLASS_KEY), str):
        raise ValueError(f"each transform needs its class name under {_CLASS_KEY}")
    name = entry[_CLASS_KEY].rpartition(".")[2]
    built_names.append(name)
    if len(built_names) > _MAX_TRANSFORMS:
        raise ValueError(f"it has over {_MAX_TRANSFORMS:,} transforms")
    library = import_albumentations()
    transform_class: Any = getattr(library, name, None)
    options = {key: value for key, value in entry.items() if key != _CLASS_KEY}
    probability = options.get("p", 1)
    if not isinstance(probability, int | float) or not 0 <= probability <= 1:
        raise ValueError(f"{name}: p must be a number in [0, 1], got {probability!r}")
    is_container = name in _CONTAINER_TRANSFORMS
    if is_container:
        children = options.get("transforms") or []
        if not isinstance(children, list):
            raise ValueError(f"{name}: transforms must be a list, got {children!r}")
        options = {key: options[key] for key in ("p", "n", "replace") if key in options}
        options["transforms"] = [_build_transform(child, size, built_names) for child in children]
    elif not (
        isinstance(transform_class, type) and issubclass(transform_class, library.BasicTransform)
    ):
        raise ValueError(f"albumentations has no transform {name}")
    elif not issubclass(transform_class, library.ImageOnlyTransform):
        raise ValueError(
            f"{name} is not a pixel-level transform; PetTrack augments geometry itself"
        )
    test_image = np.random.default_rng(0).integers(256, size=(size, size, 3), dtype=np.uint8)
    try:
        transform = (
            transform_class(**options)
            if is_container
            else _create_transform(transform_class, options, size)
        )
        result = transform(image=test_image, force_apply=True)["image"]
        if (result.shape, result.dtype) != (test_image.shape, test_image.dtype):
            raise ValueError("it does not return a uint8 RGB image")
        shift = measure_shift(transform, size) if _RESAMPLING_TRANSFORMS.fullmatch(name) else 0
    except Exception as error:  # transforms raise many types for invalid arguments
        raise ValueError(f"{name}: {error}") from error
    if shift > _MAX_SHIFT_PIXELS:
        raise ValueError(f"{name} moves the image by {shift:.1f} of {size} px, and not its labels")
    return transform


def _create_transform(transform_class: Any, options: dict[str, Any], size: int) -> Any:
    """Call ``transform_class`` with its serialized ``options``, and center its resampling."""
    if transform_class.__name__ == "MotionBlur":
        options = options | {"allow_shifted": False, "direction_range": (0, 0)}
    parameters = inspect.signature(transform_class.__init__).parameters
    transform = transform_class(**{key: options[key] for key in options if key in parameters})
    # albumentations also serializes the derived arguments of base classes.
    if unknown := [
        key for key in options if key not in {*parameters, *transform.to_dict_private()}
    ]:
        raise ValueError(f"it has no argument {unknown[0]}")
    if transform_class.__name__ == "Downscale":
        # INTER_NEAREST samples the top left of each block, and INTER_NEAREST_EXACT its center.
        interpolation = {
            step: cv2.INTER_NEAREST_EXACT if mode == cv2.INTER_NEAREST else mode
            for step, mode in transform.interpolation_pair.items()
        }
        low, high = transform.scale_range
        return create_downscale(size, (low * size, high * size), interpolation, transform.p)
    return transform


def measure_shift(transform: Any, size: int) -> float:
    """Estimate by how many pixels ``transform`` displaces the content of an image.

    Each trial transforms an image with and without four markers under one seed. The difference
    has a centroid in each quadrant, which locates a marker.
    """
    half, radius, shifts = size // 2, max(2, size // 24), []
    for seed in range(_SHIFT_TRIAL_COUNT):
        rng = np.random.default_rng(seed)
        center = half // 2 + rng.integers(-2, 3, 2)
        marker = np.zeros((size, size, 1), bool)
        for x, y in center + half * np.array([(0, 0), (0, 1), (1, 0), (1, 1)]):
            marker[y - radius : y + radius + 1, x - radius : x + radius + 1] = True
        background = np.full((size, size, 3), 64, np.uint8)
        outputs = []
        for image in (background, np.where(marker, np.uint8(224), background)):
            transform.set_random_seed(seed)
            outputs.append(transform(image=image, force_apply=True)["image"])
        difference = cv2.absdiff(*outputs).mean(axis=2)[: 2 * half, : 2 * half]
        distances = []
        for quadrant in difference.reshape(2, half, 2, half).swapaxes(1, 2).reshape(4, half, half):
            weights = np.abs(quadrant - np.median(quadrant))
            moments = cv2.moments(np.maximum(weights - 0.3 * weights.max(), 0))
            if moments["m00"]:
                centroid = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
                distances.append(np.linalg.norm(centroid - center))
        # The median ignores the random displacement of single pixels.
        shifts.append(np.median(distances) if distances else 0)
    return float(np.percentile(shifts, 75))
