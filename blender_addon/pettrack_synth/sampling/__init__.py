"""Sample a still scene or a clip from a ``GenerationSpec`` and an index."""
