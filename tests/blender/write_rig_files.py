"""Write the built-in dog as GLB, FBX and .blend, with arbitrary transforms and bone names.

Usage, in Blender's Python: write_rig_files.py OUTPUT_DIRECTORY
"""

import sys
from pathlib import Path

import bpy
import numpy as np

from pettrack_synth.animal.quadruped import load_body_model
from pettrack_synth.animal.skeleton import KEYPOINT_INDEX, PARENTS

directory, model = Path(sys.argv[1]), load_body_model("dog")
keypoints = model.regressor @ model.template
bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)

rig = bpy.data.objects.new("armature", bpy.data.armatures.new("armature"))
bpy.context.collection.objects.link(rig)
bpy.context.view_layer.objects.active = rig
bpy.ops.object.mode_set(mode="EDIT")
for index, parent in enumerate(PARENTS):
    bone = rig.data.edit_bones.new(f"Os.{index:03}")
    bone.head, bone.tail = keypoints[index], keypoints[index] + (0, 0.02, 0)
    bone.parent = rig.data.edit_bones.get(f"Os.{parent:03}")
bpy.ops.object.mode_set(mode="OBJECT")

mesh = bpy.data.meshes.new("skin")
mesh.from_pydata(model.template.tolist(), [], model.faces.tolist())
skin = bpy.data.objects.new("skin", mesh)
bpy.context.collection.objects.link(skin)
skin.parent, skin.modifiers.new("bones", "ARMATURE").object = rig, rig
for index, column in enumerate(model.weights.T):
    group = skin.vertex_groups.new(name=f"Os.{index:03}")
    for vertex in np.flatnonzero(column > 0.01).tolist():
        group.add([vertex], float(column[vertex]), "REPLACE")

# Red behind the middle of the back, and blue before it.
image = bpy.data.images.new("coat", 2, 1)
image.pixels = (1, 0, 0, 1, 0, 0, 1, 1)
image.pack()
is_front = model.template[model.faces.ravel(), 0] > keypoints[KEYPOINT_INDEX["back"], 0]
mesh.uv_layers.new().uv.foreach_set(
    "vector", np.c_[0.25 + 0.5 * is_front, 0 * is_front + 0.5].ravel()
)
material = bpy.data.materials.new("coat")
material.use_nodes = True
tree = material.node_tree
image_node = tree.nodes.new("ShaderNodeTexImage")
image_node.image = image
tree.links.new(image_node.outputs[0], tree.nodes["Principled BSDF"].inputs[0])
mesh.materials.append(material)

skin.shape_key_add(name="Basis")
wide = skin.shape_key_add(name="wide")
wide.data.foreach_set("co", (model.template * (1, 1.25, 1)).ravel())
wide.value = 0
shoulder = rig.pose.bones[f"Os.{KEYPOINT_INDEX['left_shoulder']:03}"]
shoulder.rotation_mode = "XYZ"
for frame, angle in ((1, 0), (3, -0.8)):  # about the bone's y, which is the animal's left
    shoulder.rotation_euler.y = angle
    shoulder.keyframe_insert("rotation_euler", frame=frame)

rig.scale, rig.rotation_euler = (100, 100, 100), (0, 0, np.pi / 2)
bpy.ops.export_scene.gltf(filepath=str(directory / "Médor 1.glb"))

rig.scale, rig.rotation_euler = (1, -1, 1), (0.4, 2.0, 1.1)
script = bpy.data.texts.new("start.py")
script.write(f"open({str(directory / 'script ran')!r}, 'w')")
script.use_module = True
bpy.ops.wm.save_as_mainfile(filepath=str(directory / "mirrored.blend"))

rig.scale, rig.rotation_euler = (0.1, 0.1, 0.1), (np.pi / 2, 0, np.pi)
mesh.uv_layers.remove(mesh.uv_layers[0])
tree.nodes.remove(image_node)
tree.nodes["Principled BSDF"].inputs["Alpha"].default_value = 0
bpy.ops.export_scene.fbx(filepath=str(directory / "bare.fbx"), bake_anim=False)
(directory / "bare.fbx").rename(directory / "BARE.FBX")

skin.modifiers.clear()
skin.parent = None
bpy.ops.wm.save_as_mainfile(filepath=str(directory / "statue.blend"))
