"""Convert a user's rigged quadruped to a body model on the built-in skeleton, in NumPy."""
