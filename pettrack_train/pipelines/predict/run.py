"""``pettrack predict``."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from pettrack_train.core.camera import validate_camera_options
from pettrack_train.core.messages import collect_notes, describe_error, format_list
from pettrack_train.core.paths import StrPath
from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.coco import CocoFile
from pettrack_train.io.annotations.keypoint_map import KeypointMap
from pettrack_train.io.image_inputs import (
    list_annotated_inputs,
    list_unannotated_inputs,
    validate_image_source,
)
from pettrack_train.io.output import create_output_directory, require_empty_directory
from pettrack_train.pipelines.predict.entries import Entry, select_output_sets
from pettrack_train.pipelines.predict.image_loop import predict_images
from pettrack_train.pipelines.predict.overlay import reserve_overlay_name, save_overlay
from pettrack_train.pose.protocol import ModelSource, load_pose_model


@dataclass
class Predictions:
    """The result of :func:`predict`.

    Attributes:
        entries: The entries of ``predictions.json``, one for each animal.
        image_count: The number of images that were processed successfully.
        skipped: An error message for each image that has no results.
        failed_overlays: An error message for each image that has results but no overlay.
        notes: Descriptions of skipped files, and of annotations that were changed or dropped.
    """

    entries: list[Entry] = field(default_factory=list)
    image_count: int = 0
    skipped: list[str] = field(default_factory=list)
    failed_overlays: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def predict(
    source: StrPath,
    out: StrPath,
    *,
    model: ModelSource = None,
    boxes: StrPath | None = None,
    keypoints: StrPath | None = None,
    keypoint_map: StrPath | None = None,
    focal: float | None = None,
    withers_height: float | None = None,
    overlays: bool = True,
    device: str = "auto",
    backbone: StrPath | None = None,
    detector: StrPath | None = None,
) -> Predictions:
    """Estimate 2D and 3D poses in images, and write ``predictions.json`` and overlays.

    Args:
        source: An image, or a directory that is searched recursively.
        out: A new or empty output directory.
        model: A loaded ``Predictor``, a model directory, or the name of a packaged model.
        boxes: A COCO file whose boxes are used instead of detecting the animals.
        keypoints: The keypoint set to write, by name or as a keypoints file. The default is that
            of ``boxes``, or ``native``.
        keypoint_map: A YAML file that maps the keypoint names in ``boxes`` to built-in names.
        focal: The focal length in pixels. The default is from EXIF, or else the image diagonal.
        withers_height: The height of the animals in meters, which sets the 3D scale.
        overlays: Whether to write an overlay for each image.
        device: ``auto``, ``cpu``, or a torch device.
        backbone: A file or directory that replaces the backbone weights from the model hub.
        detector: The detector, as for ``Predictor.load``.

    Raises:
        PetTrackError: For invalid input, or if every image fails. Other failures are listed in
            the result's ``skipped``.
    """
    source = Path(source)
    validate_camera_options(focal, withers_height)
    validate_image_source(source)
    require_empty_directory(out)
    if keypoint_map is not None and boxes is None:
        raise PetTrackError("--keypoint-map needs --boxes")
    name_map = KeypointMap.load(keypoint_map)
    coco = None if boxes is None else CocoFile.load(boxes)
    with collect_notes() as notes:
        notes += _describe_annotations(coco, source) if coco else []
        inputs = list_annotated_inputs(source, coco) if coco else list_unannotated_inputs(source)
        pose_model = load_pose_model(model, device, backbone, detector)
        output_sets = select_output_sets(
            coco.categories if coco else [], keypoints, pose_model.skeleton, name_map
        )
    result = Predictions(notes=notes)
    overlay_names: set[tuple[str, ...]] = set()
    with create_output_directory(out) as directory:
        for image_input, image, predictions in predict_images(
            pose_model, inputs, output_sets, result.skipped, focal, withers_height
        ):
            overlay_field = {}
            if overlays:
                name = f"overlays/{reserve_overlay_name(image_input.path, overlay_names)}"
                try:
                    save_overlay(directory / name, image.pixels, predictions)
                    overlay_field["overlay"] = name
                except Exception as error:  # The predictions remain valid without the overlay.
                    result.failed_overlays.append(
                        f"{name} of {image_input.path}: {describe_error(error)}"
                    )
            result.entries.extend(prediction.entry | overlay_field for prediction in predictions)
            result.image_count += 1
        (directory / "skeleton.json").write_text(json.dumps(pose_model.skeleton.to_dict()) + "\n")
        lines = ",\n".join(map(json.dumps, result.entries))
        (directory / "predictions.json").write_text(f"[\n{lines}\n]\n")
    return result


def _describe_annotations(coco: CocoFile, source: Path) -> list[str]:
    """Return the notes of ``coco``, and a note on its images that have no annotation."""
    names = [image.file_name for image, group in coco.group_by_image().items() if not group]
    if names and source.is_dir():
        return [*coco.notes, f"Skipped images that have no annotation: {format_list(names)}."]
    return list(coco.notes)
