"""Sample the curves of each kind of hair, in the tangent frames of their skin triangles.

Throughout, ``faces`` (N,) is the triangle of each clump, and lengths are in withers heights.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..animal.coat.groom import Groom
from ..geometry.rotations import normalize_vectors
from ..scene.types import HairStyle

_CURVE_FRACTIONS = np.array([1, 2, 3], np.float32)[:, None] / 3  # by Bézier point after the root
_DOWN, _BACK, _LEFT = np.array([[0, 0, -1], [-1, 0, 0], [0, 1, 0]], np.float32)
# Each row: groom region, hair count on both sides together, relative length, upward slope.
_WHISKER_GROUPS = (("whisker_pad", 24, 1.0, 0.05), ("brow", 6, 0.6, 1.5))


@dataclass(frozen=True)
class HairClumps:
    """N hair clumps. N is the last axis of every array.

    Attributes:
        faces: Index of the skin triangle at the root.
        curves: (3, 3, N) tangent-frame axis by Bézier point after the root.
        sag: Displacement of the tip under gravity.
        brightness: Factor on the skin colour.
        whiteness: Blend weight from that colour (0) to white (1).
        widths: Width at the root; 0 for a single hair.
        is_long: Whether the clump can be visible while its root is occluded.
    """

    faces: np.ndarray
    curves: np.ndarray
    sag: np.ndarray
    brightness: np.ndarray
    whiteness: np.ndarray
    widths: np.ndarray
    is_long: np.ndarray

    def apply_mask(self, mask: np.ndarray) -> "HairClumps":
        """Return the clumps where ``mask`` (N,) is true."""
        return HairClumps(*(array[..., mask] for array in vars(self).values()))


def concatenate_clumps(groups: list[HairClumps]) -> HairClumps:
    """Return the clumps of all ``groups``."""
    columns = zip(*(vars(group).values() for group in groups), strict=True)
    return HairClumps(*(np.concatenate(arrays, -1) for arrays in columns))


def _sample_normal(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def _sample_correlated_fields(
    rng: np.random.Generator, positions: np.ndarray, length_scale: float
) -> np.ndarray:
    """Return three smooth unit-variance random fields (3, N) at ``positions`` (3, N)."""
    phases = _sample_normal(rng, 12, 3) @ positions * np.float32(2 / length_scale)
    phases += 9 * _sample_normal(rng, 12, 1)
    return np.sin(phases).reshape(4, 3, -1).sum(0) * np.float32(0.7)


def _to_tangent_frames(groom: Groom, faces: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """Convert rest-pose ``curves`` (N, point, xyz) to the layout of ``HairClumps.curves``."""
    return (groom.frames[faces] @ curves.swapaxes(1, 2)).transpose(1, 2, 0).astype(np.float32)


def sample_fur(
    rng: np.random.Generator, groom: Groom, style: HairStyle, faces: np.ndarray, lengths: np.ndarray
) -> HairClumps:
    """Return fur that follows the groom, with spatially correlated swirl, lift and waves."""
    count, max_length = len(faces), float(lengths.max(initial=0.01))
    centers = groom.face_centers.take(faces, axis=1)
    fields = _sample_correlated_fields(rng, centers, 0.02 + 0.35 * max_length)
    noise = _sample_normal(rng, 4, count)
    shagginess = np.minimum(lengths * np.float32(7), 1)
    angle_std = rng.uniform(0.08, 0.24) * (0.4 + shagginess) + 0.7 * style.curl
    angles = angle_std * (0.8 * fields[0] + 0.5 * noise[0])
    lift = rng.uniform(0.6, 1.3) * (0.18 + 0.3 * shagginess) * np.exp(0.2 * (fields[1] + noise[1]))
    wave = (0.12 * shagginess + 0.55 * style.curl) * (fields[2] + 0.4 * noise[2])
    x = _CURVE_FRACTIONS * np.float32(1 - 0.35 * style.curl)
    y = wave * np.array([[1], [-1], [0.2]], np.float32)
    z = lift * np.array([[0.45], [0.7], [0.75]], np.float32)
    cosine, sine = np.cos(angles), np.sin(angles)
    curves = np.stack([x * cosine - y * sine, x * sine + y * cosine, z])
    lengths = lengths * (0.55 + 0.65 * rng.random(count, np.float32) ** 2)
    contrast = rng.uniform(0.07, 0.16) * (0.8 + shagginess + style.curl)
    return HairClumps(
        faces=faces,
        curves=curves * lengths,
        sag=lengths * shagginess * np.float32(0.45 * (1 - style.curl)),
        brightness=np.exp(contrast * (fields[1] + 0.45 * noise[3])),
        whiteness=np.zeros(count, np.float32),
        widths=0.35 * lengths,
        is_long=np.zeros(count, bool),
    )


def _perturb_long_hair(
    rng: np.random.Generator, groom: Groom, faces: np.ndarray, curves: np.ndarray, sag: np.ndarray
) -> HairClumps:
    """Return long clumps with correlated noise on ``curves`` (3, 3, N) and on their brightness."""
    count = len(faces)
    fields = _sample_correlated_fields(rng, groom.face_centers.take(faces, axis=1), 0.03)
    lengths = np.sqrt((curves[:, 2] ** 2).sum(0)) + sag
    noise = fields[:, None] * rng.uniform(0.02, 0.07) + 0.035 * _sample_normal(rng, 3, 3, count)
    return HairClumps(
        faces=faces,
        curves=curves + noise * lengths * _CURVE_FRACTIONS,
        sag=sag,
        brightness=np.exp(0.16 * fields[1] + 0.2 * _sample_normal(rng, count)),
        whiteness=np.zeros(count, np.float32),
        widths=0.1 * lengths,
        is_long=np.ones(count, bool),
    )


def sample_mane(
    rng: np.random.Generator, groom: Groom, style: HairStyle, faces: np.ndarray, lengths: np.ndarray
) -> HairClumps:
    """Return a horse's mane, which falls mostly to ``style.mane_side``, and its forelock."""
    x, y, _ = groom.face_centers.take(faces, axis=1)[..., None, None]
    is_forelock = x > groom.face_centers[0, groom.lengths["mane"] > 0.5].max() - 0.07
    sides = np.where(rng.random(len(faces)) < 0.9, style.mane_side, -style.mane_side)
    mane = np.array([[0.3], [0.42], [0.42]]) * sides[:, None, None] * _LEFT
    mane += [[-0.08], [0.25], [0.6]] * _DOWN
    forelock = np.array([[0.3, 0, 0], [0.5, 0, -0.25], [0.6, 0, -0.6]]) + 6 * y * _LEFT
    lengths = lengths * rng.uniform(0.55, 1.15, len(faces)).astype(np.float32)
    mane += 0.15 * _CURVE_FRACTIONS * rng.normal() * _BACK
    curves = _to_tangent_frames(groom, faces, np.where(is_forelock, 0.7 * forelock, mane))
    return _perturb_long_hair(rng, groom, faces, curves * lengths, sag=0.4 * lengths)


