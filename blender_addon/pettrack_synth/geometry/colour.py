"""Conversions between linear RGB and sRGB (IEC 61966-2-1)."""

import numpy as np

DISPLAY_GAMMA = 2.2  # exponent of the power law that approximates the sRGB transfer function


def srgb_to_linear(encoded: np.ndarray) -> np.ndarray:
    """Decode sRGB values in [0, 1] to linear values."""
    return np.where(encoded < 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


def linear_to_srgb_bytes(linear: np.ndarray) -> np.ndarray:
    """Clip ``linear`` to [0, 1] and encode it as uint8 sRGB."""
    linear = np.clip(linear, 0, 1)
    encoded = np.where(linear < 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.rint(255 * encoded).astype(np.uint8)


_MAX_LEVEL = 8191  # linear values are quantized to 13 bits for the lookup
_ENCODING_TABLE = linear_to_srgb_bytes(np.linspace(0, 1, _MAX_LEVEL + 1)).astype(np.uint32)
_DECODING_TABLE = srgb_to_linear(np.arange(256, dtype=np.float32) / 255)


def linear_to_packed_srgb(colours: np.ndarray) -> np.ndarray:
    """Encode linear ``colours`` (3, ...) as opaque uint32 RGBA pixels (...), by table lookup."""
    levels = (colours * np.float32(_MAX_LEVEL) + np.float32(0.5)).astype(np.intp)
    red, green, blue = _ENCODING_TABLE.take(levels, mode="clip")
    return red | green << 8 | blue << 16 | np.uint32(255 << 24)


def srgb_bytes_to_linear(encoded: np.ndarray) -> np.ndarray:
    """Decode uint8 sRGB values to linear float32 values, by table lookup."""
    return _DECODING_TABLE.take(encoded)
