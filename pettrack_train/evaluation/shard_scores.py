"""Score a model on rendered samples: PCK and PCKh in 2D, MPJPE and PA-MPJPE in 3D."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pettrack_train.core.kinematics import quaternions_to_matrices
from pettrack_train.core.messages import format_list
from pettrack_train.core.paths import StrPath
from pettrack_train.core.progress import show_progress
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.data.compositing import Compositor
from pettrack_train.errors import PetTrackError
from pettrack_train.evaluation.held_out import select_samples
from pettrack_train.evaluation.metrics import (
    Bootstrap,
    align_procrustes,
    find_side_swaps,
    is_within_radius,
)
from pettrack_train.io.annotations.keypoint_sets import KeypointSet, keypoint_set
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.io.shards.sample import ShardSample
from pettrack_train.pose.protocol import PoseModel
from pettrack_train.pose.types import Pose

PCKH_THRESHOLDS = (1.0, 0.5, 0.1)  # fractions of the distance from poll to nose
_PCK_THRESHOLD = 0.1  # fraction of the box's longer side
MIN_BOX_SIDE = 8  # pixels; an animal whose visible box is smaller is not scored

# The numerator and the denominator of each metric, for one animal.
type _MetricSums = dict[str, tuple[float, float]]


def score_shards(
    model: PoseModel,
    dataset: ShardDataset,
    split: str | None = None,
    limit: int | None = None,
    backgrounds: Sequence[StrPath] = (),
    keypoints: StrPath | None = None,
) -> dict[str, Any]:
    """Score ``model`` with the ground-truth box, withers height and intrinsics of each animal.

    The other arguments and the report are those of ``evaluate``.
    """
    sample_indices, split, notes = select_samples(model, dataset, split, limit)
    skeleton = dataset.skeleton
    if model.skeleton.joint_names != skeleton.joint_names:
        raise PetTrackError(f"the model and {dataset.path} have different joints")
    model_set, dataset_set = (
        keypoint_set(keypoints or "native", source) for source in (model.skeleton, skeleton)
    )
    # The model and the dataset may have different surface points.
    common_names = [name for name in dataset_set.names if name in model_set.names]
    if missing := [name for name in dataset_set.names if name not in common_names]:
        notes.append(f"Keypoints that the model lacks are not scored: {format_list(missing)}.")
    model_set, dataset_set = (
        source.select_keypoints(common_names) for source in (model_set, dataset_set)
    )
    composite = Compositor(dataset, backgrounds)
    animal_sums, animal_labels, hidden_count = [], [], 0
    for sample_index in show_progress(sample_indices.tolist(), "Scoring"):
        sample = dataset.read(sample_index)
        image = composite(sample)
        for animal, bbox in enumerate(sample.bbox):
            if bbox[2:].max() < MIN_BOX_SIDE:
                hidden_count += 1
                continue
            (pose,) = model.predict(
                image,
                bbox[None].astype(float),
                focal=float(sample.K[0, 0]),
                withers_height=float(sample.withers_height[animal]),
                principal_point=(float(sample.K[0, 2]), float(sample.K[1, 2])),
            )
            animal_sums.append(
                _compute_2d_sums(pose, model_set, sample, animal, dataset_set, skeleton)
                | _compute_3d_sums(pose, model.mean_pose, sample, animal, skeleton)
            )
            animal_labels.append(
                (sample_index, str(sample.species[animal]), str(sample.pose_kind[animal]))
            )
    if not animal_sums:
        raise PetTrackError(f"no animal is visible in the selected samples of {dataset.path}")
    if hidden_count:
        notes.append(f"{hidden_count} animals are not visible and are not scored.")
    samples, species, pose_kinds = map(np.array, zip(*animal_labels, strict=True))
    bootstrap = Bootstrap.from_groups(samples)
    metrics = {name: np.array([sums[name] for sums in animal_sums]).T for name in animal_sums[0]}

    def score_group(mask: np.ndarray) -> dict[str, Any]:
        scores = {name: bootstrap.estimate_ratio(*(sums * mask)) for name, sums in metrics.items()}
        return {"animals": int(mask.sum()), **scores}

    return {
        "kind": "shards",
        "dataset": str(dataset.path),
        "samples": len(sample_indices),
        "all": score_group(np.ones(len(samples), bool)),
        "species": {name: score_group(species == name) for name in np.unique(species).tolist()},
        "pose_kinds": {
            name: score_group(pose_kinds == name) for name in np.unique(pose_kinds).tolist()
        },
        "notes": notes,
        "split": split,
    }


def compute_body_length(points: np.ndarray, rotations: np.ndarray, skeleton: Skeleton) -> float:
    """Return the distance from nose to tail base in the rest pose, in the unit of ``points``.

    The posed distance is unsuitable for normalization: it approaches zero as the animal curls up.

    Args:
        points: (P, 3) posed keypoints.
        rotations: (J, 4) global joint rotations, wxyz.
        skeleton: The kinematic tree.
    """
    matrices = quaternions_to_matrices(rotations)
    rest_positions = np.zeros((2, 3))
    for position, name in zip(rest_positions, ("nose", "tailbase"), strict=True):
        keypoint = skeleton.keypoint_names.index(name)
        while (parent := skeleton.keypoint_parents[keypoint]) >= 0:
            position += (points[keypoint] - points[parent]) @ matrices[parent]
            keypoint = parent
    return float(np.linalg.norm(rest_positions[0] - rest_positions[1]))


def _compute_2d_sums(
    pose: Pose,
    model_set: KeypointSet,
    sample: ShardSample,
    animal: int,
    dataset_set: KeypointSet,
    skeleton: Skeleton,
) -> _MetricSums:
    species, native = str(sample.species[animal]), sample.keypoints_2d[[animal]]
    target = dataset_set.blend_keypoints(native, species)
    predicted = model_set.blend_keypoints(pose.keypoints_2d[None], species)
    # A blended keypoint needs all its components, and has the visibility of the dominant one.
    weights = dataset_set.get_weights(species)
    is_valid = ((weights == 0) | sample.keypoint_valid[animal].astype(bool)).all(axis=1)
    visibility = sample.visibility[[animal]][:, weights.argmax(axis=1)]
    is_in_image, is_visible = (is_valid & (visibility >= flag) for flag in (1, 2))
    poll, nose = map(skeleton.keypoint_names.index, ("poll", "nose"))
    head_length = np.linalg.norm(native[:, poll] - native[:, nose], axis=-1)
    radius = _PCK_THRESHOLD * sample.bbox[[animal], 2:].max(axis=1)
    masks = {
        **{
            f"pckh_{threshold:.1f}": (
                is_within_radius(predicted, target, threshold * head_length),
                is_in_image,
            )
            for threshold in PCKH_THRESHOLDS
        },
        "pck": (is_within_radius(predicted, target, radius), is_in_image),
        "pck_visible": (is_within_radius(predicted, target, radius), is_visible),
        "swap_rate": find_side_swaps(
            predicted, target, is_in_image, radius, dataset_set.flip_index
        ),
    }
    return {
        name: (100 * (hits & scored).sum(), scored.sum()) for name, (hits, scored) in masks.items()
    }


def _compute_3d_sums(
    pose: Pose, mean_pose: np.ndarray, sample: ShardSample, animal: int, skeleton: Skeleton
) -> _MetricSums:
    joints = np.flatnonzero(sample.joint_valid[animal])
    points, rotations = sample.keypoints_3d[animal].astype(float), sample.rotations[animal]
    body_length = compute_body_length(points, rotations, skeleton)
    # The mean-pose baseline receives the true orientation and size, which the model must estimate.
    baseline = mean_pose @ quaternions_to_matrices(rotations[0]).T * sample.withers_height[animal]
    sums: _MetricSums = {}
    for prefix, predicted in (("", pose.keypoints_3d), ("mean_pose_", baseline)):
        alignments = {
            "mpjpe": predicted[joints] - predicted[0] + points[0],
            "pa_mpjpe": align_procrustes(predicted[joints].astype(float), points[joints]),
        }
        for name, aligned in alignments.items():
            error = float(np.linalg.norm(aligned - points[joints], axis=-1).mean())
            sums[f"{prefix}{name}_mm"] = (1000 * error, 1)
            sums[f"{prefix}{name}_percent"] = (100 * error / body_length, 1)
    return sums
