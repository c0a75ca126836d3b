"""Draw a sample on a uniform background, with its skeleton and keypoints."""

import textwrap
from pathlib import Path

import h5py
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance

from ..animal.skeleton import JOINT_NAMES, KEYPOINT_NAMES, PARENTS
from ..labels.visibility import HIDDEN, VISIBLE
from .pass_images import colourize_pass

BACKGROUND_COLOUR = (96, 100, 104)
SIDE_COLOURS = {"left": (40, 200, 255), "right": (255, 110, 40), "center": (255, 240, 90)}
SURFACE_POINT_COLOUR = (255, 80, 255)
_ERROR_FONT_SIZE = 26  # pixels
_ERROR_LINE_LENGTH = 36  # characters
_OUTPUT_SIZE = 512  # pixels
_SUPERSAMPLING = 2
_LINE_WIDTH = 3  # supersampled pixels
_KEYPOINT_RADIUS = 9  # supersampled pixels


def _get_keypoint_colour(index: int) -> tuple[int, int, int]:
    if index >= len(KEYPOINT_NAMES):
        return SURFACE_POINT_COLOUR
    return SIDE_COLOURS.get(KEYPOINT_NAMES[index].partition("_")[0], SIDE_COLOURS["center"])


def fit_to_square(image: Image.Image, size: int) -> Image.Image:
    """Return ``image`` scaled to fit, and centred in, a transparent square of ``size`` pixels."""
    scale = size / max(image.size)
    width, height = (max(round(length * scale), 1) for length in image.size)
    resized = image.convert("RGBA").resize((width, height), Image.Resampling.BILINEAR)
    square = Image.new("RGBA", (size, size))
    square.paste(resized, ((size - width) // 2, (size - height) // 2))
    return square


def draw_sample(image: np.ndarray, keypoints: np.ndarray, visibility: np.ndarray) -> Image.Image:
    """Return a square image with visible keypoints as discs and occluded ones as rings.

    Args:
        image: (H, W, 4) RGBA bytes.
        keypoints: (A, P, 2) pixel coordinates for A animals. The user's surface points are last.
        visibility: (A, P) visibility labels.
    """
    size = np.array(image.shape[1::-1])
    background = Image.new("RGBA", tuple(size), BACKGROUND_COLOUR)
    composite = Image.alpha_composite(background, Image.fromarray(image))
    canvas = fit_to_square(composite, _SUPERSAMPLING * _OUTPUT_SIZE)
    # Pixel centres are at integer coordinates in both images.
    keypoints = (keypoints - (size - 1) / 2) * canvas.width / size.max() + (canvas.width - 1) / 2
    colours = [_get_keypoint_colour(index) for index in range(keypoints.shape[1])]
    drawing = ImageDraw.Draw(canvas)
    for points, labels in zip(keypoints, visibility, strict=True):
        is_labelled = np.isin(labels, (HIDDEN, VISIBLE))
        for joint in range(1, len(JOINT_NAMES)):
            if is_labelled[joint] and is_labelled[PARENTS[joint]]:
                segment = [*points[joint], *points[PARENTS[joint]]]
                drawing.line(segment, colours[joint], _LINE_WIDTH)
        for index in np.flatnonzero(is_labelled).tolist():
            colour = colours[index]
            box = [*(points[index] - _KEYPOINT_RADIUS), *(points[index] + _KEYPOINT_RADIUS)]
            drawing.ellipse(box, colour if labels[index] == VISIBLE else None, colour, _LINE_WIDTH)
    return canvas.reduce(_SUPERSAMPLING)


def draw_shard(path: Path, pass_name: str, show_labels: bool) -> tuple[Image.Image, str]:
    """Return an image and the caption of the only sample in the shard file ``path``.

    The image shows the array ``pass_name``, with the keypoints if ``show_labels``.
    """
    with h5py.File(path, "r", locking=False) as shard:
        animals = shard["animals"]
        visibility = animals["visibility"][:] * animals["keypoint_valid"][:] * show_labels
        pixels = colourize_pass(pass_name, shard[pass_name][0], shard["mask"][0] > 0)
        image = draw_sample(pixels, animals["keypoints_2d"][:], visibility)
        names_and_poses = zip(
            animals["name"].asstr()[:], animals["pose_kind"].asstr()[:], strict=True
        )
        caption = ", ".join(f"{name} ({pose_kind})" for name, pose_kind in names_and_poses)
        return image, f"{shard['index'][0]}: {caption}"


def create_placeholder() -> Image.Image:
    """Return a uniform image of the size that ``draw_sample`` returns."""
    return Image.new("RGBA", (_OUTPUT_SIZE, _OUTPUT_SIZE), BACKGROUND_COLOUR)


def draw_error(image: Image.Image, message: str) -> Image.Image:
    """Return a darkened copy of ``image`` with ``message`` written on it."""
    darkened = ImageEnhance.Brightness(image.convert("RGB")).enhance(0.3)
    text = textwrap.fill(message, _ERROR_LINE_LENGTH)
    ImageDraw.Draw(darkened).text((12, 12), text, (255, 170, 160), font_size=_ERROR_FONT_SIZE)
    return darkened.convert("RGBA")
