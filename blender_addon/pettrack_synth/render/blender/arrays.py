"""Copy the properties of Blender collections into NumPy arrays."""

from typing import Any

import numpy as np


def read_array(collection: Any, name: str, width: int, dtype: type = np.float32) -> np.ndarray:
    """Return the property ``name`` of every item of a Blender ``collection``, (N, ``width``)."""
    values: np.ndarray = np.empty(len(collection) * width, dtype)
    collection.foreach_get(name, values)
    return values.reshape(-1, width)
