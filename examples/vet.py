"""Measure an animal's gait, and keep its points for a spreadsheet.

python examples/vet.py VIDEO OUT [WITHERS_HEIGHT]
"""

import sys
from pathlib import Path

import pettrack_train as pettrack

video, out = sys.argv[1], Path(sys.argv[2])
height = float(sys.argv[3]) if sys.argv[3:] else None
for animal in pettrack.measure_gait(video, out, withers_height=height).animals:
    summary = animal.usual
    print(f"{animal.species}: {summary.gait}")
    if summary.stride_frequency is None:
        print(*summary.reason or ())
    else:
        print(f"{summary.stride_frequency:.2f} strides a second; the report is {out / 'gait.html'}")
pettrack.Poses.load(out).to_dataframe().to_csv(out / "points.csv", index=False)
