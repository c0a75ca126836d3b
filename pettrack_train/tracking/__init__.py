"""Multi-animal tracking in video: the config, and the stages over a ``PoseSequence``."""
