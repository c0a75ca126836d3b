"""Keyframes, searches, seeds and threading, with coloured blocks and a mock estimator."""

import threading
import time
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from pettrack_train.core import crops
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.core.threads import ThreadPool
from pettrack_train.errors import PetTrackError
from pettrack_train.io.video.reader import VideoFrame
from pettrack_train.pose.detections import Detections
from pettrack_train.pose.estimator import Estimate
from pettrack_train.tracking.association.associator import Associator
from pettrack_train.tracking.association.stage import detect_and_associate
from pettrack_train.tracking.config import TrackConfig
from pettrack_train.tracking.seeds import Seed, validate_seeds

IMAGE_SIZE, BLOCK_SIZE, FRAME_RATE = (320, 120), (40, 30), 30
RED, GREEN, FAINT = (250, 0, 0), (0, 250, 0), (0, 200, 250)
DARK_RED = (170, 0, 0)
SCORES = {RED: 0.9, DARK_RED: 0.9, GREEN: 0.9, FAINT: 0.3}
UNIT_KEYPOINTS = np.array([[0, 0], [1, 0], [0, 1], [1, 1], [0.5, 0.5]])
# A block's left edge in each frame.
STEADY_PATH = list(range(20, 140, 2))
REVERSING_PATH = [*range(20, 60, 2), *range(60, 160, 4), *range(156, 96, -4)]


class MockEstimator:
    """Finds coloured blocks. Like the network, it sees only a small margin around a box."""

    def __init__(self, max_delay=0.0):
        skeleton = Skeleton(("a",), (-1,), tuple("abcde"), (-1, 0, 0, 0, 0), tuple(range(5)))
        self.model = SimpleNamespace(skeleton=skeleton, preset=SimpleNamespace(lowest_score=0.5))
        self.searched_regions = []
        self._max_delay = max_delay

    def detect_boxes(self, image, region, padding=1.0):
        self.searched_regions.append(region)
        region = region + (padding - 1) * BLOCK_SIZE[0] * np.array([-1, -1, 1, 1])
        boxes = [box for _, color, box in self._iter_blocks(image, region) if color != FAINT]
        return Detections(np.reshape(boxes, (-1, 4)), np.ones(len(boxes)))

    def estimate_poses(self, image, boxes, camera, mirror=None):
        return [self._estimate_box(image, box) for box in boxes]

    def estimate_requests(self, requests, camera):
        time.sleep(self._max_delay * np.random.default_rng().random())
        return [self._estimate_box(request.image, request.box) for request in requests]

    def _iter_blocks(self, image, region):
        left, top, right, bottom = region.clip(0).astype(int)
        for color in SCORES:
            y, x = np.nonzero((image[top : bottom + 1, left : right + 1] == color).all(axis=2))
            if len(x) > 20:
                pixels = np.column_stack([x + left, y + top])
                yield len(x), color, crops.compute_bounding_box(pixels, 0.5)

    def _estimate_box(self, image, box):
        blocks = self._iter_blocks(image, box + np.array([-4, -4, 4, 4]))
        _, color, bounds = max(blocks, key=lambda block: block[0], default=(0, (0, 0, 0), box))
        score = SCORES.get(color, 0.0)
        values = {
            "box": box,
            "score": score,
            "points": bounds[:2] + UNIT_KEYPOINTS * (bounds[2:] - bounds[:2]),
            "confidence": np.full(len(UNIT_KEYPOINTS), score),
            "species": np.ones(1),
            "colours": np.tile(np.float64(color), (len(UNIT_KEYPOINTS), 1)),
            "detections": Detections(np.zeros((0, 4)), np.zeros(0)),
        }
        return Estimate(**dict.fromkeys(Estimate.__dataclass_fields__, 0) | values)


