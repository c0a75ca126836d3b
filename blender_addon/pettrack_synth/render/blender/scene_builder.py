"""Mirror successive ``Scene`` values in one Blender scene, reusing its data-blocks."""

from collections.abc import Sequence
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix, Vector

from ...config.spec import GenerationSpec
from ...geometry.rasterizer import NEAR_PLANE
from ...scene.environment import NEAR_CLIP
from ...scene.types import SENSOR_WIDTH_MM, Camera, Light, Scene
from ..raster.lighting import SPOT_BLEND
from ..skylights import EnvironmentMaps
from .datablocks import add_object, add_world
from .mesh_object import MeshObject
from .texture import DynamicTexture

_LOWER_HEMISPHERE_SCALE = 0.55  # of the environment light, as the animals shadow the ground


class BlenderScene:
    """Adds a camera and meshes to ``bpy_scene``, and lights and a world unless it is a user's.

    Attributes:
        mesh_objects: By the names in ``Scene.meshes``.
    """

    def __init__(self, bpy_scene: Any, spec: GenerationSpec) -> None:
        self._bpy_scene, self._is_user_scene = bpy_scene, bool(spec.config.scene.file)
        self.mesh_objects: dict[str, MeshObject] = {}
        bpy_scene.camera = add_object(bpy_scene, "camera", bpy.data.cameras.new("camera"))
        self._light_objects: list[Any] = []
        if not self._is_user_scene:
            self._environment_maps = self._load_environment_maps(spec)
            link, background, environment = add_world(bpy_scene, "TexEnvironment")
            link(environment.outputs[0], background.inputs[0])
            self._environment_texture = DynamicTexture("sky")
            self._environment_texture.nodes.append(environment)
            self._add_lights(spec.config.lights.count.high)

    def _load_environment_maps(self, spec: GenerationSpec) -> EnvironmentMaps:
        return EnvironmentMaps(spec.manifest.skylights)

    def _create_mesh_object(self, name: str) -> MeshObject:
        return MeshObject(self._bpy_scene, name)

    def load_scene(self, scene: Scene) -> None:
        """Update the Blender scene to match ``scene``."""
        for name, mesh in scene.meshes.items():
            if name not in self.mesh_objects:
                self.mesh_objects[name] = self._create_mesh_object(name)
            self.mesh_objects[name].set_mesh(mesh)
        for name in self.mesh_objects.keys() - scene.meshes.keys():
            self.mesh_objects[name].clear_mesh()
        self._set_camera(scene.camera)
        if not self._is_user_scene:
            radiance = self._environment_maps.blend_skylights(scene.skylights)
            radiance[: len(radiance) // 2] *= _LOWER_HEMISPHERE_SCALE
            self._environment_texture.set_pixels(np.dstack([radiance, np.ones(radiance.shape[:2])]))
            self._set_lights(scene.lights)

    def _set_camera(self, camera: Camera) -> None:
        obj, render = self._bpy_scene.camera, self._bpy_scene.render
        (width, height), ((focal_x, _, center_x), (_, focal_y, center_y), _) = (
            camera.size,
            camera.intrinsics,
        )
        # Blender's cameras look along -z, with y up.
        camera_to_world = np.linalg.inv(camera.world_to_camera) * (1, -1, -1, 1)
        obj.matrix_world = Matrix(camera_to_world.tolist())
        render.resolution_x, render.resolution_y = width, height
        aspect = focal_x / focal_y
        render.pixel_aspect_x, render.pixel_aspect_y = max(1 / aspect, 1), max(aspect, 1)
        obj.data.sensor_fit, obj.data.sensor_width = "HORIZONTAL", SENSOR_WIDTH_MM
        obj.data.lens = focal_x / width * SENSOR_WIDTH_MM
        obj.data.shift_x = ((width - 1) / 2 - center_x) / width
        obj.data.shift_y = (center_y - (height - 1) / 2) * aspect / width
        distance = np.linalg.norm(camera.position)
        is_given = self._is_user_scene or camera.is_fixed
        obj.data.clip_start = NEAR_CLIP if is_given else max(NEAR_PLANE, 0.01 * distance)
        obj.data.clip_end = 1000 + 10 * distance

    def _add_lights(self, count: int) -> None:
        """Add light objects until there are ``count``."""
        while len(self._light_objects) < count:
            data = bpy.data.lights.new("light", "POINT")
            self._light_objects.append(add_object(self._bpy_scene, "light", data))

    def _set_lights(self, lights: Sequence[Light]) -> None:
        self._add_lights(len(lights))
        for obj in self._light_objects[len(lights) :]:
            obj.data.energy = 0
        for obj, light in zip(self._light_objects, lights, strict=False):
            axis, peak = Vector(light.target - light.position), light.colour.max() + 1e-9
            obj.location, obj.rotation_euler = light.position, axis.to_track_quat("-Z").to_euler()
            obj.data.type = "POINT" if light.cone_angle is None else "SPOT"
            obj.data.color = light.colour / peak
            obj.data.energy = peak * 4 * np.pi**2 * axis.length_squared  # watts
            obj.data.shadow_soft_size = light.radius
            if light.cone_angle is not None:
                obj.data.spot_size, obj.data.spot_blend = light.cone_angle, SPOT_BLEND
