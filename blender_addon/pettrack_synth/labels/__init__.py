"""Compute a scene's labels, and define the keys under which shards store them."""
