"""Sample a clip's motion from one of a rig's own animations."""

import numpy as np

from ..animal.motion.foot_ik import TOE_JOINTS
from ..animal.motion.measures import measure_gait
from ..animal.motion.parameters import ClipMotion
from ..animal.motion.plan import LocomotionBody
from ..rigs.retargeting.playback import SUPPORT_JOINTS, Playback

_MIN_EVENT_RATE = 120  # poses per second from which touch-downs are timed


def sample_animation_motion(
    rng: np.random.Generator,
    playback: Playback,
    body: LocomotionBody,
    is_treadmill: bool,
    frame_count: int,
    frame_rate: float,
) -> ClipMotion:
    """Play ``playback`` on ``body`` at its original speed from a random time; measure the gait."""
    substeps = int(np.ceil(_MIN_EVENT_RATE / frame_rate))
    times = np.arange(frame_count * substeps) / (frame_rate * substeps)
    duration = frame_count / frame_rate
    start_time = rng.random() * max(playback.duration - (0 if playback.is_loop else duration), 0)
    mean_body = LocomotionBody(body.model, 0 * body.shape, body.height, body.hoofed)
    poses, root_path, contacts = playback.evaluate_frames(start_time + times)
    keypoints = body.model.compute_keypoints(body.shape, poses)
    # The sampled legs differ in length from the rig's, so put the lowest joint on the ground.
    contact_heights = np.full(len(body.joints), body.joints[TOE_JOINTS, 2].max())
    contact_heights[TOE_JOINTS] = body.joints[TOE_JOINTS, 2]
    translations = body.leg_length / mean_body.leg_length * root_path
    clearances = keypoints[:, SUPPORT_JOINTS, 2] - contact_heights[SUPPORT_JOINTS]
    translations[:, 2] -= clearances.min(1)
    keypoints += translations[:, None]
    gait_names = np.full(len(times), playback.name)
    measures = measure_gait(times, keypoints, contacts, gait_names, duration)
    translations[:, :2] -= translations[frame_count // 2 * substeps, :2]
    if is_treadmill:
        translations[:, :2] = 0
    return ClipMotion(
        poses=poses[::substeps].copy(),
        translations=translations[::substeps].copy(),
        gaits=(playback.name,) * frame_count,
        contacts=contacts[::substeps],
        stride_frequencies=np.full(frame_count, np.nan_to_num(1 / measures["stride_duration"])),
        touch_down_times=tuple(row[np.isfinite(row)] for row in measures["touch_down"]),
        measures=measures | {"lame_limb": ""},
    )
