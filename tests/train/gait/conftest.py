"""Pose sequences of generated motion, with ground-truth labels. Nothing is rendered."""

from dataclasses import replace

import numpy as np
import pytest

from pettrack_synth.animal.body import forward_kinematics
from pettrack_synth.config.spec import load_spec
from pettrack_synth.geometry.rotations import matrix_to_quaternion, rotvec_to_matrix
from pettrack_synth.labels.schema import label_clip
from pettrack_synth.sampling.clips import sample_clip
from pettrack_train.core.body_model import Skin
from pettrack_train.core.pose_sequence import AnimalPoses, Body, PoseSequence, VideoMetadata
from pettrack_train.core.world import World
from support.tracks import SKELETON, project_to_pixels

IMAGE_SIZE = (640, 360)


def _generate_sequence(
    gait, frame_count, species="horse", frame_rate=60, seed=0, azimuth=80, noise_std=0.0, **motion
):
    """Return a sequence with its ground-truth world, and the labels of its clip."""
    motion = {"gaits": [gait], "frame_rate": frame_rate, "turning": 0, "treadmill": 0} | motion
    config = {
        "animals": [species],
        "size": list(IMAGE_SIZE),
        "clip_frames": frame_count,
        "clip": motion,
        "camera": {"azimuth": azimuth, "elevation": 8},
        "coat": {"fur": 0},
    }
    clip = sample_clip(load_spec(None, None, seed, config), 0)
    animal, camera = clip.animal, clip.cameras[0].intrinsics
    extrinsics = np.array([view.world_to_camera for view in clip.cameras])
    camera_rotations, translations = extrinsics[:, :3, :3], extrinsics[:, None, :3, 3]
    points = clip.compute_keypoints() @ camera_rotations.swapaxes(1, 2) + translations
    vertices, rest = animal.model.apply_shape(animal.shape)
    local_rotations = rotvec_to_matrix(clip.motion.poses)
    rotations = forward_kinematics(rest[: local_rotations.shape[1]], local_rotations)[1]
    pixels = project_to_pixels(camera, points)
    pixels += np.random.default_rng(seed).normal(0, noise_std, pixels.shape)
    skin = Skin.from_dense_weights(vertices - rest[0], animal.model.faces, animal.model.weights)
    frames = np.arange(frame_count)
    poses = AnimalPoses(
        animal=0,
        frames=frames,
        bbox=np.hstack([pixels.min(axis=1), np.ptp(pixels, axis=1)]),
        keypoints_2d=pixels,
        confidence=np.ones(pixels.shape[:2]),
        keypoints_3d=points,
        rotations=matrix_to_quaternion(camera_rotations[:, None] @ rotations),
    )
    metadata = VideoMetadata("<b>é</b>.mp4", IMAGE_SIZE, float(frame_rate), ("withers_height",))
    sequence = PoseSequence.create(SKELETON, camera, frames / frame_rate, metadata)
    body = Body(species, animal.withers_height, rest - rest[0], skin)
    world = World(extrinsics, clip.motion.contacts[:, None], frames >= 0, np.zeros_like(frames))
    labels = label_clip(clip) | {"withers_height": body.withers_height, "clip": clip}
    return replace(sequence.with_animals([body], [poses]), world=world), labels


@pytest.fixture
def generate_sequence():
    return _generate_sequence
