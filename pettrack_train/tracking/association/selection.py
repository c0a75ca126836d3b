"""Decide from whole tracks which of them show one animal, and which show none."""

from collections.abc import Collection, Mapping
from itertools import batched, combinations, groupby

import numpy as np

from pettrack_train.core.estimates import EstimateStore
from pettrack_train.core.time_series import BLOCK_FRAMES
from pettrack_train.tracking.association.appearance import Appearance


def merge_tracks(
    stores: Mapping[int, EstimateStore],
    appearances: Mapping[int, Appearance],
    seeded_ids: Collection[int],
    max_distance: float,
) -> dict[int, EstimateStore]:
    """Join tracks that look alike and share no frame, by agglomerative clustering.

    Online association sees only the first frame of a returning animal, which often shows a part of
    it. A group keeps its lowest track id, or that of its seed. Seeded tracks stay apart.
    """
    groups = {track_id: [track_id] for track_id in sorted(stores)}
    frames = {track_id: set(store.frames) for track_id, store in stores.items()}
    means = dict(appearances)

    def compute_distance(pair: tuple[int, int]) -> float:
        first, second = pair
        if {first, second} <= set(seeded_ids) or not frames[first].isdisjoint(frames[second]):
            return np.inf
        return means[first].compute_coat_distance(means[second])

    while len(groups) > 1:
        pair = min(combinations(groups, 2), key=compute_distance)
        if compute_distance(pair) >= max_distance:
            break
        target, source = pair[::-1] if pair[1] in seeded_ids else pair
        groups[target] += groups.pop(source)
        frames[target] |= frames.pop(source)
        means[target] = means[target].merge(means.pop(source))
    return {
        track_id: _interleave_stores([stores[member] for member in members])
        for track_id, members in groups.items()
    }


def compute_peak_score(store: EstimateStore, window_frames: int) -> float:
    """Return the highest mean score of ``window_frames`` consecutive estimates; 0 with fewer."""
    sums = np.cumsum([0, *store.scores])
    return float((sums[window_frames:] - sums[:-window_frames]).max(initial=0) / window_frames)


def _interleave_stores(stores: list[EstimateStore]) -> EstimateStore:
    """Return the estimates of ``stores``, which share no frame, in the order of their frames."""
    if len(stores) == 1:
        return stores[0]
    rows = sorted(
        (frame, index, row)
        for index, store in enumerate(stores)
        for row, frame in enumerate(store.frames)
    )
    merged = EstimateStore()
    for index, run in groupby(rows, key=lambda item: item[1]):
        for block in batched(run, BLOCK_FRAMES, strict=False):
            merged.append(stores[index][[row for *_, row in block]])
    return merged
