"""The deterministic order in which training visits the samples of one or more datasets."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

type SampleKey = tuple[int, int]
"""An epoch and a sample index."""


@dataclass
class SampleOrder:
    """An infinite sequence of sample keys that interleaves ``groups`` of sample indices.

    Each group is shuffled per epoch and counts its epochs independently. The groups are drawn in
    proportion to ``weights``, which default to their sizes.
    """

    groups: Sequence[np.ndarray]
    seed: int
    weights: Sequence[float] | None = None
    _permutations: dict[int, tuple[int, np.ndarray]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return sum(map(len, self.groups))

    def get_keys(self, start: int, stop: int, first_epoch: int = 0) -> list[SampleKey]:
        """Return the keys at positions ``start`` to ``stop``, ordered by group."""
        keys = []
        group_positions = map(
            range, self._count_per_group(start), self._count_per_group(stop), strict=True
        )
        for group_index, positions in enumerate(group_positions):
            for position in positions:
                epoch_offset, index = divmod(position, len(self.groups[group_index]))
                epoch = first_epoch + epoch_offset
                keys.append((epoch, int(self._get_permutation(group_index, epoch)[index])))
        return keys

    def _get_permutation(self, group_index: int, epoch: int) -> np.ndarray:
        """Return a group's shuffled samples. The latest epoch of each group is cached."""
        if group_index not in self._permutations or self._permutations[group_index][0] != epoch:
            rng = np.random.default_rng([self.seed, epoch])
            self._permutations[group_index] = epoch, rng.permutation(self.groups[group_index])
        return self._permutations[group_index][1]

    def _count_per_group(self, key_count: int) -> list[int]:
        """Divide the first ``key_count`` keys among the groups, monotonically in ``key_count``."""
        weights, counts = self.weights or list(map(len, self.groups)), list[int]()
        for index, weight in enumerate(weights[:-1]):
            counts.append(int((key_count - sum(counts)) * weight / sum(weights[index:])))
        return [*counts, key_count - sum(counts)]


@dataclass
class ResumableBatchSampler:
    """A distributed batch sampler whose batches depend only on the step and the rank.

    Each sample therefore occurs exactly once per epoch, every batch is full, and a resumed run
    continues exactly. One iteration yields a *round*: the steps up to the next validation.
    """

    order: SampleOrder
    batch_size: int
    steps_per_round: int
    get_current_step: Callable[[], int]
    rank: int = 0
    world_size: int = 1
    first_epoch: int = 0

    def __len__(self) -> int:
        return self.steps_per_round

    def __iter__(self) -> Iterator[list[SampleKey]]:
        first_step = self.get_current_step()
        for step in range(first_step, first_step + self.steps_per_round):
            start = (step * self.world_size + self.rank) * self.batch_size
            yield self.order.get_keys(start, start + self.batch_size, self.first_epoch)
