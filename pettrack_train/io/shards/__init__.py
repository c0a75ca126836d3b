"""Readers for the HDF5 shards of a generated dataset."""
