"""Build a ``BodyModel`` from a baked rig and its manifest entry."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from ...animal.body import BodyModel
from ...animal.breeds import SPECIES
from ...animal.quadruped import load_body_model
from ...animal.skeleton import JOINT_PARTS, KEYPOINT_INDEX, KEYPOINT_NAMES
from ...assets.manifest import RigAsset
from ...utils.errors import SynthError
from ...utils.schema import create_unknown_name_error
from ..rig import Animation, Rig, load_rig
from .coat import RigCoat
from .correspondence import transfer_builtin_layout
from .ears import SIDE_SIGNS
from .measurements import measure_rig, validate_straight_spine
from .placement import KeypointPlacement, place_keypoints
from .point_cloud import PointCloud
from .regressor import build_regressor
from .skinning import compute_skin_weights
from .standing import (
    blend_matrices,
    build_proportion_maps,
    compute_standing_rotations,
    transform_keypoints,
    transform_vertices,
)
from .template import build_template

_MAX_OVERRIDE_MARGIN = 0.3  # outside the bounding box, in the normalized frame
_MEAN_ACTIVE_SHAPE_KEYS = 4  # per sample, for a rig with 8 shape keys or more


@dataclass(frozen=True, eq=False)
class RiggedAnimal:
    """A fitted rig, from which animals can be sampled."""

    asset: RigAsset
    placement: KeypointPlacement
    standing_rotations: (
        np.ndarray
    )  # (J, 3, 3) global, from the rig's rest pose to the standing pose
    model: BodyModel
    shape_ranges: np.ndarray  # (B - 1, 2) the sampling interval of each blendshape after ``size``

    @property
    def rig(self) -> Rig:
        """The baked rig."""
        return self.placement.measurements.cloud.rig

    @property
    def animations(self) -> tuple[Animation, ...]:
        """The animations of the rig's source file."""
        return self.rig.animations

    @cached_property
    def coat(self) -> RigCoat:
        """The rig's texture, and the transfer of built-in coats to it."""
        return RigCoat(self.rig, self.model, self.asset.species)

    def sample_shape(self, rng: np.random.Generator, variation: float) -> np.ndarray:
        """Draw coefficients (B,) for size, proportions and a random subset of the shape keys.

        ``variation`` scales their deviation; 0 gives the unmodified rig.
        """
        is_key = np.char.startswith(self.model.shape_names[1:], "key.")
        key_probability = _MEAN_ACTIVE_SHAPE_KEYS / max(is_key.sum(), 8)
        is_active = ~is_key | (rng.random(len(is_key)) < key_probability)
        weights = rng.uniform(*self.shape_ranges.T) * is_active
        weights *= np.where(is_key, min(variation, 1), 0.8 * variation)
        scale = np.exp(variation * rng.normal(0, 0.08))
        return np.r_[scale - 1, scale * weights]

    def compute_withers_height(self, shape: np.ndarray) -> float:
        """Return the entry's height in metres, scaled by how much ``shape`` raises the chest."""
        shaped, unshaped = (
            keypoints[KEYPOINT_INDEX["chest"], 2] - keypoints[KEYPOINT_INDEX["left_front_paw"], 2]
            for keypoints in (self.model.apply_shape(shape)[1], self.model.template_keypoints)
        )
        return float(self.asset.height * shaped / unshaped)


def load_animal(asset: RigAsset) -> RiggedAnimal:
    """Read and fit the rig of ``asset``. The result is cached until its file changes."""
    path = Path(asset.path)
    return _load_animal_cached(asset, path.stat().st_mtime_ns if path.exists() else 0)


@lru_cache(maxsize=64)
def _load_animal_cached(asset: RigAsset, _mtime_ns: int) -> RiggedAnimal:
    try:
        return fit_animal(load_rig(Path(asset.path)), asset)
    except SynthError as error:
        raise SynthError(f"animals.{asset.name}: {error}") from error


