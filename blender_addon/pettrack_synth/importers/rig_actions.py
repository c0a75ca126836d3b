"""Evaluate every action of an armature, including its constraints, and record the bones."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import bpy
import numpy as np

from ..render.blender.arrays import read_array
from ..rigs.rig import Animation, BoneMotion

MAX_ACTIONS = 64
POSES_PER_ACTION = 24  # added to the pose library
MAX_SECONDS = 60  # of one animation
MAX_BONE_FRAMES = 2_000_000  # bones times frames over all animations, which take 100 MB
_SAMPLE_RATE = 60  # Hz
_MAX_NAME_BYTES = 56  # a shard's strings have 64 bytes, and a numeric suffix may be added


def _iterate_actions(armature: Any) -> Iterator[Any]:
    """Assign each action to ``armature`` in turn, and yield it."""
    armature.data.pose_position, armature.hide_viewport = "POSE", False
    animation_data = armature.animation_data or armature.animation_data_create()
    animation_data.use_tweak_mode = animation_data.use_nla = False
    for action in list(bpy.data.actions)[:MAX_ACTIONS]:
        if getattr(action, "id_root", "OBJECT") == "KEY":
            continue
        for bone in armature.pose.bones:
            bone.matrix_basis = np.eye(4).tolist()
        animation_data.action = action
        if slots := list(getattr(animation_data, "action_suitable_slots", ())):  # Blender 4.4+
            named_slots = [slot for slot in slots if slot.name_display == armature.name]
            animation_data.action_slot = (named_slots or slots)[0]
        yield action


def _sample_matrices(armature: Any, bone_names: list[str], frames: Iterable[float]) -> np.ndarray:
    """Return the world matrices (T, B, 4, 4) of ``bone_names`` at ``frames``."""
    indices, matrices = [armature.pose.bones.find(name) for name in bone_names], []
    for frame in frames:
        bpy.context.scene.frame_set(math.floor(frame), subframe=frame % 1)
        evaluated = armature.evaluated_get(bpy.context.evaluated_depsgraph_get())
        column_major = read_array(evaluated.pose.bones, "matrix", 16).reshape(-1, 4, 4)[indices]
        matrices.append(np.array(evaluated.matrix_world) @ column_major.swapaxes(1, 2))
    return np.array(matrices)


def _convert_to_motion(matrices: np.ndarray, rest_matrices: np.ndarray) -> BoneMotion:
    """Return the bones' rotations from rest. A polar decomposition removes their scale."""
    u, _, vt = np.linalg.svd(matrices[..., :3, :3] @ np.linalg.pinv(rest_matrices[:, :3, :3]))
    return BoneMotion(matrices[..., :3, 3].astype(np.float32), (u @ vt).astype(np.float32))


def _make_unique_name(action_name: str, animations: list[Animation]) -> str:
    """Remove an exporter's ``Armature|`` prefix and any commas, and deduplicate the name."""
    words = action_name.rpartition("|")[2].replace(",", " ").split()
    name = stem = " ".join(words).encode()[:_MAX_NAME_BYTES].decode(errors="ignore") or "unnamed"
    suffix = 1
    while any(name.casefold() == animation.name.casefold() for animation in animations):
        suffix += 1
        name = f"{stem}.{suffix}"
    return name


def read_actions(
    armature: Any, bone_names: list[str], rest_matrices: np.ndarray, warnings: list[str]
) -> tuple[BoneMotion, tuple[Animation, ...]]:
    """Sample every action that moves ``armature``.

    Args:
        armature: the Blender object.
        bone_names: the bones to record.
        rest_matrices: their world matrices in the rest pose, (B, 4, 4).
        warnings: messages for the user are appended to this.

    Returns:
        Up to ``POSES_PER_ACTION`` frames of each action, concatenated, and the full animations.
    """
    frame_rate = bpy.context.scene.render.fps / bpy.context.scene.render.fps_base
    poses, frame_budget = [np.zeros((0, *rest_matrices.shape))], MAX_BONE_FRAMES // len(bone_names)
    min_change = 0.01 * np.abs(rest_matrices[:, :3, :3]).max()
    animations: list[Animation] = []
    for action in _iterate_actions(armature):
        first, last = action.frame_range
        frames = np.unique(np.linspace(first, last, POSES_PER_ACTION).round())
        matrices = _sample_matrices(armature, bone_names, frames)
        if np.abs(matrices - rest_matrices)[..., :3, :3].max() <= min_change:
            continue
        poses.append(matrices)
        name = _make_unique_name(action.name, animations)
        full_duration = max(last - first, 1) / frame_rate
        duration = min(full_duration, MAX_SECONDS)
        frame_count = math.ceil(duration * _SAMPLE_RATE) + 1
        if frame_count > frame_budget:
            warnings.append(
                f"the animation {name} exceeds the rig's size limit; only its poses are kept"
            )
            continue
        if duration < full_duration:
            warnings.append(f"the animation {name} is truncated to {MAX_SECONDS} seconds")
        frame_budget -= frame_count
        frames = first + np.linspace(0, duration * frame_rate, frame_count)
        matrices = _sample_matrices(armature, bone_names, frames)
        animations.append(Animation(name, duration, _convert_to_motion(matrices, rest_matrices)))
    return _convert_to_motion(np.concatenate(poses), rest_matrices), tuple(animations)
