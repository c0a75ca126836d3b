"""The shared training infrastructure: launchers, signals, devices, weight averaging and logs."""

import json
import logging
import os
import re
import resource
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
import torch

import pettrack_train as pettrack
from pettrack_train.core import progress
from pettrack_train.errors import PetTrackError
from pettrack_train.models import hub
from pettrack_train.runtime.torch_devices import select_device
from pettrack_train.training.hardware import Hardware
from pettrack_train.training.module import TrainingModule
from pettrack_train.training.schedule import TrainingPlan

CPU = torch.device("cpu")
BATCH_SCRIPT = {"SLURM_NTASKS": "1", "SLURM_PROCID": "0", "SLURM_JOB_NAME": "train.sh"}


def build_train_command(dataset, output_directory, overrides):
    settings = [f"--set={name}={value}" for name, value in overrides.items()]
    arguments = ["train", "pet", "--data", dataset, "--out", output_directory, *settings]
    return [sys.executable, "-u", "-m", "pettrack_train", *arguments]


@pytest.mark.parametrize(
    ("variables", "is_launched", "is_main_process"),
    [
        (BATCH_SCRIPT, False, True),
        (BATCH_SCRIPT | {"SLURM_NTASKS": "4"}, False, True),
        (BATCH_SCRIPT | {"SLURM_STEP_NUM_TASKS": "1"}, False, True),
        ({"SLURM_PROCID": "3", "SLURM_STEP_NUM_TASKS": "4"}, True, False),
        ({"RANK": "0", "WORLD_SIZE": "4"}, True, True),
    ],
)
def test_external_launcher_is_detected_from_environment(
    monkeypatch, variables, is_launched, is_main_process
):
    monkeypatch.setattr(os, "environ", variables)
    hardware = Hardware(CPU, 4)
    assert (hardware.is_launched, hardware.is_main_process) == (is_launched, is_main_process)


