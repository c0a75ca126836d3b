"""Select a torch device and query its capabilities."""

import logging
import re

import torch

from pettrack_train.errors import PetTrackError


def cpu_has_bfloat16() -> bool:
    """Return whether the CPU has native bfloat16 instructions, about twice as fast as float32."""
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def select_device(name: str) -> torch.device:
    """Return the device for ``auto``, ``cpu``, ``mps``, ``cuda`` or ``cuda:N``.

    ``auto`` never selects MPS, on which the networks are untested and cannot run in int8.
    """
    if name == "auto":
        has_cuda = torch.cuda.is_available() and _has_kernels("cuda")
        return torch.device("cuda" if has_cuda else "cpu")
    if not re.fullmatch(r"cpu|mps|cuda(:[0-9]+)?", name):
        raise PetTrackError(f"unknown device {name}; choose from auto, cpu, mps, cuda, cuda:N")
    device_type, _, index = name.partition(":")
    if device_type == "mps" and not torch.backends.mps.is_available():
        raise PetTrackError("no device mps: torch finds no Apple GPU")
    if device_type == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise PetTrackError(f"no device {name}: torch finds {torch.cuda.device_count()} CUDA GPUs")
    if device_type == "cuda" and not _has_kernels(name):
        raise PetTrackError(f"this torch build has no kernels for {name}; install one that has")
    return torch.device(name)


def _has_kernels(device: str) -> bool:
    """Run one kernel, because torch also lists GPUs whose architecture its build lacks."""
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError:
        logging.getLogger(__name__).debug("Cannot run on %s", device, exc_info=True)
        return False
    return True
