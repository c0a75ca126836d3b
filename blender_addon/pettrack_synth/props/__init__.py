"""AR props: their meshes, and their attachment to a tracked animal."""
