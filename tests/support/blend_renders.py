"""Render a saved .blend file. Call this in Blender's Python."""

import tempfile

import numpy as np
from PIL import Image


def render_blend_alpha(path):
    """Return the alpha (H, W) in [0, 1] of the file ``path``, rendered with one sample."""
    import bpy

    bpy.ops.wm.open_mainfile(filepath=str(path))
    scene = bpy.context.scene
    scene.cycles.samples, scene.cycles.use_denoising = 1, False
    with tempfile.TemporaryDirectory() as directory:
        scene.render.filepath = f"{directory}/image.png"
        bpy.ops.render.render(write_still=True)
        with Image.open(scene.render.filepath) as image:
            return np.asarray(image)[..., 3] / 255
