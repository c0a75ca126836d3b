"""The options of all video commands: track, gait, horse, augment, live and their batches."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self, TypedDict

from pydantic import (
    BeforeValidator,
    ConfigDict,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from pettrack_train.core.camera import validate_camera_options
from pettrack_train.core.paths import StrPath
from pettrack_train.core.validation import Probability, Settings
from pettrack_train.core.world import Space
from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.keypoint_sets import serialize_keypoint_set
from pettrack_train.io.video.capture_rate import validate_capture_rate
from pettrack_train.io.video.timing import validate_fps, validate_time_range
from pettrack_train.tracking.seeds import Seed

MAX_ANIMALS = 16


class TrackingThresholds(Settings):
    """Parameters of detection and association. Scores run from 0 to 1."""

    # Detection schedule
    search_interval: NonNegativeFloat = 0.45  # seconds between searches for new animals
    lost_search_interval: NonNegativeFloat = 0.1  # seconds, while an expected animal is missing
    tile_size: PositiveFloat = 0.55  # side of a search tile / longer side of the frame
    cut_difference: float = 28.0  # mean change of a thumbnail at a cut, in grey levels of 255

    # Detections
    min_tracked_score: Probability = 0.2  # of an animal that already has a track
    min_box_confidence: Probability = 0.12  # of the keypoints that define the next crop
    max_tracked_overlap: Probability = 0.5  # fraction of coinciding keypoints, in pose NMS
    max_new_overlap: Probability = 0.25  # the same, for a new detection
    min_seed_iou: Probability = 0.55  # for a seed to take over an existing track

    # Keyframes
    max_keyframe_interval: NonNegativeFloat = 0.135  # seconds
    max_keyframe_box_error: float = 0.15  # from the prediction, in longer sides of the box
    min_keyframe_score_ratio: float = 0.7  # score / mean score of the track
    keyframe_recovery_rate: float = 0.25  # seconds of interval regained per second after a failure

    # Association: the cost is the weighted sum of three distances.
    position_weight: float = 2.0
    appearance_weight: float = 1.0
    score_weight: float = 1.5
    appearance_distance_cap: float = 3.0  # in the cost
    position_gate: float = 0.75  # below this position distance, any detection may match
    appearance_gate: float = 1.3  # below this appearance distance, a confident one may
    color_scale: PositiveFloat = 22.0  # the CIELAB difference that is an appearance distance of 1
    species_weight: float = 0.5  # the appearance distance of a different species
    max_age: NonNegativeFloat = 1.2  # seconds for which an unmatched track is extrapolated
    occlusion_iou: Probability = 0.15  # above this, a detection may mix two animals

    # Re-identification: the maximum coat distance of one animal.
    coat_gate: float = 0.6  # after a cut, or after ``max_age``
    active_coat_gate: float = 1.0  # within ``max_age``, away from the predicted position

    # Tracks that are kept
    min_track_duration: float = 0.3  # seconds, or half of the video if that is shorter
    min_mean_score_margin: float = 0.05  # above the model's ``lowest_score``
    min_peak_score_margin: float = 0.1  # the same, in a track's best second; either one suffices


class TrackConfig(Settings):
    """Validated options. :func:`pettrack_train.track` describes each one."""

    # The validators below reject non-finite values, with messages that name the unit.
    model_config = ConfigDict(allow_inf_nan=True)

    animals: int | None = None
    keypoints: Annotated[str, BeforeValidator(serialize_keypoint_set)] = "native"
    focal: float | None = None
    withers_height: float | None = None  # of the most prominent animal
    withers_heights_by_animal: tuple[tuple[PositiveInt, float], ...] = ()
    fps: float | None = None
    capture_rate: float | None = None
    start: float | None = None
    end: float | None = None
    seeds: tuple[Seed, ...] = ()
    space: Space = "world"
    overlay: bool = True
    device: str = "auto"
    backbone: Path | None = None
    runtime: str = "auto"
    alternate_flips: bool = True
    thresholds: TrackingThresholds = TrackingThresholds()

    @model_validator(mode="after")
    def _validate_ranges(self) -> Self:
        if self.animals is not None and not 1 <= self.animals <= MAX_ANIMALS:
            raise PetTrackError(f"--animals must be from 1 to {MAX_ANIMALS}, got {self.animals}")
        for height in (self.withers_height, *dict(self.withers_heights_by_animal).values()):
            validate_camera_options(self.focal, height)
        validate_capture_rate(self.capture_rate)
        validate_fps(self.fps)
        validate_time_range(self.start, self.end)
        return self

    @property
    def max_animals(self) -> int:
        """The upper bound on the number of tracks."""
        return self.animals or MAX_ANIMALS


class TrackOptions(TypedDict, total=False):
    """The fields of :class:`TrackConfig` as keyword arguments, for type checkers."""

    animals: int | None
    keypoints: StrPath
    focal: float | None
    withers_height: float | Mapping[int, float] | Mapping[int | None, float] | None
    fps: float | None
    capture_rate: float | None
    start: float | None
    end: float | None
    seeds: Sequence[Seed]
    space: str
    overlay: bool
    device: str
    backbone: StrPath | None
    runtime: str
    alternate_flips: bool
    thresholds: TrackingThresholds | Mapping[str, float]


def create_config(options: Mapping[str, Any]) -> TrackConfig:
    """Validate a public function's keyword arguments, or raise ``PetTrackError``."""
    values = dict(options)
    if isinstance(values.get("withers_height"), Mapping):
        heights = dict(values["withers_height"])
        values["withers_height"] = heights.pop(None, None)
        values["withers_heights_by_animal"] = tuple(heights.items())
    return TrackConfig(**values)
