"""Write one entry into a user's manifest, preserving its comments, layout and encoding."""

import codecs
import textwrap
from pathlib import Path
from typing import Any

import yaml

from ..utils.errors import SynthError
from ..utils.files import write_atomically
from ..utils.schema import read_yaml
from .manifest import Manifest, merge_manifests, parse_entry


class _Dumper(yaml.SafeDumper):
    """Writes lists in flow style, so that a vector stays on one line."""


_Dumper.add_representer(
    list, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True)
)


def load_manifest_if_exists(manifest: Path) -> Manifest:
    """Return the built-in assets, merged with the file ``manifest`` if it exists."""
    return merge_manifests([manifest] if manifest.exists() else [])


def read_raw_entry(manifest: Path, section: str, name: str) -> dict[str, Any]:
    """Return the unvalidated entry ``section.name`` of ``manifest``, or {} if it has none."""
    content = read_yaml(manifest) if manifest.exists() else {}
    return dict((content.get(section) or {}).get(name) or {})


def write_entry(manifest: Path, section: str, name: str, values: dict[str, Any]) -> None:
    """Validate ``values`` and store them as ``section.name``. A missing ``manifest`` is created.

    Raises:
        SynthError: The entry is invalid, or the edit would change another part of the file.
    """
    parse_entry(manifest, section, name, values)
    content = read_yaml(manifest) if manifest.exists() else {}
    original = manifest.read_bytes() if manifest.exists() else b""
    expected = {**content, section: {**(content.get(section) or {}), name: values}}
    try:
        text = original.decode("utf-8-sig").replace("\r\n", "\n")
        if text and not text.endswith("\n"):
            text += "\n"
        text = _insert_entry(text, section, name, values)
        is_valid_edit = yaml.safe_load(text) == expected
    except (UnicodeDecodeError, yaml.YAMLError):
        is_valid_edit = False
    if not is_valid_edit:
        raise SynthError(
            f"cannot write {section}.{name} into {manifest} without changing the rest of it; "
            "save it as UTF-8 with one key per line, or use another manifest"
        )
    newline = "\r\n" if b"\r\n" in original else "\n"
    encoding = "utf-8-sig" if original.startswith(codecs.BOM_UTF8) else "utf-8"
    manifest.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(manifest.resolve(), text.replace("\n", newline).encode(encoding))


def _insert_entry(text: str, section: str, name: str, values: dict[str, Any]) -> str:
    """Return the YAML document ``text`` with ``section.name`` set to ``values``."""
    root = yaml.compose(text, yaml.SafeLoader)
    if not isinstance(root, yaml.MappingNode):
        return text + _dump_yaml({section: {name: values}}, is_flow_style=False)
    entries = next((value for key, value in root.value if key.value == section), None)
    if isinstance(entries, yaml.MappingNode):
        return _set_key(text, entries, name, values)
    return _set_key(text, root, section, {name: values})


def _set_key(text: str, mapping: yaml.MappingNode, name: str, value: Any) -> str:
    """Return ``text`` with the key ``name`` of its node ``mapping`` set to ``value``."""
    indent = " " * mapping.start_mark.column
    item = _dump_yaml({name: value}, bool(mapping.flow_style)).strip()
    item = item[1:-1] if mapping.flow_style else textwrap.indent(item, indent).lstrip()
    for key_node, value_node in mapping.value:
        if key_node.value == name:
            return text[: key_node.start_mark.index] + item + text[_find_end(value_node) :]
    if mapping.flow_style:
        offset = mapping.start_mark.index + 1
        return text[:offset] + item + (", " if mapping.value else "") + text[offset:]
    offset = text.index("\n", _find_end(mapping) - 1) + 1
    return f"{text[:offset]}{indent}{item}\n{text[offset:]}"


def _find_end(node: yaml.Node) -> int:
    """Return the offset after ``node``. A block's ``end_mark`` includes the comments after it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.index)


def _dump_yaml(content: dict[str, Any], is_flow_style: bool) -> str:
    return yaml.dump(
        content,
        Dumper=_Dumper,
        default_flow_style=is_flow_style,
        sort_keys=False,
        allow_unicode=True,
        width=10_000,
    )
