"""Ground-truth motion from the generator, as arrays and as a track file. Needs no torch."""

import numpy as np

from pettrack_synth.animal import skeleton as rig
from pettrack_synth.config.spec import load_spec
from pettrack_synth.sampling.clips import sample_clip
from pettrack_train.core.body_model import Skin
from pettrack_train.core.kinematics import matrices_to_quaternions
from pettrack_train.core.pose_sequence import AnimalPoses, Body, PoseSequence, VideoMetadata
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.io.track_file import write_track

SKELETON = Skeleton(
    rig.JOINT_NAMES, rig.PARENTS, rig.KEYPOINT_NAMES, rig.KEYPOINT_PARENTS, rig.FLIP_INDEX
)


def create_body(species, animal):
    """Return the ``Body`` of one of the generator's animals."""
    vertices, rest = animal.model.apply_shape(animal.shape)
    skin = Skin.from_dense_weights(vertices - rest[0], animal.model.faces, animal.model.weights)
    return Body(species, animal.withers_height, rest - rest[0], skin)


def generate_motion(frames, animal="dog", gait="walk", seed=0, **clip_options):
    """Return a side view's intrinsics, the body, and camera-space keypoints and rotations."""
    clip = {"gaits": [gait], "turning": 0, "treadmill": 0} | clip_options
    config = {"animals": [animal], "size": [320, 240], "clip_frames": frames, "clip": clip}
    config |= {"camera": {"azimuth": 80, "elevation": 8}, "coat": {"fur": 0, "fringe": 1}}
    sampled = sample_clip(load_spec(None, None, seed, config), 0)
    scenes = [sampled.build_scene(frame) for frame in range(frames)]
    points = [scene.camera.to_camera_space(scene.animals[0].body.keypoints) for scene in scenes]
    rotations = [
        scene.camera.world_to_camera[:3, :3] @ scene.animals[0].body.rotations for scene in scenes
    ]
    body = create_body(animal, scenes[0].animals[0])
    return scenes[0].camera.intrinsics, body, np.array(points), np.array(rotations)


def project_to_pixels(camera, points):
    return points @ camera[:2].T / points[..., 2:]


def create_poses(animal, frames, camera, points, rotations, confidence=1.0):
    """Return ``AnimalPoses`` for camera-space ``points`` and rotation matrices."""
    pixels = project_to_pixels(camera, points)
    return AnimalPoses(
        animal=animal,
        frames=frames,
        bbox=np.hstack([pixels.min(axis=1), np.ptp(pixels, axis=1)]),
        keypoints_2d=pixels,
        confidence=np.full(points.shape[:2], confidence),
        keypoints_3d=points,
        rotations=matrices_to_quaternions(rotations),
    )


def write_ground_truth_track(path, frames=8, absent=(), times=None, **options):
    """Write a track without errors or a world, and return its joints (T, J, 3)."""
    camera, body, points, rotations = generate_motion(frames, **options)
    timestamps = np.arange(frames) / 25 if times is None else times
    metadata = VideoMetadata("grey.mp4", (320, 240), 25.0)
    rows = np.setdiff1d(np.arange(frames), absent).astype(int)
    poses = create_poses(0, rows, camera, points[rows], rotations[rows])
    sequence = PoseSequence.create(SKELETON, camera, timestamps, metadata)
    write_track(sequence.with_animals([body], [poses]), path)
    return points[:, : len(rig.JOINT_NAMES)]
