"""Render a labelled dataset, from Blender or from a Python interpreter.

    blender -b --python-exit-code 1 -P generate.py -- --out DIR --count N
    python generate.py --out DIR --count N

Add --help for the options.
"""

import importlib.util
import sys
from pathlib import Path

PACKAGE = "pettrack_synth"


def _load_package(script: Path) -> None:
    """Import the package that ships with ``script``, without adding a directory to ``sys.path``."""
    # The script is beside the package in a checkout, and inside it in a wheel or an extension.
    directory = script.parent if script.parent.name == PACKAGE else script.parent / PACKAGE
    spec = importlib.util.spec_from_file_location(PACKAGE, directory / "__init__.py")
    assert spec and spec.loader
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[PACKAGE])


if __name__ == "__main__":
    _load_package(Path(__file__).resolve())
    sys.exit(importlib.import_module(f"{PACKAGE}.cli.main").main())
