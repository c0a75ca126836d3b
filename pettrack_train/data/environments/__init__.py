"""Procedural floors, backdrops and fences, drawn in the perspective of a render's camera."""
