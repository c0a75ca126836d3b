"""Fit the ground plane to the paws in contact, with priors on the animals' and the camera's tilt.

Over a window of frames, Levenberg-Marquardt minimises over the normal n and each animal's scale s::

    sum over paws X in contact    soft_l1((n . s X + H)^2 / (SIGMA_PAW^2 + (SIGMA_DEPTH H)^2))
    + sum over directions d that should be horizontal    (n . d)^2 / sigma_d^2
    + sum over animals            log(s)^2 / SIGMA_SCALE^2

H is the camera's height: one value for a stationary camera, and otherwise one per time bin. An
error in a paw's depth moves it off the plane in proportion to H, hence the denominator.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from pettrack_train.core.time_series import apply_gaussian_filter, normalize_vectors
from pettrack_train.core.world import find_contact_intervals
from pettrack_train.tracking.world.segments import LimbSegment

PAW_HEIGHT = 0.03  # of a paw's keypoint in contact, in withers heights, as in the body models
_SIGMA_PAW = 0.015  # withers heights
_SIGMA_DEPTH = 0.02  # relative
_SIGMA_SCALE = 1.0  # of log(s); weak, so that a wrong height does not tilt the plane
_SIGMA_TRUNK_ROLL, _SIGMA_TRUNK_PITCH, _SIGMA_CAMERA_ROLL = np.radians((4, 25, 8))
_TIME_BIN_SECONDS = 0.6
_MIN_CAMERA_HEIGHT = 0.2  # withers heights
_MAX_SAMPLE_COUNT = 800
_HEADING_BIN_COUNT = 4  # per segment, because the axes of a turning animal would cancel
_INITIAL_SIGMA_SECONDS = 1.0
_TRUNK_UP_WEIGHT = 0.5  # relative to the direction from the paws to the trunk
_PRIOR_WEIGHT = 1e-3  # of the values that fill frames without an animal


@dataclass(frozen=True)
class PlaneEvidence:
    """A nearly gravity-aligned segment, its ``contacts`` (N, 4) and frame ``weights`` (N,)."""

    segment: LimbSegment
    contacts: np.ndarray
    weights: np.ndarray


def estimate_initial_up(
    segments: Sequence[LimbSegment], timestamps: np.ndarray, default: np.ndarray
) -> np.ndarray:
    """Return up vectors (T, 3) from the animals' postures, or ``default`` without animals."""
    sums = np.zeros((len(timestamps), 3))
    for segment in segments:
        paws_to_trunk = (segment.trunk.mean(axis=1) - segment.paws.mean(axis=1)) / segment.height
        up = paws_to_trunk + _TRUNK_UP_WEIGHT * segment.axes[..., 2]
        sums[segment.rows] += up * segment.is_visible.mean(axis=1, keepdims=True)
    prior = _PRIOR_WEIGHT * (sums.mean(axis=0) + _PRIOR_WEIGHT * default)
    return normalize_vectors(
        apply_gaussian_filter(sums, timestamps, _INITIAL_SIGMA_SECONDS) + prior
    )


def estimate_initial_planes(
    segments: Sequence[LimbSegment], timestamps: np.ndarray, up: np.ndarray
) -> np.ndarray:
    """Return vectors (T, 3) whose dot product with a ground point is about 1."""
    sums = np.zeros((len(timestamps), 2))
    for segment in segments:
        camera_heights = -np.vecdot(segment.paws, up[segment.rows, None]).min(axis=1)
        sums[segment.rows, 0] += np.maximum(camera_heights, _MIN_CAMERA_HEIGHT * segment.height)
        sums[segment.rows, 1] += 1
    smoothed = apply_gaussian_filter(sums, timestamps, _INITIAL_SIGMA_SECONDS)
    height_sums, counts = (smoothed + _PRIOR_WEIGHT * sums.mean(axis=0)).T
    return np.asarray(-up * (counts / np.maximum(height_sums, 1e-12))[:, None])


def compute_leveling_rotations(up: np.ndarray) -> np.ndarray:
    """Return the smallest rotations (T, 3, 3) that map unit vectors ``up`` (T, 3) to the z axis."""
    angles = np.arctan2(np.hypot(up[:, :1], up[:, 1:2]), up[:, 2:])
    axes = normalize_vectors(np.cross(up, (0, 0, 1)))
    return np.asarray(Rotation.from_rotvec(axes * angles).as_matrix())


