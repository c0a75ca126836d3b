"""The horse motion stage: body model parameters from a motion network or a CLHOP regressor."""
