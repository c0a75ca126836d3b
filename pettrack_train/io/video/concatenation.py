"""Make timestamps continuous across concatenated recordings, each of which has its own clock."""

import math
from fractions import Fraction
from itertools import pairwise

import numpy as np

from pettrack_train.io.video.container import PacketInfo

# A larger discontinuity starts another recording.
_MAX_BACKWARD_JUMP_SECONDS = 0.1
MAX_FORWARD_JUMP_SECONDS = 10.0


def _split_recordings(
    packets: list[PacketInfo], ticks: np.ndarray, time_base: Fraction, split_forward_jumps: bool
) -> list[slice]:
    """Split a stream's packets at each timestamp discontinuity."""
    max_backward = _MAX_BACKWARD_JUMP_SECONDS / float(time_base)
    max_forward = MAX_FORWARD_JUMP_SECONDS / float(time_base) if split_forward_jumps else math.inf
    starts = [0]
    max_tick = previous_dts = math.nan
    for index, (packet, tick) in enumerate(zip(packets, ticks.tolist(), strict=True)):
        dts = math.nan if packet.dts is None else packet.dts
        # Only a keyframe is certain to be displayed after everything that was decoded before it.
        jumps_backward = dts < previous_dts - max_backward or (
            packet.is_keyframe and tick < max_tick - max_backward
        )
        if jumps_backward or tick > max_tick + packet.duration + max_forward:
            starts.append(index)
            max_tick = tick
        max_tick = tick if tick > max_tick or math.isnan(max_tick) else max_tick
        previous_dts = dts
    return [slice(start, stop) for start, stop in pairwise([*starts, len(packets)])]


def compute_video_offsets(
    packets: list[PacketInfo], ticks: np.ndarray, time_base: Fraction, split_forward_jumps: bool
) -> np.ndarray:
    """Return (N,) offsets in ticks that start each recording one frame after the previous one.

    Args:
        packets: The N packets of the video stream.
        ticks: (N,) packet times, NaN where unknown.
        time_base: Seconds per tick.
        split_forward_jumps: Whether a long forward jump starts a recording, or is a pause.
    """
    offsets = np.zeros(len(ticks))
    end_tick = None
    for recording in _split_recordings(packets, ticks, time_base, split_forward_jumps):
        times = np.unique(ticks[recording][np.isfinite(ticks[recording])])
        if len(times):
            offsets[recording] = offset = 0 if end_tick is None else end_tick - times[0]
            interval = (
                np.median(np.diff(times)) if len(times) > 1 else packets[recording.start].duration
            )
            end_tick = offset + times[-1] + max(round(interval), 1)
    return offsets


def compute_audio_offsets(
    packets: list[PacketInfo],
    time_base: Fraction,
    video_packets: list[PacketInfo],
    video_offsets: np.ndarray,
) -> np.ndarray:
    """Return, for each audio packet, the offset of the video that its recording interleaves."""
    ticks = np.array([packet.pts for packet in packets], float)
    video_indices = np.array([packet.demux_index for packet in video_packets])
    offsets = np.zeros(len(packets))
    for recording in _split_recordings(packets, ticks, time_base, split_forward_jumps=True):
        center_index = packets[(recording.start + recording.stop) // 2].demux_index
        offsets[recording] = video_offsets[max(video_indices.searchsorted(center_index) - 1, 0)]
    return offsets
