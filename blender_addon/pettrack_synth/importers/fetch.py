"""Download the manifest's optional assets, or copy them from a local directory."""

import http.client
import logging
import urllib.parse
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from PIL import Image

from ..assets.editing import load_manifest_if_exists
from ..assets.manifest import Download, OptionalAsset
from ..utils.errors import SynthError
from ..utils.files import compute_checksum, create_partial_path, write_atomically
from ..utils.progress import ProgressBar
from ..utils.schema import create_unknown_name_error
from .add_asset import MAX_FILE_BYTES, AddOptions, add_asset

logger = logging.getLogger(__name__)

_CHUNK_BYTES = 1 << 16
_TIMEOUT_SECONDS = 60
# A local file is a candidate if this many leading characters of its stem match.
_STEM_PREFIX_LENGTH = 16


def fetch_assets(
    names: Sequence[str], manifest: Path, source: Path | None, blender: str | None
) -> Iterator[str]:
    """Fetch optional assets into ``downloads/`` beside ``manifest``, and yield result messages.

    Args:
        names: The assets to fetch. If empty, all are fetched.
        manifest: The user's manifest, to which rigs are added.
        source: A directory to copy the files from, or None to download them.
        blender: The value of ``--blender``.
    """
    assets = load_manifest_if_exists(manifest)
    for name in names:
        if name not in assets.optional:
            raise create_unknown_name_error("optional asset", name, assets.optional)
    if source is not None and not source.is_dir():
        raise SynthError(f"--from: {source} is not a directory")
    missing_names = []
    for name in dict.fromkeys(names or assets.optional):
        asset = assets.optional[name]
        if asset.species and name in assets.animals:
            yield f"{name} is already in {manifest}."
            continue
        _validate_downloads(asset)
        directory = manifest.parent / "downloads" / name
        paths = [path for file in asset.files if (path := _fetch_file(file, directory, source))]
        if len(paths) < len(asset.files):
            missing_names.append(name)
        elif asset.species:
            options = AddOptions(
                asset.species,
                licence=asset.licence,
                credit=asset.credit,
                clips=False,
                blender=blender,
            )
            yield from add_asset(paths[0], name, manifest, options).lines
        else:
            attribution = f"{asset.credit}\n{asset.licence}\n"
            write_atomically(directory / "CREDITS.txt", attribution.encode())
            yield f"{name}: {len(paths)} photos; train with --backgrounds {directory}"
    if missing_names:
        message = f"{source} lacks files with the name and sha256 of {', '.join(missing_names)}"
        if names or len(missing_names) == len(assets.optional):
            raise SynthError(message)
        yield f"Skipped: {message}."


def _validate_downloads(asset: OptionalAsset) -> None:
    if not asset.files:
        raise SynthError(f"optional.{asset.name} lists no files")
    for file in asset.files:
        if not file.url.startswith(("https://", "http://")) or not _get_file_name(file.url).stem:
            raise SynthError(f"optional.{asset.name}: {file.url!r} is not the HTTP URL of a file")
        if not (file.sha256 or (file.reduced_sha256 and not asset.species)):
            raise SynthError(f"optional.{asset.name}: {file.url} has no sha256")


def _get_file_name(url: str) -> Path:
    """Return the last path segment of ``url``, without leading dots."""
    path = urllib.parse.unquote(urllib.parse.urlsplit(url).path)
    return Path(path.replace("\\", "/").rpartition("/")[2].lstrip("."))


def _fetch_file(file: Download, directory: Path, source: Path | None) -> Path | None:
    """Return the verified copy of ``file`` in ``directory``, or None if ``source`` lacks it."""
    digests = {file.sha256.lower(), file.reduced_sha256.lower()}
    target = directory / _get_file_name(file.save_as or file.url)
    for path in _find_candidates(directory, target):
        if compute_checksum(path).sha256 in digests or (path == target and _is_intact(file, path)):
            return path
    if source is None:
        _download_file(file, target)
        return target
    for path in _find_candidates(source, target, _get_file_name(file.url)):
        if compute_checksum(path).sha256 in digests:
            directory.mkdir(parents=True, exist_ok=True)
            write_atomically(target.with_suffix(path.suffix), path.read_bytes())
            return target.with_suffix(path.suffix)
    return None


def _is_intact(file: Download, path: Path) -> bool:
    """Verify ``path`` against ``file.sha256`` or, for a photo without one, by decoding it."""
    if file.sha256:
        return compute_checksum(path).sha256 == file.sha256.lower()
    try:
        # verify() checks the CRCs of a PNG, but only load() detects a truncated JPEG.
        with Image.open(path) as photo:
            photo.verify()
        with Image.open(path) as photo:
            photo.load()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        logger.debug("Cannot decode %s", path, exc_info=True)
        return False
    return True


def _find_candidates(directory: Path, *names: Path) -> list[Path]:
    """Return the files under ``directory`` whose stem starts like that of one of ``names``."""
    prefixes = {name.stem[:_STEM_PREFIX_LENGTH].lower() for name in names}
    return sorted(
        path
        for path in directory.rglob("*")
        if path.stem[:_STEM_PREFIX_LENGTH].lower() in prefixes
        and path.is_file()
        and path.stat().st_size <= MAX_FILE_BYTES
    )


def _stream_to_file(url: str, path: Path, label: str) -> None:
    """Write the response for ``url`` to ``path``, with a progress bar named ``label``."""
    with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response, path.open("wb") as file:
        content_length = response.length or 0
        with closing(ProgressBar(f"{label} (bytes)", content_length)) as progress:
            while chunk := response.read(_CHUNK_BYTES):
                file.write(chunk)
                progress.total = max(content_length, file.tell())
                if progress.total > MAX_FILE_BYTES:
                    raise SynthError(f"{url} is larger than the limit of 1 GiB")
                progress.update(len(chunk))
        if file.tell() < content_length:
            raise http.client.IncompleteRead(b"")


def _download_file(file: Download, target: Path) -> None:
    """Download and verify ``file``, then rename it to ``target``."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial_path = create_partial_path(target)
    try:
        _stream_to_file(file.url, partial_path, target.name)
        if not _is_intact(file, partial_path):
            problem = "does not have the sha256 on record" if file.sha256 else "does not decode"
            raise SynthError(f"{file.url} {problem}: it is truncated or corrupted, and was deleted")
        if not file.sha256:
            logger.warning("%s decodes completely, but has no sha256 on record", target.name)
        partial_path.replace(target)
    except (http.client.IncompleteRead, ConnectionResetError) as error:
        raise SynthError(f"the download of {file.url} was interrupted; try again") from error
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise SynthError(
            f"cannot download {file.url}: {getattr(error, 'reason', error)}; "
            "try again, or put the file in a directory and use --from"
        ) from error
    finally:
        partial_path.unlink(missing_ok=True)
