"""The DINOv2 pose network, and the inference graph and weight files of any pose network."""
