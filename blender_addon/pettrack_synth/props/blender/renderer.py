"""Render props from a track's camera, with the fitted bodies as holdouts and shadow catchers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Vector

from ...geometry.mesh import concatenate_meshes
from ...geometry.rasterizer import NEAR_PLANE, project_points
from ...io.track_reader import TrackedBody, TrackReader
from ...render.blender.datablocks import add_object, add_world, set_attribute
from ...render.blender.settings import Quality, configure_transparent_render, set_border
from ..attachments import BuiltinProp, RigidProp
from ..frame_state import compute_frame_state, get_up_direction
from ..holdout import compute_holdout
from ..mounts import NO_ADJUSTMENT, MountAdjustment
from ..shadow import SKY_COLOUR, SUN_STRENGTH, compute_sun_direction
from .gltf_props import RENDER_FRAME, SHUTTER_FRAMES, import_gltf_prop
from .materials import (
    COLOUR_ATTRIBUTE,
    SHADOW_ATTRIBUTE,
    create_holdout_material,
    create_prop_material,
)

_QUALITY = Quality(samples=8, bounces=1)
_MIN_SHADOW_OPACITY = 0.004  # one level of an 8-bit pixel


@dataclass
class _AnimalObjects:
    """One animal's props, and the Blender objects that display them and its body."""

    builtin_props: list[BuiltinProp]
    rigid_props: list[RigidProp]
    instances: list[Any]  # one for each rigid prop
    holdout: Any
    prop_mesh: Any = None  # all built-in props; created with the animal's first frame


