#!/usr/bin/env bash
# Create an environment in which `pettrack bench --blenderproc DIRECTORY/bin/python` runs BlenderProc.
# Usage: [UV=path/to/uv] install-blenderproc.sh DIRECTORY
set -euo pipefail
directory=${1:?usage: $0 DIRECTORY}
uv=${UV:-uv}

# BlenderProc 2.8 runs on Blender 4, whose bpy module is built for Python 3.11.
"$uv" venv --quiet --clear --no-project --python 3.11 "$directory"
# As shipped, BlenderProc downloads a Blender and these packages when it first runs.
"$uv" pip install --quiet --no-config --python "$directory" \
    blenderproc==2.8.0 'bpy==4.5.*' numpy==1.26.4 \
    pyyaml imageio gitpython scikit-image pypng scipy matplotlib h5py pillow \
    'opencv-contrib-python-headless==4.10.*' scikit-learn rich trimesh
