"""Transfer built-in coats to a rig's texture atlas, and blend them with the rig's texture."""

from functools import cached_property

import numpy as np

from ...animal.body import BodyModel
from ...animal.coat.canvas import MAX_ALBEDO, MIN_ALBEDO, TEXTURE_SIZE, Canvas, build_atlas
from ...animal.quadruped import load_body_model
from ...animal.skeleton import KEYPOINT_INDEX
from ...geometry.colour import srgb_to_linear
from ...geometry.mesh import apply_smoothstep
from ..atlas import enumerate_texels
from ..rig import Rig
from .correspondence import map_to_builtin_uv

_MAX_UNIFORM_RANGE = 8  # sRGB levels
# Darkens an untextured rig, which shows through the coat only at the eyes and the nose.
_UNTEXTURED_TINT = np.array([0.03, 0.03, 0.03, 1], np.float32)


def has_uniform_colour(rig: Rig) -> bool:
    """Return whether every triangle of ``rig`` has about the same colour."""
    columns, rows = (rig.uv[:, 0] * rig.texture_size).astype(int).T
    return bool(np.ptp(rig.texture[rows, columns], axis=0).max() < _MAX_UNIFORM_RANGE)


class RigCoat:
    """Produces linear RGBA textures (H, W, 4) in a rig's atlas. ``base_texture`` is the rig's."""

    def __init__(self, rig: Rig, model: BodyModel, species: str) -> None:
        self._rig, self._model, self._species = rig, model, species
        lookup_table = np.clip(srgb_to_linear(np.arange(256) / 255), MIN_ALBEDO, MAX_ALBEDO)
        self.base_texture = np.ones((*rig.texture.shape[:2], 4), np.float32)
        self.base_texture[..., :3] = lookup_table[rig.texture]

    def blend_coat(self, coat: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """Blend ``coat``, a result of ``paint_coat``, over the rig's texture.

        With ``rng`` it covers random Perlin patches. With None it covers the whole animal.
        """
        source_pixels, alpha, background = self._transfer_map
        if rng is not None:
            patches = Canvas(self._species, rng).sample_patch_mask()
            alpha = alpha * patches.take(build_atlas().pixel_to_texel).take(source_pixels)
        foreground = coat.reshape(-1, 4).take(source_pixels, axis=0)
        blended = background + alpha[:, None] * (foreground - background)
        return blended.reshape(self.base_texture.shape)

    @cached_property
    def _transfer_map(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each pixel: the coat's pixel index, the coat's alpha, and the background RGBA."""
        rig, background = self._rig, self.base_texture.reshape(-1, 4)
        pixel_indices, face_indices, barycentric = enumerate_texels(rig.uv, rig.texture_size)
        corner_uv = map_to_builtin_uv(self._model, load_body_model(self._species))
        uv = np.einsum("nc,ncd->dn", barycentric, corner_uv[face_indices])
        columns, rows = np.clip(uv * TEXTURE_SIZE, 0, TEXTURE_SIZE - 1).astype(int)
        source_pixels = np.zeros(len(background), np.int32)
        source_pixels[pixel_indices] = rows * TEXTURE_SIZE + columns
        corner_alpha = _compute_coat_alpha(self._model)[rig.faces[face_indices]]
        alpha = np.zeros(len(background), np.float32)
        alpha[pixel_indices] = (barycentric * corner_alpha).sum(1)
        if has_uniform_colour(rig):
            background = background * _UNTEXTURED_TINT
        return source_pixels, alpha, background


def _compute_coat_alpha(model: BodyModel) -> np.ndarray:
    """Return a per-vertex alpha (V,) that is 0 at the eyes and the nose, and 1 elsewhere."""
    keypoints = model.regressor @ model.template
    head_length = np.linalg.norm(
        keypoints[KEYPOINT_INDEX["nose"]] - keypoints[KEYPOINT_INDEX["head"]]
    )
    features = np.array([KEYPOINT_INDEX[name] for name in ("nose", "left_eye", "right_eye")])
    features = features[model.keypoint_valid[features]]
    distances = np.linalg.norm(model.template[:, None] - keypoints[features], axis=2)
    return apply_smoothstep(distances.min(1, initial=head_length) / head_length, 0.08, 0.16)