@pytest.mark.parametrize(("task_count", "nodes"), [("2", 1), ("1", 2)])
def test_wrong_task_count_is_rejected(monkeypatch, task_count, nodes):
    monkeypatch.setattr(os, "environ", {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": task_count})
    with pytest.raises(PetTrackError, match=f"need {4 * nodes} tasks .* has {task_count}"):
        Hardware(CPU, 4, nodes)


def test_weights_are_restored_when_ema_block_raises():
    network = torch.nn.Linear(2, 2)
    module = TrainingModule(network, TrainingPlan(steps=1, rounds=1, batch_size=1, seed=0, ema=0.9))
    averaged = network.weight.detach().clone()
    torch.nn.init.constant_(network.weight, 7)
    with pytest.raises(KeyboardInterrupt), module.use_ema_weights():
        assert torch.equal(network.weight, averaged)
        raise KeyboardInterrupt
    assert (network.weight == 7).all()
    assert torch.equal(module.average[0], averaged)


def test_sigterm_stops_training_with_message_and_status_1(tiny_dataset, small_overrides, tmp_path):
    overrides = small_overrides | {"steps_2d": 10**6, "rounds": 10**5}
    command = build_train_command(tiny_dataset, tmp_path, overrides)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        first_line = next(line for line in process.stdout if line.startswith("2D step"))
        process.send_signal(signal.SIGTERM)
        _, stderr = process.communicate(timeout=60)
    assert first_line.startswith("2D step 10/")
    assert process.returncode == 1 and "Traceback" not in stderr
    assert "stopped by SIGTERM; the same command resumes" in stderr
    assert not json.loads((tmp_path / "2d.json").read_text()).get("finished")


def test_exhausted_shared_memory_gives_one_line_error(
    tiny_dataset, small_overrides, tmp_path, monkeypatch
):
    """A file size limit in the worker makes its shared memory allocation fail."""
    monkeypatch.setattr(
        "pettrack_train.training.pose.data_loading._initialize_worker",
        lambda _: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    overrides = small_overrides | {"cached_views": 0}
    with pytest.raises(PetTrackError, match=r"^[^\n]*shared memory.*--workers 0$"):
        pettrack.train_pet(tiny_dataset, tmp_path, overrides=overrides, workers=1, device="cpu")


def test_ctrl_c_saves_checkpoint_and_run_resumes_at_that_step(
    tiny_dataset, small_overrides, tmp_path, monkeypatch
):
    changes = {"steps_2d": 8, "rounds": 2, "dropout": 0, "cached_views": 0}
    options = {"overrides": small_overrides | changes, "stage": "2d", "device": "cpu"}
    reference = pettrack.train_pet(tiny_dataset, tmp_path / "reference", **options)
    training_step, run = TrainingModule.training_step, tmp_path / "run"

    def interrupt_second_step(module, batch, index):
        if module.global_step == 1:
            signal.raise_signal(signal.SIGINT)
        return training_step(module, batch, index)

    monkeypatch.setattr(TrainingModule, "training_step", interrupt_second_step)
    with pytest.raises(KeyboardInterrupt):
        pettrack.train_pet(tiny_dataset, run, **options)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with pytest.raises(PetTrackError, match="seed was 0"):
        pettrack.train_pet(tiny_dataset, run, seed=1, **options)
    pettrack.train_pet(tiny_dataset, run, **options)
    log = (run / "train.log").read_text()
    assert "resuming after 2 of 8 steps" in log
    assert re.findall(r"2D step (\d+)/8", log) == ["4", "8"]
    actual, expected = (
        torch.load(path / "checkpoints" / "2d-last.ckpt")["state_dict"] for path in (run, reference)
    )
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=0)


def test_throughput_counts_only_processed_views(
    tiny_dataset, small_overrides, tmp_path, monkeypatch, caplog
):
    """Each step takes 0.25 s on a fake clock, and the time limit ends the round after three."""
    clock, training_step = SimpleNamespace(seconds=0.0), TrainingModule.training_step
    clock.monotonic = lambda: clock.seconds

    def run_timed_step(module, batch, index):
        clock.seconds += 0.25
        return training_step(module, batch, index)

    monkeypatch.setattr("pettrack_train.training.module.time", clock)
    monkeypatch.setattr(TrainingModule, "training_step", run_timed_step)
    monkeypatch.setattr(TrainingModule, "_get_elapsed_fraction", lambda _: clock.seconds / 0.75)
    caplog.set_level(logging.INFO, "pettrack_train")
    overrides = small_overrides | {"rounds": 1}
    pettrack.train_pet(tiny_dataset, tmp_path, overrides=overrides, stage="2d")
    (line,) = [message for message in caplog.messages if message.startswith("2D step")]
    assert line.startswith("2D step 3/6") and line.endswith(", 8 views/s")


@pytest.mark.parametrize(
    ("has_kernels", "has_mps", "expected"),
    [(True, False, "cuda"), (False, False, "cpu"), (False, True, "cpu")],
)
def test_auto_device_skips_mps_and_gpu_without_kernels(monkeypatch, has_kernels, has_mps, expected):
    def create_tensor(*_, **__):
        if not has_kernels:
            raise RuntimeError("no kernel image is available for execution on the device")
        return torch.zeros(1)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: has_mps)
    monkeypatch.setattr(torch, "ones", create_tensor)
    assert select_device("auto").type == expected


def test_cached_backbone_loads_without_network_request(monkeypatch):
    repository = hub.DINOV2["small"]
    expected = hub.compute_weights_fingerprint(hub.load_pretrained_weights(repository, None))
    monkeypatch.setattr("huggingface_hub.file_download.get_hf_file_metadata", None)
    weights = hub.load_pretrained_weights(repository, None)
    assert hub.compute_weights_fingerprint(weights) == expected


def test_progress_in_pipe_prints_complete_lines_only_for_long_jobs(monkeypatch, capsys):
    assert list(progress.show_progress(range(3), "Quick")) == [0, 1, 2]
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0.01)
    for _ in progress.show_progress(range(3), "Slow"):
        time.sleep(0.02)
    stdout, stderr = capsys.readouterr()
    assert not stdout and "\r" not in stderr and "\x1b" not in stderr
    assert stderr.startswith("Slow: 1 of 3, ") and stderr.endswith("left\n")
