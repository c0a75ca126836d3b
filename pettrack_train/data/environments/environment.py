"""A field, yard or room around a rendered animal: a textured floor and a vertical backdrop."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from pettrack_train.core.skeleton import TRUNK
from pettrack_train.data.environments.ground_plane import GroundPlane
from pettrack_train.data.environments.materials import TEXTURE_SIZE, sample_material
from pettrack_train.data.layers import apply_gain, sample_color_matrix

_OUTDOOR_FLOORS = ("grass", "sand", "paving")
_FLOORS = (*_OUTDOOR_FLOORS, "boards", "carpet", "upholstery", "bedding")
# Relative frequencies, in the order of _FLOORS.
_PET_FLOOR_WEIGHTS = {"cat": (6, 2, 8, 12, 18, 26, 28), "dog": (32, 10, 14, 11, 14, 10, 9)}
_LIVESTOCK_FLOOR_WEIGHTS = (62, 30, 8, 0, 0, 0, 0)
_MAX_LYING_TRUNK_HEIGHT = 0.45  # withers heights
_IMAGE_BACKDROP_PROBABILITY = 0.45  # a background image instead of a procedural wall or trees


@dataclass(frozen=True)
class Environment:
    """The ground plane of a view and the name of its ``floor`` material.

    ``is_raised`` is true if the render includes a bed, so the animal does not touch the floor.
    """

    ground: GroundPlane
    floor: str
    is_raised: bool

    @classmethod
    def sample_for_animal(
        cls, rng: np.random.Generator, ground: GroundPlane, species: str, ground_cover: str
    ) -> Self:
        """Sample a floor that is typical of ``species`` and fits the rendered ``ground_cover``."""
        weights = np.array(_PET_FLOOR_WEIGHTS.get(species, _LIVESTOCK_FLOOR_WEIGHTS), float)
        # Upholstery and bedding are more probable under an animal that lies down.
        weights[-2:] *= 1.5 if ground.joints[TRUNK, 2].max() < _MAX_LYING_TRUNK_HEIGHT else 0.4
        if is_raised := ground_cover == "bedding":
            weights[: len(_OUTDOOR_FLOORS)] = 0
            weights += np.isin(_FLOORS, ("boards", "carpet"))
        floor = _FLOORS[rng.choice(len(weights), p=weights / weights.sum())]
        return cls(ground, ground_cover if ground_cover in _OUTDOOR_FLOORS else floor, is_raised)

    @property
    def is_outdoors(self) -> bool:
        """Whether the floor is an outdoor material."""
        return self.floor in _OUTDOOR_FLOORS

    def render(self, rng: np.random.Generator, background: np.ndarray) -> np.ndarray:
        """Render the floor and a backdrop, which may be ``background``, as (size, size, 3)."""
        ground, floor_texture = self.ground, sample_material(rng, self.floor)
        clearance = rng.uniform(1.2, 5) ** 2 if self.is_outdoors else rng.uniform(0.1, 2)
        distance = ground.animal_radius + clearance
        if self.floor == "upholstery":
            texture, distance = floor_texture, ground.animal_radius * rng.uniform(0.7, 1.3)
        elif rng.random() < _IMAGE_BACKDROP_PROBABILITY:
            texture = background
        else:
            texture = sample_material(rng, "trees" if self.is_outdoors else "wall")
        heading = rng.uniform(-1, 1) * (0.2 if self.is_outdoors else 0.7)
        base = np.array([0, distance, 0])
        direction = np.array([math.cos(heading), math.sin(heading), 0])
        backdrop = self._render_backdrop(rng, texture, base, direction)
        base_distance = ground.compute_line_distance(base, direction)
        floor_weight = np.clip(base_distance / 2 + 0.5, 0, 1)
        floor = self._render_floor(rng, floor_texture)
        image = cv2.blendLinear(floor, backdrop, floor_weight, 1 - floor_weight)
        if not self.is_outdoors:
            image = _apply_room_lighting(rng, image, np.abs(base_distance))
        return cv2.transform(image, sample_color_matrix(rng, 0.3))

    def _render_backdrop(
        self, rng: np.random.Generator, texture: np.ndarray, base: np.ndarray, direction: np.ndarray
    ) -> np.ndarray:
        """Render a defocused vertical plane through the point ``base``, along ``direction``."""
        ground = self.ground
        pixel_scale = max(ground.compute_pixel_scale(base), 1e-3)
        texel_size = rng.uniform(0.8, 1.3) * ground.size / len(texture) / pixel_scale
        down = np.array([0, 0, -texel_size])
        top_left = base - len(texture) * (down + rng.random() * texel_size * direction)
        homography = ground.compute_homography(top_left, texel_size * direction, down)
        image = ground.warp_texture(texture, homography, cv2.BORDER_REFLECT)
        sigma = (0.3 + 2 * rng.random() ** 3) * ground.size / TEXTURE_SIZE
        return cv2.GaussianBlur(image, (0, 0), sigma)

    def _render_floor(self, rng: np.random.Generator, texture: np.ndarray) -> np.ndarray:
        """Render ``texture`` tiled over the ground at a random scale, angle and offset."""
        ground = self.ground
        pixel_scale = ground.compute_pixel_scale(np.zeros(3))
        texel_size = rng.uniform(0.7, 1.3) * ground.size / TEXTURE_SIZE / pixel_scale
        texel_size *= 2 if self.is_outdoors else 1.25
        angle = rng.uniform(0, 2 * math.pi)
        cos, sin = texel_size * math.cos(angle), texel_size * math.sin(angle)
        origin = np.r_[TEXTURE_SIZE * texel_size * rng.random(2), 0]
        homography = ground.compute_homography(origin, *np.array([[cos, sin, 0], [-sin, cos, 0]]))
        image = ground.warp_texture(texture, homography, cv2.BORDER_WRAP)
        image = cv2.GaussianBlur(image, (1, 3), 0.6)
        if self.floor != "grass":
            return image
        # Grass blades are vertical, so they are scaled (250 texels per metre) in image space.
        zoom = np.clip(pixel_scale / ground.withers_height / 250, 0.55, 2)
        matrix = np.column_stack([zoom * np.eye(2), TEXTURE_SIZE * rng.random(2)])
        blades = sample_material(rng, "blades")
        blades = cv2.warpAffine(blades, matrix, image.shape[:2], borderMode=cv2.BORDER_WRAP)
        return cv2.multiply(image, blades, scale=1 / 128)


def _apply_room_lighting(
    rng: np.random.Generator, image: np.ndarray, corner_distance: np.ndarray
) -> np.ndarray:
    """Dim ``image`` towards its top, and near the line where floor and wall meet.

    ``corner_distance`` (size, size) is the distance from that line in pixels.
    """
    coarse = rng.lognormal(0, 0.16, (3, 3)) * np.linspace(rng.uniform(0.4, 1), 1, 3)[:, None]
    light = cv2.resize(coarse.astype(np.float32), image.shape[:2], interpolation=cv2.INTER_CUBIC)
    ambient_occlusion = 1 - 0.45 / (1 + corner_distance * (50 / len(image)))
    return apply_gain(image, cv2.convertScaleAbs(light * ambient_occlusion, alpha=128), unity=128)
