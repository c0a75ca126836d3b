"""Print when an animal's nose enters or leaves the right half of the image.

python examples/closed_loop.py SOURCE
"""

import sys

import pettrack_train as pettrack

was_inside = None
with pettrack.live(sys.argv[1], animals=1) as frames:
    nose = frames.skeleton.keypoint_names.index("nose")
    for frame in frames:
        for pose in frame.animals.values():
            is_inside = pose.keypoints_2d[nose, 0] > frame.pixels.shape[1] / 2
            if is_inside != was_inside:
                print(f"{frame.time:.2f} s: {'in' if is_inside else 'out'}", flush=True)
            was_inside = is_inside
print(f"Median latency {1000 * frames.latency.median:.0f} ms")
