"""Train and run 2D and 3D pose networks for cats, dogs and horses.

``__init__.pyi`` lists the public names. Each is imported on first use, so importing the package
loads neither torch nor ONNX Runtime.
"""

import os

import lazy_loader

# ``adapt`` names both a function and a subpackage. Python binds a subpackage to its parent only on
# its first import, so importing the empty subpackage here leaves the name to the function.
from pettrack_train import adapt

del adapt

# These libraries read their opt-outs on import, and torch's exporter imports ONNX Runtime itself.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
