"""Keypoint visibility flags, with the values that COCO and the shards use."""

OUTSIDE, HIDDEN, VISIBLE = range(3)