def fit_animal(rig: Rig, asset: RigAsset) -> RiggedAnimal:
    """Fit the built-in skeleton to ``rig``, with the axes, bone map and overrides of ``asset``."""
    placement = _place_from_entry(rig, asset)
    measurements = placement.measurements
    weights, rotations = compute_skin_weights(placement), compute_standing_rotations(placement)
    vertices = transform_vertices(
        measurements.cloud.vertices, placement.keypoints, weights, rotations
    )
    keypoints = transform_keypoints(placement.keypoints, rotations)
    offsets = {
        name: transform_vertices(vertices, keypoints, weights, matrices) - vertices
        for name, matrices in build_proportion_maps(keypoints).items()
    }
    shape_ranges = np.array([(-1.0, 1.0)] * len(offsets) + list(rig.key_ranges))
    key_matrices = blend_matrices(weights, rotations) @ measurements.matrix
    for name, key in zip(rig.key_names, rig.keys, strict=True):
        offsets[f"key.{name}"] = np.einsum("vab,vb->va", key_matrices, key)

    is_body = weights @ np.equal(JOINT_PARTS, "tail") < 0.5
    centered = vertices - np.array([keypoints[0, 0], 0, vertices[is_body, 2].min()])
    scale = asset.height / placement.template.withers_height
    model = BodyModel(
        template=(centered * scale).astype(np.float32),
        shape_names=("size", *offsets),
        blendshapes=(np.stack([centered, *offsets.values()]) * scale).astype(np.float32),
        withers_height=asset.height,
        faces=rig.faces,
        uv=rig.uv.reshape(-1, 2),
        uv_faces=np.arange(rig.faces.size, dtype=np.int32).reshape(-1, 3),
        weights=weights.astype(np.float32),
        regressor=build_regressor(vertices, keypoints, weights),
        keypoint_valid=np.array([name not in placement.invalid_reasons for name in KEYPOINT_NAMES]),
    )
    label_uv = rig.source_uv
    if label_uv is None:
        label_uv = transfer_builtin_layout(model, load_body_model(asset.species))
    return RiggedAnimal(
        asset, placement, rotations, replace(model, label_uv=label_uv), shape_ranges
    )


def _place_from_entry(rig: Rig, asset: RigAsset) -> KeypointPlacement:
    """Validate the manifest entry ``asset`` against ``rig``, and position the keypoints."""
    if asset.species not in SPECIES:
        raise create_unknown_name_error("species", asset.species, SPECIES)
    measurements = measure_rig(
        PointCloud.from_rig(rig), np.array(asset.forward), np.array(asset.up)
    )
    validate_straight_spine(measurements)
    bone_names = rig.bone_names.tolist()
    for joint, bone in asset.bones:
        if bone not in bone_names:
            raise create_unknown_name_error(f"bone for {joint}", bone, bone_names)
    bones = {joint: bone_names.index(bone) for joint, bone in asset.bones}
    overrides = {
        name: None if point is None else measurements.normalize_points(np.array(point))
        for name, point in asset.points
    }
    positions = {name: point for name, point in overrides.items() if point is not None}
    bounds = _MAX_OVERRIDE_MARGIN + np.abs(measurements.cloud.vertices).max(0)
    for name, point in positions.items():
        if (np.abs(point) > bounds).any():
            raise SynthError(f"points.{name} is far from the animal; give it in the file's units")
    placement = place_keypoints(measurements, build_template(asset.species), bones, overrides)
    bone_heads = {name: measurements.cloud.heads[bone] for name, bone in bones.items()}
    for name, point in (bone_heads | positions).items():
        side = name.partition("_")[0]
        if point[1] * SIDE_SIGNS.get(side, 0) < -0.02:
            raise SynthError(f"{name} is not on the animal's {side}; correct it, or 'forward'")
    if placement.get_keypoint("head")[0] < placement.get_keypoint("pelvis")[0]:
        raise SynthError("the head is behind the pelvis; correct the bone map, or 'forward'")
    return placement
