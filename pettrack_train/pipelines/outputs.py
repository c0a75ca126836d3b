"""The last stage: write a pose sequence's track file, tables, animations and overlay."""

from pathlib import Path

from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.io.annotations.keypoint_sets import keypoint_set
from pettrack_train.io.derived_outputs import OutputWriter, write_derived_outputs
from pettrack_train.io.exporters.bvh import write_bvh
from pettrack_train.io.exporters.dlc import (
    write_dlc_3d_predictions,
    write_dlc_predictions,
    write_dlc_raw_predictions,
)
from pettrack_train.io.exporters.gltf import write_glb
from pettrack_train.io.exporters.quality import write_quality_report
from pettrack_train.io.exporters.sleap import SLEAP_FILE_NAME, write_sleap_project
from pettrack_train.io.track_file import TRACK_FILE_NAME, write_track
from pettrack_train.io.video.reader import Video
from pettrack_train.visualization.meshes import make_mesh_painter
from pettrack_train.visualization.overlay_video import make_skeleton_painter, write_overlay


def write_outputs(
    sequence: PoseSequence, output_directory: Path, video: Video | None, threads: int | None = None
) -> list[str]:
    """Write all files of ``sequence``, in the keypoint set and the space of its metadata.

    The meshes of the horse model go to ``horse.glb``, and replace the skeletons in the overlay.

    Args:
        sequence: the final poses.
        output_directory: an existing directory.
        video: the frames of the overlay; None for no overlay.
        threads: for the overlay; by default one per core.

    Returns:
        A message for each derived file that could not be written. The others are kept.
    """
    keypoints = keypoint_set(sequence.metadata.keypoint_set, sequence.skeleton)
    space, has_horse_meshes = sequence.metadata.space, any(b.parameters for b in sequence.bodies)
    write_track(sequence, output_directory / TRACK_FILE_NAME)
    writers: dict[str, OutputWriter] = {
        "the tables": lambda path: write_dlc_predictions(sequence, keypoints, path),
        "the 3D table": lambda path: write_dlc_3d_predictions(sequence, keypoints, path, space),
        "quality.json": lambda path: write_quality_report(sequence, path),
        SLEAP_FILE_NAME: lambda path: write_sleap_project(sequence, keypoints, path),
    }
    if sequence.raw_keypoints_2d is not None or not sequence.bodies:
        writers["the unsmoothed table"] = lambda path: write_dlc_raw_predictions(
            sequence, keypoints, path
        )
    if sequence.bodies:
        glb_name = "horse.glb" if has_horse_meshes else "track.glb"
        writers["the BVH files"] = lambda path: _write_bvh_files(sequence, path)
        writers[glb_name] = lambda path: write_glb(sequence, path / glb_name, space)
    if video:
        painter = (
            make_mesh_painter(sequence)
            if has_horse_meshes
            else make_skeleton_painter(sequence, keypoints)
        )
        writers["the overlay"] = lambda path: write_overlay(
            video, sequence, keypoints, painter, path, threads=threads
        )
    return write_derived_outputs(output_directory, writers)


def _write_bvh_files(sequence: PoseSequence, output_directory: Path) -> None:
    for animal in range(len(sequence.bodies)):
        path = output_directory / f"animal{animal + 1}.bvh"
        write_bvh(sequence, animal, path, sequence.metadata.space)
