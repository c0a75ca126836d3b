"""Torch modules and their losses. Submodule names are keys of the stored weight files."""
