"""Detection and association: from video frames to one series of estimates per animal."""
