"""Fit the camera's path and the animals' depths so that paws in contact rest on the ground.

A paw X, seen from the camera at c, is at ``c + (1 + e) X``, where the relative depth correction e
slides it along its ray. One sparse linear least-squares problem minimises, over the correction b to
the camera's odometry, each animal's e, and each ground contact's footprint p::

    sum over paws in contact    |c + (1 + e) X - p|^2, across and along the ray
                                + (height of p - PAW_HEIGHT)^2
    + sum over frames           |b'|^2 + |b''|^2 + e^2 + (the pelvis's acceleration in depth)^2

Each term is divided by its variance.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from pettrack_train.core.time_series import (
    MIN_RELATIVE_INTERVAL,
    compute_frame_interval,
    normalize_vectors,
)
from pettrack_train.core.world import FIXED, FOLLOWING, PANNING, find_contact_intervals
from pettrack_train.tracking.world.ground import PAW_HEIGHT
from pettrack_train.tracking.world.odometry import Odometry
from pettrack_train.tracking.world.segments import LimbSegment

_SIGMA_ACROSS_RAY, _SIGMA_ALONG_RAY, _SIGMA_GROUND = 0.01, 0.05, 0.025  # withers heights
_SIGMA_DEPTH = 0.05  # of e
_SIGMA_FOLLOWED_DEPTH = 0.02  # smaller, because b can absorb any depth under a following camera
_DEPTH_SCALE_RANGE = (0.7, 1.4)  # of 1 + e
_SIGMA_PELVIS_ACCELERATION = 1.0  # m/s^2
_SIGMA_CAMERA_ACCELERATION = np.array([0.6, 0.6, 0.1])  # m/s^2 along x, y and z, of b
_SIGMA_ACCELERATION_PER_PIXEL = 3.0  # added for each pixel of flow residual above the next value
_NOMINAL_FLOW_RESIDUAL = 0.4  # pixels
_SIGMA_UNMEASURED_ACCELERATION = np.array([3.0, 3.0, 1.0])  # m/s^2, in frames without flow
_SIGMA_SPEED_BY_MOTION = {FIXED: 1e-4, PANNING: 0.03}  # m/s, of b
_SIGMA_FREE_SPEED = 30.0  # m/s, for other camera motions
_ORIGIN_WEIGHTS = np.array([1, 1, 0.01])  # fix the gauge, and the height if there is no contact
_WINDOW_SECONDS, _OVERLAP_SECONDS = 60.0, 10.0
# R equations: pairs of unknown indices (R, K) and coefficients (R, K), and the targets (R,).
type Equations = tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]


@dataclass(frozen=True)
class CameraPrior:
    """What the background shows of the camera in the T frames of a shot.

    Attributes:
        timestamps: (T,) seconds.
        path: (T, 3) integrated odometry in gravity-aligned axes, in metres.
        motion: (T,) indices into ``CAMERA_MOTIONS``.
        odometry: the source of ``path``.
    """

    timestamps: np.ndarray
    path: np.ndarray
    motion: np.ndarray
    odometry: Odometry


def fit_trajectory(
    prior: CameraPrior, segments: Sequence[LimbSegment], contacts: Sequence[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Solve overlapping windows and cross-fade them.

    Args:
        prior: the camera's odometry.
        segments: in gravity-aligned axes.
        contacts: (N, 4) for each segment.

    Returns:
        The camera's positions (T, 3), and each segment's depth scales 1 + e (N,).
    """
    frame_count, interval = len(prior.timestamps), compute_frame_interval(prior.timestamps)
    overlap = max(round(_OVERLAP_SECONDS / interval), 2)
    stride = max(round((_WINDOW_SECONDS - _OVERLAP_SECONDS) / interval), 1)
    increments, start_height = np.zeros((frame_count, 3)), 0.0
    heights, weight_sums = np.zeros(frame_count), np.zeros(frame_count)
    depth_sums = [np.zeros(len(segment.rows)) for segment in segments]
    for start in range(0, max(frame_count - overlap, 1), stride):
        window = slice(start, min(start + stride + overlap, frame_count))
        slices = [segment.find_overlap(window) for segment in segments]
        parts = [
            (segment[rows], mask[rows])
            for segment, mask, rows in zip(segments, contacts, slices, strict=True)
        ]
        offsets, depths = _solve_window(prior, window, parts, start_height)
        start_height = offsets[-1, 2]
        ramp = np.arange(len(offsets))
        weights = np.minimum(ramp, ramp[::-1]) ** 2 + 1e-9
        weight_sums[window] += weights
        increments[window] += weights[:, None] * np.diff(offsets, axis=0, prepend=offsets[:1])
        heights[window] += weights * offsets[:, 2]
        for segment, rows, sums, values in zip(segments, slices, depth_sums, depths, strict=True):
            sums[rows] += weights[segment.rows[rows] - start] * values
    offsets = (increments / weight_sums[:, None] * (prior.motion != FIXED)[:, None]).cumsum(axis=0)
    heights /= weight_sums
    offsets[:, 2] = heights.mean() if (prior.motion == FIXED).all() else heights
    depth_scales = [
        1 + sums / weight_sums[segment.rows]
        for segment, sums in zip(segments, depth_sums, strict=True)
    ]
    # A smaller scene has smaller residuals, so the fit shrinks it. The animals restore its scale.
    scene_scale = np.median(np.concatenate(depth_scales).clip(*_DEPTH_SCALE_RANGE))
    depth_scales = [(scales / scene_scale).clip(*_DEPTH_SCALE_RANGE) for scales in depth_scales]
    return (prior.path + offsets) / scene_scale, depth_scales


