"""Training, evaluation and data preparation for the CLHOP networks."""
