"""The assets that scenes are sampled from: the built-in manifest, merged with a user's.

The field names of the asset classes are the manifest's keys, and are part of each fingerprint.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from ..animal.motion.postures import POSTURE_WEIGHTS
from ..utils.errors import SynthError
from ..utils.process import find_packaged_file, get_home_directory
from ..utils.schema import (
    bounded_field,
    create_unknown_name_error,
    parse_dataclass,
    parse_mapping,
    read_yaml,
)
from .rig_entry import (
    BoneMap,
    KeypointOverrides,
    parse_axis,
    parse_bone_map,
    parse_keypoint_overrides,
)


@dataclass(frozen=True)
class Asset:
    """The fields of every entry. A subclass's ``path`` is relative to its manifest."""

    kind: ClassVar[str]
    name: str = ""
    licence: str = "not stated"
    credit: str = ""


@dataclass(frozen=True)
class AnimalAsset(Asset):
    """A ``species`` and the ``breeds`` that are sampled. Empty ``breeds`` selects the defaults."""

    kind = "animal"
    species: str = ""
    breeds: tuple[str, ...] = ()


@dataclass(frozen=True)
class RigAsset(AnimalAsset):
    """A baked rig and its interpretation. Vectors are in the coordinates of the rig's file.

    Attributes:
        forward: Unit vector from tail to head.
        up: Unit vector from feet to back.
        height: Withers height in metres.
        own_coat: Probability that a sample's coat is based on the rig's texture.
        bones: The rig's bone for each joint.
        points: Keypoint positions that replace the estimated ones.
    """

    path: str = ""
    forward: tuple[float, ...] = ()
    up: tuple[float, ...] = ()
    height: float = bounded_field(0.5, 0.02, 10)
    own_coat: float = bounded_field(1.0, 0, 1)
    bones: BoneMap = ()
    points: KeypointOverrides = ()


@dataclass(frozen=True)
class DesignedAnimalAsset(AnimalAsset):
    """A built-in species with a fixed shape and coat. Its breed determines its hair and ears.

    Attributes:
        path: The coat's texture, in the built-in UV layout.
        height: Withers height in metres.
        blendshapes: The weight of each blendshape, by name. The default is 0.
    """

    path: str = ""
    height: float = bounded_field(0.5, 0.02, 10)
    blendshapes: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True)
class PoseAsset(Asset):
    """The pose library of ``species`` and the ``kinds`` that are sampled. Empty selects all."""

    kind = "poses"
    species: str = ""
    kinds: tuple[str, ...] = ()


@dataclass(frozen=True)
class PoseFileAsset(PoseAsset):
    """A pose file for ``species``, or for all if that is empty. ``name`` is its pose kind.

    Attributes:
        share: Sampling weight, relative to a total of 1 for the built-in pose kinds.
        animal: The rig whose animations the poses come from. Other animals of its species use
            them only if ``pose.kinds`` names them.
    """

    path: str = ""
    share: float = bounded_field(0.1, 0.001, 1000)
    animal: str = ""


@dataclass(frozen=True)
class CoatAsset(Asset):
    """A built-in ``pattern`` or a directory of textures, for ``species``. Empty selects all."""

    kind = "coat"
    pattern: str = ""
    path: str = ""
    species: tuple[str, ...] = ()


@dataclass(frozen=True)
class SkylightAsset(Asset):
    """A panorama that lights scenes and is a default background: one of Blender's, or a file."""

    kind = "skylight"
    blender: str = ""
    path: str = ""


@dataclass(frozen=True)
class Download:
    """A remote file.

    Attributes:
        save_as: The local file name. By default it is the last segment of ``url``.
        reduced_sha256: Digest of a downscaled copy that ``assets fetch --from`` also accepts.
    """

    url: str = ""
    save_as: str = ""
    sha256: str = ""
    reduced_sha256: str = ""


@dataclass(frozen=True)
class OptionalAsset(Asset):
    """A download of ``assets fetch``: a rig if it has a ``species``, or background photos."""

    kind = "optional"
    species: str = ""
    files: tuple[Download, ...] = ()


_SECTION_TYPES: dict[str, type[Asset]] = {
    "animals": AnimalAsset,
    "poses": PoseAsset,
    "coats": CoatAsset,
    "skylights": SkylightAsset,
    "optional": OptionalAsset,
}


@dataclass(frozen=True)
class Manifest:
    """The assets of each section, by name."""

    animals: dict[str, AnimalAsset]
    poses: dict[str, PoseAsset]
    coats: dict[str, CoatAsset]
    skylights: dict[str, SkylightAsset]
    optional: dict[str, OptionalAsset] = field(default_factory=dict)

    @property
    def entries(self) -> list[Asset]:
        """All assets, in section order."""
        return [asset for section in _SECTION_TYPES for asset in getattr(self, section).values()]

    @property
    def rigs(self) -> dict[str, RigAsset]:
        """The animals that are imported rigs."""
        return {name: asset for name, asset in self.animals.items() if isinstance(asset, RigAsset)}

    def select_poses(self, animal_name: str, requested_kinds: Collection[str]) -> list[PoseAsset]:
        """Return the pose entries of ``animal_name``, given the config's ``pose.kinds``."""
        species = self.animals[animal_name].species
        selected: list[PoseAsset] = []
        for asset in self.poses.values():
            if isinstance(asset, PoseFileAsset) and asset.animal:
                source_species = self.animals.get(asset.animal, AnimalAsset()).species
                is_requested = asset.name in requested_kinds and source_species == species
                if asset.animal == animal_name or is_requested:
                    selected.append(asset)
            elif asset.species in (species, ""):
                selected.append(asset)
        return selected


