"""The length, optimizer settings and learning rate schedule of a training stage."""

import math
from dataclasses import dataclass

_WARMUP_FRACTION = 0.04  # of the steps of a cosine schedule


@dataclass(frozen=True)
class TrainingPlan:
    """A stage of ``rounds`` equal rounds. Each round ends with a validation and a checkpoint."""

    steps: int
    """The minimum step count, which ``total_steps`` rounds up."""
    rounds: int
    batch_size: int
    seed: int
    schedule: str = "cosine"
    weight_decay: float = 0.05
    beta2: float = 0.98
    ema: float = 0.0
    """Decay of the exponential moving average that is validated and saved. 0 disables it."""
    gradient_clip: float | None = None
    bfloat16_on_cpu: bool = False
    """Use mixed precision on a CPU, which speeds up only wide networks. A GPU always uses it."""
    time_limit_seconds: float = math.inf
    """The schedule is compressed if the steps would take longer than this."""

    @property
    def steps_per_round(self) -> int:
        return math.ceil(self.steps / min(self.rounds, self.steps))

    @property
    def total_steps(self) -> int:
        return self.steps_per_round * min(self.rounds, self.steps)


def compute_learning_rate_factor(schedule: str, step: float, total_steps: int) -> float:
    """Return the fraction of the peak learning rate at ``step``.

    ``schedule`` is ``constant``; ``halving``, after each fifth of ``total_steps``; or ``cosine``,
    a linear warm-up with cosine decay to 1%.
    """
    if schedule != "cosine":
        return 0.5 ** (5 * step // total_steps) if schedule == "halving" else 1.0
    warmup = min(1.0, (step + 1) / (_WARMUP_FRACTION * total_steps))
    return warmup * (0.01 + 0.99 * (1 + math.cos(math.pi * step / total_steps)) / 2)
