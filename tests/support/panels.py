"""Inspect the add-on's state in the bpy module, which has no window and runs no timers."""

import time
from types import SimpleNamespace

import bpy
import numpy as np

from pettrack_synth.ui.registration import registered_classes
from pettrack_synth.ui.session import session
from support.jobs import wait_until


def poll_until(condition):
    """Call the session's timer function until ``condition`` returns true."""

    def poll_once():
        time.sleep(0.03)
        session.poll()
        return condition()

    wait_until(poll_once)


def add_animal(species):
    before = set(bpy.data.objects)
    bpy.ops.pettrack.add_animal(species=species)
    rig, mesh_object = sorted(set(bpy.data.objects) - before, key=lambda obj: obj.type)
    assert (rig.type, mesh_object.type) == ("ARMATURE", "MESH")
    return rig, mesh_object


def get_evaluated_vertices(mesh_object):
    """Return the vertices (V, 3) of ``mesh_object`` after shape keys and armature."""
    mesh = mesh_object.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
    values = np.empty(3 * len(mesh.vertices), np.float32)
    mesh.vertices.foreach_get("co", values)
    return values.reshape(-1, 3)


def get_pixels(image):
    """Return the RGBA bytes (H, W, 4) of the sidebar ``image``, with the top row first."""
    width, height = image.preview.image_size
    values = np.empty(width * height, np.int32)
    image.preview.image_pixels.foreach_get(values)
    return values.view(np.uint8).reshape(height, width, 4)[::-1]


class RecordingLayout:
    """A mock ``UILayout`` that records calls, and validates them against Blender's RNA."""

    def __init__(self, calls):
        vars(self)["calls"] = calls

    def __setattr__(self, name, value):
        assert not bpy.types.UILayout.bl_rna.properties[name].is_readonly

    def __getattr__(self, name):
        parameters = bpy.types.UILayout.bl_rna.functions[name].parameters

        def record_call(*values, **arguments):
            arguments = dict(zip(parameters.keys(), values, strict=False)) | arguments
            for key, value in arguments.items():
                assert key in parameters, key
                assert key != "icon" or value in parameters[key].enum_items, value
            if "data" in arguments:
                assert arguments["property"] in arguments["data"].bl_rna.properties
            if "menu" in arguments:
                assert hasattr(bpy.types, arguments["menu"])
            self.calls.append(arguments)
            if "operator" in arguments:
                return bpy.context.window_manager.operator_properties_last(arguments["operator"])
            return RecordingLayout(self.calls)

        return record_call


def draw_all_panels():
    """Draw each panel and menu that would be shown, and return the arguments of every call."""
    areas = bpy.data.screens["Layout"].areas
    context = SimpleNamespace(
        **{name: getattr(bpy.context, name) for name in ("scene", "active_object", "preferences")},
        space_data=next(area for area in areas if area.type == "VIEW_3D").spaces[0],
        region=SimpleNamespace(width=4000),
    )
    calls = []
    for cls in registered_classes:
        is_drawable = issubclass(cls, bpy.types.Panel | bpy.types.Menu)
        if is_drawable and getattr(cls, "poll", bool)(context):
            addon_bases = [
                base for base in cls.__mro__[::-1] if "pettrack" in base.__module__.lower()
            ]
            methods = {
                name: member
                for base in (*addon_bases, cls)
                for name, member in vars(base).items()
                if callable(member)
            }
            type("MockPanel", (), methods | {"layout": RecordingLayout(calls)})().draw(context)
    return calls


def get_displayed_text():
    return "\n".join(call.get("text", "") for call in draw_all_panels())
