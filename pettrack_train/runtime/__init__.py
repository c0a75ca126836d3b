"""Run a model directory: in ONNX Runtime on a CPU, or in torch (the ``torch_*`` modules)."""
