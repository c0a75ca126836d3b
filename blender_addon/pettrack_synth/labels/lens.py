"""Convert a sample of a pinhole camera to that of the distorting camera that it stands for."""

from dataclasses import replace

import numpy as np

from ..render.lens import LensMap
from ..scene.types import Camera
from .sample import AnimalLabels, Sample
from .schema import compute_bbox
from .visibility import OUTSIDE


def _distort_flow(flow: np.ndarray, lens: LensMap, camera: Camera) -> np.ndarray:
    """Convert ``flow`` (H, W, 2), which is in pinhole pixels, to pixels of ``camera``."""
    is_moving = flow.any(-1)
    starts, to_ray = lens.coordinates[is_moving], np.linalg.inv(lens.intrinsics).T
    start, end = (
        camera.project_to_pixels(np.column_stack([pixels, np.ones(len(pixels))]) @ to_ray)
        for pixels in (starts, starts + flow[is_moving])
    )
    distorted = np.zeros_like(flow)
    distorted[is_moving] = end - start
    return distorted


def _distort_animal(labels: AnimalLabels, mask: np.ndarray, camera: Camera) -> AnimalLabels:
    points = np.asarray(labels.fields["keypoints_3d"], float)
    visibility = np.where(camera.is_in_view(points), labels.fields["visibility"], OUTSIDE)
    changes = {
        "keypoints_2d": camera.project_to_pixels(points).astype(np.float32),
        "visibility": visibility.astype(np.uint8),
        "bbox": compute_bbox(mask),
    }
    return replace(labels, fields=labels.fields | changes)


def distort_sample(sample: Sample, lens: LensMap, camera: Camera) -> Sample:
    """Return ``sample``, which was made with ``lens.to_pinhole(camera)``, as ``camera`` sees it."""
    frame = sample.frame | {"K": camera.intrinsics}
    for key, array in sample.frame.items():
        if np.shape(array)[:2] == lens.size[::-1]:
            frame[key] = lens.remap_image(array) if key == "image" else lens.remap_nearest(array)
    if "flow" in frame:
        frame["flow"] = _distort_flow(frame["flow"], lens, camera)
    animals = tuple(
        _distort_animal(labels, frame["mask"] == instance_id, camera)
        for instance_id, labels in enumerate(sample.animals, 1)
    )
    return replace(sample, frame=frame, animals=animals)
