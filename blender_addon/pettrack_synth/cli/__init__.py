"""The entry points of ``generate.py``."""
