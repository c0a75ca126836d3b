"""Settings of the CLHOP networks (Li et al., 2024) and their training."""

from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from pettrack_train.core.validation import OpenFraction, Probability, Settings

WINDOW_FRAMES = 5
CROP_SIZE = 224  # pixels
Fusion = Literal["image", "early", "model"]
FUSIONS = get_args(Fusion)
OCCLUDERS = ("human", "patch", "legs", "none")  # for evaluation


class HorsePreset(Settings):
    """The architecture, schedule and loss weights.

    A stored run that lacks a setting uses its default, so a new default must keep old behavior.
    """

    fusion: Fusion = "early"
    """``image``: no audio. ``early``: audio in training and inference. ``model``: in training."""
    supervision: Literal["2d", "3d"] = "2d"
    """``3d`` adds losses on the 3D labels of rendered clips."""
    encoder: Literal["dino", "pet", "resnet50"] = "dino"
    """``dino`` and ``pet`` are frozen and their features cached. ``resnet50`` is trained."""
    pretrained: bool = True
    """Whether ``resnet50`` starts from ImageNet weights."""
    width: int = Field(default=96, gt=0, multiple_of=32)
    """Feature channels per frame."""
    hidden: PositiveInt = 256
    """Hidden units of the iterative regressors."""
    kernel: PositiveInt = 3
    """Odd kernel size of the temporal convolutions."""
    dropout: OpenFraction = 0.05
    """Dropout probability in the iterative regressors."""
    fusion_residual: bool = True
    """Whether early fusion is added to the image features instead of replacing them."""
    shared_sound: bool = True
    """Whether ``resnet50`` encodes the audio once per window instead of once per frame."""
    silhouette: PositiveInt = 40
    """Side of the rendered silhouettes, in pixels."""
    silhouette_windows: NonNegativeInt = 3
    """Windows per batch whose center frame has a silhouette loss. 0 uses every frame."""

    batch: PositiveInt = 20
    """Windows per batch and process."""
    steps: NonNegativeInt = 5000
    """Number of optimizer steps."""
    epochs: NonNegativeInt = 0
    """If positive, replaces ``steps`` and selects a constant learning rate."""
    rate: PositiveFloat = 1e-3
    """Learning rate. At 3e-3, the pose regressor can collapse to a constant in long runs."""
    weight_decay: NonNegativeFloat = 0.05
    """AdamW weight decay."""
    rounds: PositiveInt = 5
    """Number of validations and checkpoints."""
    validation_every: int = Field(default=20, ge=2)
    """Every n-th clip is held out for validation."""
    jitter: bool = True
    """Whether training uses color jitter."""
    occluders: bool = True
    """Whether training uses synthetic occluders."""
    sound_dropout: Probability = 0.4
    """Fraction of windows whose audio is replaced by silence, noise or another clip's."""
    hiss: bool = True
    """Whether to add noise to the audio and, except with ``resnet50``, equalize it randomly."""
    shuffled_sound: bool = False
    """A control condition in which every clip has another clip's audio."""

    paper_losses: bool = False
    """If true, keypoint errors are in frame pixels, and silhouettes use the crop camera and are
    summed over the window. If false: crop pixels, the full-frame camera, and a mean."""
    robust: PositiveFloat = 60.0
    """Scale of the Geman-McClure function, in crop pixels."""
    keypoint_weight: NonNegativeFloat = 1e-3
    """Weight of the 2D keypoint loss."""
    silhouette_weight: NonNegativeFloat = 2e-5
    """Weight of the silhouette loss."""
    shape_weight: NonNegativeFloat = 0.004
    """Weight of the shape prior."""
    pose_weight: NonNegativeFloat = 0.003
    """Weight of the pose prior."""
    smooth_pose_weight: NonNegativeFloat = 0.05
    """Weight of the acceleration loss on the joint rotations."""
    smooth_turn_weight: NonNegativeFloat = 0.2
    """Weight of the acceleration loss on the global orientation."""
    smooth_place_weight: NonNegativeFloat = 0.01
    """Weight of the acceleration loss on the position."""

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.kernel % 2 == 0:
            raise ValueError(f"kernel must be odd, got {self.kernel}")
        if not (self.steps or self.epochs):
            raise ValueError("steps or epochs must be positive, got steps=0, epochs=0")
        if self.uses_resnet and self.width != 2048:
            raise ValueError(f"width must be 2048 with encoder=resnet50, got {self.width}")
        return self

    @property
    def uses_resnet(self) -> bool:
        """Whether the image and audio encoders are the paper's ResNet-50s."""
        return self.encoder == "resnet50"

    @property
    def variants(self) -> tuple[str, ...]:
        """The augmented variants of each crop that training samples from."""
        return ("plain", *["jitter"] * self.jitter, *["patch", "legs"] * self.occluders)

    @property
    def cached_variants(self) -> tuple[str, ...]:
        """The precomputed variants. A trained encoder gets new color jitter at every step."""
        return tuple(name for name in self.variants if name != "jitter" or not self.uses_resnet)

    def apply_overrides(self, overrides: Mapping[str, Any]) -> Self:
        """Return a validated copy with ``overrides``. Setting ``steps`` resets ``epochs``."""
        return self.replace(**{"epochs": 0, **overrides} if "steps" in overrides else overrides)


# The settings that reproduce the paper's method at any network size.
PAPER_METHOD: dict[str, Any] = {
    "fusion_residual": False,
    "shared_sound": False,
    "jitter": False,
    "occluders": False,
    "sound_dropout": 0.0,
    "hiss": False,
    "paper_losses": True,
}
PRESETS = {
    "default": HorsePreset(),
    "paper": HorsePreset(
        **PAPER_METHOD,
        encoder="resnet50",
        width=2048,
        hidden=1152,
        kernel=5,
        dropout=0.5,
        silhouette=CROP_SIZE,
        silhouette_windows=0,
        batch=9,
        steps=0,
        epochs=300,
        rate=5e-5,
        weight_decay=0.0,
        rounds=300,
        validation_every=4,
        silhouette_weight=1e-4,
        shape_weight=50.0,
        pose_weight=0.01,
        smooth_pose_weight=10.0,
        smooth_place_weight=0.1,
    ),
}
