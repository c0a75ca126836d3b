"""``pettrack retarget``: saved track > world > the add-on's retargeting in Blender."""

import json
import tempfile
from pathlib import Path

from pettrack_train import synth
from pettrack_train.io.track_file import (
    TRACK_FILE_NAME,
    open_sequence,
    resolve_track_path,
    write_track,
)
from pettrack_train.tracking.world.stage import estimate_world


def run_retarget(track: Path, rig: Path, out: Path, **options: int | str | None) -> int:
    """Write ``rig`` with the motion of ``track`` to ``out``, and return the exit status.

    The add-on validates the paths and the ``options`` of its ``retarget_track``, and prints the
    result or the error.
    """
    with tempfile.TemporaryDirectory() as temp_directory:
        track = resolve_track_path(track)
        with open_sequence(track) as sequence:
            if not sequence.world:
                track = Path(temp_directory, TRACK_FILE_NAME)
                write_track(estimate_world(sequence), track)
        request = {"track": str(track), "rig": str(rig), "out": str(out), **options}
        return synth.run_script(["--as-retarget", json.dumps(request)])
