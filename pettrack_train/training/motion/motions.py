"""Generated motion clips, which have audio but no images, and the augmentation of their windows."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from pettrack_train import synth
from pettrack_train.core.interpolation import interpolate_linear
from pettrack_train.core.progress import show_progress
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.core.threads import count_available_cores
from pettrack_train.errors import PetTrackError
from pettrack_train.gait.onsets import detect_onsets
from pettrack_train.models.motion_inputs import FRAME_RATE, WINDOW_FRAMES, compute_onset_features

_CLIP_FRAME_RATE, _CLIP_FRAMES = 50, 170
_CLIP_TIMES = np.arange(_CLIP_FRAMES) / _CLIP_FRAME_RATE
_CLIPS_PER_FILE = 100
_GENERATOR_SEED = 100  # the same for every run, and distinct from common dataset seeds
_GENERATOR_CONFIG = {
    "clip_frames": _CLIP_FRAMES,
    "clip": {
        "frame_rate": _CLIP_FRAME_RATE,
        "gaits": ["stand", "walk", "pace", "trot", "canter", "gallop", "jump"],
        "change": 0.35,
    },
    "coat": {"fringe": 0},
    "shape": {"cross_species": 0},
    "occluders": {"share": 0},
}
_POSE_NOISE_STD = np.array([0.025, 0.055, 0.025])  # radians about the forward, lateral and up axes
_POSE_NOISE_FACTORS = {"neck_base": 3.0, "tail_1": 4.0}  # for the subtrees of these joints
_LIMB_ROOTS = ("left_scapula", "right_scapula", "left_hip", "right_hip")
_SWING_STD = 0.08  # radians added to the flexion of a limb's joints over the stride
_TIMING_STD = 0.035  # seconds by which the forelimbs lead the hind limbs
_ONSET_TOLERANCE = 0.025  # seconds between an onset and its touch-down
_WORLD_TO_LEVEL_CAMERA = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])  # looks along world x


def generate_motions(directory: Path, animal: str, clip_count: int) -> None:
    """Run the generator for the missing files of ``clip_count`` clips, and for ``body.npz``."""

    def generate_file(start: int) -> None:
        request = {
            "config": _GENERATOR_CONFIG | {"animals": [animal]},
            "seed": _GENERATOR_SEED,
            "numbers": [start, min(start + _CLIPS_PER_FILE, clip_count)],
            "folder": str(directory),
        }
        command = synth.build_script_command("--as-motions", json.dumps(request))
        if subprocess.call(command, env=os.environ | {"OMP_NUM_THREADS": "1"}):
            raise PetTrackError("generating the motions failed; the cause is printed above")

    starts = [
        start
        for start in range(0, clip_count, _CLIPS_PER_FILE)
        if not (directory / f"motions-{start:06d}.npz").exists()
    ]
    with ThreadPoolExecutor(count_available_cores()) as pool:
        list(show_progress(pool.map(generate_file, starts), "Generating motions", len(starts)))


@dataclass(frozen=True)
class _MotionClip:
    """T = ``_CLIP_FRAMES`` frames of one horse.

    Attributes:
        shape: (S,).
        pose: (T, J, 3) rotation vectors, with the root's in world space.
        phases: (T, 4, 2) the stride phase of each limb.
        onsets: (N,) the detected audio onsets, in seconds on the motion's clock.
        is_forelimb: (N,) whether each onset belongs to a forelimb.
    """

    shape: np.ndarray
    pose: np.ndarray
    phases: np.ndarray
    onsets: np.ndarray
    is_forelimb: np.ndarray


class MotionDataset:
    """The clips that :func:`generate_motions` wrote to ``directory``."""

    def __init__(self, directory: Path, skeleton: Skeleton) -> None:
        self._clips = []
        for path in show_progress(sorted(directory.glob("motions-*.npz")), "Detecting onsets"):
            with np.load(path) as file:
                columns = [
                    file[key] for key in ("shape", "pose", "touch_down", "sound", "sound_delay")
                ]
            for shape, pose, touch_downs, waveform, delay in zip(*columns, strict=True):
                onsets = detect_onsets(waveform / 2**15) - delay
                forelimb_offsets = np.abs(touch_downs[:2].reshape(-1, 1) - onsets)
                is_forelimb = (forelimb_offsets < _ONSET_TOLERANCE).any(axis=0)
                self._clips.append(
                    _MotionClip(shape, pose, _compute_phases(touch_downs), onsets, is_forelimb)
                )
        joint_count, factors = len(skeleton.joint_names), np.ones(len(skeleton.keypoint_names))
        for name, factor in _POSE_NOISE_FACTORS.items():
            factors[skeleton.get_subtree(name)] = factor
        self._pose_noise_std = factors[1:joint_count, None] * _POSE_NOISE_STD
        self._limb_joints = [
            [index for index in skeleton.get_subtree(root) if index < joint_count]
            for root in _LIMB_ROOTS
        ]

    def sample_window(
        self, rng: np.random.Generator, audio_probability: float
    ) -> dict[str, np.ndarray]:
        """Sample T = ``WINDOW_FRAMES`` frames with a random tempo, style and viewpoint.

        Returns:
            The network's targets ``shape``, ``pose``, ``orientation`` (in the camera's axes) and
            ``phases``, and its inputs ``beats`` and ``present``.
        """
        clip, clip_times = self._clips[rng.integers(len(self._clips))], _sample_time_warp(rng)
        strength = max(rng.uniform(-0.5, 1.5), 0)
        forelimb_lead = strength * rng.normal(0, _TIMING_STD)
        pose, phases = self._resample_motion(rng, clip, clip_times, forelimb_lead, strength)
        onsets = clip.onsets - forelimb_lead * clip.is_forelimb
        if rng.random() < 0.1:  # a second horse is audible
            distractors = self._clips[rng.integers(len(self._clips))].onsets
            onsets = np.r_[onsets, distractors[rng.random(len(distractors)) < rng.random()]]
        timestamps = np.arange(WINDOW_FRAMES) / FRAME_RATE
        onsets = np.sort(onsets[(onsets > clip_times[0]) & (onsets < clip_times[-1])])
        onsets = np.interp(onsets, clip_times, timestamps) + rng.normal(0, 0.005)
        frame_count = rng.integers(4, WINDOW_FRAMES) if rng.random() < 0.15 else WINDOW_FRAMES
        return {
            "shape": clip.shape + rng.normal(0, 0.03, len(clip.shape)),
            "pose": self._perturb_pose(rng, pose[:, 1:], strength),
            "orientation": _sample_camera_orientation(
                rng, Rotation.from_rotvec(pose[:, 0]).as_matrix()
            ),
            "phases": phases,
            "beats": compute_onset_features(
                timestamps, onsets if rng.random() < audio_probability else None
            ),
            "present": np.arange(WINDOW_FRAMES) < frame_count,
        }

    def _resample_motion(
        self,
        rng: np.random.Generator,
        clip: _MotionClip,
        clip_times: np.ndarray,
        forelimb_lead: float,
        strength: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the pose and phases at ``clip_times``, with a random swing for each limb pair."""
        source_pose, source_phases = clip.pose.astype(np.float32), clip.phases.astype(np.float32)
        pose = interpolate_linear(source_pose, _CLIP_TIMES, clip_times)
        phases = np.empty((WINDOW_FRAMES, 4, 2))
        for limbs, lead in (((0, 1), forelimb_lead), ((2, 3), 0)):
            time_coefficients = strength * rng.normal(0, _TIMING_STD / 2, 3)
            angle_coefficients = strength * rng.normal(
                0, _SWING_STD, (3, len(self._limb_joints[limbs[0]]))
            )
            for limb in limbs:
                phases[:, limb] = interpolate_linear(
                    source_phases[:, limb], _CLIP_TIMES, clip_times + lead
                )
                # These harmonics are 0 at touch-down, which therefore keeps its time and pose.
                cos, sin = phases[:, limb].T
                harmonics = np.column_stack([sin, sin * cos, (np.hypot(sin, cos) - cos) / 2])
                joints, limb_times = (
                    self._limb_joints[limb],
                    clip_times + lead + harmonics @ time_coefficients,
                )
                pose[:, joints] = interpolate_linear(
                    source_pose[:, joints], _CLIP_TIMES, limb_times
                )
                pose[:, joints, 1] += harmonics @ angle_coefficients
        return pose, phases

    def _perturb_pose(
        self, rng: np.random.Generator, pose: np.ndarray, strength: float
    ) -> np.ndarray:
        """Randomize each joint's mean, amplitude and drift, so the gait alone cannot predict it."""
        mean = pose.mean(axis=0)
        amplitudes = rng.lognormal(0, 0.14 * strength, (len(mean), 1))
        noise = rng.normal(size=mean.shape) + 0.6 * _sample_smooth_noise(
            rng, mean.shape, rng.uniform(0.3, 2)
        )
        return mean + amplitudes * (pose - mean) + strength * self._pose_noise_std * noise


