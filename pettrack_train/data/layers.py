"""Premultiplied-alpha layers, and the augmentations that operate on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

# Linear operators on RGB: the BT.601 luma, its complement, and that rotated 90 degrees in hue.
_LUMA = np.tile([0.299, 0.587, 0.114], (3, 1))
_CHROMA = np.eye(3) - _LUMA
_ROTATED_CHROMA = _CHROMA @ np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)


def apply_gain(image: np.ndarray, gain: np.ndarray, unity: int = 255) -> np.ndarray:
    """Multiply ``image`` (H, W, 3) by ``gain / unity``, where ``gain`` is (H, W) uint8."""
    return cv2.multiply(image, cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB), scale=1 / unity)


@dataclass(frozen=True)
class Layer:
    """One layer of a composite.

    Attributes:
        color: (H, W, 3) uint8 RGB, premultiplied by ``alpha``.
        alpha: (H, W) uint8.
        silhouettes: for each animal in the layer, (N, 2) points that sample its visible pixels.
    """

    color: np.ndarray
    alpha: np.ndarray
    silhouettes: Sequence[np.ndarray] = ()

    @classmethod
    def from_rgba(cls, image: np.ndarray, silhouettes: Sequence[np.ndarray] = ()) -> Self:
        """Create a layer from a premultiplied (H, W, 4) ``image``."""
        color = cv2.cvtColor(image, cv2.COLOR_RGBA2RGB)
        return cls(color, cv2.extractChannel(image, 3), silhouettes)

    def composite_onto(self, image: np.ndarray) -> None:
        """Apply the Porter-Duff "over" operator to ``image`` (H, W, 3) in place."""
        left, top, width, height = cv2.boundingRect(self.alpha)
        if width:
            region = np.s_[top : top + height, left : left + width]
            attenuated = apply_gain(image[region], cv2.bitwise_not(self.alpha[region]))
            image[region] = cv2.add(attenuated, self.color[region])

    def is_opaque_at(self, points: np.ndarray) -> np.ndarray:
        """Return (N,) whether alpha exceeds one half at ``points`` (N, 2) of a square layer."""
        x, y = np.minimum(np.maximum(points + 0.5, 0), len(self.alpha) - 1).astype(int).T
        return self.alpha[y, x] > 127


def sample_color_matrix(rng: np.random.Generator, strength: float) -> np.ndarray:
    """Sample a (3, 4) affine jitter of hue, saturation, white balance, brightness and contrast."""
    hue, saturation, brightness, contrast, *balance = (strength * rng.standard_normal(7)).tolist()
    contrast_gain = math.exp(0.12 * contrast)
    chroma = math.cos(0.15 * hue) * _CHROMA + math.sin(0.15 * hue) * _ROTATED_CHROMA
    channel_gains = np.exp(0.04 * np.array(balance))[:, None]
    linear = channel_gains * (_LUMA + math.exp(0.3 * saturation) * chroma)
    # Brightening is weaker than darkening because it saturates white coats.
    linear *= contrast_gain * math.exp((0.08 if brightness > 0 else 0.2) * brightness)
    # Contrast is scaled about gray level 110.
    return np.column_stack([linear, np.full(3, 110 * (1 - contrast_gain))])


def draw_drop_shadow(
    rng: np.random.Generator, image: np.ndarray, layer: Layer, ground_y: float
) -> None:
    """Darken ``image`` in place with the layer's alpha, sheared about row ``ground_y``."""
    size, downscale = len(image), 6
    y_scale, shear, opacity = rng.uniform((0.1, -0.6, 0.25), (0.45, 0.6, 0.8))
    matrix = np.array([[1, shear, -shear * ground_y], [0, y_scale, (1 - y_scale) * ground_y]])
    shadow = cv2.warpAffine(layer.alpha, matrix / downscale, (size // downscale,) * 2)
    shadow = cv2.GaussianBlur(shadow, (5, 5), rng.uniform(0.5, 1.8))
    gain = cv2.resize(cv2.convertScaleAbs(shadow, alpha=-opacity, beta=255), (size, size))
    image[:] = apply_gain(image, gain)


def match_background_color(rng: np.random.Generator, image: np.ndarray, layer: Layer) -> np.ndarray:
    """Return ``image`` with lower contrast and its mean shifted towards the layer's mean color."""
    coverage = max(cv2.mean(layer.alpha)[0] / 255, 1e-6)
    layer_mean = np.array(cv2.mean(layer.color)[:3]) / coverage
    weight, contrast = rng.uniform(0.6, 1), rng.uniform(0.3, 0.8)
    offset = weight * layer_mean + (1 - weight - contrast) * np.array(cv2.mean(image)[:3])
    return cv2.transform(image, np.column_stack([contrast * np.eye(3), offset]))


def apply_uneven_lighting(rng: np.random.Generator, layer: Layer, texture: np.ndarray) -> Layer:
    """Modulate a layer by low-frequency noise or by the luminance of ``texture`` (H, W, 3)."""
    if rng.random() < 0.5:
        cell_count = rng.integers(3, 9)
        noise = rng.integers(0, 256, (cell_count, cell_count), np.uint8)
        pattern = cv2.resize(noise, layer.alpha.shape, interpolation=cv2.INTER_CUBIC)
    else:
        pattern = cv2.cvtColor(texture, cv2.COLOR_RGB2GRAY)
    mean, std = (float(statistic[0, 0]) for statistic in cv2.meanStdDev(pattern))
    # The gain has mean 1 (stored as 128) and a standard deviation of 0.1 to 0.35.
    scale = 128 * rng.uniform(0.1, 0.35) / max(std, 12)
    gain = cv2.addWeighted(pattern, scale, pattern, 0, 128 - scale * mean)
    color = apply_gain(layer.color, gain, unity=128)
    return replace(layer, color=cv2.min(color, cv2.cvtColor(layer.alpha, cv2.COLOR_GRAY2RGB)))


def feather_edges(rng: np.random.Generator, layer: Layer) -> Layer:
    """Blur the boundary of a layer and keep its interior sharp."""
    sigma = rng.uniform(0.7, 1.5) * len(layer.alpha) / 224
    sharp = np.dstack([layer.color, layer.alpha])
    blurred = cv2.GaussianBlur(sharp, (0, 0), sigma)
    # Rises from 0 to 1 as the blurred alpha goes from 215 to 255.
    interior_weight = np.clip((blurred[..., 3] - np.float32(215)) / 40, 0, 1)
    blended = cv2.blendLinear(sharp, blurred, interior_weight, 1 - interior_weight)
    return Layer.from_rgba(blended, layer.silhouettes)


def sample_occluders(
    rng: np.random.Generator, texture: np.ndarray, box: np.ndarray, max_radius: float
) -> Layer:
    """Cut one to three ellipses, polygons or bars out of ``texture`` (H, W, 3).

    Their centers lie in ``box`` (4,), and ``max_radius`` is a fraction of its mean side.
    """
    alpha = np.zeros(texture.shape[:2], np.uint8)
    extent = box[2:] - box[:2]
    for _ in range(rng.integers(1, 4)):
        center = box[:2] + rng.random(2) * extent
        radii = extent.mean() * max_radius * rng.uniform(0.3, 1, 2)
        shape_draw, angle = rng.random(), rng.uniform(0, np.pi)
        if shape_draw < 0.35:
            ellipse = (tuple(center), tuple(2 * radii), np.degrees(angle))
            cv2.ellipse(alpha, ellipse, (255,), -1, cv2.LINE_AA)
        elif shape_draw < 0.7:
            angles = np.sort(rng.uniform(0, 2 * np.pi, 7))
            vertices = center + radii * np.stack([np.cos(angles), np.sin(angles)], axis=1)
            cv2.fillPoly(alpha, [vertices.astype(np.int32)], (255,), cv2.LINE_AA)
        else:
            half_bar = 2 * len(alpha) * np.array([np.cos(angle), np.sin(angle)])
            endpoints = np.array([center - half_bar, center + half_bar], np.int32)
            cv2.polylines(alpha, [endpoints], False, (255,), 1 + int(radii[0] / 3), cv2.LINE_AA)
    return Layer(apply_gain(texture, alpha), alpha)
