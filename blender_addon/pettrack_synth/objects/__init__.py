"""Procedural geometry around the animals: hair, people, tack, ground cover and occluders."""
