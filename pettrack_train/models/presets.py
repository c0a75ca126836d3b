"""The settings of a pose network and its training, and the named presets."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from pettrack_train.core import validation
from pettrack_train.core.validation import OpenFraction, Probability, Settings
from pettrack_train.io.migrations.models import PRESET_ALIASES
from pettrack_train.models.augmentation import Augmentation

STAGES = ("2d", "3d")
PATCH_SIZE = 14  # pixels per side of a DINOv2 patch
VGG_STRIDE = 8  # pixels per side of a VGG-19 feature cell
ATTENTION_HEAD_SIZE = 32  # channels per attention head, outside the backbone
# The settings that define the architecture, and therefore the shapes of the trained weights.
NETWORK_SETTINGS = (
    *("backbone", "size", "padding", "feature_blocks", "lora_rank", "lora_from", "width", "depth"),
    *("attention", "map_scale", "width_3d", "depth_3d", "prior_3d", "corrects_3d"),
)

# Indices of DINOv2's 12 transformer blocks, also accepted as comma-separated text.
BlockIndices = Annotated[
    tuple[Annotated[int, Field(ge=0, le=11)], ...],
    Field(min_length=1),
    BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value),
]


class Preset(Settings):
    """The settings of a pose network and its training. Names ending in ``_3d`` affect that stage.

    The field names are the keys of ``--set`` and of ``model.json``.
    """

    backbone: Literal["small", "base", "vgg19"] = "small"
    """DINOv2 ``small`` or ``base``, or ``vgg19`` for the paper's network."""
    pretrained: bool = True
    """Start VGG-19 from its ImageNet weights. DINOv2 is always pretrained."""
    size: PositiveInt = 224
    """Side length of the input crop, in pixels."""
    padding: float = Field(default=1.2, ge=1)
    """Side length of the crop divided by the longer side of the box."""
    feature_blocks: BlockIndices = (11,)
    """The backbone blocks whose outputs are concatenated as features."""
    lora_rank: NonNegativeInt = 0
    """Rank of the LoRA adapters. 0 freezes the backbone."""
    lora_from: NonNegativeInt = 0
    """Index of the first backbone block with LoRA adapters."""
    lora_rate: PositiveFloat = 4e-4
    """Learning rate of the LoRA adapters."""
    width: PositiveInt = 128
    """Channels of the keypoint head."""
    depth: PositiveInt = 4
    """Number of blocks in the keypoint head, or of stages in the paper's network."""
    attention: NonNegativeInt = 1
    """Number of head blocks with self-attention, which dominates the head's CPU time."""
    map_scale: PositiveInt = 2
    """Heatmap cells per side of a backbone patch."""
    sigma: PositiveFloat = 0.02
    """Standard deviation of a target heatmap, as a fraction of ``size``."""
    dropout: OpenFraction = 0.1
    """Dropout probability of the backbone features' channels."""
    width_3d: PositiveInt = 128
    """Channels of the 3D lifter."""
    depth_3d: PositiveInt = 3
    """Number of blocks in the 3D lifter."""
    prior_3d: NonNegativeInt = 10
    """Training steps of the skeleton prior per step of the 3D stage. 0 disables the prior."""
    corrects_3d: bool = False
    """Train the lifter to correct the prior's pose. Otherwise the two poses are only blended."""
    lowest_score: PositiveFloat = 0.4
    """Minimum score of an animal that the model's built-in detector finds."""
    group_peaks: bool = False
    """On still images, select heatmap peaks with part affinity fields. Always on for vgg19."""
    fit_3d: bool = False
    """On still images, fit the 3D skeleton to the 2D keypoints."""

    joint: bool = False
    """Train both stages together, for the sum of their steps."""
    batch: PositiveInt = 16
    """Views per step on each device."""
    steps_2d: NonNegativeInt = 2000
    """Steps of the 2D stage, rounded up to complete rounds."""
    steps_3d: NonNegativeInt = 1500
    """Steps of the 3D stage, rounded up to complete rounds."""
    epochs_2d: NonNegativeInt = 0
    """If positive, the length of the 2D stage in epochs. It takes precedence over ``steps_2d``."""
    epochs_3d: NonNegativeInt = 0
    """If positive, the length of the 3D stage in epochs. It takes precedence over ``steps_3d``."""
    rate_2d: PositiveFloat = 2e-3
    """Peak learning rate of the 2D stage."""
    rate_3d: PositiveFloat = 1.5e-3
    """Peak learning rate of the 3D stage."""
    schedule: Literal["cosine", "halving"] = "cosine"
    """Cosine decay after a warm-up, or halving after each fifth of the stage."""
    weight_decay: NonNegativeFloat = 0.05
    """AdamW weight decay of the weight matrices."""
    ema: OpenFraction = 0.995
    """Decay of the exponential moving average of the weights. 0 disables it."""
    parent_weight: OpenFraction = 0.0
    """Weight of the starting model in an average of its 2D weights with the fine-tuned ones
    (WiSE-FT; Wortsman et al., 2022). It preserves the accuracy on real images."""
    rounds: PositiveInt = 5
    """Number of validations and checkpoints per stage."""
    validation_views: PositiveInt = 192
    """Number of views in each validation."""
    compile: bool = True
    """Compile the backbone's blocks on CUDA."""

    photos_from: Probability = 0.78
    """Fraction of the 2D stage after which unlabelled images join the batches."""
    photo_share: float = Field(default=0.167, gt=0, le=0.5)
    """Fraction of each batch that unlabelled images fill from then on."""
    photo_weight: PositiveFloat = 0.35
    """Weight of the loss on unlabelled images."""

    cached_views: NonNegativeInt = 6000
    """Maximum views in the feature cache (CPU with a frozen backbone). 0 disables the cache."""
    cached_views_3d: NonNegativeInt = 0
    """If positive, the 3D stage caches this many new views instead of reusing the 2D stage's."""
    views_per_sample: PositiveInt = 8
    """Maximum cached views per training sample."""
    cache_gigabytes: PositiveFloat = 4.0
    """Maximum size of the feature cache, in GB."""
    background_bank: PositiveInt = 512
    """Number of precomputed background images."""
    augment: Augmentation = Augmentation()
    """The augmentation settings, which ``--set`` addresses as ``augment.NAME``."""

    @model_validator(mode="after")
    def _validate_combinations(self) -> Self:
        stride, channel_multiple = (
            (VGG_STRIDE, 4) if self.is_paper else (PATCH_SIZE, ATTENTION_HEAD_SIZE)
        )
        if self.size % stride or self.size < 4 * stride:
            raise ValueError(
                f"size must be a multiple of {stride} and at least {4 * stride}, got {self.size}"
            )
        for name in ("width", "width_3d"):
            if (width := getattr(self, name)) % channel_multiple:
                raise ValueError(f"{name} must be a multiple of {channel_multiple}, got {width}")
        if self.lora_from > max(self.feature_blocks):
            raise ValueError(
                f"lora_from must not exceed the last of feature_blocks={self.feature_blocks}, "
                f"got {self.lora_from}"
            )
        if self.is_paper and self.lora_rank:
            raise ValueError(f"lora_rank must be 0 for backbone=vgg19, got {self.lora_rank}")
        if self.is_paper and self.batch < 2:
            raise ValueError(f"batch must be at least 2 for backbone=vgg19, got {self.batch}")
        if not (self.is_paper or self.pretrained):
            raise ValueError(f"pretrained=false requires backbone=vgg19, got {self.backbone}")
        if self.corrects_3d and not self.prior_3d:
            raise ValueError("corrects_3d=true requires a positive prior_3d, got 0")
        for stage in STAGES:
            if not (getattr(self, f"steps_{stage}") or getattr(self, f"epochs_{stage}")):
                raise ValueError(f"steps_{stage} or epochs_{stage} must be positive, both are 0")
        return self

    @property
    def is_paper(self) -> bool:
        """Whether this is the VGG-19 network of "Augmenting Cats and Dogs"."""
        return self.backbone == "vgg19"

    def to_dict(self) -> dict[str, Any]:
        """Return the settings as JSON values, under their ``--set`` names."""
        augmentation = {f"augment.{name}": float(value) for name, value in self.augment}
        return self.model_dump(mode="json", exclude={"augment"}) | augmentation

    def apply_overrides(self, overrides: Mapping[str, Any]) -> Self:
        """Return a copy with ``overrides`` applied. Values may be command-line strings.

        A positive ``steps_2d`` or ``steps_3d`` clears that stage's epochs, unless those are given.
        """
        cleared_epochs = {
            f"epochs_{stage}": 0
            for stage in STAGES
            if overrides.get(f"steps_{stage}", 0) not in (0, "0")
        }
        return self.replace(**{**cleared_epochs, **overrides})


