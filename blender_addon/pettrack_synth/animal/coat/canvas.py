"""The texture atlas of the built-in mesh, and a canvas that paints its texels through masks."""

from functools import cache

import numpy as np

from ...geometry.mesh import apply_smoothstep
from ...geometry.rasterizer import compute_barycentric_weights, rasterize_triangles
from ..quadruped import load_quadruped
from ..shells import SHELL_NAMES
from .noise import NOISE_STD, compute_perlin_noise
from .regions import Regions, compute_regions

TEXTURE_SIZE = 384  # texels per side; row 0 is at v = 0, as in Blender
CLOTH_ALPHA = 0.99  # marks texels without hair; too close to 1 to be visible
MIN_ALBEDO, MAX_ALBEDO = 0.002, 0.9
# For each noise scale: (cycles per withers height, number of precomputed fields).
_NOISE_SCALES = {"patch": (2.6, 6), "blotch": (8.0, 4), "spot": (19.0, 3), "fleck": (50.0, 2)}
_PADDING_TEXELS = 4  # dilation of the UV charts, so that filtering reads no unpainted texel


class Atlas:
    """The N texels that the UV layout covers, ordered as body, head, then each shell.

    Attributes:
        texels: the flat pixel index of each texel, (N,).
        head: the slice of the texels of the head and all shells.
        shells: the slice of the texels of each shell, by name.
        shell_coordinates: each texel's point on its shell's unit sphere, (3, N).
        pixel_to_texel: the texel that each pixel of the padded texture displays.
        noise_fields: unit-variance Perlin noise fields (K, N), by scale name.
        grain: noise (N,) that is stretched along the hair direction.
        ticking: white noise, (N,).
    """

    def __init__(self) -> None:
        arrays = load_quadruped().arrays
        pixels, depths = arrays["vt"] * float(TEXTURE_SIZE) - 0.5, np.ones(len(arrays["vt"]))
        face_map = rasterize_triangles(
            pixels, depths, arrays["ft"], (TEXTURE_SIZE, TEXTURE_SIZE)
        ).face
        rows, columns = np.nonzero(face_map >= 0)
        shell_ids = arrays["piece"][arrays["f"][face_map[rows, columns], 0]]
        is_head = compute_regions("dog")["head"][arrays["f"]].max(1)[face_map[rows, columns]] > 0.02
        order = np.lexsort((is_head, shell_ids))
        rows, columns = rows[order], columns[order]
        starts = np.searchsorted(shell_ids[order], np.arange(1, len(SHELL_NAMES) + 2))
        self.head = slice(np.count_nonzero(~is_head), None)
        self.shells = {name: slice(*starts[i : i + 2]) for i, name in enumerate(SHELL_NAMES)}
        self.texels = rows * TEXTURE_SIZE + columns

        faces = face_map[rows, columns]
        self._corner_indices = arrays["f"][faces].T
        self._corner_weights = compute_barycentric_weights(
            np.stack([columns, rows], 1), pixels, depths, arrays["ft"][faces]
        ).T.astype(np.float32)
        self.shell_coordinates = np.stack(
            [self.interpolate_vertex_values(axis) for axis in arrays["piece_coordinates"].T]
        )

        texel_map = np.full((TEXTURE_SIZE, TEXTURE_SIZE), -1)
        texel_map[rows, columns] = np.arange(len(rows))
        for shift, axis in ((1, 0), (-1, 0), (1, 1), (-1, 1)) * _PADDING_TEXELS:
            texel_map = np.where(texel_map < 0, np.roll(texel_map, shift, axis), texel_map)
        self.pixel_to_texel = np.maximum(texel_map, 0).ravel()
        self._precompute_noise()

    def _precompute_noise(self) -> None:
        """Evaluate the noise fields on the dog's surface, with a fixed seed."""
        rng, regions = np.random.default_rng(0), compute_regions("dog")
        points = np.stack([self.interpolate_vertex_values(regions[axis]) for axis in "xyz"], 1)

        def sample_field(frequency: float | tuple[int, int, int]) -> np.ndarray:
            shifted = points * frequency + rng.uniform(0, 9, 3)
            return compute_perlin_noise(shifted, rng.permutation(256)) / np.float32(NOISE_STD)

        self.noise_fields = {
            name: np.stack([sample_field(frequency) for _ in range(count)])
            for name, (frequency, count) in _NOISE_SCALES.items()
        }
        # Hair runs along the body and down the legs. Brindle streaks run across the body.
        body_grain, leg_grain = sample_field((14, 95, 70)), sample_field((80, 80, 14))
        leg_mask = self.interpolate_vertex_values(regions["leg"])
        self.grain = body_grain + leg_mask * (leg_grain - body_grain)
        self.ticking = rng.standard_normal(len(points), np.float32)
        self.noise_fields["streak"] = np.stack([sample_field((34, 9, 6)) for _ in range(2)])

    def interpolate_vertex_values(self, values: np.ndarray) -> np.ndarray:
        """Interpolate per-vertex ``values`` (V,) to the texels (N,)."""
        return (values.take(self._corner_indices) * self._corner_weights).sum(0)


