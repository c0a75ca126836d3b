"""The overlay of one image: 2D skeletons on the image, and 3D views next to it."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image

from pettrack_train.io.images.path_matching import PathParts, split_path
from pettrack_train.pipelines.predict.entries import AnimalPrediction
from pettrack_train.visualization.skeletons import PANEL_COLOR, draw_3d_views, draw_skeleton

# The image's longer side and a 3D panel's side are clipped to these ranges, in pixels.
_IMAGE_SIDE_RANGE = (640, 1600)
_PANEL_SIDE_RANGE = (200, 400)
_MAX_3D_PANELS = 3
_MAX_STEM_BYTES = 200


def draw_overlay(pixels: np.ndarray, predictions: Sequence[AnimalPrediction]) -> Image.Image:
    """Draw ``predictions`` on (H, W, 3) uint8 ``pixels``, resized so that skeletons are legible."""
    image = Image.fromarray(pixels)
    ratio = np.clip(max(image.size), *_IMAGE_SIDE_RANGE) / max(image.size)
    width, height = (max(1, round(side * ratio)) for side in image.size)
    scale = np.array([width / image.width, height / image.height])
    canvas = np.array(image.resize((width, height), Image.Resampling.LANCZOS))
    panel_side = int(np.clip(height // 2, *_PANEL_SIDE_RANGE))
    panels = []
    for animal_id, prediction in enumerate(predictions, start=1):
        entry, names, edges = (
            prediction.entry,
            prediction.keypoints.names,
            prediction.keypoints.edges,
        )
        keypoints = np.reshape(entry["keypoints"], (-1, 3))
        canvas = draw_skeleton(
            canvas,
            (keypoints[:, :2] + 0.5) * scale - 0.5,
            names,
            edges,
            keypoints[:, 2],
            bbox=np.array(entry["bbox"]) * np.tile(scale, 2),
            label=f"{animal_id} {entry['species']} {entry['score']:.2f}",
        )
        if animal_id <= _MAX_3D_PANELS:
            panels.append(
                draw_3d_views(
                    np.array(entry["keypoints_3d"]), names, edges, panel_side, f"{animal_id}:"
                )
            )
    size = (width + panel_side * len(panels), max(height, 2 * panel_side) if panels else height)
    overlay = Image.new("RGB", size, PANEL_COLOR)
    overlay.paste(Image.fromarray(canvas))
    for index, panel in enumerate(panels):
        overlay.paste(Image.fromarray(panel), (width + index * panel_side, 0))
    return overlay


def save_overlay(path: Path, pixels: np.ndarray, predictions: Sequence[AnimalPrediction]) -> None:
    """Draw an overlay and write it as JPEG. Pillow deletes the file if writing fails."""
    path.parent.mkdir(exist_ok=True)
    draw_overlay(pixels, predictions).save(path, quality=90)


def reserve_overlay_name(image_path: Path, used_names: set[PathParts]) -> str:
    """Return ``STEM.jpg``, or ``STEM-N.jpg`` if that is in ``used_names``, and add it to them."""
    stem = image_path.stem.encode(errors="replace")[:_MAX_STEM_BYTES].decode(errors="ignore")
    names = (f"{stem}-{number}.jpg" if number > 1 else f"{stem}.jpg" for number in count(1))
    name = next(name for name in names if split_path(name) not in used_names)
    used_names.add(split_path(name))
    return name
