"""The operators and the panel that define the user's keypoint set."""

import re
from typing import Any

import bpy
import yaml
from bpy.props import EnumProperty, IntProperty, StringProperty
from bpy_extras import view3d_utils

from ..animal.skeleton import KEYPOINT_NAMES
from ..assets.pose_files import allocate_asset_path
from ..utils.errors import SynthError, describe_error
from ..utils.files import write_atomically
from ..utils.schema import read_yaml
from .animal_object import list_body_meshes
from .config_properties import create_enum_items, resolve_path
from .operator import Operator
from .scene_properties import get_writable_manifest_path
from .widgets import Panel, draw_wrapped_text

_MARKER_KEY = "pettrack_keypoint"  # the custom property that names a marker's keypoint
_MARKER_RADIUS = 0.01  # metres
_OPPOSITE_SIDES = {"left": "right", "right": "left", "Left": "Right", "Right": "Left"}


def _read_keypoints(settings: Any) -> dict[str, Any]:
    """Return the entries of the config's keypoint file, by name."""
    path = settings.config.keypoints
    return read_yaml(resolve_path(path, "a keypoint file")) if path else {}


def _write_keypoints(settings: Any, keypoints: dict[str, Any]) -> None:
    """Select a new file with ``keypoints``. Datasets and undo steps may use the previous file."""
    if not keypoints:
        settings.config.keypoints = ""
        return
    path = allocate_asset_path(get_writable_manifest_path(settings), "keypoints", ".yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    text = yaml.safe_dump(keypoints, sort_keys=False, allow_unicode=True)
    write_atomically(path, text.encode())
    settings.config.keypoints = str(path)


def _detach_keypoint(scene: Any, keypoints: dict[str, Any], name: str) -> None:
    """Remove the markers of ``name`` from ``scene``, and references to it from ``keypoints``."""
    for entry in keypoints.values():
        if isinstance(entry, dict) and entry.get("flip") == name:
            del entry["flip"]
    for marker in [obj for obj in scene.objects if obj.get(_MARKER_KEY) == name]:
        bpy.data.objects.remove(marker)


def _get_keypoint_name(settings: Any) -> str:
    if not (name := settings.keypoint_name.strip()):
        raise SynthError("Enter the keypoint's name first")
    return name


def find_vertex(context: Any, origin: Any, direction: Any) -> tuple[Any, int] | None:
    """Return the first animal mesh on a world-space ray, and its vertex nearest to the hit."""
    depsgraph = context.evaluated_depsgraph_get()
    hits = []
    for obj in [obj for obj in list_body_meshes(context.scene) if obj.visible_get()]:
        evaluated = obj.evaluated_get(depsgraph)
        to_local = evaluated.matrix_world.inverted()
        is_hit, position, _, face = evaluated.ray_cast(
            to_local @ origin, to_local.to_3x3() @ direction
        )
        if is_hit and len(evaluated.data.vertices) == len(obj.data.vertices):
            distances = {
                vertex: (evaluated.data.vertices[vertex].co - position).length
                for vertex in evaluated.data.polygons[face].vertices
            }
            depth = (evaluated.matrix_world @ position - origin).length
            hits.append((depth, obj, min(distances, key=distances.__getitem__)))
    return min(hits, key=lambda hit: hit[0])[1:] if hits else None


class AddSurfaceKeypoint(Operator):
    """Click on an animal's mesh to add a keypoint with this name, or to move it"""

    bl_idname, bl_label, bl_options = "pettrack.add_surface_keypoint", "Click on Mesh", {"UNDO"}
    __annotations__ = {
        "mesh": StringProperty(options={"HIDDEN", "SKIP_SAVE"}),
        "vertex_index": IntProperty(min=0, options={"HIDDEN", "SKIP_SAVE"}),
    }

    @classmethod
    def poll(cls, context: Any) -> bool:
        if not context.scene.pettrack.keypoint_name.strip():
            return cls.check_precondition(False, "Enter the keypoint's name first")
        return cls.check_precondition(
            list_body_meshes(context.scene), "Add an animal, or a rig's mesh, to the scene first"
        )

    def invoke(self, context: Any, _event: Any) -> set[str]:
        context.window.cursor_modal_set("CROSSHAIR")
        context.workspace.status_text_set("Click on an animal's mesh. Esc cancels")
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: Any, event: Any) -> set[str]:
        if event.type in ("ESC", "RIGHTMOUSE"):
            self.cancel(context)
            return {"CANCELLED"}
        if (event.type, event.value) != ("LEFTMOUSE", "PRESS"):
            return {"PASS_THROUGH"}  # the view can be navigated meanwhile
        region = next(region for region in context.area.regions if region.type == "WINDOW")
        view = region, region.data, (event.mouse_x - region.x, event.mouse_y - region.y)
        origin = view3d_utils.region_2d_to_origin_3d(*view)
        hit = find_vertex(context, origin, view3d_utils.region_2d_to_vector_3d(*view))
        if hit is None:
            return {"RUNNING_MODAL"}
        self.cancel(context)
        self.mesh, self.vertex_index = hit[0].name, hit[1]
        return self.execute(context)

    def cancel(self, context: Any) -> None:
        context.window.cursor_modal_restore()
        context.workspace.status_text_set(None)

    def run(self, context: Any) -> str:
        settings = context.scene.pettrack
        name, keypoints = _get_keypoint_name(settings), _read_keypoints(settings)
        mirrored_name = re.sub("[Ll]eft|[Rr]ight", lambda match: _OPPOSITE_SIDES[match[0]], name)
        previous_entry = keypoints.get(name)
        previous_flip = previous_entry.get("flip") if isinstance(previous_entry, dict) else None
        flip = settings.keypoint_flip or previous_flip or mirrored_name
        is_pair = flip != name and isinstance(keypoints.get(flip), dict)
        if settings.keypoint_flip and not is_pair:
            raise SynthError(f"Mirror Of must name another surface keypoint, got {flip!r}")
        _detach_keypoint(context.scene, keypoints, name)
        entry: dict[str, Any] = {"vertex_index": self.vertex_index}
        if is_pair:
            keypoints.get(keypoints[flip].get("flip"), {}).pop("flip", None)
            entry["flip"], keypoints[flip]["flip"] = flip, name
        keypoints[name] = entry
        _write_keypoints(settings, keypoints)
        settings.keypoint_flip = ""
        if mesh_object := context.scene.objects.get(self.mesh):
            marker = bpy.data.objects.new(name, None)
            marker[_MARKER_KEY] = name
            marker.empty_display_type, marker.empty_display_size = "SPHERE", _MARKER_RADIUS
            marker.show_name = True
            marker.parent, marker.parent_type = mesh_object, "VERTEX"
            marker.parent_vertices[0] = self.vertex_index
            context.collection.objects.link(marker)
        return f"{name} is vertex {self.vertex_index}"


