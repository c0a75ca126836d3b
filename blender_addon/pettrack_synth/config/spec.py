"""A config, a manifest and a seed, validated together: everything that a sample depends on."""

import dataclasses
import json
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..animal.body import BodyModel
from ..animal.breeds import OPT_IN_BREEDS, SPECIES, get_breed_names
from ..animal.coat.painting import read_texture
from ..animal.coat.patterns import PATTERN_WEIGHTS, PATTERNS
from ..animal.motion.pose_library import get_posture_weights
from ..animal.quadruped import load_body_model
from ..assets import panoramas
from ..assets.fingerprints import build_asset_records, list_coat_textures, restore_recorded_assets
from ..assets.manifest import (
    Asset,
    DesignedAnimalAsset,
    Manifest,
    PoseFileAsset,
    RigAsset,
    load_manifest,
)
from ..assets.pose_files import read_poses
from ..assets.user_keypoints import UserKeypoints, read_user_keypoints
from ..migrations import CONFIG_VERSION, omit_unset_keys
from ..rigs.fitting.model import RiggedAnimal, load_animal
from ..rigs.retargeting.playback import validate_animations
from ..utils.errors import SynthError
from ..utils.schema import create_unknown_name_error
from .calibration import Calibration, read_calibrations
from .input_files import hash_path, list_backgrounds, read_background
from .settings import Config, load_config, map_paths
from .surface_keypoints import SurfaceKeypoints, bind_user_keypoints

GENERATOR_VERSION = 3  # raised whenever the same spec would give different samples
CYCLES_VERSION = 2  # raised whenever only the images of engine: cycles would change
_TEXTURE_DIRECTORY_WEIGHT = 8  # sampling weight of all its textures together; a pattern has 1


@dataclass(frozen=True)
class AssetPool:
    """The assets from which one animal is sampled.

    Attributes:
        species: The animal's species.
        breeds: The breeds that are mixed.
        pose_kinds: Sampling weight of each pose kind.
        coats: Sampling weight of each pattern name and texture file.
        assets: The animal's manifest entry, then those of its poses and coats.
        user_poses: The poses (N, J, 3) of each kind that comes from a file.
    """

    species: str
    breeds: tuple[str, ...]
    pose_kinds: dict[str, float]
    coats: dict[str | Path, float]
    assets: tuple[Asset, ...]
    user_poses: dict[str, np.ndarray]

    @cached_property
    def rig(self) -> RiggedAnimal | None:
        """The user's rig, or None for a built-in animal."""
        return load_animal(self.assets[0]) if isinstance(self.assets[0], RigAsset) else None

    @property
    def model(self) -> BodyModel:
        """The animal's body model."""
        return self.rig.model if self.rig else load_body_model(self.species)


@dataclass(frozen=True, eq=False)
class GenerationSpec:
    """The definition of a dataset. Sample ``i`` depends only on this and on ``i``."""

    config: Config
    manifest: Manifest
    seed: int

    @property
    def requires_blender(self) -> bool:
        """Whether rendering imports bpy, for the engine or to read one of the user's skylights."""
        assets = self.manifest.skylights.values()
        return self.config.engine != "raster" or any(map(panoramas.requires_blender, assets))

    @cached_property
    def asset_pools(self) -> dict[str, AssetPool]:
        """The pool of each name in ``config.animals``."""
        kinds = self.config.pose.kinds
        return {name: _build_asset_pool(self.manifest, name, kinds) for name in self.config.animals}

    @cached_property
    def calibrations(self) -> list[Calibration]:
        """The cameras of ``camera.calibration``, one for each view."""
        paths = self.config.camera.calibration
        cameras = [camera for path in paths for camera in read_calibrations(Path(path))]
        # A shard stores the coefficients of all views in one array, so zeros pad the shorter.
        count = max((len(camera.distortion) for camera in cameras), default=0)
        return [
            dataclasses.replace(camera, distortion=(*camera.distortion, *(0.0,) * count)[:count])
            for camera in cameras
        ]

    @cached_property
    def backgrounds(self) -> list[list[Path]]:
        """The files of ``background.images`` for each view; empty if that is unset."""
        directory, names = self.config.background.images, [c.name for c in self.calibrations]
        return list_backgrounds(Path(directory), names) if directory else []

    @cached_property
    def user_keypoints(self) -> UserKeypoints | None:
        """The contents of the file ``config.keypoints``, if that is set."""
        return read_user_keypoints(Path(self.config.keypoints)) if self.config.keypoints else None

    @cached_property
    def surface_keypoints(self) -> SurfaceKeypoints | None:
        """``user_keypoints``, bound to the body model of each animal."""
        models = {name: pool.model for name, pool in self.asset_pools.items()}
        return bind_user_keypoints(self.user_keypoints, models) if self.user_keypoints else None

    def to_metadata(self) -> dict[str, Any]:
        """Return, as JSON values, everything that must match for a job to resume a dataset."""
        assets = [asset for pool in self.asset_pools.values() for asset in pool.assets]
        return {
            "generator_version": GENERATOR_VERSION,
            **({"cycles_version": CYCLES_VERSION} if self.config.engine == "cycles" else {}),
            "config_version": CONFIG_VERSION,
            "seed": self.seed,
            "config": _config_to_json(self.config),
            "assets": build_asset_records((*assets, *self.manifest.skylights.values())),
        }

    def validate_textures(self) -> None:
        """Read the user's textures and backgrounds, so that an invalid one fails a job at once."""
        for paths in self.backgrounds:
            for path in paths:
                read_background(path, self.config.size)
        for source in dict.fromkeys(s for pool in self.asset_pools.values() for s in pool.coats):
            if isinstance(source, Path):
                read_texture(source)


