"""Select the runtime for a device, importing torch only if a GPU may be present."""

import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from pettrack_train.errors import PetTrackError

ONNX_RUNTIMES = ("int8", "onnx")
RUNTIMES = (*ONNX_RUNTIMES, "bf16", "fp32")
# Outside Windows, torch can find a CUDA device only if one of these exists: NVIDIA, WSL or AMD.
_GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")

# Maps a graph's ``INPUTS``, by position, to its ``OUTPUTS``, by name and in order.
type Runner = Callable[..., dict[str, np.ndarray]]


def is_cpu_device(device: str) -> bool:
    """Return whether the device name, which may be ``auto``, resolves to the CPU."""
    may_have_gpu = sys.platform == "win32" or any(Path(path).exists() for path in _GPU_DEVICE_FILES)
    if device == "cpu" or (device == "auto" and not (may_have_gpu and find_spec("torch"))):
        return True
    from pettrack_train.runtime.torch_devices import select_device

    return select_device(device).type == "cpu"


def select_runtime(runtime: str, device: str, quantize: bool = True) -> str:
    """Validate ``runtime`` for ``device``, and return one of ``RUNTIMES``.

    ``auto`` is ``fp32`` on a GPU. On a CPU it is ``int8``, or ``onnx`` if ``quantize`` is false.
    """
    is_cpu = is_cpu_device(device)
    if runtime == "auto":
        cpu_runtime = "int8" if quantize else "onnx"
        return cpu_runtime if is_cpu else "fp32"
    if runtime not in RUNTIMES:
        raise PetTrackError(f"unknown runtime {runtime}; choose from auto, {', '.join(RUNTIMES)}")
    if runtime in ONNX_RUNTIMES and not is_cpu:
        raise PetTrackError(f"the runtime {runtime} requires the CPU; add --device cpu")
    return runtime