def _compute_phases(touch_downs: np.ndarray) -> np.ndarray:
    """Convert NaN-padded ``touch_downs`` (4, N) to (T, 4, 2) phases; 0 without a stride."""
    phases = np.zeros((_CLIP_FRAMES, len(touch_downs), 2), np.float16)
    for limb, padded_times in enumerate(touch_downs):
        if len(times := padded_times[np.isfinite(padded_times)]) > 1:
            # Extrapolate by two strides at each end.
            stride_indices = np.r_[-2, np.arange(len(times)), len(times) + 1]
            times = np.r_[3 * times[0] - 2 * times[1], times, 3 * times[-1] - 2 * times[-2]]
            angles = 2 * np.pi * np.interp(_CLIP_TIMES, times, stride_indices)
            phases[:, limb] = np.column_stack([np.cos(angles), np.sin(angles)])
    return phases


def _sample_smooth_noise(
    rng: np.random.Generator, shape: tuple[int, ...], bandwidth_hertz: float
) -> np.ndarray:
    """Sample (WINDOW_FRAMES, *shape) piecewise linear noise with a variance of about 1."""
    knots = np.linspace(0, WINDOW_FRAMES, 2 + int(2 * bandwidth_hertz * WINDOW_FRAMES / FRAME_RATE))
    return interpolate_linear(
        1.2 * rng.normal(size=(len(knots), *shape)), knots, np.arange(WINDOW_FRAMES)
    )


