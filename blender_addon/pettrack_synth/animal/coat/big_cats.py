"""The coats of the big cats."""

from collections.abc import Callable
from functools import cache

import numpy as np

from ...geometry.mesh import apply_smoothstep
from .canvas import Canvas, compute_texel_regions
from .colours import sample_colour
from .face import compute_face_line_mask

_SPACING = {"body": 0.085, "head": 0.045}
"""Between spots, in withers heights."""


@cache
def _from_spots() -> np.ndarray:
    """Return each texel's distance from the nearest of evenly spread spots, in their spacing."""
    on = compute_texel_regions("cat")
    spacing = np.where(on["head"] > 0.5, _SPACING["head"], _SPACING["body"])
    places = (np.stack([on[axis] for axis in "xyz"]) / spacing).astype(np.float32)
    nearest = np.full(len(spacing), np.inf, np.float32)
    for texel in np.random.default_rng(0).permutation(len(spacing))[:6000]:
        if nearest[texel] > 0.85**2:
            np.minimum(nearest, ((places - places[:, texel, None]) ** 2).sum(0), out=nearest)
    return np.sqrt(nearest)


def _tawny(c: Canvas, base: np.ndarray, pale: float) -> np.ndarray:
    """Paint a coat that is pale below and on the face, and return where markings may go."""
    c.fill(base * np.exp(c.rng.normal(0, 0.12)))
    light = np.maximum(apply_smoothstep(c["underside"], 0.2, 0.9), c["pale_face"])
    c.paint(sample_colour(c, "white cream"), pale * light)
    return apply_smoothstep(c["from_nose"], 0.9, 1.4) * apply_smoothstep(c["from_eye"], 0.55, 0.8)


def _ink(c: Canvas, mask: np.ndarray) -> None:
    c.paint(
        sample_colour(c, "black seal"), np.maximum(mask, 0.85 * c["ear"] * (1 - c["ear_hollow"]))
    )


def _lion(c: Canvas) -> None:
    _tawny(c, np.array([0.42, 0.27, 0.13]), 0.6)
    _ink(c, apply_smoothstep(c["tail_end"], 0.82, 0.9))


def _tiger(c: Canvas) -> None:
    room = _tawny(c, np.array([0.5, 0.19, 0.04]), 0.95)
    stripes = np.sin(c["bands"] * c.sample_uniform(55, 70) + c.sample_noise(blotch=1.3, spot=0.4))
    body = apply_smoothstep(stripes + c.sample_noise(blotch=0.3), 0.45, 0.7) * (1 - c["head"])
    _ink(c, body * room)
    c.paint(sample_colour(c, "black"), compute_face_line_mask("cat", "tabby"), c.atlas.head)


def _cheetah(c: Canvas) -> None:
    room = _tawny(c, np.array([0.52, 0.36, 0.17]), 0.8)
    size = c.sample_uniform(0.24, 0.3) - 0.07 * c["head"]
    spots = apply_smoothstep(_from_spots() + c.sample_noise(fleck=0.03) - size, 0.05, -0.05) * room
    rings = apply_smoothstep(c["tail_end"], 0.6, 0.7) * apply_smoothstep(
        np.sin(c["tail_end"] * 60), -0.2, 0.2
    )
    _ink(c, np.maximum(spots, rings))
    c.paint(sample_colour(c, "black"), compute_face_line_mask("cat", "long_tear"), c.atlas.head)


def _leopard(c: Canvas) -> None:
    room = _tawny(c, np.array([0.48, 0.3, 0.11]), 0.85)
    solid = np.maximum(c["head"], c["leg"])
    rosettes = np.abs(_from_spots() - 0.3 * (1 - solid)) - 0.12 * solid + c.sample_noise(fleck=0.06)
    _ink(c, apply_smoothstep(rosettes, 0.14, 0.07) * room)


BIG_CAT_COATS: dict[str, Callable[[Canvas], None]] = {
    "leopard": _leopard,
    "lion": _lion,
    "tiger": _tiger,
    "cheetah": _cheetah,
}
"""By breed."""
