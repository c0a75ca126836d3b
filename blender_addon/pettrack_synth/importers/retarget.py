"""Put a track's motion on a user's rig, in a Blender subprocess that writes the result."""

import json
import logging
import os
import subprocess
from pathlib import Path
from typing import NoReturn

import numpy as np

from ..assets.manifest import parse_entry
from ..assets.rig_entry import parse_axis
from ..io.track_reader import open_track
from ..render.blender.loading import require_bpy
from ..rigs.fitting.autodetect import detect_manifest_entry
from ..rigs.fitting.model import fit_animal
from ..rigs.retargeting.track_motion import TrackedMotion, retarget_track_motion
from ..utils.errors import SynthError, describe_error
from ..utils.files import write_atomically
from ..utils.launcher import find_blender
from ..utils.process import build_worker_environment, create_temp_directory

logger = logging.getLogger(__name__)

RIG_SUFFIXES = (".glb", ".gltf", ".fbx", ".blend")
OUTPUT_SUFFIXES = (".glb", ".fbx", ".blend")
_REPLY_NAME = "reply.json"


def retarget_track(
    track: Path,
    rig: Path,
    out: Path,
    *,
    animal_id: int | None = None,
    forward: str | None = None,
    up: str | None = None,
    blender: str | None = None,
) -> str:
    """Write ``rig``, animated with one animal of ``track``, to the new file ``out``.

    The open Blender scene, if any, is not changed.

    Args:
        track: A ``track.h5`` with world coordinates.
        rig: A glTF, FBX or ``.blend`` file with a skinned quadruped that stands in its rest pose.
        out: A ``.glb``, ``.fbx`` or ``.blend`` file.
        animal_id: The animal's number, from 1. The default is the most prominent one.
        forward: The rig's Blender axis from tail to head, such as ``-y``. Detected by default.
        up: Its axis from the feet to the back. Detected by default.
        blender: The value of ``--blender``.

    Returns:
        A sentence that describes the result.
    """
    if rig.suffix.lower() not in RIG_SUFFIXES:
        raise SynthError(f"--rig must end in one of {', '.join(RIG_SUFFIXES)}, got {rig}")
    if not rig.is_file():
        raise SynthError(f"{rig} is not a file")
    if out.suffix.lower() not in OUTPUT_SUFFIXES:
        raise SynthError(f"--out must end in one of {', '.join(OUTPUT_SUFFIXES)}, got {out}")
    if out.exists():
        raise SynthError(f"{out} exists already; name a new file")
    axes = [axis and parse_axis(axis, name) for axis, name in ((forward, "forward"), (up, "up"))]
    with open_track(track) as reader:
        animal = reader.select_animal(animal_id)
        if reader.world_to_camera is None:
            raise SynthError(f"{track} has no world coordinates; `pettrack retarget` adds them")
        frame_count = int(reader.present[:, animal].sum())
    with create_temp_directory() as temp_directory:
        result_path = Path(temp_directory, f"result{out.suffix.lower()}")
        request = [str(track.absolute()), animal, str(rig.absolute()), axes, str(result_path)]
        process = subprocess.run(
            [*find_blender(blender), "--as-retargeter", "--debug", json.dumps(request)],
            env=build_worker_environment(temp_directory),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        logger.debug("Blender's output:\n%s%s", process.stdout, process.stderr)
        reply_path = result_path.with_name(_REPLY_NAME)
        if not reply_path.exists():
            last_line = process.stderr.strip().rpartition("\n")[2] or "no message"
            raise SynthError(f"Blender failed to animate {rig} ({last_line})")
        if error := json.loads(reply_path.read_bytes()):
            raise SynthError(f"{rig}: {error}")
        out.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out, result_path.read_bytes())
    return f"Wrote {frame_count:,} frames of animal {animal + 1} on {rig.name} to {out}"


def run_retarget(request_json: str) -> None:
    """Call :func:`retarget_track` with the JSON object ``request_json``, and log the result."""
    request = json.loads(request_json)
    paths = [Path(request.pop(name)) for name in ("track", "rig", "out")]
    logger.info(retarget_track(*paths, **request))


def retarget_in_process(request_json: str) -> NoReturn:
    """The subprocess of :func:`retarget_track`. It replies with an error message, or null."""
    track_name, animal, rig_name, axes, result_name = json.loads(request_json)
    rig_path, result_path, message = Path(rig_name), Path(result_name), None
    try:
        require_bpy()
        from .rig_animation import write_animated_rig
        from .rig_import import import_rig

        motion, frames, species, frame_rate = _read_motion(Path(track_name), animal)
        rig, _, _ = import_rig(rig_path)
        entry, _ = detect_manifest_entry(rig, (rig_path.stem, species), "", None, *axes)
        asset = parse_entry(rig_path, "animals", "rig", {"path": rig_path.name, **entry})
        bone_motion = retarget_track_motion(fit_animal(rig, asset), motion)
        names = rig.bone_names.tolist()
        write_animated_rig(rig_path, names, bone_motion, frames, frame_rate, result_path)
    except (SynthError, OSError) as error:
        message = describe_error(error)
    result_path.with_name(_REPLY_NAME).write_text(json.dumps(message), "utf-8")
    os._exit(0)  # bpy can hang at interpreter shutdown


def _read_motion(path: Path, animal: int) -> tuple[TrackedMotion, np.ndarray, str, float]:
    """Return an animal's world-space motion, its frame indices, its species and the frame rate."""
    with open_track(path) as track:
        assert track.world_to_camera is not None
        frames, body = np.flatnonzero(track.present[:, animal]), track.bodies[animal]
        camera_to_world = np.linalg.inv(track.world_to_camera[frames])
        points = track.read_keypoints(animal)[frames] @ camera_to_world[:, :3, :3].swapaxes(1, 2)
        _, rotations = track.read_pose(animal, slice(None))
        is_continued = (np.diff(frames) == 1) & (np.diff(track.shot[frames]) == 0)
        motion = TrackedMotion(
            timestamps=track.timestamps[frames],
            keypoints=points + camera_to_world[:, None, :3, 3],
            rotations=camera_to_world[:, None, :3, :3] @ rotations[frames],
            contacts=track.read_contacts(animal)[frames],
            is_segment_start=np.r_[True, ~is_continued],
            rest_keypoints=body.rest_keypoints.astype(float),
        )
        return motion, frames, body.species, track.frame_rate
