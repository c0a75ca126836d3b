"""The result of ``live`` for one frame, and its latency statistics."""

import json
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pettrack_train.pose.types import Pose

_DECIMALS = {"bbox": 2, "keypoints_2d": 2, "confidence": 3, "keypoints_3d": 4, "rotations": 4}


@dataclass(frozen=True)
class LiveFrame:
    """One tracked frame.

    Attributes:
        number: The index among all frames of the source, from 0.
        time: Seconds since the source's first frame.
        dropped: The number of frames that were skipped since the previous result.
        latency: Seconds from the arrival of the frame to its poses.
        animals: The poses by track id, from 1.
        pixels: (H, W, 3) uint8 RGB.
    """

    number: int
    time: float
    dropped: int
    latency: float
    animals: dict[int, Pose]
    pixels: np.ndarray = field(repr=False)

    def to_json(self, keypoint_names: Sequence[str] = ()) -> str:
        """Return the frame as one line of JSON, which includes any ``keypoint_names``."""
        values = {
            "frame": self.number,
            "time": round(self.time, 4),
            "dropped": self.dropped,
            "latency": round(self.latency, 4),
            "size": self.pixels.shape[1::-1],
            "animals": [_serialize_pose(track_id, pose) for track_id, pose in self.animals.items()],
            **({"keypoint_names": keypoint_names} if keypoint_names else {}),
        }
        return json.dumps(values, separators=(",", ":"), allow_nan=False)


def _serialize_pose(track_id: int, pose: Pose) -> dict[str, Any]:
    return {
        "id": track_id,
        "species": pose.species,
        "score": round(pose.score, 3),
        "withers_height": round(pose.withers_height, 3),
        **{
            name: getattr(pose, name).round(decimals).tolist()
            for name, decimals in _DECIMALS.items()
        },
    }


class LatencyStatistics:
    """The latency from frame to pose over all frames so far, and the ``dropped`` frame count."""

    def __init__(self) -> None:
        self._seconds = array("f")
        self.dropped = 0

    def add_frame(self, frame: LiveFrame) -> None:
        """Include ``frame`` in the statistics."""
        self._seconds.append(frame.latency)
        self.dropped += frame.dropped

    @property
    def frames(self) -> int:
        """The number of tracked frames."""
        return len(self._seconds)

    @property
    def median(self) -> float:
        """The median in seconds; NaN before the first frame."""
        return float(np.median(self._seconds.tolist() or np.nan))

    @property
    def p99(self) -> float:
        """The 99th percentile in seconds; NaN before the first frame."""
        return float(np.percentile(self._seconds.tolist() or np.nan, 99))
