"""Convert a rig's file to arrays in a Blender subprocess, which isolates its output and crashes."""

import errno
import logging
import os
import subprocess
from pathlib import Path

import numpy as np

from ..render.blender.loading import require_bpy
from ..rigs.rig import BoneMotion, Rig, load_rig
from ..utils.errors import SynthError, describe_error
from ..utils.launcher import find_blender
from ..utils.npz import read_arrays, write_arrays
from ..utils.process import build_worker_environment, create_temp_directory

logger = logging.getLogger(__name__)

_RIG_NAME = "rig.npz"
_MOTION_NAME = "motion.npz"
_ERROR_NAME = "error.txt"


def bake_rig(file: Path, blender: str | None) -> tuple[Rig, BoneMotion, list[str]]:
    """Return the rig in ``file``, frames of its animations, and warnings for the user.

    ``blender`` is the value of ``--blender``.
    """
    with create_temp_directory() as temp_directory:
        result = subprocess.run(
            [*find_blender(blender), "--as-baker", "--debug", file.absolute(), temp_directory],
            env=build_worker_environment(temp_directory),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        logger.debug("Blender's output:\n%s%s", result.stdout, result.stderr)
        directory = Path(temp_directory)
        if (directory / _ERROR_NAME).exists():
            raise SynthError((directory / _ERROR_NAME).read_text("utf-8"))
        if not (directory / _MOTION_NAME).exists():
            last_line = result.stderr.strip().rpartition("\n")[2] or "no message"
            if last_line.endswith(os.strerror(errno.ENOSPC)):
                raise SynthError(f"cannot write to {directory.parent}: {os.strerror(errno.ENOSPC)}")
            raise SynthError(f"Blender failed to import it ({last_line}); export it again as glTF")
        arrays = read_arrays(directory / _MOTION_NAME)
        motion = BoneMotion(arrays["heads"], arrays["rotations"])
        return load_rig(directory / _RIG_NAME), motion, arrays["warnings"].tolist()


def bake_rig_in_process(file: str, directory: str) -> None:
    """The subprocess of ``bake_rig``: import ``file``, and write the result to ``directory``."""
    try:
        require_bpy()
        from .rig_import import import_rig

        rig, motion, warnings = import_rig(Path(file))
    except SynthError as error:
        Path(directory, _ERROR_NAME).write_text(describe_error(error), "utf-8")
        return
    rig.save(Path(directory, _RIG_NAME))
    write_arrays(
        Path(directory, _MOTION_NAME),
        {"heads": motion.heads, "rotations": motion.rotations, "warnings": np.array(warnings, str)},
    )
