"""``pettrack bench`` runs and prints its tables. The timings are not asserted."""

import re

from support.jobs import PETTRACK, run_expecting_failure, run_successfully


def test_bench_prints_every_table():
    sections = ["--only=render", "--only=flatness", "--only=loader"]
    output = run_successfully([*PETTRACK, "bench", "--scenes", "1", "--long-run", "20", *sections])
    for row in ("Bare bpy loop", "--engine raster", "--views 4", "memory, MB", "from shards"):
        assert re.search(rf"{row}.*\| \d+(\.\d)? \|", output), output
    assert "To compare with BlenderProc" in output


def test_bench_times_tracker_on_user_clip(horse_video):
    options = ["--only=tracker", "--only=scaling", "--scenes=2", "--rounds=1"]
    output = run_successfully([*PETTRACK, "bench", *options, "--clip", horse_video])
    for row in ("`fast`", "`live`", "one photo", "4K", "Five", "Ten times"):
        assert re.search(rf"{row}.*\| \d+\.\d \|", output), output
    assert "To compare with DeepLabCut" in output


def test_bench_reports_missing_python():
    assert "absent is not a Python" in run_expecting_failure(
        [*PETTRACK, "bench", "--blenderproc", "absent"]
    )
