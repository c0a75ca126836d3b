"""Renderers: the interface, the raster back end, the Blender back end and the skylights."""
