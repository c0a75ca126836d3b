"""Write the packaged panoramas from the OpenEXR studio lights that Blender ships.

Run it with a Python that has bpy, from the repository root:

    PYTHONPATH=blender_addon python tools/extract_panoramas.py

The packaged files come from bpy 4.5, NumPy 1.26 and Python 3.11. Other versions may round
differently, and any change to the files requires raising the generator version.
"""

from pathlib import Path

import bpy
import numpy as np

from pettrack_synth.assets.manifest import SkylightAsset
from pettrack_synth.render.skylights import (
    PANORAMA_DIRECTORY,
    load_background_jpeg,
    load_environment_map,
)


def extract_panoramas(output_directory: Path) -> None:
    """Write an environment map and a background image for each studio light."""
    source_directory = Path(bpy.utils.system_resource("DATAFILES", path="studiolights/world"))
    for path in sorted(source_directory.glob("*.exr")):
        asset = SkylightAsset(name=path.stem, path=str(path))
        np.save(output_directory / f"{path.stem}.npy", load_environment_map(asset))
        (output_directory / f"{path.stem}.jpg").write_bytes(load_background_jpeg(asset))


if __name__ == "__main__":
    extract_panoramas(PANORAMA_DIRECTORY)
