"""The documented import path of ``pettrack_train.pet.packaged``."""
