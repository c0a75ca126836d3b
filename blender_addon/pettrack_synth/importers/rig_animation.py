"""Open a rig's file in this Blender, keyframe its bones, and export it."""

from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ..render.blender.keyframes import insert_keyframes
from ..rigs.rig import BoneMotion
from ..utils.errors import SynthError
from .rig_import import find_skinned_objects, open_rig_file


def write_animated_rig(
    rig_path: Path,
    bone_names: list[str],
    motion: BoneMotion,
    frames: np.ndarray,
    frame_rate: float,
    out: Path,
) -> None:
    """Write the rig in ``rig_path`` to ``out``, with ``motion`` as its only animation.

    Args:
        rig_path: A glTF, FBX or ``.blend`` file.
        bone_names: The B bones of ``motion``.
        motion: T frames in the file's world space.
        frames: (T,) increasing frame indices, from 0.
        frame_rate: Frames per second.
        out: A ``.glb``, ``.fbx`` or ``.blend`` file.
    """
    open_rig_file(rig_path)
    armature, meshes = find_skinned_objects()
    if armature.library or armature.data.library:
        raise SynthError("its armature is linked from another file; pass that file instead")
    bpy.context.view_layer.update()
    armature_to_world = np.array(armature.matrix_world)
    bpy.data.batch_remove(list(bpy.data.actions))
    _release_bones(armature)
    scene = bpy.context.scene
    scene.render.fps = max(round(frame_rate), 1)
    scene.render.fps_base = scene.render.fps / frame_rate
    scene.frame_start, scene.frame_end = int(frames[0]), int(frames[-1])
    armature.animation_data_create().action = bpy.data.actions.new("Track")

    bones = [armature.pose.bones[name] for name in bone_names]
    rest = np.array([bone.bone.matrix_local for bone in bones])
    world_rest = armature_to_world @ rest
    poses = np.tile(np.eye(4), (*motion.heads.shape[:2], 1, 1))
    poses[..., :3, :3] = motion.rotations @ world_rest[:, :3, :3]
    poses[..., :3, 3] = motion.heads
    poses = np.linalg.inv(armature_to_world) @ poses
    for index, bone in enumerate(bones):
        inherited = rest[index]
        if bone.parent:
            parent = bone_names.index(bone.parent.name)
            inherited = poses[:, parent] @ np.linalg.inv(rest[parent]) @ inherited
        insert_keyframes(armature, bone, frames, np.linalg.inv(inherited) @ poses[:, index])
    scene.frame_set(scene.frame_start)
    try:
        _export_rig(armature, meshes, out)
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1]
        raise SynthError(f"Blender cannot write it as {out.suffix}: {cause}") from error


def _release_bones(armature: Any) -> None:
    """Make each bone's pose depend only on its parent and on its own keyframes."""
    armature.animation_data_clear()
    armature.data.pose_position = "POSE"
    for bone in armature.pose.bones:
        bone.scale = (1, 1, 1)
        for constraint in bone.constraints:
            constraint.enabled = False
    armature.hide_viewport = False
    armature.hide_set(False)
    bpy.context.view_layer.objects.active = armature
    bpy.ops.object.mode_set(mode="EDIT")
    for bone in armature.data.edit_bones:
        bone.use_connect = False  # a connected bone ignores its location
        bone.use_inherit_rotation = bone.use_local_location = True
        bone.inherit_scale = "FULL"
    bpy.ops.object.mode_set(mode="OBJECT")


def _export_rig(armature: Any, meshes: list[Any], out: Path) -> None:
    """Save the whole scene as ``.blend``, or export only the rig."""
    if out.suffix == ".blend":
        if bpy.data.filepath:
            bpy.ops.file.make_paths_absolute()
        bpy.ops.wm.save_as_mainfile(filepath=str(out), relative_remap=False, copy=True)
        return
    exported = {armature, *meshes}
    while parents := {obj.parent for obj in exported if obj.parent} - exported:
        exported |= parents
    bpy.data.batch_remove([obj for obj in bpy.data.objects if obj not in exported])
    if out.suffix == ".glb":
        bpy.ops.export_scene.gltf(filepath=str(out), export_format="GLB", use_active_scene=True)
    else:
        bpy.ops.export_scene.fbx(
            filepath=str(out),
            add_leaf_bones=False,
            bake_anim_use_all_actions=False,
            bake_anim_use_nla_strips=False,
            bake_anim_simplify_factor=0,
            path_mode="COPY",
            embed_textures=True,
        )
