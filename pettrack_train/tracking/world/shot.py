"""Estimate one shot's camera poses, ground and contacts by alternating between them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.core.time_series import (
    apply_gaussian_filter,
    compute_velocity,
    find_runs,
    normalize_vectors,
)
from pettrack_train.core.world import FIXED, FOLLOWING, PANNING, TREADMILL
from pettrack_train.tracking.world import ground
from pettrack_train.tracking.world.contacts import (
    compute_apparent_speed,
    detect_contacts_from_legs,
    detect_contacts_in_world,
    estimate_slow_motion_factor,
    estimate_velocity_from_legs,
)
from pettrack_train.tracking.world.odometry import Odometry, estimate_odometry
from pettrack_train.tracking.world.segments import (
    MIN_SEGMENT_FRAMES,
    LimbSegment,
    iter_limb_segments,
)
from pettrack_train.tracking.world.trajectory import CameraPrior, fit_trajectory

_LEVEL_CAMERA_TO_WORLD = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])  # it looks along +y
_ITERATIONS = 2
_SCALE_RANGE = (0.2, 5.0)  # of the factor that puts an animal on another one's ground
_MAX_UPRIGHT_SINE = np.sin(np.radians(30))  # an animal that leans further is lying or held
_MIN_UPRIGHT_SECONDS = 3.0  # or half of its segment, if that is shorter
_MIN_CONTACT_FRACTION = 0.03  # a segment with fewer contacts has only spurious ones
# A frame is classified as treadmill when both thresholds are met.
_TREADMILL_MIN_LEG_SPEED = 0.2  # withers heights per second
_TREADMILL_MAX_SPEED_RATIO = 0.4  # trunk speed / leg speed
# The camera is following when the trunk's and the legs' velocities differ by the sum of both.
_ABSOLUTE_SLIP_TOLERANCE = 0.08  # withers heights per second
_RELATIVE_SLIP_TOLERANCE = 0.4  # of the leg speed
_SIGMA_SECONDS = 0.7
# Odometry drifts, so another plane is fitted after this much camera travel or rotation.
_PLANE_SPACING_SECONDS = 4.0
_PLANE_SPACING_ANGLE = np.radians(60)


@dataclass(frozen=True)
class GroundedSegment:
    """A segment in world axes, with its ``contacts`` (N, 4) and fitted ``depth_scales`` (N,)."""

    segment: LimbSegment
    contacts: np.ndarray
    depth_scales: np.ndarray


@dataclass(frozen=True)
class ShotSolution:
    """The world of the T frames between two cuts.

    Attributes:
        frames: the shot's range in the sequence.
        rotations: (T, 3, 3) from camera axes to world axes.
        positions: (T, 3) of the camera, in metres.
        motion: (T,) indices into ``CAMERA_MOTIONS``.
        grounded_segments: empty if the shot shows no ground.
        plane_scales: for each fitted plane, the scale by animal index that puts it on the plane.
    """

    frames: slice
    rotations: np.ndarray
    positions: np.ndarray
    motion: np.ndarray
    grounded_segments: Sequence[GroundedSegment] = ()
    plane_scales: Sequence[dict[int, float]] = ()

    @property
    def world_to_camera(self) -> np.ndarray:
        """(T, 4, 4) rigid transforms."""
        matrices = np.tile(np.eye(4), (len(self.positions), 1, 1))
        matrices[:, :3, :3] = self.rotations.swapaxes(1, 2)
        matrices[:, :3, 3] = -np.vecmat(self.positions, self.rotations)
        return matrices


def solve_shot(sequence: PoseSequence, frames: slice) -> ShotSolution:
    """Estimate the world of ``frames``, a range without cuts, at its most prominent animal's scale.

    The other animals' segments are scaled onto that animal's ground, so that an error in their
    heights does not affect it. Their bodies and poses in ``sequence`` keep their sizes.
    """
    segments = list(iter_limb_segments(sequence, frames))
    solution = _solve_segments(sequence, frames, segments)
    if all(len(scales) < 2 for scales in solution.plane_scales):
        return solution
    factors = _compute_relative_scales(solution.plane_scales, sequence.rank_animals(frames))
    scaled = [segment.rescale(factors[segment.animal]) for segment in segments]
    return _solve_segments(sequence, frames, scaled)


def _compute_relative_scales(
    plane_scales: Sequence[dict[int, float]], ranking: Sequence[int]
) -> dict[int, float]:
    """Return each animal's median scale onto the planes of the animals before it in ``ranking``."""
    factors: dict[int, float] = {}
    for animal in ranking:
        samples = [
            factor * scales[animal] / scales[other]
            for scales in plane_scales
            for other, factor in factors.items()
            if animal in scales and other in scales
        ]
        factors[animal] = float(np.clip(np.median(samples or 1), *_SCALE_RANGE))
    return factors


