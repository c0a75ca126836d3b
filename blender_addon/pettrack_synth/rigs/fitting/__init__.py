"""Measure a rig, and fit the built-in skeleton, keypoints and coats to it.

Unless stated otherwise, lengths are in the normalized frame of ``RigMeasurements``, in which the
animal's back has height 1. "Template" is the built-in animal of the same species.
"""
