"""Read a user-supplied text file."""

import json
from pathlib import Path

from pettrack_train.errors import PetTrackError


def read_text(path: Path, max_bytes: int) -> str:
    """Return the text of a UTF-8 or UTF-16 file, without a byte-order mark.

    Raises:
        PetTrackError: If the file is unreadable, exceeds ``max_bytes`` or has another encoding.
    """
    try:
        if path.stat().st_size > max_bytes:
            raise PetTrackError(f"{path} is larger than the limit of {max_bytes:,} bytes")
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content))
    except OSError as error:
        raise PetTrackError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise PetTrackError(f"{path} is not UTF-8 text; save it as UTF-8") from error
