"""Convert imported meshes, SMAL body models and BVH files to NumPy arrays."""
