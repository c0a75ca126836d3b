"""Import rigs, body models and motion capture into a manifest, and download optional assets."""
