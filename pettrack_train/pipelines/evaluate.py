"""``pettrack evaluate``."""

from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pettrack_train.core.messages import collect_notes
from pettrack_train.core.paths import StrPath
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.core.source_names import redact_source
from pettrack_train.errors import PetTrackError
from pettrack_train.evaluation.coco_scores import EvaluationReport, match_annotated_set, score_coco
from pettrack_train.io.annotations.coco import CocoFile, read_json
from pettrack_train.io.annotations.coco_records import Id
from pettrack_train.io.annotations.keypoint_map import KeypointMap
from pettrack_train.io.annotations.keypoint_sets import keypoint_set
from pettrack_train.io.image_inputs import ImageInput, list_annotated_inputs
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.pipelines.predict.entries import Entry
from pettrack_train.pipelines.predict.image_loop import predict_images
from pettrack_train.pose.protocol import ModelSource, PoseModel, load_pose_model


def evaluate(
    target: StrPath,
    *,
    model: ModelSource = None,
    limit: int | None = None,
    split: str | None = None,
    backgrounds: Sequence[StrPath] = (),
    images: StrPath | None = None,
    boxes: bool = True,
    predictions: StrPath | None = None,
    keypoints: StrPath | None = None,
    keypoint_map: StrPath | None = None,
    ap: bool = True,
    device: str = "auto",
    backbone: StrPath | None = None,
    detector: StrPath | None = None,
) -> EvaluationReport:
    """Score a model on a rendered dataset or on a COCO file.

    Args:
        target: A dataset directory or a COCO file.
        model: A loaded ``Predictor``, a model directory, or the name of a packaged model.
        limit: The maximum number of samples or images, counted from the first.
        split: For a dataset: the split to score. The default excludes the model's training samples.
        backgrounds: For a dataset: directories of background images for compositing.
        images: For a COCO file: the root of its file names. The default is its directory.
        boxes: For a COCO file: whether to use its boxes instead of detecting the animals.
        predictions: For a COCO file: a stored COCO results list to score instead of a model.
        keypoints: The keypoint set of the 2D scores, by name or as a keypoints file. The default
            is that of the annotations.
        keypoint_map: For a COCO file: a YAML file that maps its keypoint names to built-in names.
        ap: Whether to compute OKS average precision, which requires pycocotools.
        device: ``auto``, ``cpu``, or a torch device.
        backbone: A file or directory that replaces the backbone weights from the model hub.
        detector: The detector, as for ``Predictor.load``.

    Returns:
        The JSON-serializable report. Its ``skipped`` lists the images that could not be scored.
    """
    target = Path(target)
    if not target.exists():
        raise PetTrackError(f"there is no file or directory {redact_source(target)}")
    if limit is not None and limit < 1:
        raise PetTrackError(f"--limit must be 1 or more, got {limit}")
    if target.is_dir():
        from pettrack_train.evaluation.shard_scores import score_shards

        if not (target / "dataset.json").exists() and (target / "annotations.json").exists():
            raise PetTrackError(f"{target} is not a dataset; did you mean its annotations.json?")
        _reject_options(
            "a dataset",
            images=images,
            no_boxes=not boxes,
            predictions=predictions,
            keypoint_map=keypoint_map,
        )
        dataset = ShardDataset(target)
        dataset.verify()
        return score_shards(
            load_pose_model(model, device, backbone), dataset, split, limit, backgrounds, keypoints
        )
    _reject_options("a COCO file", split=split, backgrounds=backgrounds)
    coco = CocoFile.load(target)
    name_map = KeypointMap.load(keypoint_map)
    root = Path(images or target.parent)
    if predictions is not None:
        _reject_options("--predictions", model=model, no_boxes=not boxes, limit=limit)
        entries = read_json(predictions)
        skeleton = _read_skeleton(Path(predictions).with_name("skeleton.json"))
        return score_coco(
            coco, entries, skeleton, images=root, ap=ap, keypoint_map=name_map, keypoints=keypoints
        )
    if ap:
        import pycocotools  # noqa: F401  If it is missing, fail before running the model.
    with collect_notes() as notes:
        inputs = list_annotated_inputs(root, coco, use_boxes=boxes)[:limit]
    pose_model = load_pose_model(model, device, backbone, detector)
    # Validate the keypoint names before running the model. score_coco repeats the notes.
    with collect_notes():
        match_annotated_set(coco, pose_model.skeleton, name_map, keypoints)
    image_ids, entries, skipped = _predict_native_entries(pose_model, coco, inputs)
    if limit or skipped:
        coco = _select_images(coco, image_ids)
    report = score_coco(
        coco,
        entries,
        pose_model.skeleton,
        images=root,
        ap=ap,
        keypoint_map=name_map,
        keypoints=keypoints,
    )
    return report | {"notes": notes + report["notes"], "skipped": skipped}


def predict_coco(model: PoseModel, coco: CocoFile, images: StrPath) -> list[Entry]:
    """Return native-keypoint results for each annotated box. ``images`` is the image root."""
    _, entries, skipped = _predict_native_entries(model, coco, list_annotated_inputs(images, coco))
    if skipped:
        raise PetTrackError("\n".join(skipped))
    return entries


def _predict_native_entries(
    model: PoseModel, coco: CocoFile, inputs: Sequence[ImageInput]
) -> tuple[set[Id], list[Entry], list[str]]:
    """Return the ids of the processed images, their entries, and the errors of the others."""
    output_sets = dict.fromkeys((None, *coco.categories), keypoint_set("native", model.skeleton))
    errors: list[str] = []
    by_image = {
        image_input.image_id: predictions
        for image_input, _, predictions in predict_images(model, inputs, output_sets, errors)
    }
    return (
        set(by_image),
        [prediction.entry for group in by_image.values() for prediction in group],
        errors,
    )


def _select_images(coco: CocoFile, image_ids: Container[Id]) -> CocoFile:
    return replace(
        coco,
        images=tuple(image for image in coco.images if image.id in image_ids),
        annotations=tuple(record for record in coco.annotations if record.image.id in image_ids),
    )


def _read_skeleton(path: Path) -> Skeleton | None:
    try:
        return Skeleton.from_dict(read_json(path)) if path.exists() else None
    except (KeyError, TypeError, ValueError) as error:
        raise PetTrackError(f"{path} is not a skeleton that predict wrote") from error


def _reject_options(context: str, **options: Any) -> None:
    """Raise ``PetTrackError`` for the first of ``options`` that is set."""
    for name, value in options.items():
        if value:
            raise PetTrackError(f"--{name.replace('_', '-')} cannot be used with {context}")
