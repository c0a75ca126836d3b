"""Write and read 3D files with bpy. Call these through ``support.interpreters.call_in_blender``."""

import numpy as np


def write_cube_glb(path):
    """Export Blender's default cube to ``path``."""
    import bpy

    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.ops.mesh.primitive_cube_add()
    bpy.ops.export_scene.gltf(filepath=str(path))


def sample_animation(path, frame_rate, frame_indices, joint_names):
    """Import the BVH or GLB file at ``path``, and evaluate it at zero-based ``frame_indices``.

    Returns:
        The world positions of ``joint_names``, (T, J, 3), and the world matrices of the object
        named ``camera``, (T, 4, 4), which are empty if the file has no such object.
    """
    import bpy

    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    bpy.context.scene.render.fps = frame_rate
    is_bvh = path.suffix == ".bvh"
    import_file = bpy.ops.import_anim.bvh if is_bvh else bpy.ops.import_scene.gltf
    import_file(filepath=str(path))
    (armature,) = (obj for obj in bpy.data.objects if obj.type == "ARMATURE")
    first_frame = 1 if is_bvh else 0
    joints, camera_matrices = [], []
    for frame_index in frame_indices:
        bpy.context.scene.frame_set(first_frame + frame_index)
        bones = armature.pose.bones
        joints.append([armature.matrix_world @ bones[name].head for name in joint_names])
        if "camera" in bpy.data.objects:
            camera_matrices.append(np.array(bpy.data.objects["camera"].matrix_world))
    return np.array(joints), np.array(camera_matrices)
