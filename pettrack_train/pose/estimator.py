"""Top-down pose estimation: crop a box, run the network, and map its outputs to the image.

Boxes are corners (left, top, right, bottom). P is the keypoint count, J the joint count, E the bone
count, C the species count, and N the number of backbone patches.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched, groupby
from pathlib import Path
from typing import Any, NamedTuple, Self

import cv2
import numpy as np

from pettrack_train.core import crops
from pettrack_train.core.camera import ViewFrame, solve_translation
from pettrack_train.core.kinematics import project_to_rotations
from pettrack_train.core.paths import StrPath
from pettrack_train.models.description import ModelDescription
from pettrack_train.models.presets import PATCH_SIZE
from pettrack_train.pose import peak_grouping
from pettrack_train.pose.detections import Detections, merge_box_predictions
from pettrack_train.pose.token_pruning import find_foreground_patches, select_patches
from pettrack_train.runtime.loading import load_pose_runner, select_pose_runtime
from pettrack_train.runtime.onnx_runner import OnnxRunner
from pettrack_train.runtime.selection import Runner

# Values of ``mirror``: one horizontal flip flag per forward pass. The passes are averaged.
UNFLIPPED = (False,)
FLIPPED = (True,)
FLIP_AVERAGED = (False, True)
_MAX_BATCH_SIZE = 16
_MIN_DETECTION_AREA = 16  # square pixels


class NetworkOutputs(NamedTuple):
    """The outputs of ``PoseGraph`` in order, with positions normalized to the crop.

    Shapes omit the batch axis.
    """

    peaks: np.ndarray
    """(P, 2, 2) positions of each heatmap's two strongest peaks."""
    peak_probability: np.ndarray
    """(P, 2)."""
    visibility_weight: np.ndarray
    """(P,) factor that lowers the confidence of occluded and out-of-frame keypoints."""
    affinity: np.ndarray
    """(E, 2, G, G) part affinity fields."""
    presence: np.ndarray
    species: np.ndarray
    """(C,) probabilities."""
    points_3d: np.ndarray
    """(P, 3) root-relative keypoints in the view frame, in withers heights."""
    rotations: np.ndarray
    """(J, 3, 3) global joint rotations in the view frame."""
    root: np.ndarray
    """(3,) as encoded by :meth:`ViewFrame.encode_root`."""
    log_height: np.ndarray
    patch_boxes: np.ndarray
    """(N, 4) box predictions of the detection head."""
    center_scores: np.ndarray
    """(N,)."""
    visibility: np.ndarray
    """(P, 3) probabilities of being outside the image, occluded and visible."""


@dataclass(frozen=True)
class Estimate:
    """One animal in one image. 3D values are in the camera frame, in withers heights."""

    box: np.ndarray
    score: float
    """Confidence in [0, 1] that the animal exists and that its keypoints are correct."""
    points: np.ndarray
    """(P, 2) pixel coordinates."""
    confidence: np.ndarray
    peak_probability: np.ndarray
    """(P,) heatmap probability around each keypoint."""
    left_right_score: np.ndarray
    """(P,) see :func:`compute_left_right_scores`."""
    visibility: np.ndarray
    """(P, 3) probabilities of being outside the image, occluded and visible."""
    points_3d: np.ndarray
    """(P, 3) root-relative keypoints."""
    root: np.ndarray
    """(3,) predicted root position: the prior where the 2D keypoints do not constrain it."""
    rotations: np.ndarray
    """(J, 3, 3) global joint rotations."""
    log_height: float
    """Logarithm of the withers height in metres."""
    species: np.ndarray
    """(C,) probabilities."""
    colours: np.ndarray
    """(P, 3) CIELAB color of the image at each keypoint."""
    detections: Detections
    """All animals that the detection head finds in the crop."""

    def compute_points_camera(self, camera: np.ndarray) -> np.ndarray:
        """Return ``points_3d`` translated to project onto ``points`` with intrinsics ``camera``."""
        return self.points_3d + solve_translation(
            camera, self.points_3d, self.points, self.confidence, self.root
        )


@dataclass(frozen=True)
class CropRequest:
    """A request to estimate the animal in ``box`` of the (H, W, 3) uint8 RGB ``image``."""

    image: np.ndarray
    box: np.ndarray
    mirror: Sequence[bool] = UNFLIPPED
    expected_points: np.ndarray | None = None
    """(P, 2) approximate keypoints in pixels. In int8, they enable background token pruning."""


