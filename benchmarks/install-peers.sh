#!/usr/bin/env bash
# Make an environment in which `pettrack bench --peers DIRECTORY/bin/python` runs DeepLabCut's networks.
# Usage: PYTHON=.venv/bin/python install-peers.sh DIRECTORY
set -euo pipefail
directory=${1:?usage: $0 DIRECTORY}
python=${PYTHON:-python3}
packages='import sysconfig; print(sysconfig.get_path("purelib"))'

"$python" -m venv "$directory"
# It also sees PYTHON's packages, so that both sides run the same torch and ONNX Runtime.
"$python" -c "$packages" > "$("$directory/bin/python" -c "$packages")/pettrack.pth"
"$directory/bin/pip" install --quiet --no-compile deeplabcut==3.0.2 onnx onnxruntime
