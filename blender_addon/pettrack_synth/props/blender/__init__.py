"""Render AR props with Cycles."""
