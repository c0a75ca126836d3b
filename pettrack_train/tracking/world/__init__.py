"""The world stage: camera motion, the ground plane, ground contacts and foot locking."""