@cache
def build_atlas() -> Atlas:
    """Return the atlas, which is built once per process."""
    return Atlas()


@cache
def compute_texel_regions(species: str) -> Regions:
    """Return ``compute_regions(species)``, interpolated to the atlas's texels."""
    interpolate = build_atlas().interpolate_vertex_values
    return {name: interpolate(values) for name, values in compute_regions(species).items()}


class Canvas:
    """A coat that is being painted, and the random generator that varies it.

    ``colour`` is linear RGB, (3, N). ``canvas[name]`` is a field of ``compute_regions``, (N,).
    Where a method takes a ``texels`` slice, its mask covers only those texels.
    """

    def __init__(self, species: str, rng: np.random.Generator) -> None:
        self.species, self.rng, self.atlas = species, rng, build_atlas()
        self.colour = np.zeros((3, len(self.atlas.texels)), np.float32)
        self._is_cloth = np.zeros(len(self.atlas.texels), bool)

    def __getitem__(self, region: str) -> np.ndarray:
        return compute_texel_regions(self.species)[region]

    def sample_uniform(self, low: float, high: float) -> float:
        """Draw a number uniformly from [``low``, ``high``)."""
        return float(self.rng.uniform(low, high))

    def sample_bernoulli(self, probability: float) -> bool:
        """Return True with ``probability``."""
        return bool(self.rng.random() < probability)

    def sample_noise(self, **stds: float) -> np.ndarray:
        """Draw Perlin noise (N,). Each keyword names a scale and gives its standard deviation."""
        total = np.zeros(self.colour.shape[1], np.float32)
        for name, std in stds.items():
            fields = self.atlas.noise_fields[name]
            weights = self.rng.normal(size=len(fields))
            total += (std * weights / np.linalg.norm(weights)).astype(np.float32) @ fields
        return total

    def sample_patch_mask(self) -> np.ndarray:
        """Draw a mask (N,) of large Perlin patches that cover about half of the body."""
        softness = self.sample_uniform(0.05, 0.6)
        return apply_smoothstep(self.sample_noise(patch=1, blotch=0.3), -softness, softness)

    def fill_colour(self, colour: np.ndarray) -> None:
        """Set every texel to ``colour`` (3,)."""
        self.colour[:] = colour[:, None]

    def paint_mask(self, colour: np.ndarray, mask: np.ndarray, texels: slice = slice(None)) -> None:
        """Alpha-blend ``colour``, (3,) or (3, N), over the canvas, with ``mask`` as the alpha."""
        layers = colour.astype(np.float32).reshape(3, -1)
        for channel, layer in zip(self.colour[:, texels], layers, strict=True):
            difference = layer - channel
            difference *= mask
            channel += difference

    def paint_cloth(self, colour: np.ndarray, mask: np.ndarray) -> None:
        """Paint ``colour`` through ``mask``, and mark those texels as hairless."""
        self.paint_mask(colour, mask)
        self._is_cloth |= mask > 0.2

    def darken_mask(self, mask: np.ndarray, strength: float, texels: slice = slice(None)) -> None:
        """Multiply the colour by ``1 - strength * mask``."""
        self.colour[:, texels] *= 1 - np.float32(strength) * mask

    def to_texture(self) -> np.ndarray:
        """Return the canvas as linear RGBA, (TEXTURE_SIZE, TEXTURE_SIZE, 4)."""
        rgba = np.empty((self.colour.shape[1], 4), np.float32)
        for channel in range(3):
            rgba[:, channel] = self.colour[channel].clip(MIN_ALBEDO, MAX_ALBEDO)
        rgba[:, 3] = 1
        rgba[:, 3][self._is_cloth] = CLOTH_ALPHA
        pixels = rgba.take(self.atlas.pixel_to_texel, axis=0, mode="clip")
        return pixels.reshape(TEXTURE_SIZE, TEXTURE_SIZE, 4)
