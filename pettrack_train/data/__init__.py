"""Augmentation, compositing and the datasets of training views."""
