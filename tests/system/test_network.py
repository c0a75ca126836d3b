"""No command attempts a connection once its downloads are cached.

Each command runs in a new network namespace that has only a loopback interface. The kernel's
counters then record every attempt, including those of native libraries and child processes.
"""

import os
import sys
import tarfile
from pathlib import Path

import pytest

import pettrack_train as pettrack
from pettrack_train.cli.main import main
from pettrack_train.io.exporters.gltf import write_glb
from pettrack_train.io.track_file import open_sequence
from support.jobs import CHECKOUT, PETTRACK, run_successfully

pytestmark = pytest.mark.system

# Packets without a route count remote destinations. UDP packets for closed ports count queries to a
# local DNS resolver.
COUNTERS = ("IpOutNoRoutes", "Ip6OutNoRoutes", "UdpNoPorts", "Udp6NoPorts")
IN_NAMESPACE = f'ip link set lo up && "$@" && echo COUNTERS && nstat -asz {" ".join(COUNTERS)}'
VIDEO = "horse.mp4 --model live --no-overlay --out out"
POSE_SETTINGS = "steps_2d=1 steps_3d=1 rounds=1 batch=2 validation_views=2 background_bank=2"
HORSE_SETTINGS = "steps=2 rounds=1 batch=2 width=32 hidden=32 jitter=false occluders=false"


def format_settings(settings):
    return " ".join(f"--set {setting}" for setting in settings.split())


ARGUMENTS = {
    "generate": "--out out --count 1 --size 32 --engine cycles",
    "script-path": "",
    "assets": "list",
    "install-blender": "",
    "bench": "--only loader --scenes 1",
    "inspect": "clips",
    "export": "clips --format coco --out out",
    "train": f"pet --data clips --from live --out out {format_settings(POSE_SETTINGS)}",
    "predict": "photos/images --model live --out out",
    "evaluate": "photos/annotations.json --model live",
    "adapt": "photos/images --model live --teacher live --detector own --steps 1 --out out",
    "track": VIDEO,
    "gait": VIDEO,
    "live": "horse.mp4",
    "relabel": "track --drop 1 --out out",
    "retarget": "track --rig animal.glb --out out.glb",
    "augment": "horse.mp4 --track track --prop hat --out out.mp4",
    "horse": "horse.mp4 --tracker live --no-overlay --out out",
    "prepare": "horse.mp4 --out out",
    "evaluate-horse": "clips --occluder none",
    "export-model": "--model live --onnx out.onnx",
}
# These only chain generation, training, prediction and evaluation, and take minutes.
CHAINING_COMMANDS = {"demo", "experiment"}


def count_connection_attempts(command, directory):
    """Run ``command`` in a network namespace, with no variable that disables telemetry."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not any(word in name for word in ("TELEMETRY", "OFFLINE", "ALBUMENTATIONS"))
    }
    namespace = ["unshare", "--net", "sh", "-c", IN_NAMESPACE, "sh"]
    output = run_successfully([*namespace, *command], cwd=directory, env=environment)
    rows = [line.split() for line in output.rpartition("COUNTERS")[2].splitlines()]
    return sum(int(row[1]) for row in rows if row and row[0] in COUNTERS)


@pytest.fixture(scope="module")
def cached_downloads(tmp_path_factory):
    directory = tmp_path_factory.mktemp("downloads")
    extract_inputs(directory)
    pettrack.predict(directory / "photos/images", directory / "out", model="live")


def extract_inputs(directory):
    with tarfile.open(CHECKOUT / "tests" / "released" / "0.1.0.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    with open_sequence(directory / "track") as sequence:
        write_glb(sequence, directory / "animal.glb", "camera")


def test_every_command_is_covered():
    assert set(main.commands) == ARGUMENTS.keys() | CHAINING_COMMANDS


def test_counters_detect_connection_attempt(tmp_path):
    # The namespace has no route, so nothing is sent. The address is reserved for documentation.
    code = "import socket; socket.socket().connect_ex(('192.0.2.1', 9))"
    assert count_connection_attempts([sys.executable, "-c", code], tmp_path) > 0


@pytest.mark.usefixtures("cached_downloads")
@pytest.mark.parametrize(
    "arguments",
    [
        *(f"{name} {arguments}" for name, arguments in ARGUMENTS.items()),
        f"train horse --data clips --preset default --out out {format_settings(HORSE_SETTINGS)}",
    ],
    ids=lambda arguments: arguments.partition(" --")[0],
)
def test_command_attempts_no_connection(arguments, tmp_path):
    extract_inputs(tmp_path)
    assert count_connection_attempts([*PETTRACK, *arguments.split()], tmp_path) == 0
    assert not list(Path(os.environ["XDG_CACHE_HOME"]).rglob("deviceid"))
