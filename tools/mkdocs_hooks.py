"""MkDocs hooks that generate reference pages from the code.

A page requests generated content with an HTML comment: ``<!-- help: COMMAND -->`` for a command's
help, ``<!-- api -->`` for the public Python names, or ``<!-- settings -->`` for the training
settings.
"""

import ast
import inspect
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

import pettrack_train
from pettrack_train.models.augmentation import Augmentation
from pettrack_train.models.clhop_settings import HorsePreset
from pettrack_train.models.motion_settings import SequencePreset
from pettrack_train.models.presets import Preset

_SETTINGS_BY_TITLE = {
    "train pet": Preset,
    "train pet, with the prefix augment.": Augmentation,
    "train horse": HorsePreset,
    "train horse --preset sequence": SequencePreset,
}


def _format_help(match: re.Match[str]) -> str:
    command = [sys.executable, "-m", "pettrack_train", *match[1].split(), "--help"]
    return f"```text\n{subprocess.check_output(command, text=True)}```"


def _format_api(_: re.Match[str]) -> str:
    """Return an mkdocstrings directive for each name that the package's stub exports."""
    stub = ast.parse(Path(pettrack_train.__file__).with_suffix(".pyi").read_bytes())
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    paths = {alias.name: f"{node.module}.{alias.name}" for node in imports for alias in node.names}
    return "\n\n".join(f"::: pettrack_train.{paths[name]}" for name in sorted(paths, key=str.lower))


def _read_field_docstrings(settings_class: type) -> dict[str, str]:
    """Return the string literal that follows each field of ``settings_class``, on one line."""
    (definition,) = ast.parse(inspect.getsource(settings_class)).body
    return {
        field.target.id: " ".join(following.value.value.split())
        for field, following in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr)
    }


def _format_settings(_: re.Match[str]) -> str:
    lines = []
    for title, settings_class in _SETTINGS_BY_TITLE.items():
        docstrings = _read_field_docstrings(settings_class)
        lines += ["", f"## {title}", "", "| Setting | Default | Meaning |", "|---|---|---|"]
        for name, value in settings_class().model_dump().items():
            if not isinstance(value, dict):
                lines.append(f"| `{name}` | `{value}` | {docstrings.get(name, '')} |")
    return "\n".join(lines)


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Replace the page's requests with generated Markdown."""
    markdown = re.sub(r"<!-- help: (.+?) -->", _format_help, markdown)
    markdown = re.sub(r"<!-- api -->", _format_api, markdown)
    return re.sub(r"<!-- settings -->", _format_settings, markdown)
