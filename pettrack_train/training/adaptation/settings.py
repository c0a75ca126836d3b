"""The settings of ``pettrack adapt``."""

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from pettrack_train.core.validation import Settings


class AdaptSettings(Settings):
    """The limits on time and input, and the optimizer settings, of an adaptation."""

    minutes: PositiveFloat = 20.0
    """The time limit for detection, pseudo-labelling and training together."""
    pictures: PositiveInt = 150
    """The maximum number of unlabelled images or frames, sampled evenly from the input."""
    views: PositiveInt | None = None
    """The maximum number of distinct augmented views. By default, no view repeats."""
    steps: PositiveInt | None = None
    """The maximum number of steps. The default trains on each animal 60 times."""
    batch: PositiveInt = 12
    """Views per step."""
    rate: PositiveFloat = 1.5e-4
    """The peak learning rate."""
    seed: NonNegativeInt = 0
    """The seed of the sample order, the augmentation and new LoRA weights."""
