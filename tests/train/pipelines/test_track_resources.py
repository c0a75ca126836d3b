"""Failed writes, and the cost of a long pause between frames."""

import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from pettrack_train.io.track_file import open_sequence
from pettrack_train.pipelines.outputs import write_outputs
from pettrack_train.tracking.world.stage import estimate_world
from support.world import generate_clip, write_noisy_track


@pytest.mark.parametrize(
    ("max_file_bytes", "message"), [(4_000, "set TMPDIR"), (100_000, "track.h5: File too large")]
)
def test_failed_write_gives_one_line_error_and_no_output(tmp_path, max_file_bytes, message):
    clip = generate_clip("horse", "walk", "fixed")[:10]
    code = (
        "import resource, pettrack_train.pipelines.relabel;"
        "from pettrack_train.cli.main import main;"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, ({max_file_bytes},) * 2); main()"
    )
    arguments = "relabel", write_noisy_track(tmp_path, clip, clip), "--drop=1", "--out"
    command = [sys.executable, "-B", "-c", code, *arguments, tmp_path / "out"]
    result = subprocess.run(command, capture_output=True, text=True)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and message in line
    assert not (tmp_path / "out").exists()


def test_memory_is_independent_of_pause_duration(tmp_path):
    peaks = []
    with open_sequence(
        write_noisy_track(tmp_path, generate_clip("horse", "walk", "fixed"))
    ) as track:
        for pause_seconds in (0, 36_000):
            timestamps = track.timestamps + pause_seconds * (np.arange(track.frame_count) >= 30)
            (directory := tmp_path / str(pause_seconds)).mkdir()
            tracemalloc.start()
            sequence = estimate_world(replace(track, timestamps=timestamps))
            assert write_outputs(sequence, directory, None) == []
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