class AddBuiltinKeypoint(Operator):
    """Add one of the built-in keypoints, under this name or else under its own"""

    bl_idname, bl_label, bl_options = "pettrack.add_builtin_keypoint", "Built-in", {"UNDO"}
    __annotations__ = {
        "keypoint": EnumProperty(
            name="Keypoint",
            description="The built-in keypoint",
            items=create_enum_items(KEYPOINT_NAMES),
        )
    }

    def run(self, context: Any) -> None:
        settings = context.scene.pettrack
        name, keypoints = settings.keypoint_name.strip() or self.keypoint, _read_keypoints(settings)
        _detach_keypoint(context.scene, keypoints, name)
        _write_keypoints(settings, keypoints | {name: self.keypoint})
        settings.keypoint_name = ""


class RemoveKeypoint(Operator):
    """Remove this keypoint from your keypoint set"""

    bl_idname, bl_label, bl_options = "pettrack.remove_keypoint", "Remove Keypoint", {"UNDO"}
    __annotations__ = {"name": StringProperty(options={"HIDDEN"})}

    def run(self, context: Any) -> None:
        keypoints = _read_keypoints(context.scene.pettrack)
        _detach_keypoint(context.scene, keypoints, self.name)
        keypoints.pop(self.name, None)
        _write_keypoints(context.scene.pettrack, keypoints)


class KeypointsPanel(Panel):
    bl_idname, bl_label, bl_options = "PETTRACK_PT_keypoints", "Keypoints", {"DEFAULT_CLOSED"}

    def draw(self, context: Any) -> None:
        layout, settings = self.get_form_layout(), context.scene.pettrack
        column = layout.column()
        column.prop(settings.config, "keypoints", text="File")
        column.prop(settings, "keypoint_name")
        column.prop(settings, "keypoint_flip")
        row = layout.row(align=True)
        row.operator(AddSurfaceKeypoint.bl_idname, icon="EYEDROPPER")
        row.operator_menu_enum(AddBuiltinKeypoint.bl_idname, "keypoint")
        try:
            keypoints = _read_keypoints(settings)
        except SynthError as error:
            draw_wrapped_text(layout, context, [describe_error(error)], alert=True)
            return
        column = layout.column(align=True)
        for name, entry in keypoints.items():
            row = column.row(align=True)
            row.label(text=str(name), translate=False)
            is_paired = isinstance(entry, dict) and "flip" in entry
            source = "surface" if isinstance(entry, dict) else str(entry)
            row.label(text=source, icon="MOD_MIRROR" if is_paired else "NONE", translate=False)
            row.operator(RemoveKeypoint.bl_idname, text="", icon="X").name = str(name)
