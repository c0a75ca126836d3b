"""The contents of a model directory: settings, descriptions and weight files. Torch-free."""
