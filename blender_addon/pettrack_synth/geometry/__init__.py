"""Rotations, triangle meshes, primitives, distances, colour spaces and a rasterizer, in NumPy."""