_FAST = Preset(
    feature_blocks=(7, 11),
    lora_rank=32,
    lora_from=5,
    width=192,
    attention=4,
    map_scale=4,
    sigma=0.015,
    width_3d=192,
    depth_3d=4,
    prior_3d=0,
    lowest_score=0.5,
    fit_3d=True,
    joint=True,
    batch=192,
    steps_2d=2640,
    steps_3d=2640,
    rate_2d=1.2e-3,
    rate_3d=1.2e-3,
    rounds=32,
    validation_views=512,
    cached_views=0,
    background_bank=2560,
)
PRESETS = {
    "quick": Preset(
        width=96,
        depth=3,
        attention=0,
        width_3d=96,
        depth_3d=2,
        batch=12,
        steps_2d=700,
        steps_3d=400,
        prior_3d=6,
        rate_2d=3e-3,
        rate_3d=2e-3,
        ema=0.98,
        rounds=2,
        validation_views=36,
        cached_views=1000,
        background_bank=128,
    ),
    "default": Preset(),
    "accurate": _FAST.replace(
        backbone="base",
        size=280,
        lora_rank=24,
        lora_from=6,
        lora_rate=3e-4,
        width=224,
        width_3d=224,
    ),
    "fast": _FAST,
    "live": _FAST.replace(
        size=168,
        feature_blocks=(5, 8),
        lora_rank=48,
        lora_from=3,
        lora_rate=5e-4,
        width=160,
        depth=3,
        attention=3,
        sigma=0.018,
        width_3d=160,
        depth_3d=3,
    ),
    "paper": Preset(
        backbone="vgg19",
        size=368,
        padding=1.3,
        depth=6,
        dropout=0.0,
        width_3d=1024,
        prior_3d=0,
        depth_3d=2,
        fit_3d=True,
        steps_2d=0,
        steps_3d=0,
        epochs_2d=100,
        epochs_3d=100,
        rate_2d=1e-4,
        rate_3d=1e-4,
        schedule="halving",
        weight_decay=0.0,
        ema=0.0,
        rounds=100,
        cached_views=0,
        augment=Augmentation(
            empty=0,
            scene=0,
            close_up=0,
            cut=0,
            box_jitter=0.1,
            place=0,
            companions=0,
            patches=0,
            shadow=0,
            camouflage=0,
            dapple=0,
            feather=0,
        ),
    ),
}
PRESETS |= {alias: PRESETS[name] for alias, name in PRESET_ALIASES.items()}


def get_preset(name: str, overrides: Mapping[str, Any] | None = None) -> Preset:
    """Return the preset ``name`` with ``overrides`` applied."""
    return validation.get_preset(PRESETS, name).apply_overrides(overrides or {})
