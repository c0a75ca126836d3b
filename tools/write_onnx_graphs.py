"""Export the ONNX graphs of the packaged pose models and of DETR from their torch networks.

Run this after changing a network, its ONNX export, or the architecture of a packaged model.
"""

import torch

from pettrack_train.models.description import ModelDescription
from pettrack_train.models.packaged import DETR_GRAPH_PATH, list_packaged_models
from pettrack_train.networks.detr import Detr
from pettrack_train.networks.onnx_export import export_template
from pettrack_train.networks.pose.serialization import write_graphs


def main() -> None:
    """Overwrite every packaged graph file."""
    example_image = torch.zeros(1, 64, 96, 3, dtype=torch.uint8)  # Height and width are dynamic.
    export_template(Detr(None), (example_image,), int8=False).write(DETR_GRAPH_PATH)
    for directory in list_packaged_models().values():
        write_graphs(ModelDescription.load(directory), directory, backbone=None)


if __name__ == "__main__":
    main()
