"""Validation metrics and TensorBoard overlays of a pose training stage."""

import logging
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pettrack_train.core.crops import corners_to_bbox, unit_to_pixels
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.core.visibility import OUTSIDE, VISIBLE
from pettrack_train.models.description import ModelDescription
from pettrack_train.networks.blocks import Batch
from pettrack_train.networks.heatmaps import decode_peaks
from pettrack_train.networks.pose.graph import PoseGraph
from pettrack_train.networks.pose_network import Heatmaps, Pose3D, PoseNetwork
from pettrack_train.pipelines.evaluate import evaluate
from pettrack_train.pose.detr_detector import BUILTIN_DETECTOR, DetrDetector
from pettrack_train.pose.estimator import Estimator
from pettrack_train.pose.predictor import Predictor
from pettrack_train.runtime.torch_runner import create_runner
from pettrack_train.visualization.skeletons import draw_3d_views, draw_skeleton, make_contact_sheet

_OVERLAY_COUNT = 8


def compute_metric_sums(heatmaps: Heatmaps, pose: Pose3D | None, batch: Batch) -> dict[str, Tensor]:
    """Return (sum, count) of each metric over ``batch``.

    ``pck`` and ``pck_fine`` are the fractions of visible keypoints within 0.1 and 0.05 of the box's
    longer side. With a ``pose``, ``mpjpe`` is the mean root-relative error in withers heights.
    """
    points, _ = decode_peaks(heatmaps.likelihood)
    box_size = (batch["box"][:, 2:] - batch["box"][:, :2]).amax(dim=-1, keepdim=True)
    errors = (points - batch["points"]).norm(dim=-1) / box_size
    is_visible = batch["state"] == VISIBLE
    sums = {
        "pck": _sum_masked(errors < 0.1, is_visible),
        "pck_fine": _sum_masked(errors < 0.05, is_visible),
    }
    if pose is not None:
        sums["mpjpe"] = compute_3d_error_sums(pose.points_3d, batch)
    return sums


def compute_3d_error_sums(points_3d: Tensor, batch: Batch) -> Tensor:
    """Return (sum, count) of the errors of ``points_3d`` (B, P, 3) inside the image."""
    return _sum_masked((points_3d - batch["points_3d"]).norm(dim=-1), batch["state"] != OUTSIDE)


def score_real_images(network: PoseNetwork, model: ModelDescription, labels: Path) -> float:
    """Return the PCK@0.1, as a fraction, on the boxes and keypoints of the COCO file ``labels``."""
    runner = create_runner(PoseGraph(network, model), network.edges.device)
    predictor = Predictor(Estimator(model, runner), DetrDetector(BUILTIN_DETECTOR, "cpu"))
    with torch.compiler.set_stance("force_eager"):
        report = evaluate(labels, model=predictor, ap=False)
    for message in report["skipped"]:
        logging.getLogger(__name__).warning("Skipped: %s", message)
    return float(report["all"]["pck"]["value"]) / 100


def draw_label_sheet(batch: Batch, skeleton: Skeleton) -> np.ndarray:
    """Return an RGB contact sheet of the views in ``batch``, each without and with its labels."""
    cells = []
    for index, image in enumerate(batch["image"].numpy()):
        size, state = len(image), batch["state"][index].numpy()
        pixels = unit_to_pixels(batch["points"][index].numpy(), size)
        pixels[state == OUTSIDE] = np.nan
        names, edges = skeleton.keypoint_names, skeleton.edges
        cells += [image, draw_skeleton(image, pixels, names, edges, state == VISIBLE)]
    return make_contact_sheet(cells, 8, size)


def _sum_masked(values: Tensor, mask: Tensor) -> Tensor:
    return torch.stack([(values * mask).sum(), mask.sum()]).float()


def draw_overlay_sheet(
    heatmaps: Heatmaps, pose: Pose3D | None, batch: Batch, skeleton: Skeleton
) -> np.ndarray:
    """Return an RGB contact sheet of the first views of ``batch`` with the predicted skeletons."""
    images = batch["image"][:_OVERLAY_COUNT].cpu().numpy()
    size, names, edges = images.shape[1], skeleton.keypoint_names, skeleton.edges
    points, probability = decode_peaks(heatmaps.likelihood[:_OVERLAY_COUNT])
    pixels = unit_to_pixels(points.cpu().numpy(), size)
    confidence = (probability * heatmaps.visibility[:_OVERLAY_COUNT, :, VISIBLE]).cpu().numpy()
    boxes = corners_to_bbox(unit_to_pixels(batch["box"].cpu().numpy(), size))
    cells = []
    for index, image in enumerate(images):
        cells.append(
            draw_skeleton(image, pixels[index], names, edges, confidence[index], bbox=boxes[index])
        )
        if pose is not None:
            cells.append(
                draw_3d_views(pose.points_3d[index].cpu().numpy(), names, edges, size // 2)
            )
    return make_contact_sheet(cells, 4, size)