def _config_to_json(config: Config) -> Any:
    """Return ``config`` as JSON values, with content hashes for paths, wherever the files are."""
    hashed = map_paths(config, lambda key, path: hash_path(key, Path(path)))
    values = json.loads(json.dumps(dataclasses.asdict(hashed)))
    return omit_unset_keys(values)


def _validate_names(category: str, names: Collection[str], valid_names: Collection[str]) -> None:
    for name in names:
        if name not in valid_names:
            raise create_unknown_name_error(category, name, valid_names)


def _build_asset_pool(manifest: Manifest, name: str, requested_kinds: Collection[str]) -> AssetPool:
    """Return the pool of animal ``name``, limited to ``requested_kinds`` of pose unless empty."""
    optional = manifest.optional.get(name)
    if name not in manifest.animals and optional and optional.species:
        raise SynthError(f"{name} is optional; download it with `pettrack assets fetch {name}`")
    _validate_names("animal", [name], manifest.animals)
    animal = manifest.animals[name]
    species = animal.species
    _validate_names(f"species of {name}", [species], SPECIES)
    _validate_names(f"breed of {name}", animal.breeds, get_breed_names(species))

    pose_assets = manifest.select_poses(name, requested_kinds)
    builtin_weights, available_kinds, user_poses = get_posture_weights(species), set(), {}
    weights = dict(builtin_weights)
    for asset in pose_assets:
        if isinstance(asset, PoseFileAsset):
            weights[asset.name] = asset.share * sum(builtin_weights.values())
            user_poses[asset.name] = read_poses(Path(asset.path))
            available_kinds.add(asset.name)
        else:
            _validate_names(f"kind of pose in {asset.name}", asset.kinds, builtin_weights)
            available_kinds.update(asset.kinds or builtin_weights)
    kinds = available_kinds.intersection(requested_kinds or available_kinds)
    if not kinds:
        raise SynthError(
            f"no pose is left for {name}: pose.kinds is {list(requested_kinds)}, "
            f"and the manifest provides {sorted(available_kinds)}"
        )

    coat_assets = [c for c in manifest.coats.values() if not c.species or species in c.species]
    coats: dict[str | Path, float] = {}
    for coat in coat_assets:
        if coat.pattern:
            coats[coat.pattern] = PATTERN_WEIGHTS.get((species, coat.pattern), 1)
        else:
            files = list_coat_textures(coat)
            coats.update(dict.fromkeys(files, _TEXTURE_DIRECTORY_WEIGHT / len(files)))
    if isinstance(animal, DesignedAnimalAsset):
        shape_names = load_body_model(species).shape_names
        _validate_names(f"blendshape of {name}", dict(animal.blendshapes), shape_names)
        coats, coat_assets = {Path(animal.path): 1}, []
    if not coats:
        raise SynthError(f"the manifest has no coat for {name}")
    default_breeds = tuple(b for b in get_breed_names(species) if b not in OPT_IN_BREEDS)
    return AssetPool(
        species=species,
        breeds=animal.breeds or default_breeds,
        pose_kinds={kind: weight for kind, weight in weights.items() if kind in kinds},
        coats=coats,
        assets=(animal, *pose_assets, *coat_assets),
        user_poses=user_poses,
    )


def _validate_manifest(manifest: Manifest) -> None:
    for asset in manifest.poses.values():
        if asset.species or not isinstance(asset, PoseFileAsset):
            _validate_names(f"species of {asset.name}", [asset.species], SPECIES)
    for coat in manifest.coats.values():
        _validate_names(f"species of {coat.name}", coat.species, SPECIES)
        if coat.pattern:
            _validate_names(f"pattern of {coat.name}", [coat.pattern], PATTERNS)
    if not manifest.skylights:
        raise SynthError("the manifest has no skylight")


def list_pose_kinds(manifest: Manifest) -> tuple[str, ...]:
    """Return the valid values of ``pose.kinds`` with ``manifest``."""
    builtin_kinds = (kind for species in SPECIES for kind in get_posture_weights(species))
    user_kinds = (name for name, a in manifest.poses.items() if isinstance(a, PoseFileAsset))
    return tuple(dict.fromkeys((*builtin_kinds, *user_kinds)))


def load_spec(
    config_path: Path | str | None = None,
    manifest_path: Path | str | None = None,
    seed: int = 0,
    overrides: dict[str, Any] | None = None,
    existing_metadata: dict[str, Any] | None = None,
) -> GenerationSpec:
    """Read and validate a config and a manifest.

    Args:
        config_path: A YAML config, or None for the defaults.
        manifest_path: A manifest that extends the built-in one, or None for the user's default.
        seed: A non-negative integer.
        overrides: Top-level config keys that replace those of the file.
        existing_metadata: That of a dataset to resume. If its config is equal, the spec uses only
            the assets that it recorded.

    Raises:
        SynthError: a file or a value is invalid.
    """
    if seed < 0:
        raise SynthError(f"seed must be non-negative, got {seed}")
    config = load_config(Path(config_path) if config_path else None, overrides or {})
    manifest = load_manifest(Path(manifest_path) if manifest_path else None)
    if config.animations and not config.clip_frames:
        raise SynthError("animations requires clip_frames above 0, got 0")
    metadata = existing_metadata or {}
    if metadata.get("config") == _config_to_json(config) and metadata.get("assets"):
        manifest = restore_recorded_assets(manifest, metadata["assets"])
    _validate_names("kind in pose.kinds", config.pose.kinds, list_pose_kinds(manifest))
    _validate_manifest(manifest)
    spec = GenerationSpec(config, manifest, seed)
    rigs = {name: pool.rig for name, pool in spec.asset_pools.items()}
    validate_animations(rigs, config.animations)
    _ = spec.surface_keypoints  # binding validates the keypoint file
    return spec