def _solve_window(
    prior: CameraPrior,
    window: slice,
    parts: Sequence[tuple[LimbSegment, np.ndarray]],
    start_height: float,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return b and each segment's e, for the segments and contacts inside ``window``.

    Variables named ``*_ids`` hold the indices of b, e and p in the vector of unknowns.
    """
    camera_ids = np.arange(3 * (window.stop - window.start)).reshape(-1, 3)
    equations = list(_iter_camera_equations(prior, window, camera_ids, start_height))
    all_depth_ids, unknown_count = [], camera_ids.size
    for segment, contacts in parts:
        depth_ids = unknown_count + np.arange(len(contacts))
        all_depth_ids.append(depth_ids)
        unknown_count += len(contacts)
        footprint_ids = np.zeros((*contacts.shape, 3), int)
        for run, limb in find_contact_intervals(contacts):
            footprint_ids[run, limb] = unknown_count + np.arange(3)
            unknown_count += 3
        offset_ids, path = camera_ids[segment.rows - window.start], prior.path[segment.rows]
        is_followed = prior.motion[segment.rows, None] == FOLLOWING
        sigmas = np.where(is_followed, _SIGMA_FOLLOWED_DEPTH, _SIGMA_DEPTH)
        equations.append(([(depth_ids[:, None], 1 / sigmas)], np.zeros(len(depth_ids))))
        equations.append(_build_pelvis_equations(segment, path, offset_ids, depth_ids))
        equations += _iter_paw_equations(
            segment, contacts, path, offset_ids, depth_ids, footprint_ids
        )
    blocks = [_build_sparse_rows(terms, unknown_count) for terms, _ in equations]
    matrix = sparse.vstack(blocks, format="csr")
    targets = np.concatenate([values for _, values in equations])
    solution = spsolve((matrix.T @ matrix).tocsc(), matrix.T @ targets)
    return solution[camera_ids], [solution[depth_ids] for depth_ids in all_depth_ids]


def _build_sparse_rows(
    terms: list[tuple[np.ndarray, np.ndarray]], unknown_count: int
) -> sparse.csr_array:
    columns, values = map(np.hstack, zip(*terms, strict=True))
    rows = np.arange(len(columns)).repeat(columns.shape[1])
    return sparse.csr_array(
        (values.ravel(), (rows, columns.ravel())), (len(columns), unknown_count)
    )


def _stack_triples(values: np.ndarray) -> np.ndarray:
    """Return (N - 2, 3, ...): each interior value of ``values`` (N, ...) with its neighbours."""
    return np.stack([values[:-2], values[1:-1], values[2:]], axis=1)


def _compute_acceleration_stencil(timestamps: np.ndarray, frame_interval: float) -> np.ndarray:
    """Return the finite-difference coefficients (N - 2, 3) of the second derivative."""
    intervals = np.maximum(np.diff(timestamps), MIN_RELATIVE_INTERVAL * frame_interval)
    before, after = 1 / intervals[:-1], 1 / intervals[1:]
    spans = intervals[:-1] + intervals[1:]
    return np.column_stack([before, -before - after, after]) * 2 / spans[:, None]


def _iter_camera_equations(
    prior: CameraPrior, window: slice, camera_ids: np.ndarray, start_height: float
) -> Iterator[Equations]:
    """Yield the priors on the velocity, the acceleration and the first value of b."""
    interval, motion = compute_frame_interval(prior.timestamps), prior.motion[window]
    speed_sigmas = np.array(
        [_SIGMA_SPEED_BY_MOTION.get(kind, _SIGMA_FREE_SPEED) for kind in motion]
    )
    velocity = np.outer(1 / (speed_sigmas[1:] * interval), (-1, 1))
    acceleration = _compute_acceleration_stencil(prior.timestamps[window], interval)
    # The camera may start or stop abruptly where its type of motion changes.
    acceleration *= (motion[:-2] == motion[2:])[:, None]
    excess_residuals = (prior.odometry.residuals[window, None] - _NOMINAL_FLOW_RESIDUAL).clip(0)
    sigmas = np.where(
        prior.odometry.is_measured[window, None],
        _SIGMA_CAMERA_ACCELERATION + _SIGMA_ACCELERATION_PER_PIXEL * excess_residuals,
        _SIGMA_UNMEASURED_ACCELERATION,
    )
    for axis, ids in enumerate(camera_ids.T):
        yield [(np.column_stack([ids[:-1], ids[1:]]), velocity)], np.zeros(len(velocity))
        coefficients = acceleration / sigmas[1:-1, axis, None]
        yield [(_stack_triples(ids), coefficients)], np.zeros(len(acceleration))
    yield [(camera_ids[:1].T, _ORIGIN_WEIGHTS[:, None])], _ORIGIN_WEIGHTS * (0, 0, start_height)


def _build_pelvis_equations(
    segment: LimbSegment, path: np.ndarray, offset_ids: np.ndarray, depth_ids: np.ndarray
) -> Equations:
    """Return the prior on the pelvis's acceleration along the line of sight."""
    pelvis, interval = segment.trunk[:, 0], compute_frame_interval(segment.timestamps)
    stencil = _compute_acceleration_stencil(segment.timestamps, interval)
    # Only the horizontal component, so that the trunk's vertical motion stays as observed.
    directions = normalize_vectors(pelvis[1:-1]) * (1, 1, 0)
    weights = stencil[..., None] / _SIGMA_PELVIS_ACCELERATION * directions[:, None]
    terms = [
        (_stack_triples(offset_ids).reshape(-1, 9), weights.reshape(-1, 9)),
        (_stack_triples(depth_ids), (weights * _stack_triples(pelvis)).sum(axis=2)),
    ]
    return terms, -(weights * _stack_triples(pelvis + path)).sum(axis=(1, 2))


def _iter_paw_equations(
    segment: LimbSegment,
    contacts: np.ndarray,
    path: np.ndarray,
    offset_ids: np.ndarray,
    depth_ids: np.ndarray,
    footprint_ids: np.ndarray,
) -> Iterator[Equations]:
    """Yield the equations that tie paws in contact to footprints, and those to the ground."""
    frames, _ = np.nonzero(contacts)
    paws, footprint_ids = segment.paws[contacts], footprint_ids[contacts]
    rays = normalize_vectors(paws)
    along_ray = rays[:, :, None] * rays[:, None]
    whitening = (np.eye(3) - along_ray) / _SIGMA_ACROSS_RAY + along_ray / _SIGMA_ALONG_RAY
    for weights in whitening.swapaxes(0, 1) / segment.height:
        terms = [
            (offset_ids[frames], weights),
            (depth_ids[frames, None], (weights * paws).sum(axis=1, keepdims=True)),
            (footprint_ids, -weights),
        ]
        yield terms, -(weights * (paws + path[frames])).sum(axis=1)
    weights = np.full((len(paws), 1), 1 / (_SIGMA_GROUND * segment.height))
    yield [(footprint_ids[:, 2:], weights)], np.full(len(paws), PAW_HEIGHT / _SIGMA_GROUND)
