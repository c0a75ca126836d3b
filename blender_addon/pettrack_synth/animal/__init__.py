"""The built-in quadruped: skeleton, body model, breeds, poses, gaits and coats, in NumPy."""
