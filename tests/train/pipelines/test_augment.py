"""``pettrack augment``, on ground-truth tracks."""

import numpy as np
import pytest

import pettrack_train as pettrack
from pettrack_synth.props.mounts import Mount, MountAdjustment
from pettrack_train.core.pose_sequence import PoseSequence, VideoMetadata
from pettrack_train.io.track_file import write_track
from pettrack_train.io.video.reader import Video
from support.blender_files import write_cube_glb
from support.clips import write_silent_video
from support.interpreters import call_in_blender
from support.prediction import run_cli
from support.prop_scenes import ACCELERATING_OFFSETS, render_blurred_frames, write_static_track
from support.tracks import SKELETON, create_poses, generate_motion, write_ground_truth_track


def find_changed_pixels(tmp_path, *options):
    """Return which pixels of a grey video the props changed, frame by frame."""
    out = tmp_path / f"{len(list(tmp_path.iterdir()))}.mp4"
    result = run_cli("augment", tmp_path / "grey.mp4", "--track", tmp_path, "--out", out, *options)
    assert result.exit_code == 0, result.output
    assert Video(out).has_audio
    return [
        np.abs(frame.pixels.astype(int) - 128).max(axis=2) > 30 for frame in Video(out).frames()
    ]


@pytest.fixture
def grey_track(tmp_path):
    """The 2D keypoints by name of a four-frame track, whose dog is absent from frame 2."""
    write_silent_video(tmp_path / "grey.mp4", [np.full((240, 320, 3), 128, np.uint8)] * 4)
    write_ground_truth_track(tmp_path / "track.h5", 4, absent=[2], room=1.8)
    with pettrack.Track.open(tmp_path) as track:
        points = track.file["keypoints_2d"][:, 0].swapaxes(0, 1)
        return dict(zip(track.sequence.skeleton.keypoint_names, points, strict=True))


def test_hat_is_on_head_while_animal_is_present(grey_track, tmp_path):
    changed = find_changed_pixels(tmp_path, "--prop", "hat")
    assert not changed[2].any()
    for frame in (0, 1, 3):
        rows, columns = np.nonzero(changed[frame])
        (x, y), size = grey_track["poll"][frame], np.ptp(columns)
        assert changed[frame][round(y), round(x)] and rows.min() < y - 0.4 * size


def test_animal_id_selects_wearer_and_offset_moves_prop(tmp_path):
    write_silent_video(tmp_path / "grey.mp4", [np.full((240, 320, 3), 128, np.uint8)])
    camera, body, points, rotations = generate_motion(2, room=2.5)
    shift = np.array([0.5 * body.withers_height, 0, 0])
    poses = [
        create_poses(animal, np.array([0]), camera, points[:1] + sign * shift, rotations[:1])
        for animal, sign in enumerate((-1, 1))
    ]
    sequence = PoseSequence.create(SKELETON, camera, [0], VideoMetadata("grey.mp4", (320, 240), 25))
    write_track(sequence.with_animals([body] * 2, poses), tmp_path / "track.h5")
    (changed,) = find_changed_pixels(tmp_path, "--prop=hat", "--animal-id=2", "--offset=0,0,0.2")
    (rows, columns), poll = np.nonzero(changed), SKELETON.keypoint_names.index("poll")
    (other_x, _), (x, y) = (item.keypoints_2d[0, poll] for item in poses)
    offset_pixels = 0.2 * camera[0, 0] / points[0, poll, 2]
    assert np.abs(columns - x).max() < 0.7 * abs(other_x - x)
    assert 0.8 * offset_pixels < y - np.median(rows) < 2 * offset_pixels


def test_rotation_turns_prop_about_its_base_in_animal_axes():
    mount = Mount(np.array([1.0, 0, 2]), np.eye(3), 0.5, 0)
    adjusted = mount.apply_adjustment(MountAdjustment((0, 0.1, 0), (90, 0, 0)))
    transform = adjusted.compute_transform(np.eye(3, 4)[None])
    np.testing.assert_allclose(transform @ (1, 0, 0, 1), (1, 0.6, 2), atol=1e-9)


def test_props_are_visible_and_occluded_by_body(grey_track, tmp_path):
    changed = find_changed_pixels(
        tmp_path, *(f"--prop={name}" for name in ("rider", "wings", "jetpack", "helmet"))
    )
    assert changed[0][: int(grey_track["back"][0, 1])].sum() > 500
    call_in_blender(write_cube_glb, tmp_path / "box.glb")
    near, far = (
        find_changed_pixels(
            tmp_path, "--prop", tmp_path / "box.glb", "--joint", f"{side}_shoulder", "--scale", 0.4
        )[0]
        for side in ("left", "right")
    )
    assert near.sum() > 20 and far.sum() < 0.3 * near.sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--prop", "hats"], "did you mean 'hat'"),
        (["--prop", "absent.glb"], "absent.glb: No such file"),
        (["--prop", "hat", "--scale", "0"], "--scale must be"),
        (["--prop", "hat", "--offset", "0,0,50"], "--offset must be three numbers from -10"),
        (["--prop", "hat", "--out", "grey.mp4"], "exists already"),
    ],
)
def test_invalid_options_are_rejected_without_output(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    write_silent_video(tmp_path / "grey.mp4", [np.full((24, 32, 3), 128, np.uint8)] * 2)
    result = run_cli("augment", "grey.mp4", "--out", "new.mp4", *options)
    assert result.exit_code == 1 and message in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["grey.mp4"]


def test_prop_motion_blur_matches_video(tmp_path):
    write_static_track(
        tmp_path / "track.h5", frames=len(ACCELERATING_OFFSETS), slide=ACCELERATING_OFFSETS
    )
    edge_widths = []
    for shutter in (0.0, 0.8):
        video = write_silent_video(
            tmp_path / "grey.mp4", render_blurred_frames(tmp_path / "track.h5", shutter)
        )
        pettrack.augment(video, tmp_path / f"{shutter}.mp4", ["hat"], track=tmp_path)
        pixels = list(Video(tmp_path / f"{shutter}.mp4").frames())[-2].pixels.astype(int)
        hatband_row = (pixels[..., 0] - pixels[..., 1]).max(1).argmax()
        crown = pixels[hatband_row - 8 : hatband_row - 3].mean((0, 2))
        is_transition = np.abs(crown - (crown.min() + crown.max()) / 2) < 0.4 * np.ptp(crown)
        edge_widths.append(is_transition.sum() / 2 / 0.8)  # two edge_widths, each from 10% to 90%
    # The hat travels 16.6 px in that frame.
    assert edge_widths[0] < 3 and edge_widths[1] == pytest.approx(0.8 * 16.6, rel=0.25)
