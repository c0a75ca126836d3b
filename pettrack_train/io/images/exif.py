"""Image orientation and focal length from EXIF tags, with checks for cropped images."""

import io
import logging
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from PIL import ExifTags, Image
from PIL.ExifTags import Base as Tag

_CAMERA_ASPECT_RATIOS = (1, 5 / 4, 4 / 3, 3 / 2, 16 / 9)  # long side / short side
_RATIO_TOLERANCE = 0.015  # relative
# An image that is smaller than the captured one by more than this factor is resized, not cropped.
_MAX_CROP_FACTOR = 4
# From this Pearson correlation on, the thumbnail has the same field of view as the image.
_MIN_THUMBNAIL_CORRELATION = 0.97
_CORRELATION_SIZE = (24, 24)  # pixels
_MIN_MAIN_LENS_FOCAL_MM = 20  # 35 mm equivalent
_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
_MM_PER_RESOLUTION_UNIT = {2.0: 25.4, 3.0: 10.0, 4.0: 1.0}
_TRANSPOSE_BY_ORIENTATION = {
    2.0: Image.Transpose.FLIP_LEFT_RIGHT,
    3.0: Image.Transpose.ROTATE_180,
    4.0: Image.Transpose.FLIP_TOP_BOTTOM,
    5.0: Image.Transpose.TRANSPOSE,
    6.0: Image.Transpose.ROTATE_270,
    7.0: Image.Transpose.TRANSVERSE,
    8.0: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Exif:
    """The readable EXIF tags of an image, its thumbnail, and the crop flag in its XMP data."""

    tags: Mapping[int, Any]
    thumbnail: Image.Image | None
    is_marked_cropped: bool

    @classmethod
    def from_image(cls, image: Image.Image) -> Self:
        """Read the tags of a loaded ``image``, up to the first malformed one."""
        tags: dict[int, Any] = {}
        thumbnail, is_cropped = None, False
        try:
            exif = image.getexif()
            tags |= exif
            tags |= exif.get_ifd(ExifTags.IFD.Exif)
            is_cropped = bool(re.search(rb"HasCrop(=.|>)True", image.info.get("xmp", b"")))
            if offset := exif.get_ifd(ExifTags.IFD.IFD1).get(Tag.JpegIFOffset):
                content = image.info["exif"].removeprefix(b"Exif\0\0")[offset:]
                thumbnail = Image.open(io.BytesIO(content), formats=["JPEG"]).convert("L")
        except Exception:  # Pillow's parser raises arbitrary exceptions on malformed data.
            logging.getLogger(__name__).debug("Ignored malformed EXIF data:", exc_info=True)
        return cls(tags, thumbnail, is_cropped)

    def apply_orientation(self, image: Image.Image) -> Image.Image:
        """Rotate and flip the stored ``image`` as the orientation tag specifies."""
        # ImageOps.exif_transpose also rewrites the tags, which fails on malformed ones.
        method = _TRANSPOSE_BY_ORIENTATION.get(self._get_number(Tag.Orientation))
        return image if method is None else image.transpose(method)

    def compute_focal_length(self, image: Image.Image) -> float | None:
        """Return the focal length of ``image`` in pixels, or ``None`` if unknown or unreliable."""
        captured_side = max(map(self._get_number, (Tag.ExifImageWidth, Tag.ExifImageHeight)))
        scale = max(image.size) / captured_side if captured_side else 1
        if not self._is_uncropped(image, scale):
            return None
        zoom = max(self._get_number(Tag.DigitalZoomRatio), 1)
        if equivalent_mm := self._get_equivalent_focal_length(zoom):
            return equivalent_mm * math.hypot(*image.size) / _FULL_FRAME_DIAGONAL_MM
        unit_mm = _MM_PER_RESOLUTION_UNIT.get(self._get_number(Tag.FocalPlaneResolutionUnit) or 2)
        pixels_per_mm = self._get_number(Tag.FocalPlaneXResolution) / unit_mm if unit_mm else 0
        return self._get_number(Tag.FocalLength) * pixels_per_mm * zoom * scale or None

    def _get_equivalent_focal_length(self, zoom: float) -> float | None:
        """Return the 35 mm equivalent focal length including digital ``zoom``, if unambiguous.

        Apple's tag includes the zoom. Other manufacturers differ.
        """
        focal_mm = self._get_number(Tag.FocalLengthIn35mmFilm)
        if zoom == 1 or str(self.tags.get(Tag.Make)).startswith("Apple"):
            return focal_mm
        excludes_zoom = focal_mm / zoom < _MIN_MAIN_LENS_FOCAL_MM
        return focal_mm * zoom if excludes_zoom else None

    def _is_uncropped(self, image: Image.Image, scale: float) -> bool:
        """Return whether ``image``, at ``scale`` times the captured size, is the full frame."""
        short_side, long_side = sorted(
            map(self._get_number, (Tag.ExifImageWidth, Tag.ExifImageHeight))
        )
        aspect_ratio = max(image.size) / min(image.size)
        # An editor may have stored the cropped size in the tags, so the aspect ratio is checked.
        is_camera_ratio = any(_is_close(aspect_ratio, ratio) for ratio in _CAMERA_ASPECT_RATIOS)
        if self.is_marked_cropped or not is_camera_ratio:
            return False
        if short_side and not _is_close(aspect_ratio, long_side / short_side):
            return False
        if _is_close(scale, 1):
            return True
        if self.thumbnail is not None:
            return _correlate_thumbnail(image, self.thumbnail) >= _MIN_THUMBNAIL_CORRELATION
        return not 1 / _MAX_CROP_FACTOR <= scale < 1

    def _get_number(self, tag: int) -> float:
        """Return the value of ``tag``, or 0 if it is not a positive finite number."""
        value = self.tags.get(tag)
        if isinstance(value, bytes | tuple) and len(value) == 1:
            (value,) = value
        number = float(value) if value is not None and hasattr(value, "__float__") else 0.0
        return number if 0 < number < math.inf else 0.0


def _is_close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=_RATIO_TOLERANCE)


def _correlate_thumbnail(image: Image.Image, thumbnail: Image.Image) -> float:
    """Return the Pearson correlation of ``image`` and ``thumbnail``, excluding letterbox bars."""
    scale = min(thumbnail.width / image.width, thumbnail.height / image.height)
    left = max(thumbnail.width - scale * image.width, 0) / 2
    top = max(thumbnail.height - scale * image.height, 0) / 2
    content_box = (left, top, thumbnail.width - left, thumbnail.height - top)
    first = thumbnail.resize(_CORRELATION_SIZE, Image.Resampling.BOX, content_box)
    second = image.resize(_CORRELATION_SIZE, Image.Resampling.BOX).convert("L")
    with np.errstate(invalid="ignore"):
        return float(np.corrcoef(np.asarray(first).ravel(), np.asarray(second).ravel())[0, 1])
