"""Probabilities and strengths of the training augmentations (the ``augment.*`` settings)."""

from pydantic import Field

from pettrack_train.core.validation import Probability, Settings


class Augmentation(Settings):
    """Per-view probabilities, except for ``roll``, ``box_jitter`` and ``colour``."""

    empty: Probability = 0.04
    """The view contains no animal."""
    scene: Probability = 0.1
    """The view is a full image with small animals instead of a crop."""
    close_up: Probability = 0.05
    """The view is cropped to the head."""
    cut: Probability = 0.18
    """The image border truncates the animal."""
    mirror: Probability = 0.5
    """Horizontal flip."""
    roll: float = Field(default=12.0, ge=0, le=180)
    """Standard deviation of the camera roll, in degrees."""
    tumble: Probability = 0.04
    """The roll angle is uniform over the full circle."""
    box_jitter: float = Field(default=0.05, ge=0, le=0.25)
    """Standard deviation of each box edge, as a fraction of the box size."""
    place: Probability = 0.8
    """A floor and backdrop in the camera's perspective replace the flat background."""
    companions: Probability = 0.3
    """One or two other animals are pasted behind or in front of the target."""
    patches: Probability = 0.3
    """Flat occluders cover the animal. In an environment, the occluder is mostly a fence."""
    shadow: Probability = 0.6
    """A cast shadow. Any value above 0 also enables contact shadows in an environment."""
    camouflage: Probability = 0.15
    """The background is shifted towards the animal's mean color."""
    dapple: Probability = 0.3
    """Uneven illumination on the animal."""
    feather: Probability = 0.8
    """The edge of the render is blurred."""
    procedural: Probability = 0.4
    """Fraction of backgrounds that are procedural instead of panorama or photo crops."""
    colour: float = Field(default=1.0, ge=0, le=2)
    """Strength of the brightness, contrast, hue and saturation jitter."""
    grey: Probability = 0.06
    """Conversion to grayscale."""
    blur: Probability = 0.2
    """Gaussian blur."""
    motion_blur: Probability = 0.1
    """Linear motion blur."""
    low_resolution: Probability = 0.2
    """Downscaling followed by upscaling."""
    noise: Probability = 0.4
    """Gaussian pixel noise."""
    jpeg: Probability = 0.4
    """JPEG compression."""
