"""Render labelled cats, dogs and horses into HDF5 shards, or into arrays from Python."""

import importlib
from typing import Any

# The module of each public name. They are imported on first use, because a stock Blender loads this
# package before h5py, PyYAML and Pillow are on its path.
_PUBLIC_MODULES = {
    "load_spec": ".config.spec",
    "sample_scene": ".pipeline",
    "render_scene": ".pipeline",
    "Camera": ".scene.types",
    "Light": ".scene.types",
    "Scene": ".scene.types",
    "Sample": ".labels.sample",
    "SynthError": ".utils.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_PUBLIC_MODULES[name], __name__), name)


def register() -> None:
    """Register the sidebar tab. Blender calls this when the add-on is enabled."""
    from .ui import registration

    registration.register()


def unregister() -> None:
    """Remove the sidebar tab. Blender calls this when the add-on is disabled."""
    from .ui import registration

    registration.unregister()
