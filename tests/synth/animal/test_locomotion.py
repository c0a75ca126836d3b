"""A clip's gait labels match its keypoints, and its gaits match published measurements."""

import numpy as np
import pytest

from pettrack_synth.animal.skeleton import KEYPOINT_INDEX
from pettrack_synth.config.spec import load_spec
from pettrack_synth.geometry.rasterizer import project_points
from pettrack_synth.labels.schema import label_clip
from pettrack_synth.sampling.clips import sample_clip
from pettrack_train.io.shards.dataset import ShardDataset

TOES = [
    KEYPOINT_INDEX[f"{side}_{end}_toe"] for end in ("front", "hind") for side in ("left", "right")
]
MARKERS = [KEYPOINT_INDEX[name] for name in ("poll", "withers", "pelvis")]
HEAD, WITHERS, PELVIS = range(3)


def create_clip(animal, gaits, seconds, frame_rate, index=0, **settings):
    settings = {"gaits": gaits, "frame_rate": frame_rate, "turning": 0, "treadmill": 0} | settings
    config = {"animals": [animal], "clip_frames": round(seconds * frame_rate), "clip": settings}
    return sample_clip(load_spec(None, None, 0, config | {"coat": {"fur": 0}}), index)


def remove_padding(times):
    return times[np.isfinite(times)]


def test_compute_keypoints_matches_skinned_mesh():
    clip = create_clip("dog", "gallop", 0.4, 10, turning=1)
    expected = [clip.build_scene(frame).animals[0].body.keypoints for frame in range(4)]
    np.testing.assert_allclose(clip.compute_keypoints(), expected, atol=1e-5)


@pytest.mark.parametrize("animal", ["horse", "dog"])
@pytest.mark.parametrize("gait", ["walk", "pace", "trot", "canter", "gallop"])
def test_footfall_labels_match_toe_motion(animal, gait):
    clip = create_clip(animal, gait, 2.8, 120, len(gait))
    labels, points, times = label_clip(clip), clip.compute_keypoints(), np.arange(336) / 120
    is_stationary = (
        np.linalg.norm(np.diff(points[:, TOES], axis=0), axis=2) < 0.2 * labels["speed"] / 120
    )
    for leg, toe in enumerate(TOES):
        changes = np.diff(is_stationary[:, leg].astype(int))
        touch_downs, lift_offs = times[1:-1][changes > 0], times[1:-1][changes < 0]
        for actual, name in ((touch_downs, "touch_down"), (lift_offs, "lift_off")):
            errors = np.abs(actual[:, None] - remove_padding(labels[name][leg])).min(axis=1)
            assert len(errors) >= 2 and errors.max() < 0.012
        first, second = np.flatnonzero(changes > 0)[:2] + 2
        assert is_stationary[first:second, leg].mean() == pytest.approx(
            labels["duty_factor"][leg], abs=0.04
        )
        length = np.linalg.norm(points[second, toe] - points[first, toe])
        assert length == pytest.approx(labels["stride_length"], rel=0.06)
    assert np.ptp(points[:, 0, 0]) / times[-1] == pytest.approx(labels["speed"], rel=0.002)
    assert labels["stride_duration"] * clip.motion.stride_frequencies[0] == pytest.approx(
        1, abs=0.015
    )


def test_event_times_are_independent_of_frame_rate():
    slow, fast = (
        label_clip(create_clip("horse", "trot", 2, frame_rate))["touch_down"]
        for frame_rate in (24, 240)
    )
    np.testing.assert_allclose(slow, fast, atol=0.001)


@pytest.mark.parametrize(
    ("animal", "gait", "lags"),
    [
        ("horse", "walk", (0.25, 0.75, 0.5)),
        ("horse", "trot", (0.51, 0, 0.5)),
        ("horse", "canter", (0.21, 0.97, 0.8)),
        ("dog", "pace", (0.03, 0.54, 0.5)),
        ("dog", "trot", (0.45, 0.94, 0.5)),
        ("dog", "gallop", (0.5, 0.32, 0.18)),
    ],
)
def test_limb_phases_match_measured_gaits_on_both_leads(animal, gait, lags):
    leads = set()
    for index in range(5):
        labels = label_clip(create_clip(animal, gait, 2, 12, index))
        leads.add(labels["lead"])
        first = labels["touch_down"][[1, 0, 3, 2] if labels["lead"] == "right" else slice(4), 0]
        actual = (first[[0, 1, 3]] - first[2]) / labels["stride_duration"]
        assert np.abs((actual - lags + 0.5) % 1 - 0.5).max() < 0.06
    assert leads == ({"left", "right"} if gait in ("canter", "gallop") else {""})


def fit_stride_harmonics(clip, frame_rate):
    """Return MinDiff, MaxDiff and the excursion, in mm, from the stride's first two harmonics."""
    labels, heights = label_clip(clip), 1000 * clip.compute_keypoints()[:, MARKERS, 2]
    times, frequency, actual = (
        np.arange(len(heights)) / frame_rate,
        clip.motion.stride_frequencies[0],
        [],
    )
    for height, right in zip(heights.T, (1, 1, 3), strict=True):
        mid_stance = labels["touch_down"][right, 0] + labels["duty_factor"][right] / frequency / 2
        angle = 2 * np.pi * frequency * (times - mid_stance)
        waves = [wave(k * angle) for k in (1, 2) for wave in (np.cos, np.sin)]
        drift = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(times)), 12)
        fit = np.linalg.lstsq(np.column_stack([*waves, drift]), height, None)[0]
        first_harmonic, second_harmonic = fit[0] - 1j * fit[1], fit[2] - 1j * fit[3]
        # Measure the phase from the minimum that is nearest to the right leg's mid-stance.
        first_harmonic *= np.exp(-0.5j * np.angle(-second_harmonic))
        actual.append(
            2 * np.array([first_harmonic.real, first_harmonic.imag, abs(second_harmonic)])
        )
    return np.transpose(actual)


