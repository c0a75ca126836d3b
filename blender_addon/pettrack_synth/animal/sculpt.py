"""``python -m pettrack_synth.animal.sculpt`` runs the checkout's tools/sculpt."""

import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    checkout = Path(__file__).resolve().parents[3]
    if not (checkout / "tools" / "sculpt").is_dir():
        sys.exit("Error: sculpting requires tools/sculpt; run this in a git checkout of PetTrack")
    sys.path.insert(0, str(checkout))
    runpy.run_module("tools.sculpt", run_name="__main__")
