"""Procedural audio for clips."""
