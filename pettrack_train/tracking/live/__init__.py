"""Causal tracking stages, which use only the current and earlier frames."""