def _sample_time_warp(rng: np.random.Generator) -> np.ndarray:
    """Sample the clip time in seconds of each frame of a window. 10% are slow motion."""
    speed = rng.uniform(0.2, 0.7) if rng.random() < 0.1 else rng.uniform(0.7, 1.17)
    intervals = (
        speed / FRAME_RATE * np.exp(rng.uniform(0, 0.1) * _sample_smooth_noise(rng, (), 0.8))
    )
    times = np.cumsum(intervals) - intervals[0]
    times *= min(1, _CLIP_TIMES[-1] / times[-1])
    return times + rng.random() * (_CLIP_TIMES[-1] - times[-1])


def _sample_camera_orientation(
    rng: np.random.Generator, world_orientation: np.ndarray
) -> np.ndarray:
    """Express ``world_orientation`` (T, 3, 3) in a random, drifting camera.

    Side views are the most probable. The horse faces right, or is seen nearly end-on.
    """
    side_azimuth = rng.choice((-90, 90)) + rng.normal(0, 22)
    azimuth = side_azimuth if rng.random() < 0.45 else rng.uniform(0, 360)
    pan = np.linspace(-1, 1, WINDOW_FRAMES) * rng.normal(0, 12)
    elevation = rng.uniform(30, 70) if rng.random() < 0.05 else rng.triangular(-12, 3, 35)
    angles = np.array([azimuth, -elevation, rng.normal(0, 5)]) + 1.5 * _sample_smooth_noise(
        rng, (3,), 0.5
    )
    angles[:, 0] += pan
    view = _WORLD_TO_LEVEL_CAMERA @ Rotation.from_euler("zyx", angles, degrees=True).as_matrix()
    faces_left = (view @ world_orientation)[:, 0, 0].mean() < rng.uniform(-0.2, 0)
    return (view * (-1, -1, 1) if faces_left else view) @ world_orientation
