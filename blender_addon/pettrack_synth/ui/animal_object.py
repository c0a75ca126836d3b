"""An animal in the user's scene: a mesh with shape keys, parented to an armature (``rig``)."""

from typing import Any

import bpy
import numpy as np

from ..animal.body import BodyModel
from ..animal.breeds import OPT_IN_BREEDS
from ..animal.quadruped import load_body_model
from ..animal.skeleton import JOINT_NAMES, JOINT_PARTS
from ..utils.errors import SynthError
from . import armature

# The custom property that marks the add-on's armatures and meshes, and names their body model.
SPECIES_KEY = "pettrack_species"
# The custom property that marks a mesh of an imported rig's body model, and names the rig.
RIG_KEY = "pettrack_rig"
_MAX_SHAPE_KEY_VALUE = 10.0
_MIN_TAIL_WEIGHT = 0.5  # total skinning weight of the tail's joints for a tail vertex


def _is_rig(obj: Any) -> bool:
    return obj.type == "ARMATURE" and SPECIES_KEY in obj


def list_body_meshes(scene: Any) -> list[Any]:
    """Return the objects of ``scene`` that have the vertices of a body model."""
    return [
        obj
        for obj in scene.objects
        if obj.type == "MESH" and (SPECIES_KEY in obj or RIG_KEY in obj)
    ]


def get_active_rig(context: Any) -> Any:
    """Return the armature of the active animal, or else of the scene's newest, or else None."""
    active_object = context.active_object
    for obj in (active_object, active_object and active_object.parent):
        if obj and _is_rig(obj):
            return obj
    rigs = filter(_is_rig, context.scene.objects)
    return max(rigs, key=lambda rig: rig.session_uid, default=None)


def get_mesh_object(rig: Any) -> Any:
    """Return the mesh object that is a child of ``rig``."""
    for child in rig.children:
        if child.type == "MESH" and SPECIES_KEY in child:
            return child
    raise SynthError(f"{rig.name} has no mesh as a child")


def create_mesh_object(name: str, model: BodyModel) -> Any:
    """Return an object with the mesh, UV map, blendshapes and skinning weights of ``model``."""
    mesh = bpy.data.meshes.new(name)
    mesh.from_pydata(model.template.tolist(), [], model.faces.tolist(), shade_flat=False)
    corner_uvs = model.uv[model.uv_faces].astype(np.float32)
    mesh.uv_layers.new(name="UVMap").uv.foreach_set("vector", corner_uvs.ravel())
    mesh_object = bpy.data.objects.new(name, mesh)
    mesh_object.shape_key_add(name="Basis")
    for key_name, blendshape in zip(model.shape_names, model.blendshapes, strict=True):
        key = mesh_object.shape_key_add(name=key_name, from_mix=False)
        key.data.foreach_set("co", (model.template + blendshape).astype(np.float32).ravel())
        key.slider_min, key.slider_max = -_MAX_SHAPE_KEY_VALUE, _MAX_SHAPE_KEY_VALUE
        key.value = 0
    for joint_name, weights in zip(JOINT_NAMES, model.weights.T, strict=True):
        group = mesh_object.vertex_groups.new(name=joint_name)
        for vertex in np.flatnonzero(weights).tolist():
            group.add([vertex], float(weights[vertex]), "REPLACE")
    return mesh_object


def add_animal(context: Any, species: str) -> Any:
    """Add the template body of ``species`` at the 3D cursor, and return its armature."""
    model = load_body_model(species)
    _, keypoints = model.apply_shape(np.zeros(len(model.shape_names)))
    rig = armature.create_armature(species.title(), keypoints)
    mesh_object = create_mesh_object(f"{species.title()} Body", model)
    rig.location = context.scene.cursor.location
    rig[SPECIES_KEY] = mesh_object[SPECIES_KEY] = species
    armature.attach_mesh(context, rig, mesh_object)
    for bone in armature.get_pose_bones(rig):  # a pose consists of rotations only
        bone.lock_location = bone.lock_scale = (True, True, True)
    return rig


def _get_shape_keys(rig: Any) -> dict[str, Any]:
    """Return the shape key of each blendshape of the body model, or None where it is missing."""
    shape_keys = get_mesh_object(rig).data.shape_keys
    key_blocks = shape_keys.key_blocks if shape_keys else {}
    return {name: key_blocks.get(name) for name in load_body_model(rig[SPECIES_KEY]).shape_names}


def _get_shape(rig: Any) -> np.ndarray:
    return np.array([0.0 if key is None else key.value for key in _get_shape_keys(rig).values()])


def set_shape(rig: Any, shape: np.ndarray) -> None:
    """Set the shape keys of ``rig`` to ``shape`` (S,), and move its joints. The pose is kept."""
    keys = _get_shape_keys(rig)
    pose = armature.get_local_pose(rig)
    for (name, key), value in zip(keys.items(), shape, strict=True):
        # A saved animal may lack the keys of opt-in breeds, which matters only if they are used.
        if key is None and (value or name not in OPT_IN_BREEDS):
            raise SynthError(f"{get_mesh_object(rig).name} has no shape key named {name}")
    for key, value in zip(keys.values(), shape, strict=True):
        if key is not None:
            key.value = value
    _, keypoints = load_body_model(rig[SPECIES_KEY]).apply_shape(_get_shape(rig))
    armature.set_rest_positions(rig, keypoints)
    set_grounded_pose(rig, pose)


def set_grounded_pose(rig: Any, pose: np.ndarray) -> None:
    """Set ``rig`` to ``pose`` (J, 3), with its lowest vertex outside the tail at z = 0."""
    model = load_body_model(rig[SPECIES_KEY])
    is_tail = model.weights @ np.equal(JOINT_PARTS, "tail") >= _MIN_TAIL_WEIGHT
    min_height = model.apply_pose(_get_shape(rig), pose).vertices[~is_tail, 2].min()
    armature.set_pose(rig, pose, -float(min_height))
