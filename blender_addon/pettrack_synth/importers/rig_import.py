"""Open a glTF, FBX or .blend file in this Blender, replacing its scene, and bake the rig."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ..render.blender.arrays import read_array
from ..rigs.readers.assemble import SkinnedMesh, assemble_rig, select_top_influences
from ..rigs.rig import MAX_BONES, MAX_SHAPE_KEYS, BoneMotion, Rig
from ..utils.errors import SynthError
from .rig_actions import read_actions
from .rig_materials import read_material_groups


def import_rig(path: Path) -> tuple[Rig, BoneMotion, list[str]]:
    """Return the rig in ``path``, frames of its actions for the pose library, and warnings."""
    open_rig_file(path)
    armature, objects = find_skinned_objects()
    roots = [bone for bone in armature.data.bones if not bone.parent]
    bones = [bone for root in roots for bone in (root, *root.children_recursive)]
    if len(bones) > MAX_BONES:
        raise SynthError(f"it has {len(bones):,} bones and the limit is {MAX_BONES:,}")
    names = [bone.name for bone in bones]
    armature.data.pose_position = "REST"
    for obj in objects:
        _apply_render_settings(obj)
    bpy.context.view_layer.update()
    rest_matrices = np.array([armature.matrix_world @ bone.matrix_local for bone in bones])
    parents = np.array([names.index(bone.parent.name) if bone.parent else -1 for bone in bones])
    warnings: list[str] = []
    meshes = [_read_mesh(obj, armature, names, warnings) for obj in objects]
    rig = assemble_rig(meshes, names, parents, rest_matrices[:, :3, 3])
    for obj in objects:
        bpy.data.objects.remove(obj)
    poses, animations = read_actions(armature, names, rest_matrices, warnings)
    return replace(rig, animations=animations), poses, list(dict.fromkeys(warnings))


def open_rig_file(path: Path) -> None:
    """Replace this Blender's scene by the contents of ``path``, without running its scripts."""
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    suffix = path.suffix.lower()
    try:
        if suffix == ".blend":
            bpy.ops.wm.open_mainfile(filepath=str(path), load_ui=False, use_scripts=False)
        elif suffix == ".fbx":
            bpy.ops.import_scene.fbx(filepath=str(path))
        else:
            bpy.ops.import_scene.gltf(filepath=str(path))
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1].removeprefix("Error: ").rstrip(".")
        remedy = "check that the file is complete, or export it again"
        # The bpy module has no Meshopt or Draco decoder; older versions reject the extension.
        if "Extension" in cause or "decoder library not found" in cause:
            remedy = "export it without that extension (`gltf-transform copy IN OUT` decompresses)"
        raise SynthError(f"Blender cannot open it: {cause}; {remedy}") from error
    if bpy.context.object and bpy.context.object.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")


def _find_armature(obj: Any) -> tuple[Any, str]:
    """Return the armature that moves ``obj`` or None, and the name of its parent bone or ""."""
    for modifier in obj.modifiers:
        if modifier.type == "ARMATURE" and modifier.object:
            return modifier.object, ""
    if obj.parent and obj.parent.type == "ARMATURE":
        return obj.parent, obj.parent_bone if obj.parent_type == "BONE" else ""
    return _find_armature(obj.parent) if obj.parent else (None, "")


def find_skinned_objects() -> tuple[Any, list[Any]]:
    """Return the armature that moves the most vertices, and its mesh objects."""
    objects = list(bpy.context.view_layer.objects)
    widgets = {bone.custom_shape for obj in objects if obj.pose for bone in obj.pose.bones}
    by_armature: dict[Any, list[Any]] = {}
    for obj in objects:
        is_rendered = obj.type == "MESH" and obj.data.polygons and not obj.hide_render
        if is_rendered and obj not in widgets and (armature := _find_armature(obj)[0]):
            by_armature.setdefault(armature, []).append(obj)
    if by_armature:
        return max(
            by_armature.items(), key=lambda item: sum(len(obj.data.vertices) for obj in item[1])
        )
    if missing := [library.filepath for library in bpy.data.libraries if library.is_missing]:
        raise SynthError(
            f"its mesh is linked from {missing[0]}, which is missing; add that file itself, or "
            "repair the link in Blender (File > External Data > Find Missing Files)"
        )
    raise SynthError("it has no mesh that an armature moves; export the mesh with its skeleton")


def _apply_render_settings(obj: Any) -> None:
    """Make ``obj`` evaluate as it renders, and remove the animation of its shape keys."""
    obj.hide_viewport = obj.show_only_shape_key = False
    for modifier in obj.modifiers:
        modifier.show_viewport = modifier.show_render and modifier.type != "PARTICLE_SYSTEM"
        if modifier.type == "SUBSURF":
            modifier.levels = min(modifier.render_levels, 1)
    if obj.data.shape_keys:
        obj.data.shape_keys.animation_data_clear()


def _evaluate_mesh(obj: Any) -> tuple[Any, np.ndarray]:
    """Return the mesh of ``obj`` after its modifiers, and its world-space vertices (V, 3)."""
    evaluated = obj.evaluated_get(bpy.context.evaluated_depsgraph_get())
    matrix = np.array(evaluated.matrix_world)
    vertices = read_array(evaluated.data.vertices, "co", 3)
    return evaluated.data, vertices @ matrix[:3, :3].T + matrix[:3, 3]


def _read_mesh(obj: Any, armature: Any, bone_names: list[str], warnings: list[str]) -> SkinnedMesh:
    mesh, vertices = _evaluate_mesh(obj)
    weights = np.zeros((len(vertices), len(bone_names)), np.float32)
    if (parent_bone := _find_armature(obj)[1]) in bone_names:
        weights[:, bone_names.index(parent_bone)] = 1
    else:
        deforming = {bone.name for bone in armature.data.bones if bone.use_deform}
        columns = {
            group.index: bone_names.index(group.name)
            for group in obj.vertex_groups
            if group.name in deforming
        }
        for vertex in mesh.vertices:
            for element in vertex.groups:
                if element.group in columns:
                    weights[vertex.index, columns[element.group]] = element.weight
    material_groups = read_material_groups(mesh, vertices, warnings)
    shape_keys = {}
    key_blocks = obj.data.shape_keys.key_blocks if obj.data.shape_keys else []
    for block in list(key_blocks)[1 : MAX_SHAPE_KEYS + 1]:
        value = block.value
        block.slider_min, block.slider_max = -10, 10
        block.value = value + 1
        deformed = _evaluate_mesh(obj)[1]
        block.value = value
        if deformed.shape == vertices.shape:
            shape_keys[block.name] = deformed - vertices, (-value, 1 - value)
    return SkinnedMesh(vertices, *select_top_influences(weights), material_groups, shape_keys)
