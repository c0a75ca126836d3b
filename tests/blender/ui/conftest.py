import bpy
import pytest

import pettrack_synth


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """``scene.pettrack`` of the factory startup file, with the add-on registered."""
    monkeypatch.setenv("PETTRACK_HOME", str(tmp_path / "home"))
    bpy.ops.wm.read_homefile(use_factory_startup=True)
    pettrack_synth.register()
    yield bpy.context.scene.pettrack
    pettrack_synth.unregister()
