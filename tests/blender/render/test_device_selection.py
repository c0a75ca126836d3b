"""The choice of a Cycles device, with a mock of the add-on's preferences."""

from types import SimpleNamespace

import pytest

from pettrack_synth.render.blender.settings import enable_gpus
from pettrack_synth.utils.errors import SynthError


def create_preferences(*gpu_backends):
    """Return preferences that support OptiX and CUDA, with one GPU for each ``gpu_backends``."""
    devices = [SimpleNamespace(name="Mock", type=kind, use=None) for kind in ("CPU", *gpu_backends)]
    return SimpleNamespace(
        devices=devices,
        compute_device_type="NONE",
        get_device_types=lambda context: [("NONE",), ("CUDA",), ("OPTIX",)],
        get_devices_for_type=lambda backend: [d for d in devices if d.type in ("CPU", backend)],
    )


@pytest.mark.parametrize(("requested", "expected"), [("auto", "OPTIX"), ("cuda", "CUDA")])
def test_only_selected_gpu_is_enabled(requested, expected):
    preferences = create_preferences("CUDA", "OPTIX")
    assert enable_gpus(preferences, requested) == f"{expected} (Mock)"
    assert preferences.compute_device_type == expected
    assert [device.type for device in preferences.devices if device.use] == [expected]


def test_cpu_is_used_on_request_or_without_gpu():
    assert enable_gpus(create_preferences("CUDA"), "cpu") is None
    assert enable_gpus(create_preferences(), "auto") is None


@pytest.mark.parametrize("requested", ["optix", "metal"])
def test_missing_backend_is_rejected(requested):
    with pytest.raises(SynthError, match=f"finds no {requested} device"):
        enable_gpus(create_preferences("CUDA"), requested)
