"""Decide how a user's panorama file is decoded."""

from PIL import Image

from .manifest import SkylightAsset

ENVIRONMENT_MAP_SHAPE = (16, 32)  # rows, columns
_MAX_PANORAMA_WIDTH = 2048  # pixels


def compute_working_width(width: int) -> int:
    """Return the width in pixels that a panorama of ``width`` is resized to."""
    return min(width - width % ENVIRONMENT_MAP_SHAPE[1], _MAX_PANORAMA_WIDTH)


def requires_blender(asset: SkylightAsset) -> bool:
    """Return whether only Blender can read ``asset``.

    Pillow returns the same pixels as Blender for 8-bit JPEG and PNG files that are not resized.
    Blender reads high dynamic range and 16-bit files, and resizes with its own box filter.
    """
    if not asset.path:
        return False
    try:
        with Image.open(asset.path, formats=("JPEG", "PNG")) as image:
            is_8_bit = image.format == "JPEG" or image.tile[0][3] == image.mode  # the raw mode
            is_resized = image.width != compute_working_width(image.width)
            return is_resized or not is_8_bit or image.mode not in ("RGB", "RGBA", "L")
    except (OSError, Image.DecompressionBombError):
        return True
