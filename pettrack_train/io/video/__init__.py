"""Video reading and writing, with exact timestamps, audio and detection of corrupt data."""
