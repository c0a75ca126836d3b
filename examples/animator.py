"""Turn a video into BVH and glTF, and check the motion by putting a hat on the animal.

python examples/animator.py VIDEO OUT
"""

import sys
from pathlib import Path

import pettrack_train as pettrack

video, out = sys.argv[1], Path(sys.argv[2])
pettrack.track(video, out, overlay=False)
pettrack.augment(video, out / "hat.mp4", ["hat"], track=out)
print("Import into Blender:", *sorted(out.glob("*.bvh")), out / "track.glb", sep="\n  ")
