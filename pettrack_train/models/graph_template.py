"""The ONNX graph files of a model directory.

They hold no weights, because the backbone's weights come from the model hub. ``runtime`` inserts
the weights on first use.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pettrack_train.errors import PetTrackError
from pettrack_train.io.atomic import write_atomically

# The graph file of each ONNX runtime.
GRAPH_FILES = {"int8": "graph-int8.onnx.zip", "onnx": "graph-fp32.onnx.zip"}
ONNX_FILE = "graph.onnx"
EXTERNAL_DATA_FILE = "weights.bin"
_SHAPES_FILE = "shapes.json"


@dataclass(frozen=True)
class GraphTemplate:
    """A serialized ONNX graph whose initializers refer to weights by name."""

    graph: bytes
    shapes: dict[str, list[int]]
    """The shape of each float32 weight, by its key in the torch module's state dict."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a file that :meth:`write` created."""
        try:
            with zipfile.ZipFile(path) as archive:
                return cls(archive.read(ONNX_FILE), json.loads(archive.read(_SHAPES_FILE)))
        except (zipfile.BadZipFile, zlib.error, KeyError, ValueError) as error:
            raise PetTrackError(f"{path} is corrupt: {error}") from error

    def write(self, path: Path) -> None:
        """Write a reproducible ZIP archive, without timestamps."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, data in ((ONNX_FILE, self.graph), (_SHAPES_FILE, json.dumps(self.shapes))):
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
        write_atomically(path, buffer.getvalue())

    def find_mismatched_weight(self, weights: Mapping[str, np.ndarray]) -> str | None:
        """Return the name of the first required weight that is missing or has another shape."""
        mismatches = (
            name
            for name, shape in self.shapes.items()
            if name not in weights or list(weights[name].shape) != shape
        )
        return next(mismatches, None)
