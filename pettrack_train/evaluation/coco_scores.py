"""Score stored predictions against a COCO file: PCK, left-right swaps and OKS AP."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pettrack_train.core.messages import collect_notes
from pettrack_train.core.paths import StrPath
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.errors import PetTrackError
from pettrack_train.evaluation.detections import (
    Detection,
    parse_detections,
    stack_annotated_keypoints,
)
from pettrack_train.evaluation.metrics import (
    Bootstrap,
    Score,
    create_score,
    find_side_swaps,
    is_within_radius,
)
from pettrack_train.evaluation.pck_radius import compute_pck_radii
from pettrack_train.io.annotations.coco import CocoFile
from pettrack_train.io.annotations.keypoint_map import KeypointMap
from pettrack_train.io.annotations.keypoint_matching import match_keypoint_set
from pettrack_train.io.annotations.keypoint_sets import KeypointSet

POOLED_SPECIES = ("dog", "cat", "horse")
POOLED_GROUP = "+".join(POOLED_SPECIES)

type EvaluationReport = dict[str, Any]


@dataclass(frozen=True)
class KeypointResults:
    """(A, S) masks with a row per annotation, and the number of animals that lack a mask."""

    scored: np.ndarray
    correct: np.ndarray
    swapped: np.ndarray
    swap_detectable: np.ndarray
    missing_mask_count: int


def match_annotated_set(
    coco: CocoFile,
    skeleton: Skeleton | None,
    keypoint_map: KeypointMap | None = None,
    source: StrPath | None = None,
) -> KeypointSet:
    """Return the keypoint set that ``coco`` is annotated in, or else the set ``source``."""
    if not any(len(annotation.points) for annotation in coco.annotations):
        raise PetTrackError(f"{coco.path} has no annotated keypoints")
    names = dict.fromkeys(name for category in coco.categories for name in category.keypoints)
    try:
        keypoints = match_keypoint_set(list(names), skeleton, keypoint_map, source)
        # This raises if two names in one category denote the same keypoint.
        for category in coco.categories:
            keypoints.get_indices(keypoints.filter_columns(category.keypoints)[1])
    except PetTrackError as error:
        raise PetTrackError(f"{coco.path}: {error}") from error
    return keypoints


def score_keypoints(
    coco: CocoFile, detections: Sequence[Detection], keypoints: KeypointSet, mask_root: Path
) -> KeypointResults:
    """Apply the PCK rule of ``keypoints`` to each annotation. A missing prediction is a miss."""
    annotated = stack_annotated_keypoints(coco.annotations, keypoints)
    is_scored = annotated[..., 2] >= (2 if keypoints.pck.points == "visible" else 1)
    is_scored[[annotation.iscrowd for annotation in coco.annotations]] = False
    if not is_scored.any():
        raise PetTrackError(
            f"{coco.path} has no {keypoints.pck.points} keypoints outside crowds, which are what "
            f"{keypoints.name} is scored on; COCO marks a visible keypoint with 2"
        )
    matched_points = {detection.annotation: detection.points for detection in detections}
    missing = np.full((len(keypoints.names), 2), np.nan)
    predicted = np.array(
        [matched_points.get(annotation, missing) for annotation in coco.annotations]
    )
    radius, missing_mask_count = compute_pck_radii(coco.annotations, keypoints.pck, mask_root)
    target = annotated[..., :2]
    is_swapped, is_detectable = find_side_swaps(
        predicted, target, is_scored, radius, keypoints.flip_index
    )
    is_correct = is_scored & is_within_radius(predicted, target, radius)
    return KeypointResults(is_scored, is_correct, is_swapped, is_detectable, missing_mask_count)


def score_coco(
    coco: CocoFile,
    entries: Any,
    skeleton: Skeleton | None = None,
    *,
    images: StrPath | None = None,
    ap: bool = True,
    keypoint_map: KeypointMap | StrPath | None = None,
    keypoints: StrPath | None = None,
) -> EvaluationReport:
    """Score a COCO results list.

    Args:
        coco: The annotations.
        entries: The parsed JSON results list.
        skeleton: If given, entries in its native keypoints are converted to the annotated set.
        images: The root directory of the mask files. The default is the directory of ``coco``.
        ap: Whether to compute OKS average precision, which requires pycocotools.
        keypoint_map: A YAML file that maps the annotated keypoint names to built-in names.
        keypoints: The keypoint set, by name or as a keypoints file. The default is inferred.

    Returns:
        The JSON-serializable report. All scores are percentages.
    """
    if not isinstance(keypoint_map, KeypointMap):
        keypoint_map = KeypointMap.load(keypoint_map)
    with collect_notes() as notes:
        selected = match_annotated_set(coco, skeleton, keypoint_map, keypoints)
    detections = parse_detections(entries, coco, selected, skeleton)
    results = score_keypoints(coco, detections, selected, Path(images or coco.path.parent))
    if results.missing_mask_count:
        notes.append(
            f"{results.missing_mask_count} animals have no mask, so `area` is used instead."
        )
    image_indices = {image: index for index, image in enumerate(coco.images)}
    bootstrap = Bootstrap.from_groups(
        np.array([image_indices[record.image] for record in coco.annotations])
    )
    matched = {detection.annotation for detection in detections}
    is_matched = np.array([annotation in matched for annotation in coco.annotations])
    species = np.array([annotation.category.name for annotation in coco.annotations])
    clips = np.array([annotation.image.clip or "" for annotation in coco.annotations])
    is_pooled = np.isin(np.strings.lower(species), POOLED_SPECIES)

    def estimate_percentage(hits: np.ndarray, scored: np.ndarray, mask: np.ndarray) -> Score:
        return bootstrap.estimate_ratio(100 * hits.sum(axis=1) * mask, scored.sum(axis=1) * mask)

    def score_group(mask: np.ndarray) -> EvaluationReport:
        return {
            "animals": int(mask.sum()),
            "found": int((is_matched & mask).sum()),
            "pck": estimate_percentage(results.correct, results.scored, mask),
            "swap_rate": estimate_percentage(results.swapped, results.swap_detectable, mask),
            "keypoints": {
                name: estimate_percentage(
                    results.correct[:, [column]], results.scored[:, [column]], mask
                )
                for column, name in enumerate(selected.names)
                if results.scored[:, column].any()
            },
        }

    report: EvaluationReport = {
        "kind": "coco",
        "labels": str(coco.path),
        "keypoint_set": selected.name,
        "pck_rule": str(selected.pck),
        "boxes": "given"
        if entries and all("annotation_id" in entry for entry in entries)
        else "found",
        "photos": len({annotation.image for annotation in coco.annotations}),
        "predictions": len(detections),
        "all": score_group(np.ones(len(species), bool)),
        POOLED_GROUP: score_group(is_pooled) if is_pooled.any() else None,
        "species": {name: score_group(species == name) for name in np.unique(species).tolist()},
        "clips": {name: score_group(clips == name) for name in np.unique(clips).tolist() if name},
        "notes": [*coco.notes, *notes],
        "skipped": [],
    }
    if ap:
        _add_average_precision(report, coco, detections, selected)
    return report


def _add_average_precision(
    report: EvaluationReport,
    coco: CocoFile,
    detections: Sequence[Detection],
    keypoints: KeypointSet,
) -> None:
    """Add ``ap``, ``ap50`` and ``ap75`` to each group, as the mean over the group's species."""
    from pettrack_train.evaluation.average_precision import compute_average_precision

    scores = compute_average_precision(coco, detections, keypoints)
    groups = [
        *((report["species"][name], [name]) for name in scores),
        (report["all"], list(scores)),
        (report[POOLED_GROUP], [name for name in scores if name.lower() in POOLED_SPECIES]),
    ]
    for group, names in groups:
        if members := [scores[name] for name in names]:
            value, ap50, ap75 = np.mean(
                [(score.value, score.ap50, score.ap75) for score in members], axis=0
            )
            resampled = np.mean([score.resampled for score in members], axis=0)
            group.update(
                ap=create_score(value, resampled, group["animals"]),
                ap50=round(float(ap50), 3),
                ap75=round(float(ap75), 3),
            )
