"""Everything in a training view except the target: background, other animals and occluders."""

import cv2
import numpy as np

from pettrack_train.core import crops
from pettrack_train.data import layers
from pettrack_train.data.backgrounds import BackgroundBank
from pettrack_train.data.environments.environment import Environment
from pettrack_train.data.environments.fences import sample_fence
from pettrack_train.data.environments.ground_plane import (
    GroundPlane,
    draw_ground_shadow,
    sample_ground_cover,
)
from pettrack_train.data.framing import Framing, find_truncated_edges, sample_companion_matrix
from pettrack_train.data.sprites import Sprite, SpriteCache
from pettrack_train.models.augmentation import Augmentation

type SceneLayer = tuple[layers.Layer, bool]
"""A layer, and whether it is in front of the target animal."""

_SAME_SPECIES_PROBABILITY = 0.7  # of a companion
_COMPANION_CANDIDATES = 8  # an environment takes the one with the closest camera pitch
_ENVIRONMENT_OCCLUDER_FACTOR = 0.25  # scales the probability of flat occluders
_BACKGROUND_FENCE_PROBABILITY = 0.4
_GRASS_HEIGHT_RANGE = (0.02, 0.1)  # metres
_MAX_SINK_DEPTHS = {"sand": 0.025, "bedding": 0.06, "carpet": 0.015}  # withers heights


