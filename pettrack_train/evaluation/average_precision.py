"""OKS average precision (AP) from pycocotools, with a bootstrap over its per-image matches."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from pettrack_train.evaluation.detections import Detection, stack_annotated_keypoints
from pettrack_train.evaluation.metrics import Bootstrap
from pettrack_train.io.annotations.coco import CocoFile
from pettrack_train.io.annotations.keypoint_sets import KeypointSet

# pycocotools does not accept NaN, so a keypoint that was not predicted gets this coordinate.
_MISSING_COORDINATE = -1e7


@dataclass(frozen=True)
class AveragePrecision:
    """The AP of one species in percent: over OKS 0.50:0.95, at 0.50, at 0.75, and resampled."""

    value: float
    ap50: float
    ap75: float
    resampled: np.ndarray


def compute_average_precision(
    coco: CocoFile, detections: Sequence[Detection], keypoints: KeypointSet
) -> dict[str, AveragePrecision]:
    """Return the AP of each species that has annotated keypoints."""
    # All ids are renumbered from 1, because pycocotools uses the id 0 for "no match".
    image_ids = {image: index for index, image in enumerate(coco.images, start=1)}
    names = dict.fromkeys(category.name for category in coco.categories)
    category_ids = {name: index for index, name in enumerate(names, start=1)}
    annotated = stack_annotated_keypoints(coco.annotations, keypoints)
    ground_truth = [
        {
            "image_id": image_ids[annotation.image],
            "category_id": category_ids[annotation.category.name],
            "keypoints": points.ravel().tolist(),
            "num_keypoints": int((points[:, 2] > 0).sum()),
            "bbox": annotation.bbox.tolist(),
            "area": annotation.area,
            "iscrowd": int(annotation.iscrowd),
        }
        for annotation, points in zip(coco.annotations, annotated, strict=True)
    ]
    results = [
        {
            "image_id": image_ids[detection.image],
            "category_id": category_ids[detection.category],
            "keypoints": _flatten_keypoints(detection.points),
            "score": detection.score,
            "area": 1.0,
        }
        for detection in detections
        if detection.category in category_ids
    ]
    with redirect_stdout(io.StringIO()):
        evaluator = COCOeval(
            _create_index(ground_truth, len(image_ids), len(category_ids)),
            _create_index(results, len(image_ids), len(category_ids)),
            "keypoints",
        )
        evaluator.params.kpt_oks_sigmas = keypoints.sigmas
        evaluator.params.areaRng, evaluator.params.areaRngLbl = [[0, np.inf]], ["all"]
        evaluator.evaluate()
        evaluator.accumulate()
    image_counts = Bootstrap.from_groups(np.arange(len(image_ids))).counts
    scores = {}
    for name, category_id in category_ids.items():
        # The axes are the OKS thresholds (0.50, 0.55, ...) and the recall thresholds.
        precision = 100 * evaluator.eval["precision"][:, :, category_id - 1, 0, 0]
        if precision.min() >= 0:
            matches = [
                match
                for match in evaluator.evalImgs
                if match and match["category_id"] == category_id
            ]
            resampled = compute_weighted_ap(matches, image_counts, evaluator.params.recThrs)
            scores[name] = AveragePrecision(
                precision.mean(), precision[0].mean(), precision[5].mean(), resampled
            )
    return scores


def compute_weighted_ap(
    matches: Sequence[dict[str, Any]], image_counts: np.ndarray, recall_thresholds: np.ndarray
) -> np.ndarray:
    """Return the interpolated AP in percent of each of R resamples; NaN if it has no annotation.

    Args:
        matches: The ``COCOeval.evalImgs`` of one category, with image ids from 1.
        image_counts: (R, images) how often each resample contains each image.
        recall_thresholds: The recalls at which precision is averaged.
    """
    image_indices = np.array([match["image_id"] - 1 for match in matches])
    annotation_counts = np.array([np.sum(match["gtIgnore"] == 0) for match in matches])
    order = np.argsort(-np.concatenate([match["dtScores"] for match in matches]), kind="stable")
    detection_images = np.repeat(image_indices, [len(match["dtScores"]) for match in matches])[
        order
    ]
    is_counted = ~np.hstack([match["dtIgnore"] for match in matches]).astype(bool)[:, order]
    is_hit = is_counted & (np.hstack([match["dtMatches"] for match in matches])[:, order] > 0)
    results = np.full(len(image_counts), np.nan)
    for index, counts in enumerate(image_counts):
        weights = counts.astype(float)
        if annotation_count := weights[image_indices] @ annotation_counts:
            true_positives = np.cumsum(is_hit * weights[detection_images], axis=1)
            positives = np.cumsum(is_counted * weights[detection_images], axis=1)
            precision = np.pad(true_positives / np.maximum(positives, 1), ((0, 0), (0, 1)))
            envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
            columns = np.array(
                [
                    np.searchsorted(row / annotation_count, recall_thresholds)
                    for row in true_positives
                ]
            )
            results[index] = 100 * np.take_along_axis(envelope, columns, axis=1).mean()
    return results


def _flatten_keypoints(points: np.ndarray) -> list[float]:
    """Convert (S, 2) predicted ``points`` to COCO's flat list of x, y and 1."""
    finite = np.where(np.isfinite(points), points, _MISSING_COORDINATE)
    return np.column_stack([finite, np.ones(len(points))]).ravel().tolist()


def _create_index(annotations: list[dict[str, Any]], image_count: int, category_count: int) -> COCO:
    index = COCO()
    index.dataset = {
        "images": [{"id": image_id} for image_id in range(1, image_count + 1)],
        "categories": [{"id": category_id} for category_id in range(1, category_count + 1)],
        "annotations": [record | {"id": key} for key, record in enumerate(annotations, start=1)],
    }
    index.createIndex()
    return index
