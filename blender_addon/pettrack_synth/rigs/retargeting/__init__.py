"""Retarget motion capture and a rig's animations to the built-in skeleton."""
