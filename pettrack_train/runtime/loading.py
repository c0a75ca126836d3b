"""Create the runner of a pose model directory or of DETR. ONNX runtimes require no torch."""

import logging
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from pettrack_train.core.paths import StrPath
from pettrack_train.errors import PetTrackError, format_install_hint
from pettrack_train.models import hub, packaged
from pettrack_train.models.description import ModelDescription
from pettrack_train.models.graph_template import GRAPH_FILES, GraphTemplate
from pettrack_train.models.weight_files import load_graph_weights
from pettrack_train.runtime.onnx_runner import OnnxRunner
from pettrack_train.runtime.selection import ONNX_RUNTIMES, Runner, is_cpu_device, select_runtime

logger = logging.getLogger(__name__)


def select_pose_runtime(
    model: ModelDescription,
    directory: Path,
    device: str,
    runtime: str = "auto",
    *,
    quantize: bool = True,
) -> str:
    """Apply :func:`select_runtime`, restricted to what the model in ``directory`` supports.

    The paper's network consists of convolutions, which are not quantized. A model without an ONNX
    graph runs in torch.
    """
    runtime = select_runtime(runtime, device, quantize)
    if runtime == "int8" and model.preset.is_paper:
        runtime = "onnx"
    if runtime not in ONNX_RUNTIMES or packaged.find_graph_file(model, directory, runtime):
        return runtime
    cause = f"{directory} has no {GRAPH_FILES[runtime]}"
    if not find_spec("torch"):
        raise PetTrackError(f"{cause}, so it requires torch: {format_install_hint('train')}")
    if runtime == "int8":
        logger.warning("%s, so it runs in torch (fp32), which is slower.", cause)
    return "fp32"


def load_pose_runner(
    model: ModelDescription, directory: Path, device: str, backbone: StrPath | None, runtime: str
) -> Runner:
    """Return a runner of the model's ``PoseGraph``, for a result of :func:`select_pose_runtime`."""
    graph_path = runtime in ONNX_RUNTIMES and packaged.find_graph_file(model, directory, runtime)
    if not graph_path:
        from pettrack_train.runtime import torch_runner

        return torch_runner.load_pose_runner(model, directory, device, backbone, runtime)
    template = GraphTemplate.read(graph_path)
    version = [packaged.compute_model_fingerprint(directory), model.backbone]
    if not model.preset.is_paper:
        version.append(hub.get_weights_version(hub.DINOV2[model.preset.backbone], backbone))
    return OnnxRunner(
        template, lambda: load_graph_weights(template, model, directory, backbone), version
    )


def load_detr_runner(source: StrPath | None, device: str) -> Runner:
    """Return a float32 runner of DETR, with the weights from ``source`` or the model hub."""
    if not is_cpu_device(device):
        from pettrack_train.runtime import torch_runner

        return torch_runner.load_detr_runner(source, device)
    template = GraphTemplate.read(packaged.DETR_GRAPH_PATH)

    def load_weights() -> dict[str, np.ndarray]:
        weights = hub.load_detr_weights(source)
        if template.find_mismatched_weight(weights):
            raise hub.create_mismatch_error(hub.DETR, source)
        return weights

    return OnnxRunner(template, load_weights, hub.get_weights_version(hub.DETR, source))
