"""Under srun or torchrun, only the main process prepares a sequence run's training data."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from types import SimpleNamespace

import pytest

from pettrack_train.errors import PetTrackError
from pettrack_train.models.motion_settings import SequencePreset
from pettrack_train.training.clhop.clips import RenderedClips
from pettrack_train.training.motion import train
from pettrack_train.training.run_directory import RunDirectory


class TrainingStarted(Exception):
    """Raised in place of training, with the module as its argument."""


def run_rank(horse_clips, run_directory, is_main_process):
    clips, preset = RenderedClips(horse_clips), SequencePreset(motions=2, width=32)
    hardware = SimpleNamespace(is_main_process=is_main_process, device="cpu")
    run = RunDirectory(run_directory)
    train.train_sequence(
        clips.dataset, clips.compositor, clips.fingerprint, run, preset, None, hardware, 0
    )


def test_only_main_process_writes_tracks_and_generates(horse_clips, tmp_path, monkeypatch):
    calls = set()

    def record_calls(name):
        function = getattr(train, name)

        def call_function(*args, **kwargs):
            calls.add((name, threading.current_thread()))
            return function(*args, **kwargs)

        monkeypatch.setattr(train, name, call_function)

    def raise_training_started(module, hardware):
        raise TrainingStarted(module)

    names = ("write_json", "write_atomically", "Tracker", "track_clip", "generate_motions")
    for name in names:
        record_calls(name)
    monkeypatch.setattr(train, "fit_module", raise_training_started)
    monkeypatch.setattr(train, "_STALL_TIMEOUT_SECONDS", 120)
    with ThreadPoolExecutor(1) as pool:
        other_rank = pool.submit(run_rank, horse_clips, tmp_path / "run", is_main_process=False)
        assert not wait([other_rank], timeout=1).done and not (tmp_path / "run").exists()
        with pytest.raises(TrainingStarted) as main_rank:
            run_rank(horse_clips, tmp_path / "run", is_main_process=True)
    assert calls == {(name, threading.current_thread()) for name in names}
    assert isinstance(other_rank.exception(), TrainingStarted)
    main_points, other_points = (
        error.args[0].validation_batches[0]["points"]
        for error in (main_rank.value, other_rank.exception())
    )
    assert main_points.equal(other_points)


def test_other_rank_times_out_if_main_process_stalls(horse_clips, tmp_path, monkeypatch):
    monkeypatch.setattr(train, "_STALL_TIMEOUT_SECONDS", 0)
    with pytest.raises(PetTrackError, match="rank 0 wrote nothing"):
        run_rank(horse_clips, tmp_path / "run", is_main_process=False)
