"""DeepLabCut's fastest networks, with random weights. Run by the Python of `install-peers.sh`.

It reads a number of passes from each line of its input, and answers with a line of JSON: the wall
seconds of one forward pass of each network, on all cores. Cropping, RTMPose's head and decoding are
left out, which favours the peers.
"""

import io
import json
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib import resources
from typing import Any

import onnxruntime
import torch
import yaml

FRAME_SHAPE = (1, 3, 360, 640)
CROP_SHAPE = (1, 3, 256, 256)


def _calibrate_batch_norm(network: Any, layers: Any, shape: tuple[int, ...]) -> Any:
    """Set the batch-norm statistics of ``layers`` from one random batch of ``shape``.

    With the default statistics, activations shrink to denormal numbers, which are slow.
    """
    for layer in layers.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    layers.train()
    layers(torch.rand(2, *shape[1:]))
    network.eval()
    return network


def build_networks() -> dict[str, Callable[[], object]]:
    """Return a function that runs one forward pass, for each network."""
    from deeplabcut.pose_estimation_pytorch.models import BACKBONES, DETECTORS

    config_directory = resources.files("deeplabcut.pose_estimation_pytorch") / "config"
    settings = yaml.safe_load((config_directory / "rtmpose" / "rtmpose_m.yaml").read_bytes())
    backbone = BACKBONES.build(settings["model"]["backbone"] | {"pretrained": False})
    backbone = _calibrate_batch_norm(backbone, backbone, CROP_SHAPE)
    detector = DETECTORS.build({"type": "SSDLite"})
    detector = _calibrate_batch_norm(detector, detector.model.backbone, (1, 3, 320, 320))
    crop, frame, graph = torch.rand(CROP_SHAPE), torch.rand(FRAME_SHAPE), io.BytesIO()
    torch.onnx.export(backbone, (crop,), graph, input_names=["crop"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(graph.getvalue(), options)
    return {
        "rtmpose": lambda: backbone(crop),
        "ssdlite": lambda: detector(frame),
        "rtmpose_onnx": lambda: session.run(None, {"crop": crop.numpy()}),
    }


def _time_forward_pass(forward: Callable[[], object], pass_count: int) -> float:
    forward()
    start_time = time.perf_counter()
    for _ in range(pass_count):
        forward()
    return (time.perf_counter() - start_time) / pass_count


@torch.no_grad()
def main() -> None:
    """Time the networks once for each line of standard input."""
    with redirect_stdout(sys.stderr):
        peers = build_networks()
    for line in sys.stdin:
        print(
            json.dumps({name: _time_forward_pass(peer, int(line)) for name, peer in peers.items()})
        )
        sys.stdout.flush()


if __name__ == "__main__":
    main()
