"""Expand hair clumps to the individual strands that Cycles traces. This does not import bpy."""

from dataclasses import dataclass

import numpy as np

from ...scene.types import Animal, Camera, Hair

_POINT_COUNT = 5  # per strand
_TEST_COUNT = 12  # points per strand that are tested against the silhouette
_RADIUS_PROFILE = np.array([1, 0.95, 0.8, 0.55, 0.15])  # from root to tip
_CLUMP_COVERAGE_PIXELS = 2.6  # the summed diameter of a clump's strands
_MIN_OPAQUE_LENGTH = 12  # pixels; shorter hair is sparse, and would cast specks of shadow
_WHISKER_RADIUS = 0.0009  # withers heights
_TIP_CONVERGENCE = 0.45  # fraction by which a clump narrows towards its tip
_FRIZZ = 0.07  # standard deviation of a strand's tip, as a fraction of its length


def _compute_bezier_basis(parameters: np.ndarray) -> np.ndarray:
    """Return the cubic Bernstein basis (..., 4) at ``parameters``."""
    t, s = parameters[..., None], 1 - parameters[..., None]
    return np.concatenate([s**3, 3 * t * s**2, 3 * t**2 * s, t**3], -1)


@dataclass(frozen=True)
class StrandLayout:
    """The random variation of M strands in each of N clumps. It is equal in all frames of a clip.

    Attributes:
        root_offsets: (N, M, 3) in clump radii.
        tip_offsets: (N, M, 3) in clump lengths.
        lengths: (N, M) Bézier parameter of each strand's tip.
        brightness: (N, M) factor on the clump's colour.
    """

    root_offsets: np.ndarray
    tip_offsets: np.ndarray
    lengths: np.ndarray
    brightness: np.ndarray


def create_layout(clump_count: int, strand_count: int) -> StrandLayout:
    """Return a deterministic layout of ``strand_count`` strands per clump."""
    rng, shape = np.random.default_rng(0), (clump_count, strand_count)
    return StrandLayout(
        root_offsets=0.7 * rng.standard_normal((*shape, 3), np.float32),
        tip_offsets=_FRIZZ * rng.standard_normal((*shape, 3), np.float32),
        lengths=rng.uniform(0.6, 1, shape).astype(np.float32),
        brightness=np.exp(0.14 * rng.standard_normal(shape, np.float32)),
    )


def evaluate_strands(hair: Hair, layout: StrandLayout, parameters: np.ndarray) -> np.ndarray:
    """Return the points (N, M, K, 3) of the strands at the Bézier ``parameters`` (N, M, K)."""
    controls, normals = hair.curves.transpose(2, 1, 0), hair.normals.T[:, None]
    in_skin_plane = (
        layout.root_offsets - normals * (layout.root_offsets * normals).sum(2)[..., None]
    )
    root_offsets = in_skin_plane * hair.widths[:, None, None] / 2
    clump_lengths = np.linalg.norm(controls[:, 3] - controls[:, 0], axis=1)
    tip_offsets = layout.tip_offsets * (clump_lengths * (hair.widths > 0))[:, None, None]
    t = parameters[..., None]
    points = _compute_bezier_basis(parameters) @ controls[:, None]
    points += root_offsets[:, :, None] * (1 - _TIP_CONVERGENCE * t)
    return points + tip_offsets[:, :, None] * t**2


def compute_parameters(
    hair: Hair, layout: StrandLayout, camera: Camera, silhouette: np.ndarray | None
) -> np.ndarray:
    """Return each strand's Bézier parameters (N, M, K), from its root to its tip.

    As in the mask, only the fraction ``hair.fringe`` of a strand may extend beyond the opaque
    ``silhouette`` (H, W), so longer strands are shortened. None keeps their full length.
    """
    ends = layout.lengths
    if silhouette is not None and hair.fringe < 1:
        tests = np.linspace(0, 1, _TEST_COUNT, dtype=np.float32)
        points = evaluate_strands(hair, layout, ends[..., None] * tests)
        with np.errstate(all="ignore"):
            pixels = np.nan_to_num(camera.project_to_pixels(camera.to_camera_space(points)))
        columns, rows = np.rint(pixels.clip(0, np.subtract(camera.size, 1))).astype(int).T
        is_allowed = silhouette[rows, columns].T | (ends[..., None] * tests <= hair.fringe)
        allowed_counts = np.logical_and.accumulate(is_allowed, -1).sum(-1)
        ends = ends * tests[np.minimum(allowed_counts, _TEST_COUNT - 1)].clip(0.02)
    return ends[..., None] * np.linspace(0, 1, _POINT_COUNT, dtype=np.float32)


def compute_radii(animal: Animal, hair: Hair, camera: Camera, strand_count: int) -> np.ndarray:
    """Return the radii (N, M, K) in metres. Like the clumps' density, they are set in pixels."""
    depth = max(camera.to_camera_space(animal.body.keypoints)[:, 2].mean(), animal.withers_height)
    pixel_size = depth / camera.focal_length
    lengths = np.linalg.norm(hair.curves[:, 3] - hair.curves[:, 0], axis=0) / pixel_size
    coverage = _CLUMP_COVERAGE_PIXELS * np.minimum(lengths / _MIN_OPAQUE_LENGTH, 1) ** 1.5
    fur_radii = coverage[:, None] / strand_count / 2 * pixel_size
    is_first = np.arange(strand_count) == 0
    whisker_radii = _WHISKER_RADIUS * animal.withers_height * is_first
    radii = np.where(hair.widths[:, None] > 0, fur_radii, whisker_radii)
    return radii[..., None] * _RADIUS_PROFILE