def get_rig_pose_kind(rig_name: str) -> str:
    """Return the name of the pose entry that holds the frames of a rig's animations."""
    return f"{rig_name[:58]}_clips"  # names have at most 64 characters


def get_user_manifest_path() -> Path:
    """Return the manifest that is used when ``--manifest`` is omitted. It need not exist."""
    return get_home_directory() / "manifest.yaml"


def load_manifest(path: Path | None) -> Manifest:
    """Return the built-in assets merged with ``path``, which defaults to the user's manifest."""
    if path is None and get_user_manifest_path().exists():
        path = get_user_manifest_path()
    return merge_manifests([path] if path else [])


def merge_manifests(paths: list[Path]) -> Manifest:
    """Read the built-in manifest, then ``paths``. A later entry replaces, or if null removes."""
    sections: dict[str, dict[str, Any]] = {section: {} for section in _SECTION_TYPES}
    for path in (find_packaged_file("assets_manifest.yaml"), *paths):
        for section, entries in read_yaml(path).items():
            if section not in sections:
                raise create_unknown_name_error("manifest section", section, sections)
            for name, values in parse_mapping(entries, f"{path}: {section}").items():
                if values is not None:
                    sections[section][name] = parse_entry(path, section, name, values)
                elif sections[section].pop(name, None) is None:
                    raise create_unknown_name_error(
                        f"entry to remove from {section}", name, sections[section]
                    )
    manifest = Manifest(**sections)
    for name in manifest.rigs:
        poses = manifest.poses.get(get_rig_pose_kind(name))
        if isinstance(poses, PoseFileAsset) and not (poses.animal or poses.species):
            manifest.poses[poses.name] = replace(poses, animal=name)
    return manifest


def validate_name(name: object) -> str:
    """Return ``name`` if it is valid as a file name and as an HDF5 group name."""
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise SynthError(f"the name {name!r} must be text of letters, digits, _ and - (up to 64)")
    return name


def parse_entry(manifest: Path, section: str, name: object, values: Any) -> Any:
    """Validate the entry ``section.name`` of the file ``manifest``, and return its asset."""
    name = validate_name(name)
    prefix = f"{section}.{name}."
    has_path = isinstance(values, dict) and "path" in values
    asset: Any
    if has_path and section == "animals" and "blendshapes" in values:
        asset = _parse_designed_animal(values, prefix)
    elif has_path and section == "animals":
        asset = _parse_rig(values, prefix)
    elif has_path and section == "poses":
        asset = parse_dataclass(PoseFileAsset, values, prefix)
        if name in POSTURE_WEIGHTS:
            raise SynthError(f"{name} is a built-in kind of pose; choose another name")
    else:
        asset = parse_dataclass(_SECTION_TYPES[section], values, prefix)
    if isinstance(asset, CoatAsset | SkylightAsset):
        builtin_key = "pattern" if isinstance(asset, CoatAsset) else "blender"
        if bool(asset.path) == bool(getattr(asset, builtin_key)):
            raise SynthError(f"{manifest}: {section}.{name} needs either 'path' or '{builtin_key}'")
    if getattr(asset, "path", ""):
        asset = replace(asset, path=str(manifest.absolute().parent / Path(asset.path).expanduser()))
    return replace(asset, name=name)


def _parse_designed_animal(values: dict[str, Any], prefix: str) -> DesignedAnimalAsset:
    weights = parse_mapping(values["blendshapes"], f"{prefix}blendshapes")
    for name, weight in weights.items():
        if type(weight) not in (int, float) or not -1 <= weight <= 1:
            raise SynthError(f"{prefix}blendshapes.{name} must be in [-1, 1], got {weight!r}")
    remaining = {key: value for key, value in values.items() if key != "blendshapes"}
    asset = parse_dataclass(DesignedAnimalAsset, remaining, prefix)
    return replace(asset, blendshapes=tuple(weights.items()))


def _parse_rig(values: dict[str, Any], prefix: str) -> RigAsset:
    parsers = {
        "forward": parse_axis,
        "up": parse_axis,
        "bones": parse_bone_map,
        "points": parse_keypoint_overrides,
    }
    parsed: dict[str, Any] = {
        key: parse(values.get(key), prefix + key) for key, parse in parsers.items()
    }
    remaining = {key: value for key, value in values.items() if key not in parsers}
    return replace(parse_dataclass(RigAsset, remaining, prefix), **parsed)
