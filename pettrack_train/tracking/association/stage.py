"""The first stage: one pass over a video that detects animals and associates them over time."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from pettrack_train.core.camera import create_camera
from pettrack_train.core.disk_array import DiskArray
from pettrack_train.core.estimates import EstimateStore
from pettrack_train.core.pose_sequence import DiscardedTrack, PoseSequence, VideoMetadata
from pettrack_train.core.progress import show_progress
from pettrack_train.core.threads import ThreadPool
from pettrack_train.io.thumbnails import THUMBNAIL_INTERVAL, create_thumbnail
from pettrack_train.io.video.capture_rate import read_capture_rate
from pettrack_train.io.video.reader import Video
from pettrack_train.pose.estimator import Estimator
from pettrack_train.tracking.association.associator import Associator
from pettrack_train.tracking.association.keyframes import KeyframeScheduler
from pettrack_train.tracking.association.selection import compute_peak_score, merge_tracks
from pettrack_train.tracking.config import TrackConfig
from pettrack_train.tracking.motion.fitting import stack_estimates
from pettrack_train.tracking.optical_flow import CORNER_COUNT, BackgroundFlow

_DECODE_QUEUE_FRAMES = 4
_NETWORK_QUEUE_FRAMES = 10


def detect_and_associate(
    video: Video, estimator: Estimator, config: TrackConfig, pool: ThreadPool
) -> PoseSequence:
    """Return a sequence with each track's ``estimates``, the shots and the background flow.

    Decoding, association and storage run concurrently on ``pool``. Seeded tracks come first, in
    the order of their numbers.
    """
    camera, thresholds = create_camera(video.size, config.focal), config.thresholds
    associator = Associator(estimator, camera, config, pool)
    seeds = [replace(seed, frame=seed.frame - video.first_frame) for seed in config.seeds]
    frames = pool.prefetch(video.frames(), _DECODE_QUEUE_FRAMES)
    results = KeyframeScheduler(associator, thresholds).associate_frames(frames, seeds)
    results = pool.prefetch(results, _NETWORK_QUEUE_FRAMES)
    timestamps, shots, thumbnails = [], [], []
    flow_estimator, flow = BackgroundFlow(), DiskArray((CORNER_COUNT, 4), np.float16)
    stores = defaultdict[int, EstimateStore](EstimateStore)
    for result in show_progress(results, "Tracking", video.frame_count):
        frame, estimates = result.frame, result.collect_estimates(thresholds.min_tracked_score)
        timestamps.append(frame.time)
        shots.append(result.shot)
        if frame.number % THUMBNAIL_INTERVAL == 0:
            thumbnails.append(create_thumbnail(frame.pixels))
        for track_id, estimate in estimates.items():
            row = stack_estimates([estimate], [frame.number], [frame.time], [result.shot])
            stores[track_id].append(row)
        boxes = [estimate.box for estimate in estimates.values()]
        flow.append(flow_estimator.step(frame.pixels, boxes)[None])

    min_length = min(thresholds.min_track_duration * float(video.rate), len(timestamps) / 2)
    lowest_score, frames_per_second = estimator.model.preset.lowest_score, math.ceil(video.rate)
    track_ids = [track_id for _, track_id in sorted(associator.seeded_tracks.items())]
    tracks = merge_tracks(stores, associator.get_appearances(), track_ids, thresholds.coat_gate)
    discarded_tracks = []
    for track_id in sorted(tracks.keys() - set(track_ids)):
        store = tracks[track_id]
        mean_margin = np.mean(store.scores) - lowest_score
        peak_margin = compute_peak_score(store, frames_per_second) - lowest_score
        rejections = {
            "too_short": len(store) < min_length,
            "low_score": mean_margin < thresholds.min_mean_score_margin
            and peak_margin < thresholds.min_peak_score_margin,
            "animal_limit": len(track_ids) >= config.max_animals,
        }
        if reason := next(filter(rejections.get, rejections), None):
            discarded_tracks.append(_describe_discarded_track(store, video.first_frame, reason))
        else:
            track_ids.append(track_id)
    metadata = _create_metadata(video, config)
    return replace(
        PoseSequence.create(estimator.model.skeleton, camera, timestamps, metadata, shots),
        thumbnails=np.array(thumbnails),
        background_flow=flow,
        estimates=tuple(tracks[track_id] for track_id in track_ids),
        discarded_tracks=tuple(discarded_tracks),
    )


def _describe_discarded_track(
    store: EstimateStore, first_frame: int, reason: str
) -> DiscardedTrack:
    first, last = first_frame + store.frames[0], first_frame + store.frames[-1]
    return DiscardedTrack(first, last, len(store), round(float(np.mean(store.scores)), 3), reason)


def _create_metadata(video: Video, config: TrackConfig) -> VideoMetadata:
    """Describe ``video`` after it has been decoded, when any damage is known."""
    is_assumed = {
        "focal": config.focal is None,
        "withers_height": True,  # until ``apply_withers_heights``
        "frame_rate": video.rate_assumed,
    }
    # HDF5 strings must be valid UTF-8, unlike file names.
    return VideoMetadata(
        video_name=video.path.name.encode(errors="replace").decode(),
        image_size=video.size,
        frame_rate=float(video.rate),
        assumed=tuple(name for name, value in is_assumed.items() if value),
        is_complete=video.stopped is None,
        capture_rate=config.capture_rate or read_capture_rate(video),
        keypoint_set=config.keypoints,
        space=config.space,
        is_retimed=video.is_retimed,
        first_frame=video.first_frame,
        is_partial=video.is_slice,
        video_path=str(video.path.absolute()),
    )
