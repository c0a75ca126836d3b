"""Runs inside Blender's window, and evaluates the expressions that a test writes to a directory."""

import json
import sys
import traceback
from pathlib import Path

import bpy
from mathutils import Euler

DIRECTORY = Path(sys.argv[-1])


def frame_dog():
    (area,) = (area for area in bpy.data.screens["Layout"].areas if area.type == "VIEW_3D")
    view = area.spaces[0].region_3d
    view.view_distance, view.view_location = 1.5, (0.05, 0, 0.35)
    view.view_rotation = Euler((1.35, 0, 0.6)).to_quaternion()


def export_dog(path):
    """Write the add-on's dog to the glTF file ``path``, and leave the scene without objects."""
    bpy.data.batch_remove(list(bpy.data.objects))
    bpy.ops.pettrack.add_animal(species="dog")
    bpy.data.objects["Dog"].pettrack.ear_droop = 0
    bpy.ops.export_scene.gltf(filepath=str(path), export_morph=False)
    bpy.data.batch_remove(list(bpy.data.objects))


def build_kennel():
    """Add a light, a ceiling camera, a crate, and a floor, which is the active object."""
    bpy.ops.object.light_add(type="POINT", location=(0.5, 0.5, 2.5))
    bpy.context.object.data.energy = 300
    bpy.ops.object.camera_add(location=(0, 0, 3))
    bpy.context.object.name = "Ceiling"
    bpy.context.object.data.lens = 30
    bpy.context.scene.camera = bpy.context.object
    bpy.ops.mesh.primitive_cube_add(size=0.5, location=(-1.2, 1.2, 0.25))
    bpy.ops.mesh.primitive_plane_add(size=3)
    bpy.context.object.name = "Floor"


def get_session():
    return sys.modules["bl_ext.user_default.pettrack_synth.ui.session"].session


def handle_request():
    request_path, partial_path = DIRECTORY / "request", DIRECTORY / "response.partial"
    if request_path.exists():
        expression = request_path.read_text()
        request_path.unlink()
        try:
            reply = {"value": eval(expression)}
        except Exception:
            reply = {"error": traceback.format_exc()}
        partial_path.write_text(json.dumps(reply, default=str))
        partial_path.rename(DIRECTORY / "response")
    return 0.05


bpy.app.timers.register(handle_request, persistent=True)
