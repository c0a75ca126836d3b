"""Training on PyTorch Lightning: the shared trainer, and one subpackage per kind of training."""
