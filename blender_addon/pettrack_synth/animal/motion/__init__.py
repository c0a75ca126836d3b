"""Procedural poses for still images, and procedural locomotion for clips."""
