"""Bounding boxes, and the (2, 3) similarity matrices that map an image to a network's input.

A box is given by its *corners* (left, top, right, bottom), unless it is called a ``bbox``
(left, top, width, height). Pixel centres are on integers, so an image has the corners
(-0.5, -0.5, width - 0.5, height - 0.5). *Unit* coordinates run from 0 to 1 across a crop.
"""

import math

import cv2
import numpy as np

from pettrack_train.core.boxes import bbox_to_corners as bbox_to_corners
from pettrack_train.core.boxes import compute_box_area as compute_box_area
from pettrack_train.core.boxes import compute_iou as compute_iou
from pettrack_train.core.boxes import intersect_boxes as intersect_boxes

FILL_COLOR = (124, 116, 104)  # outside the image: ImageNet's mean, which is normalised to zero
_MIN_ALIAS_FREE_SCALE = 0.6  # of bilinear resampling
_FIXED_POINT_SCALE = 1024  # units per pixel of OpenCV's intermediate coordinates
_SUBPIXEL_COUNT = 32  # sampling positions per pixel


def corners_to_bbox(corners: np.ndarray) -> np.ndarray:
    """Convert boxes (..., 4) from corners to first pixel and size."""
    return np.concatenate([corners[..., :2] + 0.5, corners[..., 2:] - corners[..., :2]], axis=-1)


def get_image_box(image: np.ndarray) -> np.ndarray:
    """Return the corners of ``image`` (H, W, ...)."""
    return bbox_to_corners(np.array([0.0, 0, image.shape[1], image.shape[0]]))


def compute_bounding_box(points: np.ndarray, margin: float = 0.0) -> np.ndarray:
    """Return the corners of the box around ``points`` (N, 2), grown by ``margin`` pixels."""
    x, y = points.T
    return np.array([x.min() - margin, y.min() - margin, x.max() + margin, y.max() + margin])


def get_longer_side(corners: np.ndarray) -> float:
    """Return the larger of a box's width and height."""
    return float(max(corners[2] - corners[0], corners[3] - corners[1]))


