"""Run a network in torch, on NumPy arrays."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from pettrack_train.core.paths import StrPath
from pettrack_train.models.description import ModelDescription
from pettrack_train.networks.detr import Detr
from pettrack_train.networks.pose.serialization import load_graph
from pettrack_train.runtime.selection import Runner
from pettrack_train.runtime.torch_devices import select_device


def create_runner(graph: Any, device: torch.device, use_bfloat16: bool = False) -> Runner:
    """Move a module with ``OUTPUTS`` to ``device`` in evaluation mode, and return its runner."""
    graph.to(device).eval()

    def run(*inputs: np.ndarray) -> dict[str, np.ndarray]:
        with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16, use_bfloat16):
            outputs = graph(*(torch.from_numpy(array).to(device) for array in inputs))
        arrays = (output.float().cpu().numpy() for output in outputs)
        return dict(zip(graph.OUTPUTS, arrays, strict=True))

    return run


def load_pose_runner(
    model: ModelDescription, directory: Path, device: str, backbone: StrPath | None, runtime: str
) -> Runner:
    """Return the runner of the model in ``directory``. ``runtime`` is ``fp32`` or ``bf16``."""
    graph = load_graph(model, directory, backbone)
    return create_runner(graph, select_device(device), use_bfloat16=runtime == "bf16")


def load_detr_runner(source: StrPath | None, device: str) -> Runner:
    """Return a float32 runner of DETR, with the weights from ``source`` or the model hub."""
    return create_runner(Detr(source), select_device(device))
