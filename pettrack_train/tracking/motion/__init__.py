"""The motion stage: from per-frame network outputs to smooth poses with constant bone lengths."""