def is_inside_box(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Return a mask (N,) of the ``points`` (N, 2) that lie in a box."""
    x, y = points.T
    return (x >= corners[0]) & (x < corners[2]) & (y >= corners[1]) & (y < corners[3])


def create_roll_matrix(angle: float, mirror: bool) -> np.ndarray:
    """Return the (2, 2) matrix that negates x if ``mirror``, then rotates by ``angle`` radians."""
    cos, sin, sign = math.cos(angle), math.sin(angle), -1.0 if mirror else 1.0
    return np.array([[sign * cos, -sin], [sign * sin, cos]])


def create_crop_matrix(corners: np.ndarray, size: int, padding: float = 1.0) -> np.ndarray:
    """Return the matrix that centres a box, scaled by ``padding``, in a ``size``-pixel square."""
    left, top, right, bottom = map(float, corners)
    scale = size / (padding * max(right - left, bottom - top))
    center = (size - 1) / 2
    return np.array(
        [
            [scale, 0, center - scale * (left + right) / 2],
            [0, scale, center - scale * (top + bottom) / 2],
        ]
    )


def transform_points(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply an affine ``matrix`` (2, 3) to ``points`` (..., 2)."""
    return points @ matrix[:, :2].T + matrix[:, 2]


def transform_box(matrix: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Apply a ``matrix`` (2, 3) of uniform scale and translation to ``corners`` (..., 4)."""
    return corners * matrix[0, 0] + matrix[[0, 1, 0, 1], 2]


def pixels_to_unit(values: np.ndarray, size: int) -> np.ndarray:
    """Convert pixel coordinates of a ``size``-pixel crop to unit coordinates."""
    return (values + 0.5) / size


def unit_to_pixels(values: np.ndarray, size: int) -> np.ndarray:
    """Convert unit coordinates to pixel coordinates of a ``size``-pixel crop."""
    return values * size - 0.5


def unit_to_image(values: np.ndarray, matrix: np.ndarray, size: int) -> np.ndarray:
    """Convert unit coordinates (..., 2) of the crop made by ``matrix`` to source image pixels."""
    return transform_points(cv2.invertAffineTransform(matrix), unit_to_pixels(values, size))


def warp_image(
    image: np.ndarray, matrix: np.ndarray, size: int, fill: tuple[int, ...] = FILL_COLOR
) -> np.ndarray:
    """Resample a uint8 ``image`` into a ``size``-pixel square, with mipmapping against aliasing.

    Pixels outside the image take the colour ``fill``. Any alpha must be premultiplied.
    """
    image, matrix = _select_mipmap(image, matrix, size)
    return cv2.warpAffine(image, matrix, (size, size), flags=cv2.INTER_LINEAR, borderValue=fill)


def crop_image(image: np.ndarray, matrix: np.ndarray, size: int) -> np.ndarray:
    """Resample a network's input as :func:`warp_image` does, for a ``matrix`` without rotation.

    The sampling positions are rounded to OpenCV's fixed-point grid of 1/32 pixel, as
    ``cv2.warpAffine`` does in OpenCV 4 and not in OpenCV 5. A difference of one grey level can
    select another heatmap peak, so stored models need this grid to reproduce their results.
    """
    image, matrix = _select_mipmap(image, matrix, size)
    (x_step, _, left), (_, y_step, top) = cv2.invertAffineTransform(matrix)
    indices = np.arange(size)
    columns = np.rint(x_step * indices * _FIXED_POINT_SCALE) + np.rint(left * _FIXED_POINT_SCALE)
    rows = np.rint((y_step * indices + top) * _FIXED_POINT_SCALE)
    subpixels = np.floor(np.array([columns, rows]) * _SUBPIXEL_COUNT / _FIXED_POINT_SCALE + 0.5)
    (x, y), (x_fraction, y_fraction) = np.divmod(subpixels.astype(int), _SUBPIXEL_COUNT)
    pixels = np.empty((size, size, 2), np.int16)
    pixels[..., 0] = x
    pixels[..., 1] = y[:, None]
    fractions = np.add.outer(_SUBPIXEL_COUNT * y_fraction, x_fraction).astype(np.uint16)
    return cv2.remap(image, pixels, fractions, cv2.INTER_LINEAR, borderValue=FILL_COLOR)


def _select_mipmap(
    image: np.ndarray, matrix: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Halve ``image`` until ``matrix`` samples it without aliasing, and return both."""
    scale = math.hypot(matrix[0, 0], matrix[1, 0])
    if scale < _MIN_ALIAS_FREE_SCALE:
        image, matrix = _crop_to_source_region(image, matrix, size)
    while scale < _MIN_ALIAS_FREE_SCALE and min(image.shape[:2]) >= 2:
        height, width = image.shape[0] // 2, image.shape[1] // 2
        even_sized = image[: 2 * height, : 2 * width]
        image = cv2.resize(even_sized, (width, height), interpolation=cv2.INTER_AREA)
        matrix = matrix @ np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])
        scale *= 2
    return image, matrix


def _crop_to_source_region(
    image: np.ndarray, matrix: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the region of ``image`` that a crop with a 3-pixel margin reads, and its matrix."""
    crop_corners = np.array([[-3, -3], [size + 2, -3], [-3, size + 2], [size + 2, size + 2]])
    source_corners = transform_points(cv2.invertAffineTransform(matrix), crop_corners)
    image_size = np.array(image.shape[1::-1])
    left, top = np.clip(source_corners.min(axis=0), 0, image_size - 1).astype(int)
    right, bottom = np.clip(source_corners.max(axis=0), (left + 1, top + 1), image_size).astype(int)
    return image[top:bottom, left:right], matrix @ np.array([[1, 0, left], [0, 1, top], [0, 0, 1]])
