"""The networks and losses of CLHOP (Li et al., 2024): horse pose from video and audio."""
