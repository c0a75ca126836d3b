"""The documented import path of ``pettrack_train.adapt.run``."""
