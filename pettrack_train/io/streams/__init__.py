"""Real-time frame sources: cameras, network streams, and files played at their frame rate."""