class PropRenderer:
    """Renders in camera space. Constructing one discards the open .blend file.

    Args:
        names: The built-in props.
        files: The user's GLB files.
        joint: The joint to which those files are attached.
        scale: Factor on the size of every prop.
        adjustment: The offset and rotation of every prop on its joint.
    """

    def __init__(
        self,
        names: Sequence[str],
        files: Sequence[Path],
        joint: str,
        scale: float,
        adjustment: MountAdjustment = NO_ADJUSTMENT,
    ):
        bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
        self._scene = scene = bpy.context.scene
        self._names, self._joint, self._scale = names, joint, scale
        self._adjustment = adjustment
        self._gltf_props = [import_gltf_prop(path) for path in files]
        configure_transparent_render(scene, _QUALITY)
        render = scene.render
        render.engine = "CYCLES"
        render.image_settings.file_format, render.image_settings.color_mode = "PNG", "RGBA"
        render.motion_blur_shutter, scene.frame_current = SHUTTER_FRAMES, RENDER_FRAME
        _, background = add_world(scene)
        background.inputs["Color"].default_value = (*SKY_COLOUR, 1)
        self._sun = add_object(scene, "sun", bpy.data.lights.new("sun", "SUN"))
        self._sun.data.energy = SUN_STRENGTH
        scene.camera = add_object(scene, "camera", bpy.data.cameras.new("camera"))
        scene.camera.rotation_euler = (np.pi, 0, 0)
        self._prop_material = create_prop_material()
        self._holdout_material = create_holdout_material()

    def _add_mesh_object(self, vertices: np.ndarray, faces: np.ndarray, material: Any) -> Any:
        data = bpy.data.meshes.new(material.name)
        data.from_pydata(vertices.tolist(), [], faces.tolist(), shade_flat=False)
        data.materials.append(material)
        return add_object(self._scene, material.name, data)

    def _add_animal(self, body: TrackedBody, has_props: bool) -> _AnimalObjects:
        holdout = self._add_mesh_object(body.vertices, body.faces, self._holdout_material)
        holdout.visible_shadow = holdout.visible_diffuse = holdout.visible_glossy = False
        if not has_props:
            return _AnimalObjects([], [], [], holdout)
        instances = [add_object(self._scene, "instance", None) for _ in self._gltf_props]
        for instance, prop in zip(instances, self._gltf_props, strict=True):
            instance.rotation_mode = "QUATERNION"
            instance.instance_type, instance.instance_collection = "COLLECTION", prop.collection
        return _AnimalObjects(
            [BuiltinProp(body, name, self._scale, self._adjustment) for name in self._names],
            [
                RigidProp(body, prop.shape, self._joint, self._scale, self._adjustment)
                for prop in self._gltf_props
            ],
            instances,
            holdout,
        )

    def load_track(self, track: TrackReader, exposure: float, animal_id: int | None = None) -> None:
        """Set up the camera, bodies and props of ``track``. ``exposure`` is in seconds.

        If ``animal_id`` is set, the other animals only occlude. It counts from 1.
        """
        self._track, self._exposure = track, exposure
        render, camera = self._scene.render, self._scene.camera.data
        render.resolution_x, render.resolution_y = track.size
        render.use_motion_blur = exposure > 0
        camera.lens = track.camera_matrix[0, 0] / max(track.size) * camera.sensor_width
        camera.clip_start, camera.clip_end = NEAR_PLANE, 1e4
        self._animals = [
            self._add_animal(body, animal_id in (None, number))
            for number, body in enumerate(track.bodies, start=1)
        ]

    def _set_vertices(self, obj: Any, vertices: np.ndarray, displacements: np.ndarray) -> None:
        """Move the vertices of ``obj``. Cycles derives motion blur from their ``velocity``."""
        velocities = displacements * self._scene.render.fps / SHUTTER_FRAMES
        set_attribute(obj.data, "position", "FLOAT_VECTOR", vertices)
        set_attribute(obj.data, "velocity", "FLOAT_VECTOR", velocities)
        obj.data.update()

    def _pose_animal(self, animal_index: int, frame: int, up: np.ndarray) -> np.ndarray:
        """Pose one animal and its props, and return points (N, 3) that bound props and shadows."""
        body, animal = self._track.bodies[animal_index], self._animals[animal_index]
        state = compute_frame_state(self._track, animal_index, frame, self._exposure)
        builtin = [prop.apply_pose(state) for prop in animal.builtin_props]
        rigid = [prop.apply_pose(state) for prop in animal.rigid_props]
        if builtin:
            mesh = concatenate_meshes([prop.mesh for prop in builtin])
            if animal.prop_mesh is None:
                material = self._prop_material
                animal.prop_mesh = self._add_mesh_object(mesh.vertices, mesh.faces, material)
            set_attribute(animal.prop_mesh.data, COLOUR_ATTRIBUTE, "FLOAT_COLOR", mesh.colours)
            displacements = np.vstack([prop.displacements for prop in builtin])
            self._set_vertices(animal.prop_mesh, mesh.vertices, displacements)
        for gltf_prop, instance, prop in zip(
            self._gltf_props, animal.instances, rigid, strict=False
        ):
            gltf_prop.animate_instance(instance, prop.transforms)
        holdout = compute_holdout(body, state, [*builtin, *rigid], up)
        set_attribute(animal.holdout.data, SHADOW_ATTRIBUTE, "FLOAT", holdout.shadow)
        self._set_vertices(animal.holdout, holdout.vertices, holdout.displacements)
        shadowed = body.faces[(holdout.shadow[body.faces] > _MIN_SHADOW_OPACITY).any(1)].ravel()
        shadows = [(holdout.vertices + t * holdout.displacements)[shadowed] for t in (-0.5, 0.5)]
        return np.concatenate([*(prop.bounds for prop in (*builtin, *rigid)), *shadows])

    def render(self, frame: int, path: Path) -> tuple[int, int] | None:
        """Write the region of ``frame`` that has props to the PNG ``path``, in frame order.

        Returns:
            The region's top left pixel, or None if no prop is in view and nothing was written.
        """
        track, up, bounds = self._track, get_up_direction(self._track, frame), []
        for index, animal in enumerate(self._animals):
            is_hidden = not track.present[frame, index]
            if not is_hidden:
                bounds.append(self._pose_animal(index, frame, up))
            for obj in (animal.holdout, animal.prop_mesh, *animal.instances):
                if obj and obj.hide_render != is_hidden:  # any assignment invalidates Cycles' cache
                    obj.hide_render = is_hidden
        if not sum(map(len, bounds)):
            return None
        points = np.maximum(np.concatenate(bounds), (-np.inf, -np.inf, NEAR_PLANE))
        pixels = project_points(points, track.camera_matrix)
        corners = np.clip([pixels.min(0) - 2, pixels.max(0) + 4], 0, track.size)
        left, top, right, bottom = corners.astype(int).ravel().tolist()
        if left == right or top == bottom:
            return None
        self._sun.rotation_euler = Vector(compute_sun_direction(up)).to_track_quat("Z").to_euler()
        set_border(self._scene.render, (left, top, right, bottom), track.size)
        bpy.ops.render.render()
        bpy.data.images["Render Result"].save_render(str(path))
        return left, top
