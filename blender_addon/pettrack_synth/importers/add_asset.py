"""Add a rig, a body model or motion capture to a user's manifest, and update a rig's entry."""

import io
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..animal.breeds import OPT_IN_BREEDS, SPECIES
from ..animal.skeleton import KEYPOINT_NAMES
from ..assets.editing import load_manifest_if_exists, read_raw_entry, write_entry
from ..assets.manifest import RigAsset, get_rig_pose_kind, parse_entry, validate_name
from ..assets.pose_files import allocate_asset_path, write_poses
from ..assets.rig_entry import parse_axis
from ..rigs.fitting.autodetect import detect_manifest_entry, parse_species
from ..rigs.fitting.model import RiggedAnimal, fit_animal, load_animal
from ..rigs.fitting.preview import draw_rig_preview
from ..rigs.readers.bvh import read_bvh
from ..rigs.readers.smal import read_smal
from ..rigs.retargeting.mocap import retarget_mocap
from ..rigs.retargeting.rig_motion import retarget_rig_motion
from ..utils.errors import SynthError
from ..utils.files import write_atomically
from ..utils.schema import create_unknown_name_error
from .baking import bake_rig

MAX_FILE_BYTES = 1 << 30
_BODY_MODEL_SUFFIXES = (".pkl", ".npz")
SUFFIXES = (".glb", ".gltf", ".fbx", ".blend", ".bvh", *_BODY_MODEL_SUFFIXES)


@dataclass(frozen=True)
class AddOptions:
    """The options of ``pettrack assets add``. Omitted values are detected from the file."""

    species: str = ""
    height: float | None = None
    forward: str | None = None
    up: str | None = None
    licence: str = ""
    credit: str = ""
    clips: bool = True
    replace: bool = False
    blender: str | None = None

    def select_values(self, *keys: str) -> dict[str, Any]:
        """Return those of the options ``keys`` that are not empty."""
        return {key: getattr(self, key) for key in keys if getattr(self, key)}


@dataclass(frozen=True)
class ImportReport:
    """The result of adding or checking an asset, as ``lines`` of text for the user."""

    lines: list[str]


def add_asset(file: Path, name: str, manifest: Path, options: AddOptions) -> ImportReport:
    """Import ``file`` as the entry ``name`` of ``manifest``. Nothing is written on an error."""
    suffix = file.suffix.lower()
    if suffix not in SUFFIXES:
        raise SynthError(f"{file}: cannot add this kind of file; use {', '.join(SUFFIXES)}")
    if not file.is_file():
        raise SynthError(f"{file} is not a file")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise SynthError(f"{file} is larger than the limit of 1 GiB")
    if options.species and options.species not in SPECIES:
        raise create_unknown_name_error("species", options.species, SPECIES)
    validate_name(name)
    try:
        return (_add_mocap if suffix == ".bvh" else _add_rig)(file, name, manifest, options)
    except SynthError as error:
        raise SynthError(f"{file}: {error}") from error


def _require_unused_name(name: str, used_names: Container[str], options: AddOptions) -> None:
    if name in used_names and not options.replace:
        raise SynthError(f"the name {name} is taken; choose another, or add --replace")


def _add_mocap(file: Path, name: str, manifest: Path, options: AddOptions) -> ImportReport:
    rig_options = [key for key in ("height", "forward", "up") if getattr(options, key) is not None]
    if rig_options or not options.clips:
        option = rig_options[0] if rig_options else "no-clips"
        raise SynthError(f"--{option} has no effect on motion capture; omit it")
    _require_unused_name(name, load_manifest_if_exists(manifest).poses, options)
    species = options.species or parse_species(name) or parse_species(file.stem) or "dog"
    poses = retarget_mocap(read_bvh(file), species)
    settings = {**options.select_values("licence", "credit"), "species": species}
    write_poses(manifest, name, poses, settings)
    return ImportReport([f"Added {len(poses)} {species} poses to {manifest}, as the kind {name}."])