class SceneSampler:
    """Samples the surroundings of the animals in one dataset. Rows index its label cache."""

    def __init__(
        self, sprites: SpriteCache, bank: BackgroundBank, augmentation: Augmentation
    ) -> None:
        self._sprites, self._bank, self._augmentation = sprites, bank, augmentation
        labels = self._label_cache = sprites.label_cache
        training_rows = labels.find_rows(labels.dataset.split("train"))
        self._companion_rows = training_rows[labels.is_untruncated[training_rows]]
        self._rows_by_species = [
            self._companion_rows[labels.species_index[self._companion_rows] == index]
            for index in range(len(labels.species))
        ]

    def sample_background(self, rng: np.random.Generator) -> np.ndarray:
        """Return a flat background with color jitter."""
        image = self._bank.sample_background(rng)
        return cv2.transform(image, layers.sample_color_matrix(rng, self._augmentation.colour))

    def sample_empty_scene(self, rng: np.random.Generator) -> np.ndarray:
        """Return a flat background, or an environment so that one does not imply an animal."""
        if rng.random() >= self._augmentation.place or not len(self._companion_rows):
            return self.sample_background(rng)
        render_box = np.array([0, 0, *self._label_cache.render_size])
        matrix = crops.create_crop_matrix(render_box, self._bank.size)
        environment = self._sample_environment(rng, rng.choice(self._companion_rows), matrix)
        return environment.render(rng, self._bank.sample_background(rng))

    def sample_scene(
        self,
        rng: np.random.Generator,
        framing: Framing,
        row: int,
        target: layers.Layer,
        ground_y: float,
        backdrop: np.ndarray | None = None,
    ) -> tuple[np.ndarray, list[SceneLayer]]:
        """Return the background image and the other layers for the animal at ``row``.

        ``target`` is that animal's layer, and ``ground_y`` is the y of its lowest pixel.
        ``backdrop`` is the view of a render that has its own background and shadows.
        """
        augmentation, environment = self._augmentation, None
        if backdrop is not None:
            image = backdrop
        elif rng.random() < augmentation.place:
            environment = self._sample_environment(rng, row, framing.matrix)
            image = environment.render(rng, self._bank.sample_background(rng))
        else:
            image = self.sample_background(rng)
        if backdrop is None and rng.random() < augmentation.camouflage:
            image = layers.match_background_color(rng, image, target)
        scene: list[SceneLayer] = []
        companion_probability = augmentation.companions * (2 if framing.is_scene else 1)
        if rng.random() < companion_probability and len(self._companion_rows):
            for _ in range(2 if rng.random() < 0.3 else 1):
                if environment:
                    scene += self._sample_grounded_companion(rng, environment.ground, row, image)
                else:
                    scene += self._sample_pasted_companion(rng, framing, row)
        if environment:
            scene = self._add_shadow_and_cover(rng, environment, image) + scene
            scene += self._add_fences(rng, environment, image)
        elif backdrop is None and rng.random() < augmentation.shadow:
            layers.draw_drop_shadow(rng, image, target, ground_y)
        if rng.random() < augmentation.patches * (
            _ENVIRONMENT_OCCLUDER_FACTOR if environment else 1
        ):
            texture = self.sample_background(rng)
            scene.append(
                (layers.sample_occluders(rng, texture, framing.box, max_radius=0.22), True)
            )
        return image, scene

    def _sample_environment(
        self, rng: np.random.Generator, row: int, matrix: np.ndarray
    ) -> Environment:
        labels = self._label_cache
        return Environment.sample_for_animal(
            rng,
            GroundPlane.from_labels(labels, row, matrix, self._bank.size),
            species=labels.species[labels.species_index[row]],
            ground_cover=labels.ground_covers[labels.arrays["sample"][row]],
        )

    def _add_shadow_and_cover(
        self, rng: np.random.Generator, environment: Environment, image: np.ndarray
    ) -> list[SceneLayer]:
        """Draw the animal's shadow into ``image``, and return any layer that covers its feet."""
        ground, unshadowed = environment.ground, image.copy()
        if self._augmentation.shadow:
            sun_probability = self._augmentation.shadow * (1 if environment.is_outdoors else 0.4)
            is_sunny = rng.random() < sun_probability
            draw_ground_shadow(rng, image, ground, self._label_cache.skeleton, is_sunny)
        if environment.floor == "grass":
            depth = min(rng.uniform(*_GRASS_HEIGHT_RANGE) / ground.withers_height, 0.14)
            # Upright blades receive only 40% of the shadow.
            grass = cv2.addWeighted(image, 0.4, unshadowed, 0.6, 0)
            return [(sample_ground_cover(rng, grass, ground, depth, is_grass=True), True)]
        if environment.floor in _MAX_SINK_DEPTHS and not environment.is_raised:
            depth = rng.random() * _MAX_SINK_DEPTHS[environment.floor]
            return [(sample_ground_cover(rng, image, ground, depth, is_grass=False), True)]
        return []

    def _add_fences(
        self, rng: np.random.Generator, environment: Environment, image: np.ndarray
    ) -> list[SceneLayer]:
        """Draw any background fence into ``image``, and return any foreground fence."""
        ground = environment.ground
        if environment.is_outdoors and rng.random() < _BACKGROUND_FENCE_PROBABILITY:
            sample_fence(rng, ground, ground.animal_radius + rng.uniform(1, 6)).composite_onto(
                image
            )
        offset = ground.joints[:, 1].min() - rng.uniform(0.4, 0.8)
        has_fence = environment.is_outdoors and rng.random() < self._augmentation.patches / 2
        is_clear_of_camera = offset > -0.6 * ground.origin_depth
        return (
            [(sample_fence(rng, ground, offset), True)] if has_fence and is_clear_of_camera else []
        )

    def _sample_candidate_rows(self, rng: np.random.Generator, row: int) -> np.ndarray:
        """Return the rows of the same species as ``row``, or at random those of all species."""
        rows = self._rows_by_species[self._label_cache.species_index[row]]
        use_same_species = len(rows) and rng.random() < _SAME_SPECIES_PROBABILITY
        return rows if use_same_species else self._companion_rows

    def _read_companion(self, row: int) -> tuple[Sprite, np.ndarray]:
        """Return an animal's sprite, and its silhouette with the corners of its box appended."""
        sample_index = int(self._label_cache.arrays["sample"][row])
        sprite = self._sprites.read(sample_index)
        left, top, width, height = self._label_cache.arrays["bbox"][row]
        silhouette = sprite.silhouettes[row - self._label_cache.get_sample_rows(sample_index).start]
        return sprite, np.concatenate([silhouette, [[left, top], [left + width, top + height]]])

    def _sample_pasted_companion(
        self, rng: np.random.Generator, framing: Framing, row: int
    ) -> list[SceneLayer]:
        """Return another animal near the target, or nothing if its render is truncated."""
        sprite, silhouette = self._read_companion(rng.choice(self._sample_candidate_rows(rng, row)))
        if find_truncated_edges(sprite):
            return []
        matrix = sample_companion_matrix(rng, framing, silhouette, self._augmentation.roll)
        return [(sprite.warp_to_layer(matrix, self._bank.size), rng.random() < 0.45)]

    def _sample_grounded_companion(
        self, rng: np.random.Generator, ground: GroundPlane, row: int, image: np.ndarray
    ) -> list[SceneLayer]:
        """Return another animal to scale on ``ground``, and draw its shadow into ``image``."""
        labels = self._label_cache
        candidates = rng.choice(self._sample_candidate_rows(rng, row), _COMPANION_CANDIDATES)
        pitch_sines = labels.world_to_camera[labels.arrays["sample"][np.r_[row, candidates]], 2, 2]
        companion_row = candidates[np.abs(pitch_sines[1:] - pitch_sines[0]).argmin()]
        sprite, silhouette = self._read_companion(companion_row)
        bearing = rng.uniform(0, 2 * np.pi)
        distance = ground.animal_radius * rng.uniform(0.9, 1.8)
        position = distance * np.array([np.sin(bearing), np.cos(bearing), 0])
        if find_truncated_edges(sprite) or position[1] < -0.4 * ground.origin_depth:
            return []
        source, origin = (
            GroundPlane.from_labels(labels, companion_row, np.eye(2, 3), ground.size),
            np.zeros(3),
        )
        height_ratio = np.clip(source.withers_height / ground.withers_height, 0.3, 1.4)
        scale = (
            height_ratio * ground.compute_pixel_scale(position) / source.compute_pixel_scale(origin)
        )
        # The companion is rolled to match the projection of a vertical line at its position.
        base, tip = ground.project_points(np.array([position, np.add(position, (0, 0, 0.1))]))
        roll = np.arctan2(tip[0] - base[0], base[1] - tip[1])
        linear = scale * crops.create_roll_matrix(roll, rng.random() < 0.5)
        matrix = np.column_stack([linear, base - linear @ source.project_points(origin)])
        layer = sprite.warp_to_layer(matrix, ground.size)
        if self._augmentation.shadow:
            ground_y = crops.transform_points(matrix, silhouette)[:, 1].max()
            layers.draw_drop_shadow(rng, image, layer, ground_y)
        return [(layer, bool(position[1] < 0))]
