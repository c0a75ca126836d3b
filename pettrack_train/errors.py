"""The exception for errors that are reported without a traceback."""


class PetTrackError(Exception):
    """Invalid input or a failed job. The message names the cause."""


def format_install_hint(extra: str) -> str:
    """Return the instruction for installing the optional dependency group ``extra``."""
    return f'run pip install ".[{extra}]" in the PetTrack directory'
