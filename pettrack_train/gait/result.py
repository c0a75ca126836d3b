"""The results of gait analysis."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pettrack_train.gait import reasons
from pettrack_train.gait.asymmetry import Asymmetry, VerticalCycle, summarize_asymmetry
from pettrack_train.gait.audio_alignment import AudioAlignment
from pettrack_train.gait.limbs import LIMBS
from pettrack_train.gait.strides import Stride


def compute_median(values: Iterable[float | None]) -> float | None:
    """Return the median of the ``values`` that are not None, or None if there are none."""
    measured = [value for value in values if value is not None]
    return float(np.median(measured)) if measured else None


@dataclass(frozen=True)
class Section:
    """An interval of one gait, in seconds and metres. A measure that is missing is None.

    Attributes:
        gait: ``stand``, ``walk``, ``pace``, ``trot``, ``canter``, ``gallop``, ``jump`` or
            ``unclear``.
        lead: the front foot that lands last in a canter, gallop or jump: ``left`` or ``right``.
        reason: why the gait is unclear or a measure is missing.
        stride_frequency: in Hz.
    """

    start: float
    end: float
    gait: str
    withers_height: float
    lead: str | None = None
    reason: reasons.Reason | None = None
    stride_frequency: float | None = None
    strides: Sequence[Stride] = field(default=(), repr=False)
    vertical_cycles: Sequence[VerticalCycle] = field(default=(), repr=False)

    @property
    def stride_length(self) -> float | None:
        """The median stride length over all limbs."""
        return compute_median(stride.length for stride in self.strides)

    @property
    def speed(self) -> float | None:
        """The speed in metres per second."""
        length = self.stride_length
        return length * self.stride_frequency if length and self.stride_frequency else None

    @property
    def duty_factor(self) -> dict[str, float | None] | None:
        """The median duty factor of each limb, by limb name."""
        medians = {
            name: compute_median(stride.duty_factor for stride in self.get_limb_strides(limb))
            for limb, name in enumerate(LIMBS)
        }
        return medians if self.strides else None

    @property
    def asymmetry(self) -> Asymmetry | None:
        """The vertical movement asymmetry, which is measured only at the trot."""
        return summarize_asymmetry(self.vertical_cycles, self.withers_height)

    def get_limb_strides(self, limb: int) -> list[Stride]:
        """Return the strides of one ``limb``, an index into ``LIMBS``."""
        return [stride for stride in self.strides if stride.limb == limb]

    def __str__(self) -> str:
        lead = f" on the {self.lead} lead" if self.lead else ""
        rate = f", {self.stride_frequency:.2f} strides a second" if self.stride_frequency else ""
        return self.gait + lead + rate


def _sum_durations(sections: Iterable[Section]) -> float:
    return sum(section.end - section.start for section in sections)


def _merge_sections(sections: Sequence[Section]) -> Section:
    """Pool ``sections`` of one gait and lead, preferring those that have a stride frequency."""
    timed = [section for section in sections if section.stride_frequency]
    stride_count = sum((s.end - s.start) * (s.stride_frequency or 0) for s in timed)
    pooled = timed or sections
    merged = replace(
        max(pooled, key=lambda section: (bool(section.strides), section.end - section.start)),
        start=sections[0].start,
        end=sections[-1].end,
        stride_frequency=stride_count / _sum_durations(timed) if timed else None,
        strides=[stride for section in pooled for stride in section.strides],
        vertical_cycles=[cycle for section in pooled for cycle in section.vertical_cycles],
    )
    has_enough_strides = merged.reason is reasons.TROT_TOO_SHORT and merged.asymmetry
    return replace(merged, reason=None) if has_enough_strides else merged


@dataclass(frozen=True)
class AnimalGait:
    """One animal's ``sections`` in time order, and its audio alignment if one was attempted."""

    species: str
    sections: Sequence[Section]
    audio_alignment: AudioAlignment | None = None
    is_height_given: bool = False

    @property
    def strides(self) -> list[Stride]:
        """The strides of all sections."""
        return [stride for section in self.sections for stride in section.strides]

    @property
    def by_gait(self) -> list[Section]:
        """One pooled section for each gait and lead: moving gaits first, then by duration."""
        groups = defaultdict(list)
        for section in self.sections:
            groups[section.gait, section.lead].append(section)

        def get_priority(group: list[Section]) -> tuple[bool, float, float]:
            gait = group[0].gait
            gait_duration = _sum_durations(s for s in self.sections if s.gait == gait)
            return gait not in ("stand", "unclear"), gait_duration, _sum_durations(group)

        return list(map(_merge_sections, sorted(groups.values(), key=get_priority, reverse=True)))

    @property
    def usual(self) -> Section:
        """The dominant gait: the first of ``by_gait``, extended to the animal's whole track."""
        return replace(self.by_gait[0], start=self.sections[0].start, end=self.sections[-1].end)
