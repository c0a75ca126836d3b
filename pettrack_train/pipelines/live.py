"""``pettrack live``: the tracking pipeline with causal stages, on frames as they arrive."""

import time
from collections import defaultdict
from collections.abc import Generator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from pettrack_train.core.camera import create_camera
from pettrack_train.core.paths import StrPath
from pettrack_train.core.threads import limit_blas_threads
from pettrack_train.io.streams.latest_frame import LatestFrameReader
from pettrack_train.io.streams.source import LiveSource
from pettrack_train.tracking.config import TrackConfig
from pettrack_train.tracking.live.filtering import PoseFilter
from pettrack_train.tracking.live.result import LatencyStatistics, LiveFrame
from pettrack_train.tracking.tracker import Tracker, load_tracker


class LiveSession:
    """An iterator of :class:`LiveFrame`, and a context manager that closes the source.

    The source opens when the first frame is requested. From then until the session ends, BLAS
    uses one thread, so that its threads do not compete with the network's.

    Attributes:
        source: The camera, stream or file.
        skeleton: The keypoints of the poses.
        latency: The statistics of the frames so far.
    """

    def __init__(self, source: LiveSource, tracker: Tracker, config: TrackConfig) -> None:
        self.source = source
        self.skeleton = tracker.skeleton
        self.latency = LatencyStatistics()
        self._frames = _track_frames(source, tracker, config)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> LiveFrame:
        frame = next(self._frames)
        self.latency.add_frame(frame)
        return frame

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the source."""
        self._frames.close()


def _track_frames(
    source: LiveSource, tracker: Tracker, config: TrackConfig
) -> Generator[LiveFrame]:
    """Pass the latest frame through association and the causal motion stage, repeatedly."""
    previous_number = -1
    with limit_blas_threads(), closing(LatestFrameReader(source)) as reader:
        for frame_index, (received, pixels) in enumerate(reader.iterate_frames()):
            if frame_index == 0:
                camera = create_camera(received.display.size, config.focal)
                associator = tracker.create_live_associator(camera, config)
                create_filter = partial(
                    PoseFilter, tracker.estimator.model, camera, config.withers_height
                )
                filters = defaultdict[int, PoseFilter](create_filter)
            estimates = associator.step(pixels, received.time)
            poses = {
                track_id + 1: filters[track_id].update(
                    estimate, frame_index, received.time, associator.shot
                )
                for track_id, estimate in sorted(estimates.items())
            }
            yield LiveFrame(
                number=received.number,
                time=received.time,
                dropped=received.number - previous_number - 1,
                latency=time.perf_counter() - received.arrival_time,
                animals=poses,
                pixels=pixels,
            )
            previous_number = received.number


def _warm_up_network(tracker: Tracker) -> None:
    """Run the network once, because frames would be dropped during its slow first call."""
    side = tracker.estimator.size
    image, box = np.zeros((side, side, 3), np.uint8), np.array([0.0, 0, side, side])
    tracker.estimator.estimate_poses(image, [box], create_camera((side, side)))


def live(
    source: StrPath | int,
    *,
    model: Tracker | StrPath | None = None,
    animals: int | None = None,
    focal: float | None = None,
    withers_height: float | None = None,
    timeout: float = 10.0,
    device: str = "auto",
    backbone: StrPath | None = None,
    runtime: str = "auto",
) -> LiveSession:
    """Track a source in real time. Each iteration of the result processes the latest frame.

    Args:
        source: A camera index, a stream URL, or a video file, which plays at its frame rate.
        model: As for :func:`track`, but the default is ``live``.
        timeout: The seconds for which a camera or stream may send no frame.

    The other arguments are those of :func:`track`.

    Raises:
        PetTrackError: For invalid input; and from the iterator, if the source fails or stalls.

    Example::

        with live(0, animals=1) as frames:
            for frame in frames:
                print(frame.time, [pose.keypoints_3d[0] for pose in frame.animals.values()])
    """
    config = TrackConfig(
        animals=animals,
        focal=focal,
        withers_height=withers_height,
        device=device,
        backbone=None if backbone is None else Path(backbone),
        runtime=runtime,
    )
    live_source = LiveSource(source, timeout)
    tracker = load_tracker(model, config, default="live")
    _warm_up_network(tracker)
    return LiveSession(live_source, tracker, config)