def track_blocks(paths, *, estimator=None, threads=1, lost_frames=(), **options):
    """Return each track's left edge by frame. ``paths`` has the blocks' edges by colour."""

    def iter_frames():
        for index, lefts in enumerate(zip(*paths.values(), strict=True)):
            image = np.full((*IMAGE_SIZE[::-1], 3), 90, np.uint8)
            for row, (color, left) in enumerate(zip(paths, lefts, strict=True)):
                if left is not None:
                    image[10 + 60 * row :, left:][: BLOCK_SIZE[1], : BLOCK_SIZE[0]] = color
            timestamp = Fraction(index, FRAME_RATE)
            yield VideoFrame(index, float(timestamp), timestamp, image, index in lost_frames)

    video = SimpleNamespace(
        path=Path("a.mp4"),
        size=IMAGE_SIZE,
        frames=iter_frames,
        rate=FRAME_RATE,
        first_frame=0,
        metadata={},
        **dict.fromkeys(("frame_count", "rate_assumed", "stopped", "is_retimed", "is_slice")),
    )
    with ThreadPool(threads) as pool:
        config = TrackConfig(**options)
        sequence = detect_and_associate(video, estimator or MockEstimator(), config, pool)
    return [
        dict(zip(track.frames.tolist(), track.keypoints_2d[:, 0, 0] + 0.5, strict=True))
        for track in (store[:] for store in sequence.estimates)
    ]


@pytest.mark.parametrize(
    "path", [STEADY_PATH, [*STEADY_PATH[:25], *[None] * 35], [50] * 80 + [51] * 10]
)
def test_animal_is_tracked_in_every_visible_frame(path):
    expected = {frame: left for frame, left in enumerate(path) if left is not None}
    assert track_blocks({RED: path}) == [expected]


def test_animal_that_reverses_between_keyframes_is_kept():
    (track,) = track_blocks({RED: REVERSING_PATH})
    assert list(track) == list(range(len(REVERSING_PATH)))
    assert np.abs(np.subtract(list(track.values()), REVERSING_PATH)).max() <= 4


def test_result_is_independent_of_thread_count_and_timing():
    paths = {RED: REVERSING_PATH, GREEN: STEADY_PATH[::-1]}
    expected = track_blocks(paths)
    assert len(expected) == 2
    for max_delay, threads in ((0, 2), (0.003, 3)):
        assert track_blocks(paths, estimator=MockEstimator(max_delay), threads=threads) == expected


def test_animal_that_enters_empty_scene_is_found_promptly():
    (track,) = track_blocks({RED: [None] * 80 + [50] * 20}, animals=1)
    assert 80 <= min(track) <= 88


def test_thresholds_are_taken_from_config():
    paths = {RED: [*STEADY_PATH[:25], *[None] * 35]}
    assert len(track_blocks(paths)) == 1
    assert track_blocks(paths, thresholds={"min_track_duration": 1.0}) == []


def test_live_mode_searches_one_region_per_frame_and_all_tiles_after_cut():
    estimator, image = MockEstimator(), np.full((*IMAGE_SIZE[::-1], 3), 90, np.uint8)
    associator, counts = Associator(estimator, np.eye(3), TrackConfig(), is_live=True), []
    for frame in range(4):
        associator.step(image, frame / 1000)
        counts.append(len(estimator.searched_regions))
    lefts, _, rights, _ = np.transpose(estimator.searched_regions[1:])
    assert counts == [1, 2, 3, 4] and rights.max() - lefts.min() == IMAGE_SIZE[0]


def test_seed_tracks_undetected_animal_and_comes_first():
    seeds = [Seed(1, 10, (STEADY_PATH[10], 70, *BLOCK_SIZE))]
    paths = {RED: STEADY_PATH, FAINT: STEADY_PATH}
    first, second = track_blocks(paths, seeds=seeds, lost_frames=[10])
    assert first == dict(list(enumerate(STEADY_PATH))[11:]) and min(second) == 0
    assert track_blocks({RED: [None] * 60, FAINT: STEADY_PATH}) == []


