"""The Blender side of ``pettrack augment``.

The server validates the props and replies ``ready``. It then reads the track's path, the exposure
time and the animal's number from standard input, and replies for each frame with a cropped RGBA
image of the props and their shadows. Each reply is a JSON line that starts with ``REPLY_PREFIX``.
"""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from ..animal.skeleton import JOINT_NAMES
from ..io.track_reader import open_track
from ..props.attachments import BUILTIN_PROP_JOINTS
from ..props.mounts import MountAdjustment
from ..render.blender.loading import require_bpy
from ..utils.errors import SynthError, describe_error
from ..utils.launcher import find_blender
from ..utils.process import build_worker_environment
from ..utils.schema import create_unknown_name_error

REPLY_PREFIX = "pettrack-props "
_MAX_GLB_BYTES = 500 * 2**20
_MIN_SCALE = 0.05
_MAX_SCALE = 20.0
_MAX_OFFSET = 10  # metres


def _send_reply(**message: object) -> None:
    print(f"\n{REPLY_PREFIX}{json.dumps(message)}", flush=True)


def _validate_props(
    props: Sequence[str], joint: str | None, scale: float
) -> tuple[list[str], list[Path]]:
    """Validate the options, and return the built-in names and the GLB files in ``props``."""
    paths = [Path(prop) for prop in props if prop.lower().endswith(".glb")]
    names = [prop.lower() for prop in props if not prop.lower().endswith(".glb")]
    for name in names:
        if name not in BUILTIN_PROP_JOINTS:
            raise create_unknown_name_error("prop", name, (*BUILTIN_PROP_JOINTS, "FILE.glb"))
    for path in paths:
        if path.stat().st_size > _MAX_GLB_BYTES:
            raise SynthError(f"{path} is larger than the limit of {_MAX_GLB_BYTES // 2**20} MiB")
    if joint and joint not in JOINT_NAMES:
        raise create_unknown_name_error("joint", joint, JOINT_NAMES)
    if joint and not paths:
        raise SynthError("--joint is for a GLB; each built-in prop has a fixed joint")
    if not _MIN_SCALE <= scale <= _MAX_SCALE:
        raise SynthError(f"--scale must be from {_MIN_SCALE:g} to {_MAX_SCALE:g}, got {scale:g}")
    return list(dict.fromkeys(names)), paths


def _parse_adjustment(offset: list[float], rotation: list[float]) -> MountAdjustment:
    for name, values, limit, unit in (
        ("--offset", offset, _MAX_OFFSET, "metres"),
        ("--rotation", rotation, 360, "degrees"),
    ):
        if len(values) != 3 or not all(abs(value) <= limit for value in values):
            raise SynthError(
                f"{name} must be three numbers from -{limit} to {limit} {unit}, got {values}"
            )
    return MountAdjustment(tuple(offset), tuple(rotation))


def _render_frames(
    names: list[str],
    paths: list[Path],
    joint: str,
    scale: float,
    adjustment: MountAdjustment,
    directory: str,
) -> None:
    """Render the props for each frame of the requested track, as PNG files in ``directory``."""
    require_bpy()
    from ..props.blender.renderer import PropRenderer

    renderer = PropRenderer(names, paths, joint, scale, adjustment)
    _send_reply(event="ready")
    request = json.loads(sys.stdin.readline())
    with open_track(Path(request["track"])) as track:
        renderer.load_track(track, request["exposure"], request["animal_id"])
        for frame in range(len(track.timestamps)):
            path = Path(directory, f"{frame}.png")
            _send_reply(event="frame", path=str(path), corner=renderer.render(frame, path))


def run_props(request_json: str) -> NoReturn:
    """Serve a JSON request with the options of ``pettrack augment`` and a ``folder``.

    If the request also has ``blender`` (a path or null), Blender is started to serve it.
    """
    request = json.loads(request_json)
    status = 0
    try:
        names, paths = _validate_props(request["props"], request["joint"], request["scale"])
        adjustment = _parse_adjustment(request["offset"], request["rotation"])
        if "blender" in request:
            command = [*find_blender(request.pop("blender")), "--as-props", json.dumps(request)]
            if "--debug" in sys.argv:
                command.append("--debug")
            status = subprocess.call(command, env=build_worker_environment(request["folder"]))
        else:
            joint = request["joint"] or "head"
            _render_frames(names, paths, joint, request["scale"], adjustment, request["folder"])
    except (SynthError, OSError) as error:
        _send_reply(event="failed", cause=describe_error(error))
    os._exit(status)  # bpy can hang at interpreter shutdown
