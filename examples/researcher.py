"""Render a test set, and compare the packaged models on it in 2D and 3D.

python examples/researcher.py WORK [SAMPLES]
"""

import sys
from pathlib import Path

import pettrack_train as pettrack

data = Path(sys.argv[1], "test")
pettrack.generate(data, int(sys.argv[2]) if sys.argv[2:] else 100, seed=1, size=256)
for model in ("live", "fast"):
    scores = pettrack.evaluate(data, model=model)["all"]
    pck, error = scores["pck"]["value"], scores["pa_mpjpe_percent"]["value"]
    print(f"{model}: PCK@0.1 {pck:.1f}, aligned 3D error {error:.1f}% of the body's length")
