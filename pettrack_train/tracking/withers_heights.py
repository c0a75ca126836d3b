"""The stage that gives animals the withers heights that the user measured."""

from dataclasses import replace

import numpy as np

from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.errors import PetTrackError
from pettrack_train.tracking.config import TrackConfig

_RELATIVE_TOLERANCE = 1e-4  # a smaller change of height keeps the world


def apply_withers_heights(sequence: PoseSequence, config: TrackConfig) -> PoseSequence:
    """Scale only the animals whose height ``config`` gives. Drop the world if one changes size."""
    heights = {number - 1: height for number, height in config.withers_heights_by_animal}
    if heights and max(heights) >= len(sequence.bodies):
        raise PetTrackError(
            f"--withers-height names animal {max(heights) + 1}, "
            f"but the track has {len(sequence.bodies)}"
        )
    if config.withers_height and sequence.bodies:
        heights.setdefault(sequence.rank_animals()[0], config.withers_height)
    if not heights:
        return sequence
    factors = {
        animal: height / sequence.bodies[animal].withers_height
        for animal, height in heights.items()
    }
    scaled = sequence.scale_animals(factors)
    bodies = list(scaled.bodies)
    for animal, height in heights.items():
        bodies[animal] = replace(bodies[animal], withers_height=height, is_height_given=True)
    is_unchanged = np.allclose(list(factors.values()), 1, _RELATIVE_TOLERANCE, 0)
    scaled = replace(scaled, bodies=tuple(bodies), world=scaled.world if is_unchanged else None)
    if not all(body.is_height_given for body in bodies):
        return scaled
    assumed = tuple(name for name in sequence.metadata.assumed if name != "withers_height")
    return scaled.with_metadata(assumed=assumed)
