"""Sample a clip: the same animals, lights and occluders over consecutive frames."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..animal.breeds import HOOFED_SPECIES
from ..animal.motion.parameters import ClipMotion, LocomotionParameters
from ..audio.hoof_sound import SURFACES, synthesize_hoof_sound
from ..config.settings import Config
from ..config.spec import GenerationSpec
from ..objects.people import build_rider
from ..scene.types import Animal, Camera, Environment, Scene
from .builder import SceneContent, assemble_scene, sample_animals, sample_content
from .camera import collect_vertices, sample_view_config
from .clip_camera import compute_aim_points, sample_camera_trajectory
from .clip_motion import MovingAnimal, sample_locomotion_parameters, sample_moving_animals
from .random_streams import SeedDomain, create_rng, create_scene_rng, spawn_streams
from .world_placement import (
    get_local_cameras,
    get_world_cameras,
    place_on_floor,
    sample_placement,
    transform_scene,
)

_MAX_TESTED_FRAMES = 32  # at which the animals are tested against a user's scene
_MAX_SYNC_ERROR = 0.02  # seconds between a camera's audio and video
_SPEED_OF_SOUND = 343.0  # metres per second


@dataclass(frozen=True)
class Clip:
    """One view of a moving scene. With several views, consecutive clips show the same scene.

    Attributes:
        spec: The config, assets and seed.
        index: The clip holds the samples from ``index * clip_frames``.
        moving_animals: The clip's labels describe the first.
        parameters: The locomotion of the first animal.
        camera_kind: ``following``, ``panning`` or ``fixed``.
        cameras: This view's camera at each frame.
        reference_cameras: The first view's camera at each frame. Floating occluders move with it.
        aim_points: (T, 3) smoothed centre of the animals. Lights move with it.
        content: Hair, occluders and lights at frame 0.
        local_to_world: (4, 4) transform of all the above, or None if they are in world space.
        environment: The user's .blend scene, if there is one.
    """

    spec: GenerationSpec
    index: int
    moving_animals: list[MovingAnimal]
    parameters: LocomotionParameters
    camera_kind: str
    cameras: list[Camera]
    reference_cameras: list[Camera]
    aim_points: np.ndarray
    content: SceneContent
    local_to_world: np.ndarray | None = None
    environment: Environment | None = None

    @property
    def animal(self) -> Animal:
        """The first animal."""
        return self.moving_animals[0].animal

    @property
    def motion(self) -> ClipMotion:
        """The motion of the first animal."""
        return self.moving_animals[0].motion

    def _create_rng(self, *indices: int) -> np.random.Generator:
        """Return a generator that is the same for every view and frame of the scene."""
        scene_index = self.index // self.spec.config.views
        return create_rng(self.spec.seed, SeedDomain.CLIP_DETAIL, scene_index, *indices)

    def compute_keypoints(self) -> np.ndarray:
        """Return the first animal's keypoints (T, K, 3), in the space of ``cameras``."""
        keypoints = self.animal.model.compute_keypoints(self.animal.shape, self.motion.poses)
        return keypoints + self.motion.translations[:, None]

    def _move_content(self, frame: int) -> SceneContent:
        """Return ``content`` with its floating occluders and lights moved to ``frame``."""
        current, initial = (self.reference_cameras[i].world_to_camera for i in (frame, 0))
        transform = (np.linalg.inv(current) @ initial)[:3]
        superquadrics = [
            replace(s, center=transform @ (*s.center, 1), axes=transform[:, :3] @ s.axes)
            for s in self.content.superquadrics
        ]
        offset = self.aim_points[frame] - self.aim_points[0]
        lights = tuple(
            replace(light, position=light.position + offset, target=light.target + offset)
            for light in self.content.lights
        )
        return replace(self.content, superquadrics=superquadrics, lights=lights)

    def build_scene(self, frame: int) -> Scene:
        """Return the scene at ``frame``."""
        animals, riders = [moving.pose_at(frame) for moving in self.moving_animals], []
        for lane, animal in enumerate(animals):
            if animal.has_rider:
                # The rider keeps the seat of the first gait throughout.
                horse = replace(animal, pose_kind=self.moving_animals[lane].motion.gaits[0])
                riders += build_rider(self._create_rng(1, lane), horse)
        index = self.index * len(self.cameras) + frame
        content = self._move_content(frame)
        scene = assemble_scene(index, content, animals, self.cameras[frame], riders)
        if self.local_to_world is None:
            return scene
        view_index = self.index % self.spec.config.views
        scene = replace(scene, environment=self.environment)
        return transform_scene(self.spec, scene, self.local_to_world, view_index)

    def sample_audio(self) -> tuple[np.ndarray, str, float]:
        """Return the int16 audio, the name of the surface, and the audio's delay in seconds."""
        rng, frame_count = self._create_rng(0), len(self.cameras)
        surfaces = [name for name in SURFACES if name != "belt"]
        surface = "belt" if self.parameters.treadmill else surfaces[rng.integers(len(surfaces))]
        camera, source = self.cameras[frame_count // 2], self.aim_points[frame_count // 2]
        distance = np.linalg.norm(camera.world_to_camera[:3] @ (*source, 1))
        delay = float(distance) / _SPEED_OF_SOUND + rng.uniform(-_MAX_SYNC_ERROR, _MAX_SYNC_ERROR)
        beat_times = [
            times + delay
            for moving in self.moving_animals
            if moving.animal.species in HOOFED_SPECIES
            for times in moving.motion.touch_down_times
        ]
        duration = frame_count / self.spec.config.clip.frame_rate
        return synthesize_hoof_sound(rng, beat_times, duration, surface), surface, delay


def _sample_trajectories(
    rng: np.random.Generator, config: Config, framing: tuple[Any, ...], view_indices: Container[int]
) -> list[list[Camera]]:
    """Return the camera at each frame for the first view and ``view_indices``; for others, none."""
    trajectories = [reference := sample_camera_trajectory(rng, config, *framing)]
    for view_index, view_rng in enumerate(rng.spawn(config.views - 1), 1):
        cameras = []
        if view_index in view_indices:
            view = sample_view_config(view_rng, config, reference[len(reference) // 2], view_index)
            cameras = sample_camera_trajectory(view_rng, replace(config, camera=view), *framing)
        trajectories.append(cameras)
    return trajectories


def sample_clip(
    spec: GenerationSpec, index: int, environment: Environment | None = None, attempt: int = 0
) -> Clip:
    """Return clip ``index``, which is view ``index % views`` of scene ``index // views``.

    Raises:
        PlacementError: The path does not fit into ``environment``. Try the next ``attempt``.
    """
    config = spec.config
    scene_index, view_index = divmod(index, config.views)
    streams = spawn_streams(
        create_scene_rng(spec.seed, SeedDomain.CLIP, scene_index, attempt),
        *("layout", "animals", "motion", "camera", "lights", "occluders", "hair", "variants"),
    )
    animals = sample_animals(streams, spec, scene_index)
    parameters = sample_locomotion_parameters(streams["motion"], config, len(animals) == 1)
    if config.camera.calibration or config.scene.file:  # a given environment has no treadmill
        parameters = replace(parameters, treadmill=False)
    if config.animations:
        parameters = replace(parameters, turn_rate=0.0, right_lead=False)
    kind = "fixed" if parameters.treadmill else str(streams["variants"].choice(config.clip.cameras))
    moving_animals = sample_moving_animals(streams, spec, animals, parameters)

    joints = np.concatenate([moving.compute_joints() for moving in moving_animals], 1)
    aim_points = compute_aim_points(joints, config.clip.frame_rate)
    framing = kind, joints, aim_points, max(animal.withers_height for animal in animals)
    trajectories = []
    if not get_world_cameras(spec, environment):
        # All views constrain the position in a user's scene; otherwise only two are needed.
        view_indices = range(1, config.views) if environment else [view_index]
        trajectories = _sample_trajectories(streams["camera"], config, framing, view_indices)
    if environment:
        frames = np.unique(np.linspace(0, config.clip_frames - 1, _MAX_TESTED_FRAMES).round())
        frames = frames.astype(int).tolist()
        points = collect_vertices([m.pose_at(frame) for m in moving_animals for frame in frames])
        views = [path[f] for path in trajectories for f in (*frames[::4], frames[-1])]
        local_to_world = place_on_floor(streams["layout"], spec, environment, points, views)
    else:
        local_to_world = sample_placement(spec, scene_index, joints.reshape(-1, 3))
    if fixed_cameras := get_local_cameras(spec, local_to_world, environment):
        kind, trajectories = "fixed", [[camera] * config.clip_frames for camera in fixed_cameras]
    cameras, reference = trajectories[view_index], trajectories[0]
    if parameters.treadmill:
        aim_points[:] = aim_points.mean(0)

    initial_animals = [moving.pose_at(0) for moving in moving_animals]
    content = sample_content(streams, spec, initial_animals, reference[:1], aim_points[0])
    return Clip(
        spec,
        index,
        moving_animals,
        parameters,
        kind,
        cameras,
        reference,
        aim_points,
        content,
        local_to_world,
        environment,
    )