@dataclass(frozen=True, eq=False)
class Estimator:
    """A thread-safe pose estimator on a runner of the model's ``PoseGraph``."""

    model: ModelDescription
    runner: Runner
    prunes_tokens: bool = False
    """Whether ``runner`` takes the graph's token pruning inputs."""
    group_peaks: bool = False
    """Select heatmap peaks with part affinity fields, even if the model's settings do not."""

    @classmethod
    def load(
        cls,
        directory: StrPath,
        device: str,
        backbone: StrPath | None,
        runtime: str = "auto",
        *,
        quantize: bool = True,
        group_peaks: bool = False,
    ) -> Self:
        """Load a model directory.

        Args:
            directory: The model directory.
            device: ``auto``, ``cpu``, ``mps``, ``cuda`` or ``cuda:N``.
            backbone: A file or directory of weights that replaces the model hub's.
            runtime: ``auto``, or one of ``RUNTIMES``.
            quantize: Whether ``auto`` selects int8 on a CPU, instead of float32.
            group_peaks: Always select heatmap peaks with part affinity fields.
        """
        model = ModelDescription.load(directory)
        runtime = select_pose_runtime(model, Path(directory), device, runtime, quantize=quantize)
        runner = load_pose_runner(model, Path(directory), device, backbone, runtime)
        return cls(model, runner, prunes_tokens=runtime == "int8", group_peaks=group_peaks)

    @property
    def size(self) -> int:
        """Side length of the network's input crop, in pixels."""
        return self.model.preset.size

    def with_threads(self, thread_count: int) -> Self:
        """Return an estimator that uses ``thread_count`` threads per call, in ONNX Runtime."""
        if isinstance(self.runner, OnnxRunner):
            return replace(self, runner=self.runner.with_threads(thread_count))
        return self

    def run_network(
        self,
        images: np.ndarray,
        boxes: np.ndarray,
        mirror: Sequence[bool] = UNFLIPPED,
        expected_points: Sequence[np.ndarray | None] | None = None,
    ) -> NetworkOutputs:
        """Run the network on a batch of crops.

        Args:
            images: (B, S, S, 3) uint8 RGB crops.
            boxes: (B, 4) boxes, normalized to the crop.
            mirror: ``UNFLIPPED``, ``FLIPPED`` or ``FLIP_AVERAGED``.
            expected_points: Each crop's :attr:`CropRequest.expected_points`, normalized.
        """
        inputs: list[Any] = [images, boxes.astype(np.float32), np.array(mirror)]
        if self.prunes_tokens:
            edges, grid_size = np.array(self.model.skeleton.edges), self.size // PATCH_SIZE
            selections = [
                select_patches(find_foreground_patches(points, edges, grid_size), *mirror)
                for points in expected_points or [None] * len(images)
            ]
            inputs += zip(*selections, strict=True)
        return NetworkOutputs(*self.runner(*inputs).values())

    def detect_boxes(
        self, image: np.ndarray, region: np.ndarray, padding: float = 1.0
    ) -> Detections:
        """Run the detection head on the box ``region`` of ``image``, enlarged by ``padding``."""
        matrix = crops.create_crop_matrix(region, self.size, padding)
        crop = crops.crop_image(image, matrix, self.size)
        outputs = self.run_network(crop[None], np.array([[0, 0, 1, 1]]))
        return self._decode_detections(
            outputs.patch_boxes[0], outputs.center_scores[0], matrix, image
        )

    def estimate_poses(
        self,
        image: np.ndarray,
        boxes: Sequence[np.ndarray],
        camera: np.ndarray,
        mirror: Sequence[bool] = UNFLIPPED,
    ) -> list[Estimate]:
        """Estimate the animal in each of ``boxes``, for the (3, 3) intrinsics ``camera``."""
        return self.estimate_requests([CropRequest(image, box, mirror) for box in boxes], camera)

    def estimate_requests(
        self, requests: Sequence[CropRequest], camera: np.ndarray
    ) -> list[Estimate]:
        """Return one estimate per request. Consecutive requests with equal flips share a batch."""
        return [
            estimate
            for _, group in groupby(requests, lambda request: tuple(request.mirror))
            for batch in batched(group, _MAX_BATCH_SIZE, strict=False)
            for estimate in self._estimate_batch(batch, camera)
        ]

    def _estimate_batch(
        self, requests: Sequence[CropRequest], camera: np.ndarray
    ) -> list[Estimate]:
        matrices, images, boxes, points = zip(*map(self._prepare_crop, requests), strict=True)
        outputs = self.run_network(np.array(images), np.array(boxes), requests[0].mirror, points)
        estimates = []
        for index, request in enumerate(requests):
            row = NetworkOutputs(*(array[index].astype(float) for array in outputs))
            estimates.append(
                self._decode_estimate(row, request, images[index], matrices[index], camera)
            )
        return estimates

    def _prepare_crop(
        self, request: CropRequest
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
        """Return the image-to-crop matrix, the crop, and the normalized box and expected points."""
        # Clip the box, because training boxes never extend beyond the image.
        clipped = crops.intersect_boxes(request.box, crops.get_image_box(request.image))
        box = clipped if crops.compute_box_area(clipped) >= 1 else request.box
        matrix = crops.create_crop_matrix(box, self.size, self.model.preset.padding)
        crop = crops.crop_image(request.image, matrix, self.size)
        crop_box = crops.pixels_to_unit(crops.transform_box(matrix, box), self.size)
        points = request.expected_points
        if points is not None:
            points = crops.pixels_to_unit(crops.transform_points(matrix, points), self.size)
        return matrix, crop, crop_box, points

    def _decode_estimate(
        self,
        outputs: NetworkOutputs,
        request: CropRequest,
        crop: np.ndarray,
        matrix: np.ndarray,
        camera: np.ndarray,
    ) -> Estimate:
        """Map the ``outputs`` for one ``crop`` to image pixels and the camera frame."""
        preset, skeleton = self.model.preset, self.model.skeleton
        peak_indices = np.zeros(len(outputs.peaks), int)
        if self.group_peaks or preset.group_peaks or preset.is_paper:
            peak_indices = peak_grouping.group_peaks(
                outputs.peaks, outputs.peak_probability, outputs.affinity, np.array(skeleton.edges)
            )
        selection = np.arange(len(peak_indices)), peak_indices
        peaks, probability = outputs.peaks[selection], outputs.peak_probability[selection]
        points = crops.unit_to_image(peaks, matrix, self.size)
        in_image = crops.is_inside_box(points, crops.get_image_box(request.image))
        confidence = probability * outputs.visibility_weight * in_image
        top_third_confidence = np.sort(confidence)[-max(1, len(confidence) // 3) :]
        view_frame = ViewFrame.from_crop(camera, matrix, self.size)
        x, y = (peaks * self.size).astype(int).clip(0, self.size - 1).T
        colors = cv2.blur(crop, (7, 7))[None, y, x].astype(np.float32) / 255
        return Estimate(
            box=request.box,
            score=float(outputs.presence * top_third_confidence.mean()),
            points=points,
            confidence=confidence,
            peak_probability=probability,
            left_right_score=peak_grouping.compute_left_right_scores(
                outputs.peaks, outputs.peak_probability, peaks, np.array(skeleton.flip_index)
            ),
            visibility=outputs.visibility,
            points_3d=outputs.points_3d @ view_frame.rotation,
            root=view_frame.decode_root(outputs.root) @ view_frame.rotation,
            rotations=view_frame.rotation.T @ project_to_rotations(outputs.rotations),
            log_height=float(outputs.log_height),
            species=outputs.species,
            colours=cv2.cvtColor(colors, cv2.COLOR_RGB2Lab)[0],
            detections=self._decode_detections(
                outputs.patch_boxes, outputs.center_scores, matrix, request.image
            ),
        )

    def _decode_detections(
        self, patch_boxes: np.ndarray, scores: np.ndarray, matrix: np.ndarray, image: np.ndarray
    ) -> Detections:
        """Merge per-patch predictions into boxes in image pixels, clipped to ``image``."""
        merged = merge_box_predictions(patch_boxes, scores)
        corners = crops.unit_to_image(merged.boxes.reshape(-1, 2, 2), matrix, self.size)
        boxes = crops.intersect_boxes(corners.reshape(-1, 4), crops.get_image_box(image))
        keep_mask = crops.compute_box_area(boxes) >= _MIN_DETECTION_AREA
        return Detections(boxes[keep_mask], merged.scores[keep_mask])
