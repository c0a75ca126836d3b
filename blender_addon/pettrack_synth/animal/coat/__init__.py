"""Procedural coat textures and hair layout for the built-in mesh."""
