"""Fingerprint the assets of a dataset, and select the same assets when it is resumed."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..animal.quadruped import QUADRUPED_PATH
from ..utils.errors import SynthError
from ..utils.files import compute_checksum
from .manifest import Asset, CoatAsset, Manifest, PoseAsset, PoseFileAsset

MAX_TEXTURES = 10_000
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".tga")

# The sha256, licence and credit of each asset, by "kind/name".
AssetRecords = dict[str, dict[str, str]]


def build_asset_records(assets: Iterable[Asset]) -> AssetRecords:
    """Return the records of ``assets`` that ``dataset.json`` stores."""
    return {
        _get_record_key(asset): {
            "sha256": _compute_fingerprint(asset),
            "licence": asset.licence,
            "credit": asset.credit,
            **({"animal": animal} if (animal := getattr(asset, "animal", "")) else {}),
        }
        for asset in dict.fromkeys(assets)
    }


def restore_recorded_assets(manifest: Manifest, records: AssetRecords) -> Manifest:
    """Return ``manifest`` with only the poses, coats and skylights that are in ``records``."""

    def select_recorded(section: dict[str, Any]) -> dict[str, Any]:
        return {name: asset for name, asset in section.items() if _get_record_key(asset) in records}

    return dataclasses.replace(
        manifest,
        poses={
            name: _find_recorded_version(asset, records[_get_record_key(asset)])
            for name, asset in select_recorded(manifest.poses).items()
        },
        coats=select_recorded(manifest.coats),
        skylights=select_recorded(manifest.skylights),
    )


def _find_recorded_version(asset: PoseAsset, record: dict[str, str]) -> PoseAsset:
    """Return ``asset`` with the version of its pose file that matches ``record``, if any."""
    if not isinstance(asset, PoseFileAsset):
        return asset
    asset = dataclasses.replace(asset, animal=record.get("animal", ""))
    if _compute_fingerprint(asset) != record["sha256"]:
        for path in sorted(Path(asset.path).parent.glob(f"{asset.name}.*npz")):
            candidate = dataclasses.replace(
                asset, path=str(path), licence=record["licence"], credit=record["credit"]
            )
            if _compute_fingerprint(candidate) == record["sha256"]:
                return candidate
    return asset


def _get_record_key(asset: Asset) -> str:
    return f"{asset.kind}/{asset.name}"


def list_coat_textures(coat: CoatAsset) -> list[Path]:
    """Return the image files in the directory ``coat.path``, sorted."""
    directory = Path(coat.path)
    if not directory.is_dir():
        raise SynthError(f"coats.{coat.name}: {directory} is not a directory")
    paths = sorted(
        path
        for path in directory.iterdir()
        if path.suffix.lower() in _IMAGE_SUFFIXES and not path.name.startswith(".")
    )
    if not 0 < len(paths) <= MAX_TEXTURES:
        raise SynthError(
            f"coats.{coat.name}: {directory} must have 1 to {MAX_TEXTURES} images, got {len(paths)}"
        )
    return paths


def _compute_fingerprint(asset: Asset) -> str:
    """Return the SHA-256 of the settings and files of ``asset``, without path and attribution."""
    settings = {
        key: value
        for key, value in dataclasses.asdict(asset).items()
        if key not in ("licence", "credit", "path", "animal")
    }
    paths = [QUADRUPED_PATH] if asset.kind == "animal" else []
    if asset_path := getattr(asset, "path", ""):
        paths += list_coat_textures(asset) if isinstance(asset, CoatAsset) else [Path(asset_path)]
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for path in paths:
        try:
            digest.update(bytes.fromhex(compute_checksum(path).sha256))
        except OSError as error:
            raise SynthError(f"{asset.kind} {asset.name}: {path}: {error.strerror}") from error
    return digest.hexdigest()
