"""Resolve swaps, splits, joins and drops into each identity's source animal in every frame."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from pettrack_train.errors import PetTrackError

ABSENT = -1
# Two tracks of one animal may overlap briefly at a handover.
_MAX_JOIN_OVERLAP = 0.2  # fraction of the shorter track's frames


@dataclass(frozen=True)
class Swap:
    """Two animals have each other's identity in a range of frames.

    Attributes:
        first: an animal's number, from 1, as the overlay shows it at ``start``.
        second: the other animal's number.
        start: the first affected frame.
        last: the last affected frame; by default, the end of the track.
    """

    first: int
    second: int
    start: int
    last: int | None = None


@dataclass(frozen=True)
class Split:
    """One track shows another animal from some frame on.

    Attributes:
        animal: the track's number, from 1.
        start: the first frame of the new animal.
    """

    animal: int
    start: int


def assign_identities(
    present: np.ndarray,
    first_frame: int,
    swaps: Sequence[Swap],
    joins: Sequence[Sequence[int]],
    drops: Collection[int],
    splits: Sequence[Split] = (),
) -> dict[int, np.ndarray]:
    """Apply ``swaps``, ``splits``, ``joins`` and ``drops``, whose animal numbers count from 1.

    Args:
        present: (T, A) the track's presence mask.
        first_frame: the video's index of row 0.
        swaps: with frame indices of the video.
        joins: groups of numbers that are one animal.
        drops: numbers to remove.
        splits: their new animals take the numbers from A + 1, which joins and drops may use.

    Returns:
        By each remaining animal's old number, its column of ``present`` or ``ABSENT`` per frame.
    """
    animal_count = present.shape[1]
    groups = [*((swap.first, swap.second) for swap in swaps), *joins]
    _validate_numbers(chain(*groups[: len(swaps)], (s.animal for s in splits)), animal_count)
    _validate_numbers(chain(*joins, drops), animal_count + len(splits))
    for group in groups:
        if len(set(group)) < max(len(group), 2):
            raise PetTrackError(f"--swap and --join need different animals, got {tuple(group)}")
    if conflicts := set(drops) & set(chain(*joins)):
        raise PetTrackError(f"animal {min(conflicts)} cannot be both joined and dropped")
    columns = _apply_swaps(present.shape, first_frame, swaps)
    columns = np.where(np.take_along_axis(present, columns, 1), columns, ABSENT)
    identities = dict(enumerate(columns.T, start=1))
    identities = _apply_splits(identities, first_frame, splits)
    joined = DisjointSet(identities)
    for pair in chain.from_iterable(map(pairwise, joins)):
        joined.merge(*pair)
    for target, *sources in map(sorted, joined.subsets()):
        for source in sources:
            names = f"{target} and {source}"
            identities[target] = _join_columns(
                identities[target], identities.pop(source), names, first_frame
            )
    return {
        number: columns
        for number, columns in identities.items()
        if number not in drops and (columns != ABSENT).any()
    }


def _validate_numbers(numbers: Iterable[int], animal_count: int) -> None:
    for number in numbers:
        if not 1 <= number <= animal_count:
            raise PetTrackError(f"the track has no animal {number}: it has {animal_count}, from 1")


def _apply_splits(
    identities: dict[int, np.ndarray], first_frame: int, splits: Sequence[Split]
) -> dict[int, np.ndarray]:
    """Return ``identities`` and one more for each split, which ends at that animal's next split."""
    result = dict(identities)
    numbered_splits = enumerate(splits, start=len(identities) + 1)
    for number, split in sorted(numbered_splits, key=lambda item: -item[1].start):
        columns = result[split.animal]
        is_after = first_frame + np.arange(len(columns)) >= split.start
        if len(np.unique(is_after[columns != ABSENT])) < 2:
            raise PetTrackError(
                f"animal {split.animal} cannot be split at frame {split.start}: "
                "it must be present both before that frame and from it on"
            )
        result[number] = np.where(is_after, columns, ABSENT)
        result[split.animal] = np.where(is_after, ABSENT, columns)
    return dict(sorted(result.items()))


def _apply_swaps(shape: tuple[int, ...], first_frame: int, swaps: Sequence[Swap]) -> np.ndarray:
    """Return each identity's column in each frame, as an array of ``shape`` (T, A)."""
    frame_count, animal_count = shape
    last_frame, events = first_frame + frame_count - 1, []
    for swap in swaps:
        last = last_frame if swap.last is None else swap.last
        if not first_frame <= swap.start <= last <= last_frame:
            raise PetTrackError(
                f"the swap of {swap.first} and {swap.second} needs increasing frames "
                f"from {first_frame} to {last_frame}, got {swap.start} to {last}"
            )
        pair = [swap.first - 1, swap.second - 1]
        events += [(swap.start - first_frame, True, pair), (last + 1 - first_frame, False, pair)]
    identities = np.tile(np.arange(animal_count), (frame_count, 1))
    # In the same frame, swaps end before others start.
    for row, _, pair in sorted(events, key=lambda event: event[:2]):
        identities[row:, pair] = identities[row:, pair[::-1]]
    return identities.argsort(axis=1)


def _join_columns(
    target: np.ndarray, source: np.ndarray, names: str, first_frame: int
) -> np.ndarray:
    """Return ``target`` (T,) with its absent frames filled from ``source`` (T,)."""
    has_target, has_source = target != ABSENT, source != ABSENT
    overlap = np.flatnonzero(has_target & has_source)
    if len(overlap) > _MAX_JOIN_OVERLAP * min(has_source.sum(), has_target.sum()):
        raise PetTrackError(
            f"animals {names} cannot be joined: both are in {len(overlap):,} frames, from frame "
            f"{first_frame + overlap[0]} on. --drop removes a duplicate track"
        )
    return np.where(has_target, target, source)