def _solve_segments(
    sequence: PoseSequence, frames: slice, all_segments: Sequence[LimbSegment]
) -> ShotSolution:
    segments = [part for segment in all_segments for part in _find_upright_parts(segment)]
    slowdown = estimate_slow_motion_factor(segments)
    timestamps = sequence.timestamps[frames] / slowdown
    segments = [replace(segment, timestamps=segment.timestamps / slowdown) for segment in segments]
    up = ground.estimate_initial_up(segments, timestamps, _LEVEL_CAMERA_TO_WORLD[2])
    planes = ground.estimate_initial_planes(segments, timestamps, up)
    odometry = estimate_odometry(sequence, frames, planes)
    rotations = _initialize_rotations(odometry, up, timestamps)

    contacts = [detect_contacts_from_legs(segment.rotate(rotations)) for segment in segments]
    has_contacts = [mask.mean() >= _MIN_CONTACT_FRACTION for mask in contacts]
    if not any(has_contacts):
        return _solve_without_ground(frames, all_segments, odometry)
    segments = list(compress(segments, has_contacts))
    contacts = list(compress(contacts, has_contacts))
    leveled = [segment.rotate(rotations) for segment in segments]
    motion = _classify_camera_motion(leveled, odometry, timestamps)
    windows = list(_iter_plane_windows(odometry, motion == FOLLOWING, timestamps))

    for _ in range(_ITERATIONS):
        up, plane_scales = _fit_planes(leveled, contacts, rotations, motion, windows)
        rotations = ground.compute_leveling_rotations(up) @ rotations
        leveled = [segment.rotate(rotations) for segment in segments]
        path = np.matvec(rotations, odometry.translations).cumsum(axis=0)
        prior = CameraPrior(timestamps, path, motion, odometry)
        positions, depth_scales = fit_trajectory(prior, leveled, contacts)
        contacts = [
            detect_contacts_in_world(segment, positions[segment.rows], scales)
            for segment, scales in zip(leveled, depth_scales, strict=True)
        ]
    positions, depth_scales = fit_trajectory(prior, leveled, contacts)
    first = leveled[0].rescale(
        sequence.bodies[leveled[0].animal].withers_height / leveled[0].height
    )
    first_pelvis = positions[first.rows[0]] + depth_scales[0][0] * first.trunk[0, 0]
    positions -= first_pelvis * (1, 1, 0)
    grounded = list(map(GroundedSegment, leveled, contacts, depth_scales, strict=True))
    return ShotSolution(frames, rotations, positions, motion, grounded, plane_scales)


def _find_upright_parts(segment: LimbSegment) -> list[LimbSegment]:
    """Return the parts of a camera-space segment in which the animal is upright in the image."""
    up = apply_gaussian_filter(segment.axes[..., 2], segment.timestamps, _SIGMA_SECONDS)
    right, down, _ = normalize_vectors(up).T
    runs = find_runs((np.abs(right) < _MAX_UPRIGHT_SINE) & (down < _MAX_UPRIGHT_SINE))
    min_duration = min(_MIN_UPRIGHT_SECONDS, np.ptp(segment.timestamps) / 2)
    parts = (segment[run] for run in runs if run.stop - run.start >= MIN_SEGMENT_FRAMES)
    return [part for part in parts if np.ptp(part.timestamps) >= min_duration]


def _initialize_rotations(odometry: Odometry, up: np.ndarray, timestamps: np.ndarray) -> np.ndarray:
    """Return camera-to-world rotations (T, 3, 3), levelled by the camera-space ``up`` (T, 3)."""
    rotations = _LEVEL_CAMERA_TO_WORLD @ odometry.rotations
    up = np.matvec(rotations, up)
    smoothed_up = np.zeros_like(up)
    for window, weights in _iter_plane_windows(odometry, odometry.is_translating, timestamps):
        smoothed_up[window] += np.outer(weights, normalize_vectors(weights @ up[window]))
    return np.asarray(ground.compute_leveling_rotations(normalize_vectors(smoothed_up)) @ rotations)


