"""Export a torch module as a graph template: an ONNX graph without weights."""

import io
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from pettrack_train.models.graph_template import EXTERNAL_DATA_FILE, GraphTemplate
from pettrack_train.networks.onnx_layers import convert_to_onnx_layers

OPSET = 20


class _UnflattenAsReshape(TorchFunctionMode):
    """Trace ``unflatten`` as ``reshape``, because its export makes dynamic axes static."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not Tensor.unflatten:
            return func(*args, **kwargs or {})
        tensor, axis, sizes = args
        axis %= tensor.ndim
        return tensor.reshape(*tensor.shape[:axis], *sizes, *map(int, tensor.shape[axis + 1 :]))


def export_template(graph: Any, example_inputs: tuple[Tensor, ...], int8: bool) -> GraphTemplate:
    """Trace ``graph`` on the CPU with the TorchScript exporter.

    Args:
        graph: A module that names its ``INPUTS`` and ``OUTPUTS``, and optionally the
            ``DYNAMIC_AXES`` of each input.
        example_inputs: They fix the input shapes, except for dynamic axes that are longer than 1.
        int8: Quantize the linear layers.
    """
    inputs = dict(zip(graph.INPUTS, example_inputs, strict=False))
    dynamic_axes = {
        name: {axis: f"{name}_{axis}" for axis in axes if inputs[name].shape[axis] > 1}
        for name, axes in getattr(graph, "DYNAMIC_AXES", {}).items()
        if name in inputs
    }
    converted = convert_to_onnx_layers(graph.cpu().eval(), int8).eval()
    buffer: Any = io.BytesIO()
    # The tracer warns about each Python value that it records as a constant, which is intended.
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), _UnflattenAsReshape():
        torch.onnx.export(
            converted,
            example_inputs,
            buffer,
            input_names=list(inputs),
            output_names=list(graph.OUTPUTS),
            dynamic_axes=dynamic_axes,
            opset_version=OPSET,
            dynamo=False,
            export_params=False,
            keep_initializers_as_inputs=True,
            do_constant_folding=False,
        )
    names_by_id = {id(weight): name for name, weight in graph.state_dict(keep_vars=True).items()}
    original_names = {
        name: names_by_id[id(weight)]
        for name, weight in converted.state_dict(keep_vars=True).items()
    }
    model = onnx.load_from_string(buffer.getvalue())
    _restore_unused_inputs(model, inputs)
    return _create_template(model, original_names)


def get_weight_arrays(graph: nn.Module) -> dict[str, np.ndarray]:
    """Return the state dict of ``graph`` as NumPy arrays."""
    return {name: weight.cpu().numpy() for name, weight in graph.state_dict().items()}


def _restore_unused_inputs(model: onnx.ModelProto, inputs: Mapping[str, Tensor]) -> None:
    """Reinsert the inputs that the exporter removed, because runners pass inputs by position."""
    for index, (name, tensor) in enumerate(inputs.items()):
        if name not in {node.name for node in model.graph.input}:
            dtype = onnx.helper.np_dtype_to_tensor_dtype(tensor.numpy().dtype)
            value_info = onnx.helper.make_tensor_value_info(name, dtype, tensor.shape)
            model.graph.input.insert(index, value_info)


def _create_template(model: onnx.ModelProto, weight_names: Mapping[str, str]) -> GraphTemplate:
    """Turn the graph inputs in ``weight_names`` into renamed initializers with external data."""
    shapes = {}
    for weight_input in [node for node in model.graph.input if node.name in weight_names]:
        name = weight_names[weight_input.name]
        shapes[name] = [axis.dim_value for axis in weight_input.type.tensor_type.shape.dim]
        initializer = model.graph.initializer.add(
            name=name,
            dims=shapes[name],
            data_type=onnx.TensorProto.FLOAT,
            data_location=onnx.TensorProto.EXTERNAL,
        )
        initializer.external_data.add(key="location", value=EXTERNAL_DATA_FILE)
        model.graph.input.remove(weight_input)
    for node in model.graph.node:
        node.input[:] = [weight_names.get(name, name) for name in node.input]
    model.ClearField("producer_version")
    return GraphTemplate(model.SerializeToString(), shapes)