def test_seeds_order_tracks_and_include_their_earlier_frames():
    paths = {RED: STEADY_PATH, GREEN: STEADY_PATH[::-1]}
    for red, green in ((1, 2), (2, 1)):
        seeds = [
            Seed(red, 30, (STEADY_PATH[30], 10, *BLOCK_SIZE)),
            Seed(green, 9, (STEADY_PATH[-10], 70, *BLOCK_SIZE)),
        ]
        tracks = track_blocks(paths, seeds=seeds)
        assert tracks[red - 1] == dict(enumerate(STEADY_PATH))
        assert tracks[green - 1] == dict(enumerate(STEADY_PATH[::-1]))


def test_later_seed_moves_identity_and_animal_limit_keeps_seeded_track():
    seeds = [Seed(1, 0, (STEADY_PATH[0], 10, *BLOCK_SIZE)), Seed(1, 30, (200, 70, *BLOCK_SIZE))]
    tracks = track_blocks({RED: STEADY_PATH, GREEN: [200] * 60}, seeds=seeds, animals=1)
    assert tracks == [dict(enumerate(STEADY_PATH[:30] + [200] * 30))]


@pytest.mark.parametrize(
    ("seeds", "message"),
    [
        ([Seed(3, 0, (0, 0, 9, 9))], "number from 1 to 2"),
        ([Seed(1, 60, (0, 0, 9, 9))], "count from 0 to 59"),
        ([Seed(1, 0, (0, 0, 9, 9))] * 2, "given twice"),
        ([Seed(1, 0, (0, np.nan, 9, 9))], "four numbers"),
        ([Seed(1, 0, (318, 0, 90, 90))], "inside the 320x120 frame"),
    ],
)
def test_invalid_seeds_are_rejected(seeds, message):
    with pytest.raises(PetTrackError, match=message):
        validate_seeds(seeds, IMAGE_SIZE, range(60), 2)


def test_worker_exception_reaches_caller_and_stops_threads():
    estimator, thread_count = MockEstimator(), threading.active_count()
    estimator.estimate_requests = lambda *_: 1 / 0
    with pytest.raises(ZeroDivisionError):
        track_blocks({RED: STEADY_PATH}, estimator=estimator, threads=3)
    assert threading.active_count() <= thread_count + 1  # tqdm keeps a monitor thread


@pytest.mark.parametrize(("second_color", "track_count"), [(RED, 1), (DARK_RED, 2)])
def test_only_same_coat_is_joined_across_long_gap(second_color, track_count):
    paths = {RED: [50] * 15 + [None] * 70}
    paths[second_color] = paths.get(second_color, [None] * 85)[:60] + [200] * 25
    assert len(track_blocks(paths)) == track_count
    assert len(track_blocks(paths, animals=1)) == 1


def test_other_species_with_same_coat_is_not_joined():
    class TwoSpeciesEstimator(MockEstimator):
        def _estimate_box(self, image, box):
            return replace(super()._estimate_box(image, box), species=np.eye(2)[int(box[0] > 150)])

    paths = {RED: [50] * 15 + [None] * 45 + [200] * 25}
    assert len(track_blocks(paths, estimator=TwoSpeciesEstimator())) == 2


def test_track_that_starts_with_misleading_frames_is_merged_afterwards():
    class ShadowEstimator(MockEstimator):
        def _estimate_box(self, image, box):
            colors = np.tile([10.0 if box[2] > 305 else 30.0, 0, 0], (len(UNIT_KEYPOINTS), 1))
            return replace(super()._estimate_box(image, box), colours=colors)

    path = [50] * 15 + [None] * 45 + [270] * 8 + list(range(270, 150, -2))
    (track,) = track_blocks({RED: path}, estimator=ShadowEstimator())
    assert list(track) == sorted(track) and {0, len(path) - 1} <= track.keys()


def test_one_confident_second_keeps_track_with_low_mean_score():
    class FadingEstimator(MockEstimator):
        def _estimate_box(self, image, box):
            return replace(super()._estimate_box(image, box), score=0.7 if box[0] < 55 else 0.4)

    paths = {RED: list(range(20, 170))}
    assert [len(track) for track in track_blocks(paths, estimator=FadingEstimator())] == [150]
    thresholds = {"min_peak_score_margin": 0.3}
    assert track_blocks(paths, estimator=FadingEstimator(), thresholds=thresholds) == []
