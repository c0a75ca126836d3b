"""The Blender back end, for Cycles and EEVEE. Importing this package does not import bpy."""
