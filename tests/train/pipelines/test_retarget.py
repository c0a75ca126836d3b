"""``pettrack retarget``: a dog's walk on a horse rig."""

from dataclasses import replace

import numpy as np
import pytest

from pettrack_synth.animal.skeleton import JOINT_NAMES
from pettrack_synth.io.track_reader import open_track
from pettrack_train.core.world import find_contact_intervals
from pettrack_train.io.exporters.gltf import write_glb
from pettrack_train.io.track_file import open_sequence
from support.blender_files import sample_animation
from support.interpreters import call_in_blender
from support.prediction import run_cli
from support.world import RATE, generate_clip, write_noisy_track

TOES = [f"{side}_{end}_toe" for end in ("front", "hind") for side in ("left", "right")]


@pytest.fixture(scope="module")
def walk():
    return generate_clip("dog", "walk", "fixed", 40)


@pytest.fixture(scope="module")
def track(walk, tmp_path_factory):
    """A track without a world, of a distant dog and a near one that follow the same path."""
    origin = np.linalg.inv(walk.world_to_camera)[0, :3, 3]
    distant = replace(walk, points=walk.points + (walk.points[0, 0] - origin) * (1, 1, 0))
    return write_noisy_track(tmp_path_factory.mktemp("track"), distant, walk)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rig")
    horse = generate_clip("horse", "walk", "fixed")[:2]
    with open_sequence(write_noisy_track(directory, horse)) as sequence:
        write_glb(sequence, directory / "horse.glb", "camera")
    return directory / "horse.glb"


def test_rig_walks_with_its_bone_names_and_lengths_and_planted_feet(walk, track, rig, tmp_path):
    out = tmp_path / "walk.glb"
    assert run_cli("retarget", track, "--rig", rig, "--out", out).exit_code == 0
    joints, _ = call_in_blender(sample_animation, out, RATE, range(40), JOINT_NAMES)
    toes = joints[:, [JOINT_NAMES.index(name) for name in TOES]]
    travel = np.linalg.norm(joints[-1, 0] - joints[0, 0])
    scale = (joints[:, 0, 2].mean() - toes[..., 2].min()) / walk.points[:, 0, 2].mean()
    assert travel == pytest.approx(scale * walk.travel, rel=0.25)
    speeds = np.linalg.norm(np.diff(toes, axis=0), axis=2) / (travel / 39)
    assert np.median(speeds[walk.contacts[1:] & walk.contacts[:-1]]) < 0.05
    assert np.median(speeds[~walk.contacts[1:] & ~walk.contacts[:-1]]) > 1.5
    heights = [np.median(toes[run, limb, 2]) for run, limb in find_contact_intervals(walk.contacts)]
    assert np.ptp(heights) < 0.05
    forearms = (
        joints[:, JOINT_NAMES.index("left_elbow")] - joints[:, JOINT_NAMES.index("left_carpus")]
    )
    assert np.ptp(np.linalg.norm(forearms, axis=1)) < 1e-3


def test_default_animal_is_most_prominent(track):
    with open_track(track / "track.h5") as reader:
        assert (reader.select_animal(None), reader.select_animal(1)) == (1, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--animal-id", 3], "--animal-id must be from 1 to 2, got 3"),
        (["--out", "walk.obj"], "--out must end in one of .glb, .fbx, .blend"),
        (["--rig", "absent.glb"], "absent.glb is not a file"),
    ],
)
def test_invalid_options_are_rejected(track, rig, tmp_path, monkeypatch, capfd, options, message):
    monkeypatch.chdir(tmp_path)
    result = run_cli("retarget", track, "--rig", rig, "--out", "walk.glb", *options)
    assert result.exit_code == 1 and message in capfd.readouterr().err
    assert not list(tmp_path.iterdir())
