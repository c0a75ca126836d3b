"""The type of a path argument in the public API."""

import os

StrPath = str | os.PathLike[str]
