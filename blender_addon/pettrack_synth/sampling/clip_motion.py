"""Sample the gait and the path of each animal in a clip."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..animal.body import forward_kinematics
from ..animal.breeds import HOOFED_SPECIES
from ..animal.motion.gaits import STEADY_GAITS
from ..animal.motion.locomotion import simulate_locomotion
from ..animal.motion.parameters import ClipMotion, LocomotionParameters
from ..animal.motion.plan import LocomotionBody
from ..animal.skeleton import JOINT_NAMES, KEYPOINT_INDEX
from ..config.settings import Config
from ..config.spec import GenerationSpec
from ..geometry.rotations import euler_to_matrix, matrix_to_rotvec, rotvec_to_matrix
from ..rigs.retargeting.playback import build_playbacks
from ..scene.types import Animal
from .animations import sample_animation_motion
from .placement import repose_animal
from .random_streams import RandomStreams

_FACE_JOINTS = [i for i, name in enumerate(JOINT_NAMES) if name == "jaw" or "_ear_" in name]
_LANE_WIDTH = 0.8  # withers heights of the tallest animal


@dataclass(frozen=True)
class MovingAnimal:
    """An animal and its motion through a clip."""

    animal: Animal
    motion: ClipMotion

    def pose_at(self, frame: int) -> Animal:
        """Return the animal at ``frame``."""
        motion = self.motion
        animal = repose_animal(self.animal, motion.poses[frame], motion.translations[frame])
        return replace(animal, pose_kind=motion.gaits[frame])

    def compute_joints(self) -> np.ndarray:
        """Return the joint positions (T, J, 3) in world space."""
        rotations = rotvec_to_matrix(self.motion.poses)
        joints, _ = forward_kinematics(_compute_rest_joints(self.animal), rotations)
        return joints + self.motion.translations[:, None]


def _compute_rest_joints(animal: Animal) -> np.ndarray:
    return animal.model.apply_shape(animal.shape)[1][: len(JOINT_NAMES)]


def _compute_trunk_length(animal: Animal) -> float:
    return np.ptp(_compute_rest_joints(animal)[[0, KEYPOINT_INDEX["neck_base"]], 0])


def sample_locomotion_parameters(
    rng: np.random.Generator, config: Config, is_alone: bool
) -> LocomotionParameters:
    """Return a gait, an optional transition to an adjacent gait, and a path.

    Only an animal that ``is_alone`` and in a steady gait follows a curve or is on a treadmill.
    """
    settings = config.clip
    gaits = [name for name in (*STEADY_GAITS, "stand", "jump") if name in settings.gaits]
    steady_count = sum(name in STEADY_GAITS for name in gaits)
    first = int(rng.integers(len(gaits)))
    adjacent = [i for i in (first - 1, first + 1) if i >= 0 and max(i, first) < steady_count]
    second = rng.choice(adjacent) if adjacent and rng.random() < settings.change else first
    is_unconstrained = is_alone and first < steady_count
    is_treadmill = rng.random() < settings.treadmill and is_unconstrained
    is_turning = rng.random() < settings.turning and is_unconstrained and not is_treadmill
    return LocomotionParameters(
        gaits=(gaits[first], gaits[second]),
        transition_time=config.clip_frames / settings.frame_rate * rng.uniform(0.35, 0.65),
        right_lead=rng.random() < 0.5,
        stride_scale=rng.uniform(0.78, 1.08),
        frequency_scale=rng.uniform(0.88, 1.12),
        turn_rate=is_turning * rng.choice((-1, 1)) * rng.uniform(25, 70) / (1 + 0.25 * first),
        treadmill=is_treadmill,
    )


def _sample_motion(
    streams: RandomStreams, spec: GenerationSpec, animal: Animal, parameters: LocomotionParameters
) -> ClipMotion:
    """Return the motion of ``animal``: one of its rig's animations, or a simulated gait."""
    config, rng = spec.config, streams["motion"]
    lame_limb = str(streams["variants"].choice(config.clip.lame_limbs))
    min_diff = streams["variants"].uniform(*config.clip.limp) / 1000  # metres
    if min_diff and "trot" in parameters.gaits:
        parameters = replace(parameters, lame_limb=lame_limb, min_diff=min_diff)
    is_hoofed = animal.species in HOOFED_SPECIES
    body = LocomotionBody(animal.model, animal.shape, animal.withers_height, is_hoofed)
    timing, rig = (config.clip_frames, config.clip.frame_rate), spec.asset_pools[animal.name].rig
    if rig and (playbacks := build_playbacks(rig, config.animations)):
        playback = playbacks[rng.integers(len(playbacks))]
        return sample_animation_motion(rng, playback, body, parameters.treadmill, *timing)
    motion = simulate_locomotion(rng, body, parameters, *timing)
    motion.poses[:, _FACE_JOINTS] = animal.pose[_FACE_JOINTS]
    return motion


def _move_to_lane(motion: ClipMotion, animals: Sequence[Animal], lane: int) -> ClipMotion:
    """Offset the ``motion`` of ``animals[lane]`` sideways. Odd lanes run in the other direction."""
    is_oncoming, animal = lane % 2, animals[lane]
    rotation, poses = euler_to_matrix(180.0 * is_oncoming), motion.poses.copy()
    poses[:, 0] = matrix_to_rotvec(rotation @ rotvec_to_matrix(poses[:, 0]))
    width = _LANE_WIDTH * max(other.withers_height for other in animals)
    lateral_offset = width * ((lane + 1) // 2) * (-1) ** lane
    translations = motion.translations @ rotation.T + (0, lateral_offset, 0)
    if is_oncoming:
        # The root rotates about the rest pelvis, not about the origin.
        translations[:, :2] -= 2 * _compute_rest_joints(animal)[0, :2]
        # The trunks pass each other at the middle of the clip.
        translations[:, 0] += sum(map(_compute_trunk_length, (animals[0], animal))) / 2
    return replace(motion, poses=poses, translations=translations)


def sample_moving_animals(
    streams: RandomStreams,
    spec: GenerationSpec,
    animals: Sequence[Animal],
    first_parameters: LocomotionParameters,
) -> list[MovingAnimal]:
    """Return ``animals`` with motions in parallel lanes. The first uses ``first_parameters``."""
    moving_animals, parameters = [], first_parameters
    for lane, animal in enumerate(animals):
        if lane:
            parameters = sample_locomotion_parameters(streams["motion"], spec.config, False)
        motion = _sample_motion(streams, spec, animal, parameters)
        moving_animals.append(MovingAnimal(animal, _move_to_lane(motion, animals, lane)))
    return moving_animals
