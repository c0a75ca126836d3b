"""Utilities that tests share."""
