"""Run a video pipeline on many inputs, in parallel and resumably."""
