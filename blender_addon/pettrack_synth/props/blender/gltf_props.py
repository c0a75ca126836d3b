"""Import a user's GLB file as a prop, which is instanced once for each animal."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ...geometry.mesh import Mesh, compute_face_normals, concatenate_meshes
from ...geometry.rotations import euler_to_matrix
from ...utils.errors import SynthError
from ..attachments import RigidShape
from ..shadow import SurfaceSamples

# Every image is this Blender frame, exposed from the frame before it to the frame after it.
RENDER_FRAME, SHUTTER_FRAMES = 1, 2


@dataclass(frozen=True)
class GltfProp:
    """An imported model.

    Attributes:
        collection: Its Blender objects, which are in no scene.
        normalization: (4, 4) transform from the collection's space to that of ``shape``.
        shape: Its bounds and surface samples.
    """

    collection: Any
    normalization: np.ndarray
    shape: RigidShape

    def animate_instance(self, instance: Any, transforms: np.ndarray) -> None:
        """Keyframe the object ``instance`` with ``transforms`` (3, 3, 4) across the exposure."""
        for frame, transform in enumerate(transforms, RENDER_FRAME - 1):
            matrix = Matrix([*(transform @ self.normalization).tolist(), (0, 0, 0, 1)])
            instance.location, instance.rotation_quaternion, instance.scale = matrix.decompose()
            for data_path in ("location", "rotation_quaternion", "scale"):
                instance.keyframe_insert(data_path, frame=frame)


def _read_evaluated_mesh(obj: Any) -> Mesh:
    """Return the triangles of the mesh object ``obj`` in world space, with modifiers applied."""
    data = obj.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
    vertices = np.empty((len(data.vertices), 3), np.float32)
    faces = np.empty((len(data.loop_triangles), 3), np.int32)
    data.vertices.foreach_get("co", vertices.ravel())
    data.loop_triangles.foreach_get("vertices", faces.ravel())
    matrix = np.array(obj.matrix_world)
    return Mesh(vertices, faces).apply_transform(matrix[:3, :3], matrix[:3, 3])


def import_gltf_prop(path: Path) -> GltfProp:
    """Import the GLB file ``path``, without its animations, lights and cameras."""
    existing_objects = set(bpy.data.objects)
    try:
        bpy.ops.import_scene.gltf(filepath=str(path.absolute()))
    except RuntimeError as error:
        raise SynthError(f"cannot read {path}: {str(error).strip().splitlines()[-1]}") from error
    bpy.context.view_layer.update()
    bpy.data.batch_remove(list(bpy.data.actions))  # they would play during the exposure
    objects = [obj for obj in bpy.data.objects if obj not in existing_objects]
    visible = [obj for obj in objects if obj.visible_get() and obj.type not in ("LIGHT", "CAMERA")]
    meshes = [_read_evaluated_mesh(obj) for obj in visible if obj.type == "MESH"]
    if not sum(np.abs(compute_face_normals(m.vertices, m.faces)).sum() for m in meshes) > 0:
        raise SynthError(f"{path} holds no mesh")
    collection = bpy.data.collections.new(path.stem)
    for obj in objects:
        for parent_collection in obj.users_collection:
            parent_collection.objects.unlink(obj)
    for obj in visible:
        collection.objects.link(obj)
    mesh = concatenate_meshes(meshes)
    low, high = mesh.vertices.min(0), mesh.vertices.max(0)
    linear = euler_to_matrix(90) / (high - low).max()  # glTF models face -y in Blender
    translation = -linear @ (*(low + high)[:2] / 2, low[2])
    corners = np.array(list(product(*zip(low, high, strict=True))))
    surface_points = SurfaceSamples(mesh.vertices, mesh.faces).compute_points(mesh.vertices)
    shape = RigidShape(*(points @ linear.T + translation for points in (corners, surface_points)))
    normalization = np.vstack([np.column_stack([linear, translation]), (0, 0, 0, 1)])
    return GltfProp(collection, normalization, shape)
