"""Pseudo-labels for real images, filtered by agreement under test-time augmentation."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch

from pettrack_train.core import crops
from pettrack_train.core.camera import create_camera
from pettrack_train.core.kinematics import project_to_rotations
from pettrack_train.core.progress import show_progress
from pettrack_train.core.visibility import HIDDEN, OUTSIDE
from pettrack_train.data.instance_crops import InstanceCrop
from pettrack_train.data.labels import AnimalLabels
from pettrack_train.models.description import ModelDescription
from pettrack_train.networks.pose.graph import PoseGraph
from pettrack_train.networks.pose_network import PoseNetwork
from pettrack_train.pose.estimator import FLIPPED, UNFLIPPED, Estimator
from pettrack_train.runtime.torch_runner import create_runner

USER_LABEL_WEIGHT = 4.0  # loss weight of a keypoint that the user annotated
PSEUDO_LABEL_WEIGHT = 1.0  # loss weight of a confident pseudo-label
# A pseudo-label is confident if it meets these three thresholds.
MAX_DISAGREEMENT = 0.04  # distance from the mean estimate, as a fraction of the box's longer side
MIN_PEAK_PROBABILITY = 0.6
MAX_OUTSIDE_PROBABILITY = 0.3
# The teacher sees two boxes, each also flipped. Their margins are fractions of the box size.
_BOX_MARGINS = (-0.015, 0.04)
_MIN_BLEND_WEIGHT = 0.15  # A user's label moves only the keypoints with at least this weight in it.


def label_instance(
    teacher: Estimator, instance: InstanceCrop, species: Sequence[str]
) -> InstanceCrop:
    """Return ``instance`` with labels and keypoint weights. ``species`` are the student's classes.

    The user's keypoints take precedence over the teacher's. A person is returned unchanged.
    """
    if not instance.is_animal:
        return instance
    image, box, model = instance.image, instance.box, teacher.model
    camera, box_size = create_camera(image.shape[1::-1]), np.tile(box[2:] - box[:2], 2)
    boxes = [box + margin * box_size * (-1, -1, 1, 1) for margin in _BOX_MARGINS]
    estimates = [
        estimate
        for mirror in (UNFLIPPED, FLIPPED)
        for estimate in teacher.estimate_poses(image, boxes, camera, mirror)
    ]

    def average_field(name: str) -> np.ndarray:
        return np.asarray(np.mean([getattr(estimate, name) for estimate in estimates], axis=0))

    points, visibility = average_field("points"), average_field("visibility")
    species_name = model.get_species_name(average_field("species"))
    distances = np.linalg.norm([estimate.points - points for estimate in estimates], axis=2)
    in_image = crops.is_inside_box(points, crops.get_image_box(image))
    weights = PSEUDO_LABEL_WEIGHT * (
        in_image
        & (distances.max(axis=0) < MAX_DISAGREEMENT * crops.get_longer_side(box))
        & (average_field("peak_probability") > MIN_PEAK_PROBABILITY)
        & (visibility[:, OUTSIDE] < MAX_OUTSIDE_PROBABILITY)
    )
    states = np.where(in_image, visibility.argmax(axis=1), OUTSIDE)
    if instance.user_keypoints is not None:
        user_points, keypoint_set = instance.user_keypoints
        blend = keypoint_set.get_weights(species_name)
        points, is_labelled = fit_to_labels(points, blend, user_points)
        weights[is_labelled] = USER_LABEL_WEIGHT
        states[is_labelled] = HIDDEN + visibility[is_labelled, HIDDEN:].argmax(axis=1)
    height = float(np.exp(average_field("log_height")))
    points_camera = [estimate.compute_points_camera(camera) for estimate in estimates]
    labels = AnimalLabels(
        intrinsics=camera,
        keypoints_2d=points,
        visibility=states,
        keypoint_valid=np.ones(len(points), bool),
        keypoints_3d=height * np.mean(points_camera, axis=0),
        rotations=project_to_rotations(average_field("rotations")),
        joint_valid=np.ones(len(model.skeleton.joint_names), bool),
        withers_height=height,
        species_index=species.index(species_name) if species_name in species else -1,
    )
    return replace(instance, labels=labels, keypoint_weights=weights)


def label_instances(
    teacher: Estimator, instances: Iterable[InstanceCrop], species: Sequence[str]
) -> list[InstanceCrop]:
    """Apply :func:`label_instance` to each of ``instances``, with a progress bar."""
    progress = show_progress(instances, "Labelling")
    return [label_instance(teacher, instance, species) for instance in progress]


def label_with_student(
    network: PoseNetwork, model: ModelDescription, instances: Iterable[InstanceCrop]
) -> list[InstanceCrop]:
    """Label ``instances`` with the ``network`` in training, and restore its training modes."""
    modes = {module: module.training for module in network.modules()}
    teacher = Estimator(model, create_runner(PoseGraph(network, model), network.edges.device))
    with torch.compiler.set_stance("force_eager"):
        labelled = label_instances(teacher, instances, model.species)
    for module, is_training in modes.items():
        module.training = is_training
    return labelled


def fit_to_labels(
    points: np.ndarray, blend: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Move the model's keypoints so that ``blend @ points`` equals the user's ``labels``.

    The keypoints of each label first move together, which preserves the shape of a misplaced leg.
    A least-norm correction removes the remaining residual.

    Args:
        points: (P, 2) keypoints of the model's skeleton.
        blend: (S, P) weights that express each label as a combination of ``points``.
        labels: (S, 2) annotated positions, NaN where missing.

    Returns:
        The moved points, and a (P,) mask of those that the labels constrain.
    """
    is_finite = np.isfinite(labels).all(axis=1)
    blend, labels = blend[is_finite], labels[is_finite]
    weights = np.where(np.abs(blend) >= _MIN_BLEND_WEIGHT, np.abs(blend), 0)
    is_labelled = weights.any(axis=0)
    normalized_weights = weights / np.maximum(weights.sum(axis=0), 1e-9)
    points = points + normalized_weights.T @ (labels - blend @ points)
    correction = np.linalg.pinv(blend * is_labelled, 0.05) @ (labels - blend @ points)
    return points + correction, is_labelled
