"""An animal's coat colours and species, and the distances by which it is re-identified."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pettrack_train.pose.estimator import Estimate

# Illumination multiplies L + 16, a and b by one factor, so their ratios do not depend on it.
_LIGHTNESS_OFFSET = 16
# The differences in log lightness, relative a and relative b that are a coat distance of 1.
_COAT_SCALES = np.array([0.5, 0.2, 0.2])
_MIN_SPECIES_OVERLAP = 0.3  # Bhattacharyya coefficient of two views of one animal
_EPSILON = 1e-6


@dataclass(frozen=True, eq=False)
class Appearance:
    """The weighted mean of one or more detections.

    Attributes:
        colors: (P, 3) CIELAB colour at each keypoint.
        weights: (P,) accumulated confidence.
        species_votes: (C,) accumulated probabilities.
    """

    colors: np.ndarray
    weights: np.ndarray
    species_votes: np.ndarray

    @classmethod
    def from_estimate(cls, estimate: Estimate, weight: float = 1.0) -> Self:
        """Return the appearance of one detection, which counts ``weight`` times."""
        return cls(estimate.colours, weight * estimate.confidence, weight * estimate.species)

    def merge(self, other: Self, max_weight: float = np.inf) -> Self:
        """Return the mean with ``other``. ``max_weight`` bounds the memory of the colours."""
        weights = np.minimum(self.weights + other.weights, max_weight)
        gains = other.weights / np.maximum(weights, _EPSILON)
        colors = self.colors + gains[:, None] * (other.colors - self.colors)
        return type(self)(colors, weights, self.species_votes + other.species_votes)

    def symmetrize(self, flip_index: list[int]) -> Self:
        """Return the mean with the mirror image, because coats are nearly symmetric."""
        mirror = type(self)(self.colors[flip_index], self.weights[flip_index], self.species_votes)
        return self.merge(mirror)

    def compute_coat_distance(self, other: Self) -> float:
        """Compare the mean coats over the keypoints that both show; infinite for another species.

        Unlike a distance per keypoint, it is insensitive to the view of a patterned coat.
        """
        first, second = (item.species_votes / item.species_votes.sum() for item in (self, other))
        if np.sqrt(first * second).sum() < _MIN_SPECIES_OVERLAP:
            return np.inf
        shared = np.prod(
            [item.weights / (item.weights.max() + _EPSILON) for item in (self, other)], 0
        )
        differences = _normalize_colors(self.colors) - _normalize_colors(other.colors)
        return float(np.linalg.norm(np.average(differences, 0, shared + _EPSILON) / _COAT_SCALES))


def _normalize_colors(colors: np.ndarray) -> np.ndarray:
    """Convert CIELAB ``colors`` (P, 3) to log lightness and chroma relative to lightness."""
    lightness = colors[:, :1] + _LIGHTNESS_OFFSET
    return np.hstack([np.log(lightness), colors[:, 1:] / lightness])
