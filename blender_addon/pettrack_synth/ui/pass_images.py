"""Convert the per-pixel arrays of a shard to colour images."""

import numpy as np
from PIL import Image

DEFAULT_PASSES = ("image", "mask")  # every shard has these arrays
_GOLDEN_RATIO_CONJUGATE = 0.618034  # a hue step that keeps consecutive labels distinct
_MIN_DEPTH_BRIGHTNESS = 0.15


def _convert_hsv(hue: np.ndarray, saturation: np.ndarray | float) -> np.ndarray:
    """Return full-brightness RGB (H, W, 3) in [0, 1]. ``hue`` (H, W) is in revolutions."""
    channels = np.broadcast_arrays(hue % 1, saturation, 1.0)
    hsv = (255 * np.dstack(channels)).astype(np.uint8)
    image = Image.frombytes("HSV", hue.shape[::-1], hsv.tobytes())
    return np.asarray(image.convert("RGB")) / 255


def colourize_pass(name: str, values: np.ndarray, is_foreground: np.ndarray) -> np.ndarray:
    """Return the shard array ``name`` of one sample as RGBA bytes (H, W, 4).

    Labels get distinct hues, nearer depths are brighter, and optical flow has its direction as hue
    and its magnitude as saturation.

    Args:
        name: ``image``, ``mask``, or one of the config's passes.
        values: (H, W) or (H, W, C).
        is_foreground: (H, W) mask of the pixels that are opaque in the result.
    """
    if name == "image":
        return values
    values = np.nan_to_num(values.astype(float), posinf=0)
    if name == "depth":
        depths = values[is_foreground] if is_foreground.any() else np.zeros(1)
        fraction = (values - depths.min()) / (np.ptp(depths) or 1)
        rgb = np.dstack([1 - (1 - _MIN_DEPTH_BRIGHTNESS) * fraction] * 3)
    elif name == "normal":
        rgb = (1 + values * (1, -1, -1)) / 2  # the colours of a conventional normal map
    elif name == "uv":
        rgb = np.dstack([values, np.zeros(values.shape[:2])])
    elif name == "flow":
        magnitude = np.linalg.norm(values, axis=2)
        direction = np.arctan2(values[..., 1], values[..., 0]) / (2 * np.pi)
        rgb = _convert_hsv(direction, magnitude / (magnitude.max() or 1))
    else:
        rgb = _convert_hsv(values * _GOLDEN_RATIO_CONJUGATE, 0.7)
    return (255 * np.dstack([rgb.clip(0, 1), is_foreground])).astype(np.uint8)
