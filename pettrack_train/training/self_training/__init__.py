"""Semi-supervised training on real images with pseudo-labels from a teacher model."""
