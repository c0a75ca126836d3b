"""Immutable descriptions of what a sample shows, independent of any renderer."""
