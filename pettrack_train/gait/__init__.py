"""Gait classification, stride measures, trot symmetry, audio alignment and the gait report."""
