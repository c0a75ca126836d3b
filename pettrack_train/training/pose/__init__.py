"""Supervised training of a pose network on rendered datasets: ``pettrack train pet``."""
