"""Save a still or a clip as a self-contained .blend file that plays without the add-on."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...scene.types import Scene
from ...utils.errors import SynthError

# Each frame's point positions are a geometry attribute of this name, with the frame number for #.
_FRAME_ATTRIBUTE = "frame_#"


def _read_positions(obj: Any) -> np.ndarray:
    """Return the flat vertex or control point coordinates of a mesh or curves object."""
    attribute = obj.data.attributes.get("position")
    positions = np.empty(3 * len(attribute.data) if attribute else 0, np.float32)
    if attribute:
        attribute.data.foreach_get("vector", positions)
    return positions


def _create_playback_nodes() -> Any:
    """Return a geometry node group that moves points to the current frame's attribute.

    Unlike shape keys, this also animates hair curves.
    """
    tree = bpy.data.node_groups.new("Clip Playback", "GeometryNodeTree")
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    node_types = (
        "NodeGroupInput",
        "GeometryNodeInputSceneTime",
        "FunctionNodeValueToString",
        "FunctionNodeReplaceString",
        "GeometryNodeInputNamedAttribute",
        "GeometryNodeSetPosition",
        "NodeGroupOutput",
    )
    nodes = [tree.nodes.new(node_type) for node_type in node_types]
    for index, node in enumerate(nodes):
        node.location.x = 200 * index
    group_input, time, number, name, attribute, set_position, group_output = nodes
    name.inputs["String"].default_value = _FRAME_ATTRIBUTE
    name.inputs["Find"].default_value = "#"
    attribute.data_type = "FLOAT_VECTOR"
    for source, target in (
        (time.outputs["Frame"], number.inputs["Value"]),
        (number.outputs[0], name.inputs["Replace"]),
        (name.outputs[0], attribute.inputs["Name"]),
        (attribute.outputs["Exists"], set_position.inputs["Selection"]),
        (attribute.outputs["Attribute"], set_position.inputs["Position"]),
        (group_input.outputs[0], set_position.inputs["Geometry"]),
        (set_position.outputs[0], group_output.inputs[0]),
    ):
        tree.links.new(source, target)
    return tree


def _animate_geometry(obj: Any, positions: list[np.ndarray], playback_nodes: Any) -> None:
    """Store the ``positions`` of each frame in ``obj``, and play them with ``playback_nodes``."""
    if len({len(array) for array in positions}) > 1:
        raise SynthError(f"cannot animate {obj.name}: its number of points changes in the clip")
    for frame, array in enumerate(positions, start=1):
        name = _FRAME_ATTRIBUTE.replace("#", str(frame))
        obj.data.attributes.new(name, "FLOAT_VECTOR", "POINT").data.foreach_set("vector", array)
    obj.modifiers.new("Clip Playback", "NODES").node_group = playback_nodes
    obj.modifiers.move(len(obj.modifiers) - 1, 0)


def _animate_transform(obj: Any, matrices: list[Any]) -> None:
    """Keyframe ``obj`` with one of ``matrices`` in each frame."""
    obj.animation_data_clear()
    obj.rotation_mode = "QUATERNION"
    for frame, matrix in enumerate(matrices, start=1):
        obj.matrix_basis = matrix
        obj.keyframe_insert("location", frame=frame)
        obj.keyframe_insert("rotation_quaternion", frame=frame)


def _record_frames(load_scene: Callable[[Scene], None], scenes: Iterable[Scene]) -> int:
    """Load each of ``scenes``, animate the objects that change, and return the frame count."""
    matrices: dict[Any, list[Any]] = defaultdict(list)
    positions: dict[Any, list[np.ndarray]] = defaultdict(list)
    frame_count = 0
    for scene in scenes:
        load_scene(scene)
        frame_count += 1
        for obj in bpy.context.scene.objects:
            matrices[obj].append(obj.matrix_basis.copy())
            if obj.type in ("MESH", "CURVES"):
                history, array = positions[obj], _read_positions(obj)
                # Static geometry keeps one array.
                is_unchanged = history and np.array_equal(array, history[0])
                history.append(history[0] if is_unchanged else array)
    for obj, history in matrices.items():
        if any(matrix != history[0] for matrix in history):
            _animate_transform(obj, history)
    playback_nodes = _create_playback_nodes()
    for obj, history in positions.items():
        if any(array is not history[0] for array in history):
            _animate_geometry(obj, history, playback_nodes)
    return frame_count


def save_blend_file(
    load_scene: Callable[[Scene], None],
    scenes: Iterable[Scene],
    current_frame: int,
    frame_rate: float,
    name: str,
    path: Path,
) -> None:
    """Save the open Blender scene to ``path``, animated with ``scenes`` from frame 1.

    Args:
        load_scene: Updates the open Blender scene to match one of ``scenes``.
        scenes: The frames of a clip, or one still.
        current_frame: The frame at which the file opens.
        frame_rate: Frames per second.
        name: The name of the Blender scene.
        path: The .blend file to write.
    """
    bpy_scene = bpy.context.scene
    frame_count = _record_frames(load_scene, scenes)
    for obj in bpy_scene.objects:  # the viewport shows only what the sample shows
        obj.hide_viewport = obj.hide_render
    bpy_scene.name = name
    bpy_scene.frame_start, bpy_scene.frame_end = 1, frame_count
    bpy_scene.frame_set(current_frame)
    render = bpy_scene.render
    render.fps = round(frame_rate)
    render.fps_base = render.fps / frame_rate
    render.use_border = render.use_crop_to_border = render.use_persistent_data = False
    render.threads_mode = "AUTO"
    render.filepath = "//"
    render.image_settings.file_format = "PNG"
    for image in bpy.data.images:
        if image.is_dirty:
            image.pack()
    bpy.context.preferences.filepaths.save_version = 0
    bpy.ops.wm.save_as_mainfile(filepath=str(path), compress=True, copy=True)
