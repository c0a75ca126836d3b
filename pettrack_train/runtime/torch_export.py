"""``pettrack export-model``: a self-contained ONNX file for other programs."""

import json
import tempfile
from pathlib import Path

import onnx

from pettrack_train.core.paths import StrPath
from pettrack_train.io.output import create_output_file
from pettrack_train.models.description import ModelDescription
from pettrack_train.models.graph_template import ONNX_FILE
from pettrack_train.models.packaged import DEFAULT_VIDEO_MODEL, find_model
from pettrack_train.networks.onnx_export import OPSET, export_template, get_weight_arrays
from pettrack_train.networks.pose.serialization import load_graph
from pettrack_train.runtime.onnx_session import write_weighted_graph


def export_model(
    out: StrPath,
    model: StrPath | None = None,
    *,
    int8: bool = True,
    backbone: StrPath | None = None,
) -> None:
    """Write a pose network, including its backbone, to a new ONNX file.

    Args:
        out: The path of the new file.
        model: A run directory or the name of a packaged model. The default is ``fast``.
        int8: Quantize the linear layers. The paper's network always stays in float32.
        backbone: A file or directory of weights that replaces the model hub's.
    """
    with create_output_file(Path(out)) as staging_path:
        directory = find_model(model, DEFAULT_VIDEO_MODEL)
        description = ModelDescription.load(directory)
        graph = load_graph(description, directory, backbone)
        image, box, _ = graph.create_example_inputs()
        template = export_template(graph, (image, box), int8 and not description.preset.is_paper)
        with tempfile.TemporaryDirectory(prefix="pettrack-") as temp_directory:
            write_weighted_graph(template, get_weight_arrays(graph), Path(temp_directory))
            exported = onnx.load(Path(temp_directory, ONNX_FILE))
        del exported.opset_import[:]  # ONNX Runtime also lists operator sets that are unused.
        exported.opset_import.add(version=OPSET)
        metadata = {"species": description.species, "padding": description.preset.padding}
        metadata |= description.skeleton.to_dict()
        properties = {key: json.dumps(value) for key, value in metadata.items()}
        onnx.helper.set_model_props(exported, properties)
        staging_path.write_bytes(exported.SerializeToString())
