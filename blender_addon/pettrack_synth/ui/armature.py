"""An armature with one bone per joint, and conversion between its poses and the body model's.

In the body model every joint has the identity rotation at rest, whereas a bone's rest rotation
points it at its child. A pose is (J, 3) local rotation vectors in radians, and ``rig`` is an
armature object.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np

from ..animal.skeleton import JOINT_NAMES, KEYPOINT_INDEX, KEYPOINT_PARENTS, PARENTS
from ..geometry.rotations import matrix_to_rotvec, normalize_vectors, rotvec_to_matrix
from ..utils.errors import SynthError

# The keypoint at the tail of each bone.
_TAIL_KEYPOINTS = [
    KEYPOINT_INDEX["nose"] if name == "head" else KEYPOINT_PARENTS.index(joint)
    for joint, name in enumerate(JOINT_NAMES)
]


@contextmanager
def _edit_bones(armature: Any) -> Iterator[Any]:
    """Yield the edit bones of ``armature``, without changing the user's mode or selection."""
    scene = bpy.data.scenes.new("PetTrack")
    proxy = bpy.data.objects.new("PetTrack", armature)
    try:
        scene.collection.objects.link(proxy)
        view_layer = scene.view_layers[0]
        view_layer.objects.active = proxy
        with bpy.context.temp_override(
            scene=scene, view_layer=view_layer, object=proxy, active_object=proxy
        ):
            bpy.ops.object.mode_set(mode="EDIT")
            try:
                yield armature.edit_bones
            finally:
                bpy.ops.object.mode_set(mode="OBJECT")
    finally:
        bpy.data.objects.remove(proxy)
        bpy.data.scenes.remove(scene)


def _position_bones(edit_bones: Any, keypoints: np.ndarray) -> None:
    for joint, (name, tail) in enumerate(zip(JOINT_NAMES, _TAIL_KEYPOINTS, strict=True)):
        bone = edit_bones[name]
        bone.head = keypoints[joint]
        bone.tail = keypoints[tail]
        # The bone's x axis is lateral, so rotation about it flexes a leg, the neck or the tail.
        bone.align_roll(np.cross((0, 1, 0), keypoints[tail] - keypoints[joint]))


def create_armature(name: str, keypoints: np.ndarray) -> Any:
    """Return an unlinked armature object ``name`` whose rest pose is ``keypoints`` (P, 3)."""
    armature = bpy.data.armatures.new(name)
    armature.display_type = "STICK"
    with _edit_bones(armature) as bones:
        for joint_name, parent in zip(JOINT_NAMES, PARENTS, strict=True):
            bones.new(joint_name).parent = bones[JOINT_NAMES[parent]] if parent >= 0 else None
        _position_bones(bones, keypoints)
    rig = bpy.data.objects.new(name, armature)
    rig.show_in_front = True
    return rig


def attach_mesh(context: Any, rig: Any, mesh_object: Any) -> None:
    """Let ``rig`` deform ``mesh_object``, and link both to the active collection."""
    mesh_object.parent = rig
    mesh_object.modifiers.new("Armature", "ARMATURE").object = rig
    context.collection.objects.link(rig)
    context.collection.objects.link(mesh_object)
    context.view_layer.update()


def get_pose_bones(rig: Any) -> list[Any]:
    """Return the pose bones of ``rig`` in the order of ``JOINT_NAMES``."""
    if rig.data.is_editmode:
        raise SynthError(f"Leave Edit Mode on {rig.name} first")
    for name in JOINT_NAMES:
        if name not in rig.pose.bones:
            raise SynthError(f"{rig.name} has no bone named {name}")
    return [rig.pose.bones[name] for name in JOINT_NAMES]


def _extract_rotations(matrices: list[Any]) -> np.ndarray:
    """Return the rotations (N, 3, 3) of 4x4 ``matrices``, without translation and scale."""
    return normalize_vectors(np.array(matrices)[:, :3, :3].swapaxes(1, 2)).swapaxes(1, 2)


def _get_rest_rotations(bones: list[Any]) -> np.ndarray:
    return _extract_rotations([bone.bone.matrix_local for bone in bones])


def get_local_pose(rig: Any) -> np.ndarray:
    """Return the pose that the bones of ``rig`` store, ignoring constraints."""
    bones = get_pose_bones(rig)
    rest_rotations = _get_rest_rotations(bones)
    basis_rotations = _extract_rotations([bone.matrix_basis for bone in bones])
    return matrix_to_rotvec(rest_rotations @ basis_rotations @ rest_rotations.swapaxes(1, 2))


def get_evaluated_pose(rig: Any, depsgraph: Any) -> np.ndarray:
    """Return the pose of ``rig`` as ``depsgraph`` evaluates it, including IK constraints."""
    get_pose_bones(rig)  # Edit Mode is visible only on the original object
    bones = get_pose_bones(rig.evaluated_get(depsgraph))
    posed_rotations = _extract_rotations([bone.matrix for bone in bones])
    rotations = posed_rotations @ _get_rest_rotations(bones).swapaxes(1, 2)
    # Convert global rotations to local ones.
    rotations[1:] = rotations[list(PARENTS[1:])].swapaxes(1, 2) @ rotations[1:]
    return matrix_to_rotvec(rotations)


def set_pose(rig: Any, pose: np.ndarray, height_offset: float) -> None:
    """Set the bones of ``rig`` to ``pose``, and raise the pelvis by ``height_offset`` metres."""
    bones = get_pose_bones(rig)
    rest_rotations = _get_rest_rotations(bones)
    bases = np.tile(np.eye(4), (len(bones), 1, 1))
    bases[:, :3, :3] = rest_rotations.swapaxes(1, 2) @ rotvec_to_matrix(pose) @ rest_rotations
    bases[0, :3, 3] = height_offset * rest_rotations[0, 2]
    for bone, basis in zip(bones, bases, strict=True):
        bone.matrix_basis = basis.T  # Blender reads nested sequences in column-major order


def set_rest_positions(rig: Any, keypoints: np.ndarray) -> None:
    """Move the rest pose of ``rig`` to ``keypoints`` (P, 3)."""
    with _edit_bones(rig.data) as bones:
        _position_bones(bones, keypoints)