def _add_rig(file: Path, name: str, manifest: Path, options: AddOptions) -> ImportReport:
    assets = load_manifest_if_exists(manifest)
    # A user's rig may take the name of a built-in animal that is not sampled by default.
    used_names = (assets.animals.keys() - OPT_IN_BREEDS) | assets.rigs.keys()
    _require_unused_name(name, used_names, options)
    forward = parse_axis(options.forward, "forward") if options.forward else None
    up = parse_axis(options.up, "up") if options.up else None
    if file.suffix.lower() in _BODY_MODEL_SUFFIXES:
        rig, motion, warnings = read_smal(file), None, list[str]()
    else:
        rig, motion, warnings = bake_rig(file, options.blender)
    detected_values, assumptions = detect_manifest_entry(
        rig, (name, file.stem), options.species, options.height, forward, up
    )
    path = allocate_asset_path(manifest, name, ".rig.npz")
    attribution = options.select_values("licence", "credit")
    values = {
        "path": path.relative_to(manifest.parent).as_posix(),
        **attribution,
        **detected_values,
    }
    animal = fit_animal(rig, parse_entry(manifest, "animals", name, values))
    pose_kind = get_rig_pose_kind(name)
    poses = None
    if options.clips and motion is not None and len(motion.heads):
        _require_unused_name(pose_kind, assets.poses, options)
        poses = retarget_rig_motion(animal, motion)

    rig.save(path)
    try:
        write_entry(manifest, "animals", name, values)
    except SynthError:
        path.unlink()
        raise
    notes = [f"Note: {note}." for note in warnings + assumptions]
    if poses is not None:
        write_poses(manifest, pose_kind, poses, {"animal": name, **attribution})
        notes.append(f"Added {len(poses)} poses from its animations as {pose_kind}, for {name}.")
    return _create_report(animal, f"Added {name} to {manifest}", notes)


def get_preview_path(asset: RigAsset) -> Path:
    """Return the path of the preview image of the rig ``asset``."""
    return Path(asset.path).with_suffix(".png")


def _create_report(animal: RiggedAnimal, heading: str, notes: list[str]) -> ImportReport:
    """Write the preview image of ``animal``, and describe it with ``heading`` and ``notes``."""
    asset = animal.asset
    preview_path = get_preview_path(asset)
    buffer = io.BytesIO()
    draw_rig_preview(animal).save(buffer, "PNG")
    write_atomically(preview_path, buffer.getvalue())
    lines = [
        f"{heading}: a {asset.species}, {asset.height:g} m at the withers; "
        f"{animal.model.keypoint_valid.sum()} of {len(KEYPOINT_NAMES)} keypoints are valid.",
        *notes,
    ]
    if animal.animations:
        names = ", ".join(animation.name for animation in animal.animations)
        lines.append(f"For --animations: {names}.")
    reasons = animal.placement.invalid_reasons
    for reason in dict.fromkeys(reasons.values()):
        names = ", ".join(name for name in KEYPOINT_NAMES if reasons.get(name) == reason)
        lines.append(f"Not valid ({reason}): {names}.")
    return ImportReport([*lines, f"Check the preview image: {preview_path}"])


def _get_rig_asset(manifest: Path, name: str) -> RigAsset:
    rigs = load_manifest_if_exists(manifest).rigs
    if not rigs:
        raise SynthError(f"{manifest} has no rig; add one with `pettrack assets add`")
    if name not in rigs:
        raise create_unknown_name_error("rig", name, rigs)
    return rigs[name]


def check_rig(manifest: Path, name: str) -> ImportReport:
    """Fit the rig ``name`` with its current entry in ``manifest``, and redraw its preview."""
    return _create_report(load_animal(_get_rig_asset(manifest, name)), name, [])


def update_rig(manifest: Path, name: str, changes: dict[str, Any]) -> ImportReport:
    """Apply ``changes`` to the entry of the rig ``name``, unless the rig then fails to fit.

    The mappings ``bones`` and ``points`` are merged, and other keys are replaced.
    """
    _get_rig_asset(manifest, name)
    values = read_raw_entry(manifest, "animals", name)
    for key, value in changes.items():
        values[key] = {**(values.get(key) or {}), **value} if key in ("bones", "points") else value
    animal = load_animal(parse_entry(manifest, "animals", name, values))
    write_entry(manifest, "animals", name, values)
    return _create_report(animal, name, [])
