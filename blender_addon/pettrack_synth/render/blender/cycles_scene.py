"""What Cycles adds to a Blender scene: hair, skin shading, HDR light, ground, lens and shutter."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np

from ...animal.skeleton import KEYPOINT_INDEX
from ...config.spec import GenerationSpec
from ...scene.types import Scene
from ..skylights import EnvironmentMaps
from .datablocks import add_object, create_shader_nodes, set_attribute
from .environment_light import load_hdr_maps
from .hair_object import HairObject
from .mesh_object import MeshObject, SkinObject
from .scene_builder import BlenderScene
from .strands import compute_parameters, compute_radii, create_layout, evaluate_strands

MAX_DEFOCUS = 0.006  # diameter of the circle of confusion, as a fraction of the longer image side
_MIN_F_NUMBER = 2.8
_EXPOSURE_SECONDS = 1 / 125  # of a clip's frame, up to half the frame interval
_GROUND_RADIUS = 200  # metres
_GROUND_ALBEDO = 0.25


class CyclesScene(BlenderScene):
    """A ``BlenderScene`` whose hair clumps each become ``strand_count`` curves."""

    def __init__(self, bpy_scene: Any, spec: GenerationSpec, strand_count: int) -> None:
        super().__init__(bpy_scene, spec)
        self._strand_count, self._config = strand_count, spec.config
        self._hair_objects: list[HairObject] = []
        self._ground = None if self._is_user_scene else self._add_ground()
        if self._ground:
            bpy_scene.world.cycles.sampling_method = "MANUAL"
            bpy_scene.world.cycles.sample_map_resolution = 256
        frame_rate = spec.config.clip.frame_rate
        bpy_scene.render.motion_blur_shutter = min(_EXPOSURE_SECONDS * frame_rate, 0.5)

    def _load_environment_maps(self, spec: GenerationSpec) -> EnvironmentMaps:
        return load_hdr_maps(spec.manifest.skylights)

    def _create_mesh_object(self, name: str) -> MeshObject:
        return (SkinObject if name.startswith("skin") else MeshObject)(self._bpy_scene, name)

    def _add_ground(self) -> Any:
        """Add the plane z = 0, which reflects light and catches shadows."""
        mesh, material = bpy.data.meshes.new("ground"), bpy.data.materials.new("ground")
        corners = _GROUND_RADIUS * np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
        mesh.from_pydata(corners.tolist(), [], [[0, 1, 2, 3]])
        link, diffuse, output = create_shader_nodes(material, "BsdfDiffuse", "OutputMaterial")
        diffuse.inputs["Color"].default_value = (*[_GROUND_ALBEDO] * 3, 1)
        link(diffuse.outputs[0], output.inputs[0])
        mesh.materials.append(material)
        ground = add_object(self._bpy_scene, "ground", mesh)
        ground.is_shadow_catcher = True
        return ground

    def has_ground_shadow(self, scene: Scene) -> bool:
        """Return whether the image of ``scene`` includes shadows on an invisible ground."""
        is_requested = self._config.ground or scene.background
        return bool(self._ground and is_requested and scene.camera.position[2] > 0)

    def load_scene(
        self, scene: Scene, silhouette: np.ndarray | None = None, next_scene: Scene | None = None
    ) -> None:
        """Update the Blender scene to match ``scene``.

        Args:
            scene: The scene to display.
            silhouette: (H, W) mask of the opaque surfaces, which limits the hair as in the labels.
            next_scene: The next frame of a clip, for motion blur.
        """
        super().load_scene(scene)
        if self._ground:
            self._ground.hide_render = not self.has_ground_shadow(scene)
            # A paw or a belly may sink slightly below z = 0, and the labels still include it.
            lowest = min(animal.skin.vertices[:, 2].min() for animal in scene.animals)
            self._ground.location.z = min(max(lowest, -0.02), 0)
        self._set_depth_of_field(scene)
        self._bpy_scene.render.use_motion_blur = next_scene is not None
        if next_scene:
            for name, mesh in scene.meshes.items():
                obj, targets = self.mesh_objects[name].object, next_scene.meshes[name].vertices
                self._set_velocity(obj, mesh.vertices, _cancel_camera(targets, scene, next_scene))
        while len(self._hair_objects) < len(scene.animals):
            name = f"hair {len(self._hair_objects)}"
            self._hair_objects.append(HairObject(self._bpy_scene, name))
        for index, hair_object in enumerate(self._hair_objects):
            if index < len(scene.animals) and scene.animals[index].hair:
                self._set_hair(index, scene, silhouette, next_scene)
            else:
                hair_object.clear_strands()

    def _set_hair(
        self, index: int, scene: Scene, silhouette: np.ndarray | None, next_scene: Scene | None
    ) -> None:
        animal, hair_object = scene.animals[index], self._hair_objects[index]
        hair, camera = animal.hair, scene.camera
        assert hair is not None
        layout = create_layout(len(hair.widths), self._strand_count)
        parameters = compute_parameters(hair, layout, camera, silhouette)
        points = evaluate_strands(hair, layout, parameters)
        radii = compute_radii(animal, hair, camera, self._strand_count)
        colours = np.minimum(hair.colours.T[:, None] * layout.brightness[..., None], 0.9)
        is_used = radii[..., 0] > 0
        hair_object.set_strands(points[is_used], radii[is_used], colours[is_used])
        if next_scene and is_used.any():
            targets = evaluate_strands(next_scene.animals[index].hair or hair, layout, parameters)
            targets = _cancel_camera(targets[is_used], scene, next_scene)
            self._set_velocity(hair_object.object, points[is_used], targets)

    def _set_velocity(self, obj: Any, points: np.ndarray, targets: np.ndarray) -> None:
        """Set the motion blur of ``obj``, whose ``points`` reach ``targets`` in one frame."""
        render = self._bpy_scene.render
        velocities = (targets - points) * render.fps / render.fps_base
        set_attribute(obj.data, "velocity", "FLOAT_VECTOR", velocities)

    def _set_depth_of_field(self, scene: Scene) -> None:
        """Focus on the first animal's head, with an aperture that keeps the labels accurate."""
        camera, settings = scene.camera, self._bpy_scene.camera.data.dof
        head = scene.animals[0].body.keypoints[KEYPOINT_INDEX["head"]]
        focus = camera.to_camera_space(head)[2]
        settings.use_dof = bool(focus > 0) and not camera.is_fixed
        if not settings.use_dof:
            return
        vertices = np.concatenate([mesh.vertices for mesh in scene.meshes.values()])
        depths = camera.to_camera_space(vertices)[:, 2].clip(0.2 * focus)
        defocus = (
            camera.focal_length * np.abs(1 / depths - 1 / focus).max()
        )  # per metre of aperture
        aperture = MAX_DEFOCUS * max(camera.size) / defocus
        settings.focus_distance = focus
        lens = self._bpy_scene.camera.data.lens / 1000
        settings.aperture_fstop = max(lens / aperture, _MIN_F_NUMBER)

    @contextmanager
    def show_only(self, is_ground: bool) -> Iterator[None]:
        """Show the camera only the ground, or all else. Hidden objects still affect the light."""
        subjects = [mesh.object for mesh in self.mesh_objects.values()]
        subjects += [hair.object for hair in self._hair_objects]
        hidden = subjects if is_ground else [self._ground] if self._ground else []
        for obj in hidden:
            obj.visible_camera = False
        if self._ground:  # with a shadow catcher in the scene, the denoiser adds noise to alpha
            self._ground.is_shadow_catcher = is_ground
        try:
            yield
        finally:
            for obj in hidden:
                obj.visible_camera = True
            if self._ground:
                self._ground.is_shadow_catcher = True


def _cancel_camera(points: np.ndarray, scene: Scene, next_scene: Scene) -> np.ndarray:
    """Move ``points`` so that the camera of ``scene`` sees them as that of ``next_scene`` does."""
    rotation, position = scene.camera.world_to_camera[:3, :3], scene.camera.position
    return next_scene.camera.to_camera_space(points) @ rotation + position