def _solve_without_ground(
    frames: slice, segments: Sequence[LimbSegment], odometry: Odometry
) -> ShotSolution:
    """Assume an initially level camera, with the first animal's lowest points at about z = 0."""
    rotations = _LEVEL_CAMERA_TO_WORLD @ odometry.rotations
    positions = np.zeros_like(odometry.translations)
    if segments:
        segment = segments[0].rotate(rotations)
        min_heights = np.concatenate([segment.paws, segment.trunk], axis=1)[..., 2].min(axis=1)
        positions -= np.r_[segment.trunk[0, 0, :2], np.median(min_heights)]
    return ShotSolution(frames, rotations, positions, np.where(odometry.is_moving, PANNING, FIXED))


def _classify_camera_motion(
    segments: Sequence[LimbSegment], odometry: Odometry, timestamps: np.ndarray
) -> np.ndarray:
    """Label each frame from the odometry, and by comparing the trunks' and the legs' speeds."""
    votes = np.zeros((len(timestamps), 2))
    for segment in segments:
        centers = segment.trunk.mean(axis=1) / segment.height
        trunk_velocity = compute_velocity(centers, segment.timestamps)
        velocities = np.stack([estimate_velocity_from_legs(segment), trunk_velocity], axis=1)
        velocities = apply_gaussian_filter(velocities, segment.timestamps, _SIGMA_SECONDS)
        leg_speed, trunk_speed = compute_apparent_speed(velocities, segment).T
        slip = compute_apparent_speed(np.diff(velocities, axis=1), segment)[:, 0]
        is_striding = np.linalg.norm(velocities[:, 0], axis=1) > _TREADMILL_MIN_LEG_SPEED
        is_in_place = is_striding & (trunk_speed < _TREADMILL_MAX_SPEED_RATIO * leg_speed)
        slip_tolerance = _ABSOLUTE_SLIP_TOLERANCE + _RELATIVE_SLIP_TOLERANCE * leg_speed
        is_slipping = is_in_place | (slip > slip_tolerance)
        weights = segment.is_visible.mean(axis=1, keepdims=True)
        votes[segment.rows] += weights * (2 * np.column_stack([is_in_place, is_slipping]) - 1)
    is_in_place, is_slipping = (apply_gaussian_filter(votes, timestamps, _SIGMA_SECONDS) > 0).T
    is_static = odometry.is_measured & ~odometry.is_moving
    conditions = {
        TREADMILL: is_static & is_in_place,
        FOLLOWING: odometry.is_translating | (is_slipping & ~is_static),
        PANNING: odometry.is_moving,
    }
    return np.select(list(conditions.values()), list(conditions), FIXED)


def _iter_plane_windows(
    odometry: Odometry, is_following: np.ndarray, timestamps: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield each plane's frames and their triangular weights, which sum to 1 in every frame."""
    spacings = np.diff(timestamps, prepend=timestamps[0]) / _PLANE_SPACING_SECONDS
    heading = apply_gaussian_filter(odometry.rotations[..., 2], timestamps, _SIGMA_SECONDS)
    angles = np.linalg.norm(np.diff(heading, axis=0, prepend=heading[:1]), axis=1)
    drift = np.maximum(angles / _PLANE_SPACING_ANGLE, is_following * spacings)
    # Each frame's fractional plane index, rescaled to end on an integer.
    knots = np.minimum(drift, 2 * spacings).cumsum()
    knots = knots * round(knots[-1]) / knots[-1] if knots[-1] > 1 else np.zeros_like(knots)
    for knot in range(round(knots[-1]) + 1):
        window = slice(knots.searchsorted(knot - 1, "right"), knots.searchsorted(knot + 1))
        if window.stop > window.start:
            yield window, 1 - np.abs(knots[window] - knot)


def _fit_planes(
    segments: Sequence[LimbSegment],
    contacts: Sequence[np.ndarray],
    rotations: np.ndarray,
    motion: np.ndarray,
    windows: Sequence[tuple[slice, np.ndarray]],
) -> tuple[np.ndarray, list[dict[int, float]]]:
    """Return blended normals (T, 3) in the axes of ``segments``, and each plane's scales."""
    normals, plane_scales = np.tile((0, 0, 1e-3), (len(rotations), 1)), []
    for window, weights in windows:
        evidence = [
            ground.PlaneEvidence(
                segment[rows], mask[rows], weights[segment.rows[rows] - window.start]
            )
            for segment, mask in zip(segments, contacts, strict=True)
            if mask[rows := segment.find_overlap(window)].any()
        ]
        if evidence:
            is_moving = bool(np.isin(motion[window], (FOLLOWING, TREADMILL)).any())
            camera_right = normalize_vectors(weights @ rotations[window, :, 0])
            normal, scales = ground.fit_plane(evidence, camera_right, is_moving)
            normals[window] += weights[:, None] * normal
            plane_scales.append(scales)
    return normalize_vectors(normals), plane_scales
