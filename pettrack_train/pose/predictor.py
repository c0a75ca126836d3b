"""Predict the 2D and 3D poses of the animals in a still image."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pettrack_train.core import crops
from pettrack_train.core.camera import create_camera
from pettrack_train.core.kinematics import Bones, matrices_to_quaternions
from pettrack_train.core.paths import StrPath
from pettrack_train.errors import PetTrackError
from pettrack_train.models.packaged import find_model
from pettrack_train.pose.detr_detector import DetrDetector
from pettrack_train.pose.estimator import FLIP_AVERAGED, UNFLIPPED, Estimate, Estimator
from pettrack_train.pose.search import apply_pose_nms, overlaps_any_box, search_region
from pettrack_train.pose.skeleton_fit import fit_poses
from pettrack_train.pose.thresholds import THRESHOLDS
from pettrack_train.pose.types import Pose


class Predictor:
    """A pose model with a detector, for still images. Create one with :meth:`load`."""

    def __init__(self, estimator: Estimator, detector: DetrDetector) -> None:
        self.estimator, self.detector = estimator, detector
        self.description = model = estimator.model
        self.preset, self.skeleton = model.preset, model.skeleton
        self.species, self.mean_pose = model.species, model.mean_pose

    @classmethod
    def load(
        cls,
        run: StrPath | None = None,
        *,
        device: str = "auto",
        backbone: StrPath | None = None,
        detector: StrPath | None = None,
    ) -> Self:
        """Load a model for float32 inference.

        Args:
            run: A run directory or the name of a packaged model. The default is ``accurate``.
            device: ``auto``, ``cpu``, ``mps``, ``cuda`` or ``cuda:N``.
            backbone: A file or directory of backbone weights that replaces the model hub's.
            detector: The same for DETR's weights, or ``own`` to use only the built-in detector.
        """
        estimator = Estimator.load(find_model(run), device, backbone, quantize=False)
        return cls(estimator, DetrDetector(detector, device))

    def predict(
        self,
        image: np.ndarray,
        boxes: ArrayLike | None = None,
        *,
        focal: float | None = None,
        withers_height: float | None = None,
        principal_point: ArrayLike | None = None,
        flip: bool = True,
    ) -> list[Pose]:
        """Return one pose per box, or per detected animal if ``boxes`` is None.

        Args:
            image: (H, W, 3) uint8 RGB image.
            boxes: (N, 4) left, top, width and height, in pixels.
            focal: Focal length in pixels. The default is the image diagonal.
            withers_height: In metres. The default is the network's estimate.
            principal_point: (x, y) in pixels. The default is the image center.
            flip: Average with the horizontally flipped crop: more accurate, but twice as slow.
        """
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
            raise PetTrackError(f"image must be H x W x 3 uint8, got {image.shape} {image.dtype}")
        for name, value in (("focal", focal), ("withers_height", withers_height)):
            if value is not None and not 0 < value < math.inf:
                raise PetTrackError(f"{name} must be positive and finite, got {value}")
        center = None if principal_point is None else np.asarray(principal_point, float)
        if center is not None and (center.shape != (2,) or not np.isfinite(center).all()):
            raise PetTrackError(f"principal_point must be two finite numbers, got {center}")
        camera = create_camera(image.shape[1::-1], focal, center)
        mirror = FLIP_AVERAGED if flip else UNFLIPPED
        if boxes is None:
            estimates, _ = self.find_animals(image, camera, mirror)
        else:
            estimates = self.estimator.estimate_poses(image, _parse_boxes(boxes), camera, mirror)
        return [self._create_pose(estimate, camera, withers_height) for estimate in estimates]

    def find_animals(
        self, image: np.ndarray, camera: np.ndarray, mirror: Sequence[bool]
    ) -> tuple[list[Estimate], np.ndarray]:
        """Detect and estimate all animals.

        DETR finds small and overlapping animals, but only of common species. The built-in detector
        adds candidates that overlap neither those animals nor a person.

        Returns:
            The estimates in descending order of score, and the (N, 4) corner boxes of people.
        """
        detr_animals, person_boxes = self.detector(image)
        candidates = [(box, score, THRESHOLDS.min_score_with_detr) for box, score in detr_animals]

        def is_excluded(box: np.ndarray) -> bool:
            return (
                any(crops.compute_iou(box, person_boxes) > THRESHOLDS.max_person_iou)
                or any(overlaps_any_box(detr_box, [box]) for detr_box, _ in detr_animals)
                or overlaps_any_box(box, [candidate[0] for candidate in candidates])
            )

        margin = THRESHOLDS.score_margin_without_detr if self.detector.is_enabled else 0
        image_box = crops.get_image_box(image)
        for box, center_score in search_region(self.estimator, image, image_box, is_excluded):
            candidates.append((box, center_score, self.preset.lowest_score + margin))
        boxes = [candidate[0] for candidate in candidates]
        estimates = self.estimator.estimate_poses(image, boxes, camera, mirror)
        accepted = [
            replace(estimate, score=score)
            for estimate, (_, box_score, min_score) in zip(estimates, candidates, strict=True)
            if (score := estimate.score * math.sqrt(box_score)) >= min_score
        ]
        unique = apply_pose_nms(accepted, self.skeleton.flip_index, THRESHOLDS.max_pose_overlap)
        return unique, person_boxes

    def _create_pose(
        self, estimate: Estimate, camera: np.ndarray, withers_height: float | None
    ) -> Pose:
        points, rotations = estimate.compute_points_camera(camera)[None], estimate.rotations[None]
        if self.preset.fit_3d:
            bones = Bones.from_poses(self.skeleton, points, rotations)
            points, rotations = fit_poses(
                bones, camera, estimate.points[None], estimate.confidence[None], points, rotations
            )
        height = float(withers_height or math.exp(estimate.log_height))
        return Pose(
            bbox=crops.corners_to_bbox(estimate.box),
            score=estimate.score,
            species=self.description.get_species_name(estimate.species),
            keypoints_2d=estimate.points,
            confidence=estimate.confidence,
            keypoints_3d=points[0] * height,
            rotations=matrices_to_quaternions(rotations[0]),
            withers_height=height,
            focal=float(camera[0, 0]),
        )


def _parse_boxes(boxes: ArrayLike) -> list[np.ndarray]:
    """Validate (N, 4) boxes of left, top, width and height, and return them as corners."""
    requirement = "boxes must be N x 4 numbers (left, top, width, height)"
    try:
        array = np.asarray(boxes, float)
    except (TypeError, ValueError) as error:
        raise PetTrackError(f"{requirement}: {error}") from error
    if array.size and (array.ndim != 2 or array.shape[1] != 4):
        raise PetTrackError(f"{requirement}, got shape {array.shape}")
    array = array.reshape(-1, 4)
    for box in array:
        if not np.isfinite(box).all() or min(box[2:]) <= 0:
            raise PetTrackError(f"a box must be finite with a positive size, got {box.tolist()}")
    return list(crops.bbox_to_corners(array))
