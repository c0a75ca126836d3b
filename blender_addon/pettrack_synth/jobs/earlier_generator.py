"""Handle a dataset of an earlier generator version, whose samples cannot be reproduced."""

from typing import Any

from ..config.settings import load_config
from ..config.spec import GENERATOR_VERSION
from ..io.dataset_directory import DatasetDirectory
from ..io.index import read_index
from ..utils.errors import SynthError
from ..utils.files import detect_corruption
from .options import JobOptions


def is_earlier_generator(metadata: dict[str, Any] | None) -> bool:
    """Return whether the dataset ``metadata`` records a version below ``GENERATOR_VERSION``."""
    return bool(metadata and metadata.get("generator_version") in range(GENERATOR_VERSION))


def finalize_earlier_dataset(options: JobOptions) -> None:
    """Drop the unfinished shards beyond ``options.count``.

    Raises:
        SynthError: The job has other settings than the dataset, or would have to render.
    """
    directory = options.output_directory
    index = read_index(directory).trim_to(0)
    metadata = index.metadata
    checksums = index.files | {shard.file_name: shard.checksum for shard in index.shards}
    is_intact = index.count and all(
        checksum and not detect_corruption(directory / name, checksum)
        for name, checksum in checksums.items()
    )
    requested = load_config(options.config, options.overrides), options.seed
    recorded = load_config(None, metadata["config"]), metadata["seed"]
    if is_intact and requested == recorded and options.count <= index.count:
        DatasetDirectory(directory, metadata, options.count, shard_size=1).close()
        return
    advice = (
        f"Its original settings with --count {index.count} finalize it for training."
        if is_intact
        else "It lacks files that only that version can generate."
    )
    raise SynthError(
        f"{directory} was created by generator version {metadata['generator_version']}, and "
        f"version {GENERATOR_VERSION} renders different samples, so none can be added. {advice} "
        "Render more into another --out with another --seed; training accepts several datasets "
        "(--data A --data B)."
    )