@pytest.mark.parametrize("limb", ["left_front", "right_front", "left_hind", "right_hind"])
def test_lameness_has_requested_magnitude_and_side(limb):
    clip = create_clip("horse", "trot", 8, 15, len(limb), limp=25, lame_limbs=limb)
    labels, (min_diff, max_diff, _) = label_clip(clip), fit_stride_harmonics(clip, 15)
    np.testing.assert_allclose(labels["min_diff"], min_diff, atol=3)
    np.testing.assert_allclose(labels["max_diff"], max_diff, atol=3)
    sign, front = 1 if "right" in limb else -1, "front" in limb
    sign_of_withers, marker = (sign, HEAD) if front else (-sign, PELVIS)
    assert labels["lame_limb"] == limb
    assert labels["min_diff"][marker] == pytest.approx(25 * sign, abs=4)
    assert np.abs(labels["min_diff"]).argmax() == marker and labels["max_diff"][marker] * sign > 4
    assert labels["min_diff"][WITHERS] * sign_of_withers > 0


def test_sound_horse_trots_symmetrically():
    clip = create_clip("horse", "trot", 8, 15)
    labels, excursions = (
        label_clip(clip),
        fit_stride_harmonics(clip, 15)[2] / clip.animal.withers_height,
    )
    assert labels["lame_limb"] == "" and ((excursions > 28) & (excursions < 65)).all()
    assert (np.abs([labels["min_diff"], labels["max_diff"]]) < (6, 3, 3)).all()


def test_lameness_is_labelled_only_at_trot():
    clips = [create_clip("horse", ["walk", "trot"], 4, 5, n, limp=20, change=0) for n in range(4)]
    actual = {
        (
            c.motion.gaits[0],
            bool(label_clip(c)["lame_limb"]),
            np.isnan(label_clip(c)["min_diff"]).all(),
        )
        for c in clips
    }
    assert actual == {("walk", False, True), ("trot", True, False)}


def test_standing_animal_has_four_stationary_feet():
    clip = create_clip("cow", "stand", 2, 10)
    labels = label_clip(clip)
    assert (
        clip.motion.contacts.all()
        and np.ptp(clip.compute_keypoints()[:, TOES], axis=0).max() < 0.001
    )
    assert labels["speed"] == 0 and np.isnan(labels["touch_down"]).all()
    assert np.isnan(labels["stride_length"]) and labels["lead"] == ""


@pytest.mark.parametrize("animal", ["horse", "dog"])
def test_jump_takes_off_from_hind_feet_and_lands_on_front_feet(animal):
    clip = create_clip(animal, "jump", 4, 50)
    gaits, contacts = np.array(clip.motion.gaits), clip.motion.contacts
    assert gaits[0] == gaits[-1] == "canter" and (gaits[1:] != gaits[:-1]).sum() == 2
    flight = np.flatnonzero((gaits == "jump") & ~contacts.any(axis=1))
    flight = max(np.split(flight, 1 + np.flatnonzero(np.diff(flight) > 1)), key=len)
    assert not contacts[flight[0] - 1, :2].any() and not contacts[flight[-1] + 1, 2:].any()
    min_heights = clip.compute_keypoints()[flight][:, TOES, 2].min(axis=1)
    assert len(flight) > 10 and min_heights.max() > 0.25 * clip.animal.withers_height


@pytest.mark.parametrize("gaits", [["walk", "gallop"], ["pace", "trot"]])
def test_gait_transition_keeps_stances_intact(gaits):
    for index in range(3):
        clip = create_clip("dog", gaits, 4, 10, index, change=1)
        strides = np.diff(label_clip(clip)["touch_down"])
        assert np.nanmin(strides) > 0.6 / clip.motion.stride_frequencies.max()


@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize("kind", ["fixed", "panning"])
def test_stationary_camera_keeps_animal_in_view(kind, index):
    clip = create_clip("horse", ["trot", "gallop"], 3, 5, index, cameras=kind, turning=0.5)
    positions = np.array([camera.position for camera in clip.cameras])
    assert np.ptp(positions, axis=0).max() < 1e-9 and positions[0, 2] > 0
    first, last = (clip.cameras[frame].world_to_camera[2, :3] for frame in (0, -1))
    assert (first @ last < 0.9999) == (kind == "panning") and label_clip(clip)["camera"] == kind
    for camera, points in zip(clip.cameras, clip.compute_keypoints()[:, :39], strict=True):
        pixels = project_points(camera.to_camera_space(points), camera.intrinsics)
        assert ((pixels > 0) & (pixels < camera.size)).all()


def test_treadmill_measures_are_relative_to_belt():
    ground, belt = (
        label_clip(create_clip("dog", "trot", 2, 10, treadmill=probability))
        for probability in (0, 1)
    )
    assert belt["treadmill"] and belt["camera"] == "fixed" and belt["speed"] > 0.5
    assert (belt["speed"], belt["stride_length"]) == (ground["speed"], ground["stride_length"])


def test_shard_stores_gait_measures(horse_clips):
    dataset = ShardDataset(horse_clips)
    spec = load_spec(None, None, dataset.info["seed"], dataset.info["config"])
    stored, labels = dataset.read_clip(1), label_clip(sample_clip(spec, 1))
    assert np.isfinite(stored["touch_down"][:, 0]).all() and stored["camera"] == "following"
    for name, value in labels.items():
        np.testing.assert_array_equal(stored[name], value, err_msg=name)
