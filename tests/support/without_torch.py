"""Run the command line as the ``run`` extra installs it: without the training libraries."""

import subprocess
import sys

_PROGRAM = """
from importlib.machinery import PathFinder
blocked = {"torch", "torchvision", "timm", "onnx", "lightning", "albumentations", "tensorboard"}
find_spec = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in blocked else find_spec(name, *rest)
from pettrack_train.cli.main import main
main()
"""


def run_cli_without_torch(*arguments, setup_code=""):
    """Run ``pettrack`` with ``arguments`` in a subprocess that first executes ``setup_code``."""
    command = [sys.executable, "-c", setup_code + _PROGRAM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)