def fit_plane(
    evidence: Sequence[PlaneEvidence], camera_right: np.ndarray, is_camera_moving: bool
) -> tuple[np.ndarray, dict[int, float]]:
    """Return the plane's normal (3,), and by animal index the scale that puts it on the plane.

    ``camera_right`` (3,) is the camera's mean x axis, which should be nearly horizontal.
    """
    samples = np.concatenate([_collect_samples(item) for item in evidence])
    total_weight = samples[:, 3].sum()
    rows = np.linspace(0, len(samples) - 1, min(len(samples), _MAX_SAMPLE_COUNT)).astype(int)
    soles, (weights, timestamps, animals, heights) = samples[rows, :3], samples[rows, 3:].T
    weights = weights * total_weight / weights.sum()
    animals, animal_rows = np.unique(animals.astype(int), return_inverse=True)
    _, bins = np.unique(is_camera_moving * (timestamps // _TIME_BIN_SECONDS), return_inverse=True)
    horizontal = np.vstack([camera_right / _SIGMA_CAMERA_ROLL, *map(_collect_trunk_axes, evidence)])

    def compute_residuals(parameters: np.ndarray) -> np.ndarray:
        normal, log_scales = normalize_vectors(np.r_[parameters[:2], 1]), parameters[2:]
        drops = -(soles @ normal) * np.exp(log_scales - log_scales.mean())[animal_rows]
        camera_heights = (np.bincount(bins, weights * drops) / np.bincount(bins, weights))[bins]
        sigmas = np.hypot(_SIGMA_PAW * heights, _SIGMA_DEPTH * camera_heights)
        errors = (drops - camera_heights) / sigmas
        robust_errors = errors * np.sqrt(2 / (1 + np.sqrt(1 + errors**2)))
        clearance = weights @ (camera_heights / heights) / total_weight - _MIN_CAMERA_HEIGHT
        priors = horizontal @ normal, log_scales / _SIGMA_SCALE, min(clearance, 0) / _SIGMA_PAW
        return np.hstack([np.sqrt(weights) * robust_errors, *priors])

    solution = least_squares(
        compute_residuals, np.zeros(2 + len(animals)), method="lm", xtol=1e-5
    ).x
    scales = np.exp(solution[2:] - solution[2:].mean())
    return normalize_vectors(np.r_[solution[:2], 1]), dict(
        zip(animals.tolist(), scales, strict=True)
    )


def _collect_samples(evidence: PlaneEvidence) -> np.ndarray:
    """Return a row per paw in contact: the sole's x, y and z, weight, time, animal and height.

    The weights are normalised so that each footprint counts once, whatever its duration.
    """
    segment, weights = evidence.segment, np.zeros(evidence.contacts.shape)
    for run, limb in find_contact_intervals(evidence.contacts):
        weights[run, limb] = (evidence.weights[run] + 1e-9) / (run.stop - run.start)
    frames, limbs = np.nonzero(evidence.contacts)
    soles = segment.paws[frames, limbs] - (0, 0, PAW_HEIGHT * segment.height)
    labels = np.tile((segment.animal, segment.height), (len(frames), 1))
    return np.column_stack([soles, weights[frames, limbs], segment.timestamps[frames], labels])


def _collect_trunk_axes(evidence: PlaneEvidence) -> np.ndarray:
    """Return the trunk's mean forward and left axes, divided by their standard deviations."""
    weights, rows = evidence.weights * evidence.segment.is_visible.mean(axis=1) + 1e-9, []
    for part in np.array_split(np.arange(len(weights)), min(len(weights), _HEADING_BIN_COUNT)):
        forward, left, _ = np.average(evidence.segment.axes[part], 0, weights[part]).T
        weight = np.sqrt(weights[part].sum() / evidence.weights.sum().clip(1))
        rows += [weight * forward / _SIGMA_TRUNK_PITCH, weight * left / _SIGMA_TRUNK_ROLL]
    return np.array(rows)
