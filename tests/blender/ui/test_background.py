"""The preview and the job, which run in other processes."""

import bpy
import numpy as np
import psutil
import pytest

from pettrack_synth.animal.skeleton import KEYPOINT_INDEX, KEYPOINT_NAMES
from pettrack_synth.ui import keypoint_overlay
from pettrack_synth.ui.session import session
from support.jobs import (
    assert_complete,
    build_generate_command,
    is_running,
    list_finished_shards,
    read_arrays,
    run_successfully,
)
from support.panels import draw_all_panels, get_displayed_text, get_pixels, poll_until


def wait_for_preview():
    poll_until(lambda: not session.preview.is_rendering)
    return session.preview


def test_preview_and_job_match_command_line(settings, tmp_path):
    settings.config.size, settings.seed, settings.count, settings.workers = (96, 64), 5, 2, 1
    bpy.ops.pettrack.show_sample()
    previews = [get_pixels(wait_for_preview().image)]
    settings.config.camera.elevation, settings.config.occluders.share = (70, 80), 1
    previews.append(get_pixels(wait_for_preview().image))
    bpy.ops.pettrack.show_sample(step=1)
    previews.append(get_pixels(wait_for_preview().image))
    assert not np.array_equal(previews[0], previews[1])

    output_directory = tmp_path / "--a b; $(c) 'é'"
    settings.out = str(output_directory)
    bpy.ops.pettrack.start_job()
    poll_until(lambda: not session.job.is_running)
    assert "holds 2 samples" in get_displayed_text()
    assert_complete(output_directory)
    arrays = read_arrays(output_directory)
    for index, preview in enumerate(previews[1:]):
        labels = (arrays[f"animals/{name}"][[index]] for name in ("keypoints_2d", "visibility"))
        expected = keypoint_overlay.draw_sample(arrays["image"][index], *labels)
        np.testing.assert_array_equal(preview, expected.convert("RGBa"))
    assert f"1: {arrays['animals/name'][1].decode()}" in get_displayed_text()

    # The command line resumes the dataset only if all settings are equal.
    bpy.ops.pettrack.save_config(filepath=str(tmp_path / "config.yaml"))
    options = ["--config", tmp_path / "config.yaml", "--seed", "5", "--size", "96x64"]
    assert "holds 2 samples" in run_successfully(
        build_generate_command(output_directory, *options, count=2)
    )
    settings.seed = 6
    bpy.ops.pettrack.close_preview()
    bpy.ops.pettrack.start_job()
    poll_until(lambda: not session.job.is_running)
    assert session.job.has_failed
    assert "seed was 5" in get_displayed_text()


def test_keypoints_are_drawn_at_their_coordinates():
    points, visibility = np.zeros((1, len(KEYPOINT_NAMES), 2)), np.zeros((1, len(KEYPOINT_NAMES)))
    for name, position, label in (("left_eye", (10, 3), 2), ("right_eye", (50, 20), 1)):
        points[0, KEYPOINT_INDEX[name]], visibility[0, KEYPOINT_INDEX[name]] = position, label
    image = np.array(
        keypoint_overlay.draw_sample(np.zeros((32, 64, 4), np.uint8), points, visibility)
    )
    for side, (x, y), filled in (("left", (83.5, 155.5), True), ("right", (403.5, 291.5), False)):
        rows, columns = np.nonzero((image[..., :3] == keypoint_overlay.SIDE_COLOURS[side]).all(2))
        np.testing.assert_allclose((columns.mean(), rows.mean()), (x, y), atol=0.5)
        assert (
            tuple(image[round(y), round(x), :3]) != keypoint_overlay.BACKGROUND_COLOUR
        ) == filled
    assert not (image[..., :3] == keypoint_overlay.SIDE_COLOURS["center"]).all(2).any()


def test_cancel_stops_job_and_keeps_finished_shards(settings, tmp_path):
    output_directory, existing_processes = (
        tmp_path / "data",
        psutil.Process().children(recursive=True),
    )
    settings.config.size, settings.out, settings.count, settings.workers = (
        (32, 32),
        str(output_directory),
        1,
        1,
    )
    bpy.ops.pettrack.start_job()
    poll_until(lambda: not session.job.is_running)
    settings.count = 5001
    bpy.ops.pettrack.start_job()
    assert not bpy.ops.pettrack.start_job.poll()
    poll_until(lambda: (report := session.job.progress) and report["done"] > 1)
    assert " / 5,000" in get_displayed_text()
    started = set(psutil.Process().children(recursive=True)) - set(existing_processes)
    bpy.ops.pettrack.cancel_job()
    poll_until(lambda: not session.job.is_running)
    assert "Cancelled" in get_displayed_text()
    assert len(started) == 2
    assert not any(map(is_running, started))
    assert list_finished_shards(output_directory)
    assert not list(output_directory.glob("*.partial"))
    assert bpy.ops.pettrack.start_job.poll()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("out", "", "Choose a directory"),
        ("out", "//data", "not saved yet"),
        ("manifest", "/nowhere/assets.yaml", "No such file"),
        ("animals", "dog, hors", "did you mean 'horse'"),
    ],
)
def test_invalid_job_is_rejected_before_starting(settings, tmp_path, key, value, message):
    settings.out = str(tmp_path / "data")
    setattr(settings.config if key == "animals" else settings, key, value)
    with pytest.raises(RuntimeError, match=message):
        bpy.ops.pettrack.start_job()
    assert session.job is None


def test_invalid_value_does_not_change_preview_layout(settings):
    def list_widgets():
        wait_for_preview()
        return [sorted(call) for call in draw_all_panels()]

    settings.config.size, settings.config.animals = (32, 32), "dog"
    bpy.ops.pettrack.show_sample()
    widgets_while_rendering = [sorted(call) for call in draw_all_panels()]
    assert list_widgets() == widgets_while_rendering
    sample_pixels = get_pixels(session.preview.image)

    settings.config.animals = "dgo"
    assert list_widgets() == widgets_while_rendering
    assert session.preview.has_failed
    assert "unknown animal 'dgo'" in get_displayed_text()
    assert not np.array_equal(get_pixels(session.preview.image), sample_pixels)

    settings.config.animals = "dog"
    np.testing.assert_array_equal(get_pixels(wait_for_preview().image), sample_pixels)
    assert "dgo" not in get_displayed_text()


def test_preview_shows_each_pass_and_toggles_labels(settings):
    settings.config.size, settings.config.clip_frames = (48, 48), 2
    bpy.ops.pettrack.show_sample()
    images = [get_pixels(wait_for_preview().image)]
    settings.show_labels = False
    names = settings.bl_rna.properties["preview_pass"].enum_items.keys()
    assert {"image", "mask", "depth", "normal", "uv"} <= set(names)
    for settings.preview_pass in names:
        assert not wait_for_preview().has_failed, session.preview.caption
        images.append(get_pixels(session.preview.image))
    assert len({image.tobytes() for image in images}) == len(images)
    assert not settings.config.passes
