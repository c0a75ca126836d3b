"""Write small .blend scenes. This module requires bpy."""

import math

import bpy

FLOOR_HEIGHT = 0.5
FLOOR_CENTER = (10.0, -4.0)
FLOOR_HALF_SIZE = 2.0
# The centre and the half extents of a box that stands on the floor.
CRATE = ((10.6, -4.0, 0.9), (0.3, 0.3, 0.4))


def add_material(obj, colour, is_emissive=False):
    material = bpy.data.materials.new(obj.name)
    if material.node_tree is None:
        material.use_nodes = True
    inputs = material.node_tree.nodes["Principled BSDF"].inputs
    inputs["Base Color"].default_value = (0, 0, 0, 1) if is_emissive else (*colour, 1)
    inputs["Emission Color"].default_value = (*colour, 1)
    inputs["Emission Strength"].default_value = float(is_emissive)
    obj.data.materials.append(material)


def add_box(name, center, half_extents, colour=(0.5, 0.5, 0.5), is_emissive=False):
    bpy.ops.mesh.primitive_cube_add(location=center)
    box = bpy.context.object
    box.name, box.scale = name, half_extents
    add_material(box, colour, is_emissive)
    return box


def add_camera(name, location, rotation_degrees, **settings):
    bpy.ops.object.camera_add(location=location, rotation=list(map(math.radians, rotation_degrees)))
    camera = bpy.context.object
    camera.name = name
    for key, value in settings.items():
        setattr(camera.data, key, value)
    return camera


def build_kennel():
    """Replace the open file by a raised floor far from the origin, a crate, walls and cameras."""
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    bpy.context.scene.view_settings.view_transform = "Standard"
    (x, y), half = FLOOR_CENTER, FLOOR_HALF_SIZE
    add_box("Floor", (x, y, FLOOR_HEIGHT - 0.05), (half, half, 0.05))
    add_box("Crate", *CRATE, colour=(0, 1, 0), is_emissive=True)
    for side in (-1, 1):
        add_box("Wall", (x + side * half, y, 1.5), (0.05, half, 1))
    add_box("Back wall", (x, y + half, 1.5), (half, 0.05, 1))
    bpy.ops.object.light_add(type="AREA", location=(x, y, 3.2))
    bpy.context.object.data.energy = 100
    add_camera("Ceiling", (x, y, 3.5), (0, 0, 0), lens=24, shift_x=0.05, shift_y=-0.03)
    add_camera("Corner", (x + 1.7, y - 1.8, 1.7), (65, 0, 40), lens=14, sensor_fit="VERTICAL")


def save_scene(path):
    bpy.ops.wm.save_as_mainfile(filepath=str(path))
    return str(path)