def sample_tail_hair(
    rng: np.random.Generator, groom: Groom, style: HairStyle, faces: np.ndarray, lengths: np.ndarray
) -> HairClumps:
    """Return long hair that starts along the tail and then hangs."""
    lengths = lengths * rng.uniform(0.5, 1.2, len(faces)).astype(np.float32)
    curve = np.array([[0.3, 0.52, 0.65], [0, 0, 0], [0.07, 0.1, 0.06]], np.float32)
    return _perturb_long_hair(rng, groom, faces, curve[..., None] * lengths, sag=0.45 * lengths)


def _build_stiff_hairs(
    groom: Groom, faces: np.ndarray, curves: np.ndarray, whiteness: float
) -> HairClumps:
    """Return single hairs along the rest-pose ``curves`` (N, point, xyz), without sag."""
    zeros = np.zeros(len(faces), np.float32)
    return HairClumps(
        faces=faces,
        curves=_to_tangent_frames(groom, faces, curves),
        sag=zeros,
        brightness=zeros + 1,
        whiteness=zeros + whiteness,
        widths=zeros,
        is_long=np.ones(len(faces), bool),
    )


def _sample_faces(rng: np.random.Generator, weights: np.ndarray, count: int) -> np.ndarray:
    """Return ``count`` faces by stratified sampling of ``weights`` (F,), to balance both sides."""
    strata = (np.arange(count) + rng.random(count)) / count
    cumulative = np.cumsum(weights, dtype=float)
    return np.searchsorted(cumulative, strata * cumulative[-1])


def sample_whiskers(
    rng: np.random.Generator, groom: Groom, length: float, whiteness: float
) -> list[HairClumps]:
    """Return single hairs that fan out from the upper lips and from the brows."""
    groups = []
    for region, count, relative_length, slope in _WHISKER_GROUPS:
        faces = _sample_faces(rng, groom.lengths[region], count)
        _, y, z = groom.face_centers.take(faces, axis=1)
        slopes = 0.3 * (z - z.mean()) / (z.std() + 1e-6) + rng.normal(0, 0.1, count) + slope
        directions = np.stack([rng.normal(0.15, 0.15, count), np.sign(y), slopes], 1)
        bend = _CURVE_FRACTIONS**2.5 * (0.25 * _DOWN + 0.15 * _BACK)
        curves = normalize_vectors(directions)[:, None] * _CURVE_FRACTIONS + bend
        curves *= length * relative_length * rng.uniform(0.55, 1.1, (count, 1, 1))
        groups.append(_build_stiff_hairs(groom, faces, curves, whiteness))
    return groups


def sample_ear_tufts(
    rng: np.random.Generator, groom: Groom, length: float, count: int
) -> HairClumps:
    """Return ``count`` pale clumps that grow from the inner rim of each ear across its opening."""
    lateral = np.abs(groom.face_centers[1])
    is_inner = lateral < np.average(lateral, weights=groom.lengths["ear_rim"])
    faces = _sample_faces(rng, groom.lengths["ear_rim"] * (0.15 + is_inner), count)
    outward = np.sign(groom.face_centers[1, faces]) * np.where(is_inner[faces], 1, -0.3)
    directions = outward[:, None] * _LEFT + rng.normal((0.35, 0, 0.45), 0.22, (count, 3))
    curves = normalize_vectors(directions)[:, None] * _CURVE_FRACTIONS * length
    curves *= rng.uniform(0.5, 1.1, (count, 1, 1))
    hairs = _build_stiff_hairs(groom, faces, curves, whiteness=rng.uniform(0.1, 0.7))
    return replace(hairs, widths=hairs.widths + 0.25 * length, is_long=~hairs.is_long)
