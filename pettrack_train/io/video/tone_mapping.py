"""A 3D lookup table that tone-maps HDR video (HLG or PQ) to SDR BT.709.

PyAV's wheels lack the ``zscale`` filter, and ``scale`` either dims the image or clips its
highlights. The table is therefore computed here and applied by FFmpeg's ``lut3d`` filter.
"""

from functools import cache

import numpy as np

PQ, HLG = 16, 18  # H.273 codes of the transfer functions
_LUT_SIZE = 65  # With 33, saturated PQ colors have errors of up to 15 levels.
_REFERENCE_WHITE_NITS = 203.0  # BT.2408
_KNEE = 0.75  # fraction of reference white above which light is compressed
_DISPLAY_GAMMA = 2.4
_HLG_PEAK_NITS = 1000.0
_HLG_SYSTEM_GAMMA = 1.2
# CIE xy chromaticities of red, green and blue, and of the white point.
_BT709 = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))
_BT2020 = ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046))
_PRIMARIES_BY_CODE = {1: _BT709, 12: ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06))}
_D65 = (0.3127, 0.3290)


@cache
def format_cube_lut(transfer: int, primaries: int) -> str:
    """Return the lookup table as the text of a ``.cube`` file.

    Args:
        transfer: :data:`PQ` or :data:`HLG`.
        primaries: The H.273 code of the color primaries. An unknown code selects BT.2020.
    """
    signal = np.indices((_LUT_SIZE,) * 3).reshape(3, -1)[::-1].T / (_LUT_SIZE - 1)
    source_to_xyz = _compute_rgb_to_xyz(_PRIMARIES_BY_CODE.get(primaries, _BT2020))
    source_to_bt709 = np.linalg.solve(_compute_rgb_to_xyz(_BT709), source_to_xyz)
    nits = _apply_pq_eotf(signal) if transfer == PQ else _apply_hlg_eotf(signal)
    linear = (nits / _REFERENCE_WHITE_NITS @ source_to_bt709.T).clip(min=0)
    # Scaling all three channels by the gain of the brightest one preserves the hue.
    excess = (linear.max(axis=1, keepdims=True) - _KNEE).clip(min=0)
    compressed = _KNEE + (1 - _KNEE) * excess / (excess + 1 - _KNEE)
    encoded = (linear * compressed / (_KNEE + excess)) ** (1 / _DISPLAY_GAMMA)
    rows = (f"{red:.5f} {green:.5f} {blue:.5f}\n" for red, green, blue in encoded.tolist())
    return f"LUT_3D_SIZE {_LUT_SIZE}\n" + "".join(rows)


def _compute_rgb_to_xyz(primaries: tuple[tuple[float, float], ...]) -> np.ndarray:
    xyz = np.array([(x / y, 1, (1 - x - y) / y) for x, y in (*primaries, _D65)]).T
    return xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3])


def _apply_pq_eotf(signal: np.ndarray) -> np.ndarray:
    """Convert a PQ signal in [0, 1] to nits, with the constants of BT.2100."""
    m1, m2 = 2610 / 16384, 2523 / 32
    c1, c2, c3 = 107 / 128, 2413 / 128, 2392 / 128
    root = signal ** (1 / m2)
    return 10_000 * ((root - c1).clip(min=0) / (c2 - c3 * root)) ** (1 / m1)


def _apply_hlg_eotf(signal: np.ndarray) -> np.ndarray:
    """Convert an HLG signal in [0, 1] to nits (BT.2100), with a per-channel gamma as in zscale."""
    a, b, c = 0.17883277, 0.28466892, 0.55991073
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12)
    return _HLG_PEAK_NITS * scene**_HLG_SYSTEM_GAMMA
