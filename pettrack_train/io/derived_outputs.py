"""Write files that are derived from a finished track, so that one failure loses no other file."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from pettrack_train.core.messages import describe_error
from pettrack_train.errors import PetTrackError

# Writes the files of one output into the directory that it is passed.
type OutputWriter = Callable[[Path], object]


def write_derived_outputs(directory: Path, writers: Mapping[str, OutputWriter]) -> list[str]:
    """Run each writer, and move its files into ``directory`` only if it succeeds.

    Args:
        directory: An existing output directory.
        writers: The writer of each output, by the name that error messages use.

    Returns:
        One error message for each writer that raised an exception.
    """
    errors = []
    for name, write in writers.items():
        try:
            with tempfile.TemporaryDirectory(dir=directory) as temp_directory:
                write(Path(temp_directory))
                for path in list(Path(temp_directory).iterdir()):
                    path.rename(directory / path.name)
        except Exception as error:  # The track is valid, and expensive to recompute.
            errors.append(f"{name} could not be written: {describe_error(error)}")
    return errors


def raise_output_errors(errors: list[str], directory: Path) -> None:
    """Raise ``PetTrackError`` if there are ``errors``. Call it after committing ``directory``."""
    if errors:
        raise PetTrackError(
            f"{'; '.join(errors)}. The track and the other outputs are in {directory}"
        )
