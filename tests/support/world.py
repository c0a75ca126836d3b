"""Tracks of generated motion, with simulated network errors and background flow."""

from dataclasses import dataclass, replace
from functools import cache

import h5py
import numpy as np
from scipy.ndimage import gaussian_filter1d

from pettrack_synth.animal.body import forward_kinematics
from pettrack_synth.config.spec import load_spec
from pettrack_synth.geometry.rotations import rotvec_to_matrix
from pettrack_synth.sampling.clips import sample_clip
from pettrack_train.core.kinematics import Bones
from pettrack_train.core.pose_sequence import Body, PoseSequence, VideoMetadata
from pettrack_train.core.world import PAWS
from pettrack_train.io.track_file import write_track
from support.tracks import SKELETON, create_body, create_poses, project_to_pixels

RATE, SIZE = 30, (640, 360)
PAW_POINTS = [SKELETON.keypoint_names.index(name) for name in PAWS]


@dataclass(frozen=True)
class GroundTruthClip:
    """``points`` and ``rotations`` are in the world; ``travel`` is metres over ground or belt."""

    camera: np.ndarray
    world_to_camera: np.ndarray
    body: Body
    points: np.ndarray
    rotations: np.ndarray
    contacts: np.ndarray
    travel: float

    @property
    def points_camera(self):
        rotations = self.world_to_camera[:, :3, :3]
        return self.points @ rotations.swapaxes(1, 2) + self.world_to_camera[:, None, :3, 3]

    def __getitem__(self, frames):
        names = ("world_to_camera", "points", "rotations", "contacts")
        return replace(self, **{name: getattr(self, name)[frames] for name in names})


@cache
def generate_clip(animal, gait, camera, frames=60, azimuth=80, limp=0):
    """Return a clip's ground truth. ``camera`` is fixed, panning, following or treadmill."""
    options = {"gaits": [gait], "turning": 0, "frame_rate": RATE, "limp": limp}
    options |= {"treadmill": 1} if camera == "treadmill" else {"treadmill": 0, "cameras": [camera]}
    config = {"animals": [animal], "size": SIZE, "clip_frames": frames, "clip": options}
    config |= {"camera": {"azimuth": azimuth, "elevation": 10, "focal": 50}}
    clip = sample_clip(load_spec(None, None, 0, config | {"coat": {"fur": 0, "fringe": 0}}), 0)
    body, motion = create_body(animal, clip.animal), clip.motion
    _, rest = clip.animal.model.apply_shape(clip.animal.shape)
    _, rotations = forward_kinematics(rest[: len(SKELETON.parents)], rotvec_to_matrix(motion.poses))
    points = Bones(SKELETON, body.rest).compute_keypoints(rotations, motion.translations + rest[0])
    travel = np.linalg.norm(points[-1, 0, :2] - points[0, 0, :2])
    if camera == "treadmill":
        travel = motion.measures["speed"] * (frames - 1) / RATE
    extrinsics = np.array([view.world_to_camera for view in clip.cameras])
    return GroundTruthClip(
        clip.cameras[0].intrinsics, extrinsics, body, points, rotations, motion.contacts, travel
    )


def simulate_background_flow(clip):
    """Return the flow of a ground plane under a distant sky, with 10% outliers."""
    rng, extrinsics = np.random.default_rng(0), clip.world_to_camera
    starts = rng.uniform((0, 0), SIZE, (len(extrinsics) - 1, 80, 2))
    rays = np.dstack([starts, np.ones(starts.shape[:2])]) @ np.linalg.inv(clip.camera).T
    rays = rays @ extrinsics[:-1, :3, :3]
    origins = np.linalg.inv(extrinsics[:-1])[:, None, :3, 3]
    points = origins + rays * origins[..., 2:] / np.maximum(-rays[..., 2:], 1e-4)
    ends = points @ extrinsics[1:, :3, :3].swapaxes(1, 2) + extrinsics[1:, None, :3, 3]
    flow = project_to_pixels(clip.camera, ends) - starts + rng.normal(0, 0.03, starts.shape)
    flow[:, :8] += rng.normal(0, 3, flow[:, :8].shape)
    return np.concatenate([np.full((1, 80, 4), np.nan), np.dstack([starts, flow])]).astype("f2")


def write_noisy_track(path, *clips, background=True, shots=None, confidence=0.9, slowdown=1):
    """Write ``path/track.h5`` under the first clip's camera, with noisy depths and leg angles.

    Without ``background``, the file has neither flow nor shots, like one of version 0.1.0.
    """
    rng, frames, poses = np.random.default_rng(1), np.arange(len(clips[0].points)), []
    for animal, clip in enumerate(clips):
        rotations = clip.world_to_camera[:, None, :3, :3] @ clip.rotations
        noise = gaussian_filter1d(rng.normal(0, 0.05, (*rotations.shape[:2], 3)), 1.5, axis=0)
        noise[:, :7] = 0
        rotations = rotvec_to_matrix(noise) @ rotations
        depths = 1 + gaussian_filter1d(rng.normal(0, 0.02, (len(frames), 1)), 1.5, axis=0)
        root = depths * clip.points_camera[:, 0]
        points = Bones(SKELETON, clip.body.rest).compute_keypoints(rotations, root)
        poses.append(create_poses(animal, frames, clip.camera, points, rotations, confidence))
    metadata = VideoMetadata("a.mp4", SIZE, RATE, ("withers_height",))
    timestamps = slowdown * frames / RATE
    sequence = PoseSequence.create(SKELETON, clips[0].camera, timestamps, metadata, shots)
    sequence = sequence.with_animals([clip.body for clip in clips], poses)
    flow = simulate_background_flow(clips[0]) if background else None
    write_track(replace(sequence, background_flow=flow), path / "track.h5")
    if not background:
        with h5py.File(path / "track.h5", "r+", locking=False) as file:
            del file["shot"]
    return path
