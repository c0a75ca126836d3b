"""The add-on has tooltips, does not modify the user's data, and unregisters completely."""

import sys
import tempfile
import threading

import bpy
import psutil

import pettrack_synth
from pettrack_synth.ui import background_task
from pettrack_synth.ui.background_task import BackgroundTask
from pettrack_synth.ui.registration import registered_classes
from pettrack_synth.ui.session import session
from pettrack_synth.utils import process
from support.jobs import is_running, run_successfully, wait_until
from support.panels import add_animal, draw_all_panels, get_evaluated_vertices


def get_property_values(struct):
    return {
        name: str(getattr(struct, name))
        for name, definition in struct.bl_rna.properties.items()
        if definition.type not in ("POINTER", "COLLECTION")
        and not getattr(definition, "is_array", 0)
    }


def get_user_state():
    scene, context = bpy.context.scene, bpy.context
    return {
        "settings": [
            get_property_values(obj) for obj in (scene.render, scene.cycles, scene.view_settings)
        ],
        "selection": (context.mode, context.active_object, context.selected_objects),
        "scenes": (list(bpy.data.scenes), scene.camera, scene.world, scene.frame_current),
        "objects": [
            (name, obj.matrix_world.copy(), list(obj.keys()))
            for name in ("Cube", "Camera", "Light")
            for obj in [bpy.data.objects[name]]
        ],
    }


def test_importing_package_does_not_import_bpy():
    run_successfully(
        [sys.executable, "-c", "import sys, pettrack_synth; assert 'bpy' not in sys.modules"]
    )


def test_registration_prints_nothing(settings, capfd):
    pettrack_synth.unregister()
    pettrack_synth.register()
    assert capfd.readouterr() == ("", "")


def test_all_properties_and_operators_have_tooltips(settings):
    add_animal("dog")
    for call in draw_all_panels():
        if "data" in call:
            assert call["data"].bl_rna.properties[call["property"]].description, call
    for name in dir(bpy.ops.pettrack):
        operator = getattr(bpy.ops.pettrack, name).get_rna_type()
        assert len(operator.description) > 25, name
        for key, definition in operator.properties.items():
            assert definition.description or definition.is_hidden, (name, key)


def test_user_scene_is_unchanged(settings, tmp_path):
    before = get_user_state()
    rig, mesh_object = add_animal("cat")
    rig.pettrack.age, rig.pettrack.posture, rig.pettrack.coat_blend = 1, "sit", 0.5
    settings.out = str(tmp_path / "data")
    bpy.ops.pettrack.show_sample()
    bpy.ops.pettrack.start_job()
    draw_all_panels()
    assert get_user_state() == before
    assert len(bpy.data.objects) == 5

    bpy.ops.object.mode_set(mode="EDIT")
    rig.hide_set(True)
    before, kitten_vertices = get_user_state(), get_evaluated_vertices(mesh_object)
    rig.pettrack.age = 0
    assert get_evaluated_vertices(mesh_object)[:, 2].max() > 1.2 * kitten_vertices[:, 2].max()
    assert get_user_state() == before
    bpy.ops.object.mode_set(mode="OBJECT")


def test_unregistration_releases_all_resources(settings, tmp_path, monkeypatch):
    temp_directory = tmp_path / "temp"
    temp_directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temp_directory))
    current_process, threads = psutil.Process(), set(threading.enumerate())
    existing_processes, classes = current_process.children(recursive=True), list(registered_classes)
    untouched = bpy.data.scenes.new("Untouched")
    assert untouched.pettrack.config.camera.focal
    _, mesh_object = add_animal("cat")
    vertices = get_evaluated_vertices(mesh_object)
    settings.out, settings.workers = str(tmp_path / "data"), 1
    bpy.ops.pettrack.show_sample()
    bpy.ops.pettrack.start_job()
    wait_until(lambda: len(current_process.children(recursive=True)) == len(existing_processes) + 3)
    started = set(current_process.children(recursive=True)) - set(existing_processes)

    pettrack_synth.unregister()
    try:
        assert not any(map(is_running, started))
        wait_until(lambda: set(threading.enumerate()) <= threads)
        assert not list(temp_directory.iterdir())
        assert not any(cls.is_registered for cls in classes)
        assert not bpy.app.timers.is_registered(session._timer)
        assert not dir(bpy.ops.pettrack)
        assert not hasattr(untouched, "pettrack") and not hasattr(mesh_object, "pettrack")
        assert (get_evaluated_vertices(mesh_object) == vertices).all()
    finally:
        pettrack_synth.register()
    assert not untouched.is_property_set("pettrack", ghost=False)
    assert bpy.context.scene.pettrack.out == str(tmp_path / "data")


def test_closing_task_kills_orphaned_process(monkeypatch):
    script = (
        "import subprocess as s, time\n"
        "print(s.Popen(['sleep', '60'], stdout=s.DEVNULL, stderr=s.DEVNULL).pid, flush=True)\n"
        "time.sleep(60)"
    )
    command = [sys.executable, "-c", script]
    monkeypatch.setattr(background_task, "build_host_command", lambda: command)
    task = BackgroundTask([], process.create_temp_directory())
    orphan = psutil.Process(int(wait_until(lambda: task.output)[0]))
    task.close()
    assert not is_running(orphan)
