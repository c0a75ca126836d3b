"""``python -m tools.sculpt`` overwrites ``quadruped.npz``."""

import numpy as np

from pettrack_synth.animal.quadruped import QUADRUPED_PATH, load_quadruped
from tools.sculpt.build import build_quadruped_arrays

if __name__ == "__main__":
    arrays, stored = build_quadruped_arrays(), load_quadruped().arrays
    # Users paint textures in the UV layout, and rounding errors can change how charts are packed.
    if all(np.array_equal(arrays[name], stored[name]) for name in ("f", "ft")):
        arrays["vt"] = stored["vt"]
    np.savez_compressed(QUADRUPED_PATH, **arrays)
