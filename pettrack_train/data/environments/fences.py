"""Fences drawn on the ground plane of a view."""

import math

import cv2
import numpy as np

from pettrack_train.data.environments.ground_plane import GroundPlane
from pettrack_train.data.layers import Layer

_COLORS = ((232, 230, 224), (226, 226, 226), (140, 126, 108), (92, 70, 52), (150, 154, 158))
_POST_COUNT = 9
_SUBPIXEL_BITS = 4


def sample_fence(rng: np.random.Generator, ground: GroundPlane, offset: float) -> Layer:
    """Draw posts with rails or wire mesh, ``offset`` withers heights behind the animal.

    A negative ``offset`` puts the fence between the animal and the camera.
    """
    # Sampled in metres, and scaled down for animals under 0.8 m.
    height, spacing = rng.uniform((0.9, 1.4), (1.4, 2.6)) / max(ground.withers_height, 0.8)
    # A foreground fence is nearly parallel to the image, so that it cannot intersect the animal.
    heading = rng.normal(0, 0.3 if offset > 0 else 0.08)
    direction = np.array([math.cos(heading), math.sin(heading), 0])
    center, up = np.array([0, offset, 0]), np.array([0, 0, height])
    positions = spacing * (np.arange(_POST_COUNT) - _POST_COUNT / 2 + rng.random())
    post_bases = center + positions[:, None] * direction
    rail_width = ground.compute_pixel_scale(center) * height * rng.uniform(0.035, 0.09)
    # Each group has (N, 2, 3) line endpoints and a width in pixels.
    groups = [(np.stack([post_bases, post_bases + 1.06 * up], axis=1), 1.2 * rail_width)]
    spans = np.stack([post_bases[:-1], post_bases[1:]], axis=1)
    if rng.random() < 0.75:
        levels = np.linspace(0.97, rng.uniform(0.2, 0.45), rng.integers(2, 5))
        groups.append((np.concatenate([spans + level * up for level in levels]), rail_width))
    else:
        wire_bases = np.linspace(post_bases[0], post_bases[-1], 14 * _POST_COUNT)
        groups.append((np.stack([wire_bases, wire_bases + up], axis=1), 0))
        groups.append((np.concatenate([spans + level * up for level in np.linspace(0, 1, 9)]), 0))
    image = np.zeros((ground.size, ground.size, 4), np.uint8)
    color = np.multiply(_COLORS[rng.integers(len(_COLORS))], rng.uniform(0.75, 1.05))
    for endpoints, width in groups:
        lines = (2**_SUBPIXEL_BITS * ground.project_points(endpoints)).astype(np.int32)
        # A narrower lit face is drawn over a dark full-width line.
        for brightness, width_fraction in ((0.6, 1), (1, 0.65)):
            shifted = list(lines - int(2**_SUBPIXEL_BITS / 2 * width * (1 - width_fraction)))
            thickness = int(np.clip(width * width_fraction, 1, 40))
            rgba = (*(brightness * color), 255)
            cv2.polylines(image, shifted, False, rgba, thickness, cv2.LINE_8, _SUBPIXEL_BITS)
    return Layer.from_rgba(cv2.GaussianBlur(image, (3, 3), 0.7))
