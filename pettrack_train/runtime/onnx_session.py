"""ONNX Runtime sessions on the CPU. No other module imports ``onnxruntime``."""

from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from pettrack_train.errors import PetTrackError
from pettrack_train.models.graph_template import EXTERNAL_DATA_FILE, ONNX_FILE, GraphTemplate

_PROVIDERS = ["CPUExecutionProvider"]


def import_onnxruntime() -> ModuleType:
    """Import ``onnxruntime`` on first use, with its telemetry disabled."""
    import onnxruntime

    # The TraceLogging back end on Windows ignores ORT_DISABLE_TELEMETRY, which the package sets.
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def open_session(model: Path | bytes, threads: int) -> Any:
    """Return a CPU inference session that uses ``threads`` threads per call."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # errors only
    # Spin-waiting threads would compete with video decoding.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # On a CPU, these fused operators are slower than the operators that they replace.
    slow_fusions = ["SkipLayerNormFusion", "BiasGeluFusion"]
    return onnxruntime.InferenceSession(
        model, options, _PROVIDERS, disabled_optimizers=slow_fusions
    )


def write_weighted_graph(
    template: GraphTemplate, weights: Mapping[str, np.ndarray], directory: Path
) -> None:
    """Insert ``weights`` into ``template``, and write the complete model into ``directory``.

    ONNX Runtime's constant folding merges the LoRA adapters and quantizes the weights. The basic
    optimization level emits only standard operators, so the result runs on any processor.
    """
    onnxruntime = import_onnxruntime()
    errors = onnxruntime.capi.onnxruntime_pybind11_state
    arrays = [np.asarray(weights[name], np.float32, order="C") for name in template.shapes]
    initializers = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays]
    options = onnxruntime.SessionOptions()
    options.add_external_initializers(list(template.shapes), initializers)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(directory / ONNX_FILE)
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", EXTERNAL_DATA_FILE
    )
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # fatal errors only
    # These run in ``open_session``. Running them twice would create duplicate constant names.
    deferred_optimizers = ["MatMulAddFusion", "ReshapeFusion", "TransposeOptimizer"]
    try:
        onnxruntime.InferenceSession(
            template.graph, options, _PROVIDERS, disabled_optimizers=deferred_optimizers
        )
    except (errors.Fail, errors.InvalidProtobuf) as error:
        cause = str(error).rpartition(" : ")[2].strip()
        raise PetTrackError(f"cannot write an ONNX graph; is the disk full? {cause}") from error
