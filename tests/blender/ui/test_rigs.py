"""Add and edit a rig from the sidebar. The rig is the add-on's dog, exported to glTF."""

import bpy
import numpy as np
import psutil
import pytest

from pettrack_synth.assets.manifest import load_manifest
from pettrack_synth.rigs.fitting.model import load_animal
from pettrack_synth.ui.session import session
from support.jobs import is_running, wait_until
from support.panels import (
    add_animal,
    get_displayed_text,
    get_evaluated_vertices,
    get_pixels,
    poll_until,
)
from support.track_files import write_world_track


def add_rig(path, **options):
    bpy.ops.pettrack.add_rig(filepath=str(path), **options)
    assert "Importing" in get_displayed_text()
    poll_until(lambda: not session.rig.task)


@pytest.fixture
def glb(settings, tmp_path):
    bpy.data.objects.remove(bpy.data.objects["Cube"])
    add_animal("dog")[0].pettrack.ear_droop = 0
    bpy.ops.export_scene.gltf(filepath=str(tmp_path / "my dog.glb"), export_morph=False)
    return tmp_path / "my dog.glb"


def test_rig_is_added_displayed_and_edited(settings, glb, tmp_path):
    manifest, objects = tmp_path / "new" / "assets.yaml", list(bpy.data.objects)
    settings.manifest = str(manifest)
    add_rig(glb, height=0.4, credit="--me; $(you)")
    assert "Added my_dog" in get_displayed_text(), session.rig.lines
    assert list(bpy.data.objects) == objects

    def load_entry():
        return load_manifest(manifest).animals["my_dog"]

    assert (load_entry().height, load_entry().credit) == (0.4, "--me; $(you)")
    bpy.ops.pettrack.close_rig()
    bpy.ops.pettrack.show_rig(name="my_dog")
    before = get_pixels(session.rig.image)
    bpy.ops.pettrack.set_point(keypoint="nose", state="not_valid")
    assert dict(load_entry().points) == {"nose": None}
    assert not np.array_equal(get_pixels(session.rig.image), before)
    bpy.ops.pettrack.set_point(keypoint="nose", state="auto")
    np.testing.assert_array_equal(get_pixels(session.rig.image), before)

    bpy.ops.pettrack.use_rig()
    assert settings.config.animals == "my_dog"
    bpy.ops.pettrack.add_rig_mesh()
    vertices = get_evaluated_vertices(bpy.data.objects["my_dog"])
    np.testing.assert_allclose(vertices, load_animal(load_entry()).model.template, atol=1e-5)

    bones = dict(load_entry().bones)
    bpy.ops.pettrack.set_bone(keypoint="tail_2", bone=bones["tail_3"])
    assert dict(load_entry().bones)["tail_2"] == bones["tail_3"]
    assert dict(load_entry().bones)["tail_3"] == bones["tail_2"]
    bpy.ops.pettrack.set_stance(species="cat")
    assert (load_entry().species, load_entry().height) == ("cat", 0.4)

    text = manifest.read_text()
    with pytest.raises(RuntimeError, match="no_such_bone"):
        bpy.ops.pettrack.set_bone(keypoint="head", bone="no_such_bone")
    add_rig(glb)
    assert session.rig.has_failed
    assert "my_dog is taken" in get_displayed_text()
    assert manifest.read_text() == text


def test_closing_report_stops_import(settings, glb, tmp_path):
    current_process = psutil.Process()
    existing_processes = set(current_process.children(recursive=True))
    bpy.ops.pettrack.add_rig(filepath=str(glb))
    wait_until(lambda: len(set(current_process.children(recursive=True)) - existing_processes) == 2)
    started = set(current_process.children(recursive=True)) - existing_processes
    bpy.ops.pettrack.close_rig()
    assert not any(map(is_running, started))
    assert not (tmp_path / "home").exists()


def test_retarget_button_writes_animated_rig(settings, glb, tmp_path):
    with pytest.raises(RuntimeError, match="Choose a track"):
        bpy.ops.pettrack.retarget()
    write_world_track(tmp_path)
    settings.retarget_track, settings.retarget_rig = str(tmp_path / "track.h5"), str(glb)
    settings.retarget_out = str(tmp_path / "animated.blend")
    bpy.ops.pettrack.retarget()
    with bpy.data.libraries.load(settings.retarget_out) as (contents, _):
        assert contents.actions and contents.armatures
