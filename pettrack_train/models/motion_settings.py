"""Settings of the horse sequence network and its training."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from pettrack_train.core.validation import Probability, Settings

SEQUENCE_PRESET_NAME = "sequence"


class SequencePreset(Settings):
    """The defaults are those of the packaged model."""

    width: PositiveInt = 192
    """Feature channels per frame."""
    motions: PositiveInt = 2000
    """Number of unrendered motion clips to generate for training."""
    batch: PositiveInt = 16
    """Windows per batch and process."""
    steps: PositiveInt = 4000
    """Number of optimizer steps."""
    rounds: PositiveInt = 2
    """Number of validations and checkpoints."""
    rate: PositiveFloat = 2e-3
    """Learning rate."""
    weight_decay: NonNegativeFloat = 0.02
    """AdamW weight decay."""
    hearing: Probability = 0.6
    """Fraction of training windows with audio onsets. 0 gives a video-only model."""
