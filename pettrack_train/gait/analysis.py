"""Gait analysis of one animal: classify spans, detect stances, align audio, measure strides."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pettrack_train.core.pose_sequence import PoseSequence, VideoMetadata
from pettrack_train.core.time_series import compute_frame_interval
from pettrack_train.gait import reasons
from pettrack_train.gait.asymmetry import measure_vertical_cycles
from pettrack_train.gait.audio_alignment import AudioAlignment, align_audio
from pettrack_train.gait.classification import Span, classify_spans
from pettrack_train.gait.jumps import detect_jumps
from pettrack_train.gait.result import AnimalGait, Section, compute_median
from pettrack_train.gait.segments import LANDMARKS, GaitSegment, read_gait_segment
from pettrack_train.gait.stances import Stance, detect_stances
from pettrack_train.gait.strides import measure_strides

_HOOFED_SPECIES = ("horse", "cow", "sheep")
_GRAVITY = 9.81  # m/s²
# Dimensionless stride frequency, f * sqrt(withers height / g), below which a video is taken to be
# in slow motion. Real animals have at least about twice these values.
_MIN_FREQUENCIES = {"walk": 0.12, "pace": 0.12, "trot": 0.27, "canter": 0.3, "gallop": 0.3}
_MIN_WALK_DUTY_FACTOR = 0.4
# Requirements for detecting stances.
_MIN_SIDE_VIEW = 0.5
_MIN_FRAMES_PER_STRIDE = 8


@dataclass(frozen=True)
class _SpanEvents:
    """A ``section`` without strides, and its ``stances`` if they can be detected."""

    segment: GaitSegment
    section: Section
    stances: Sequence[Stance] | None = None


def _classify_segment(segment: GaitSegment, is_hoofed: bool) -> Iterator[Span]:
    """Yield the jumps of ``segment`` and the spans between them, in time order."""
    start = 0
    for jump in (*detect_jumps(segment), None):
        stop = jump.frames.start if jump else len(segment.timestamps)
        for span in classify_spans(segment.feet[start:stop], is_hoofed) if stop > start else ():
            yield replace(span, frames=slice(start + span.frames.start, start + span.frames.stop))
        if jump:
            start = jump.frames.stop
            yield jump


def _detect_events(segment: GaitSegment, span: Span) -> _SpanEvents:
    """Measure the stride frequency, asymmetry and stances of ``span``, as far as it allows."""
    timestamps = segment.timestamps[span.frames]
    start, end = timestamps[[0, -1]].tolist()
    section = Section(start, end, span.gait, segment.withers_height, span.lead, span.reason)
    if span.phases is None:
        return _SpanEvents(segment, section)
    frequency = float(np.polyfit(timestamps, span.phases.mean(axis=1), 1)[0])
    section = replace(section, stride_frequency=frequency)
    if not segment.is_grounded:
        return _SpanEvents(segment, replace(section, reason=reasons.NO_GROUND))
    if frequency * compute_frame_interval(timestamps) > 1 / _MIN_FRAMES_PER_STRIDE:
        return _SpanEvents(segment, replace(section, reason=reasons.LOW_FRAME_RATE))
    if span.gait == "trot":
        cycles = [c for name in LANDMARKS for c in measure_vertical_cycles(segment, span, name)]
        section = replace(section, vertical_cycles=cycles)
        section = replace(section, reason=None if section.asymmetry else reasons.TROT_TOO_SHORT)
    if np.median(segment.side_view[span.frames]) < _MIN_SIDE_VIEW:
        return _SpanEvents(segment, replace(section, reason=reasons.NOT_SIDE_VIEW))
    return _SpanEvents(segment, section, list(detect_stances(segment, span, frequency)))


def _measure_section(
    events: _SpanEvents, alignment: AudioAlignment, metadata: VideoMetadata
) -> Section:
    """Add strides to the section of ``events``, and reject implausible results."""
    section, height = events.section, events.segment.withers_height
    if events.stances is not None:
        stances = [
            replace(s, touch_down=alignment.correct_touch_down(s.limb, s.touch_down, s.period))
            for s in events.stances
        ]
        strides = measure_strides(events.segment, [s for s in stances if s.touch_down < s.lift_off])
        reason = section.reason if strides else reasons.NO_FOOTFALLS
        section = replace(section, strides=strides, reason=reason)
    duty_factor = compute_median(stride.duty_factor for stride in section.strides)
    if section.gait == "walk" and duty_factor and duty_factor < _MIN_WALK_DUTY_FACTOR:
        return Section(section.start, section.end, "unclear", height, reason=reasons.AMBLE)
    if section.stride_frequency is None:
        return section
    if "frame_rate" in metadata.assumed:
        return replace(section, stride_frequency=None, reason=reasons.UNKNOWN_FRAME_RATE)
    if (
        metadata.capture_rate is None
        and section.stride_frequency * np.sqrt(height / _GRAVITY) < _MIN_FREQUENCIES[section.gait]
    ):
        return replace(section, stride_frequency=None, reason=reasons.SUSPECTED_SLOW_MOTION)
    return section


def analyze_animal(
    sequence: PoseSequence, animal: int, onsets: np.ndarray | None = None
) -> AnimalGait:
    """Analyse the gait of one animal.

    Unless the sequence has a capture rate, strides that are implausibly slow for their gait are
    attributed to slow motion, and get no frequency. Nor does any stride if the frame rate is
    assumed.

    Args:
        sequence: poses with a world.
        animal: index into ``sequence.bodies``.
        onsets: audio onset times in seconds, to align with the animal's touch-downs. Without them,
            the alignment that is stored in the animal's body is used, if there is one.
    """
    body, timestamps = sequence.bodies[animal], sequence.timestamps
    segments = (read_gait_segment(sequence, animal, f) for f in sequence.find_segments(animal))
    span_events = [
        _detect_events(segment, span)
        for segment in segments
        for span in _classify_segment(segment, body.species in _HOOFED_SPECIES)
    ]

    def measure_sections(alignment: AudioAlignment | None) -> AnimalGait:
        arguments = alignment or AudioAlignment(), sequence.metadata
        sections = [_measure_section(events, *arguments) for events in span_events]
        absent = Section(0.0, 0.0, "unclear", body.withers_height, reason=reasons.LEGS_OCCLUDED)
        return AnimalGait(body.species, sections or [absent], alignment, body.is_height_given)

    if onsets is None:
        stored = AudioAlignment.from_timing(body.audio, timestamps) if body.audio else None
        return measure_sections(stored)
    unaligned = measure_sections(None)
    touch_downs = [
        np.array([stride.touch_down for stride in unaligned.strides if stride.limb == limb])
        for limb in range(4)
    ]
    frames = sequence.get_present_frames(animal)
    pelvis = sequence.read_keypoints(sequence.keypoints_3d, animal, frames, ("pelvis",))
    alignment = align_audio(touch_downs, onsets, float(np.median(pelvis[..., 2])))
    if alignment.ignored:
        return replace(unaligned, audio_alignment=alignment)
    # The round trip gives the same touch-downs as a later analysis of the saved track.
    return measure_sections(AudioAlignment.from_timing(alignment.to_timing(timestamps), timestamps))
