"""Sample one scene, render it from four cameras of your own, and save the images and keypoints.

python examples/turntable.py OUTPUT_DIRECTORY
"""

import dataclasses
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import pettrack_synth as synth

SIZE = (320, 240)
K = np.array([[400.0, 0, 159.5], [0, 400, 119.5], [0, 0, 1]])


def create_camera(position: np.ndarray, target: np.ndarray) -> synth.Camera:
    """Return an upright camera at ``position`` that looks at ``target``, both in metres."""
    forward = (target - position) / np.linalg.norm(target - position)
    right = np.cross(forward, (0, 0, 1))
    right /= np.linalg.norm(right)
    rotation = np.array([right, np.cross(forward, right), forward])
    world_to_camera = np.eye(4)
    world_to_camera[:3] = np.column_stack([rotation, -rotation @ position])
    return synth.Camera(SIZE, K, world_to_camera)


output_directory = Path(sys.argv[1])
output_directory.mkdir(parents=True, exist_ok=True)
# With more than one view, fur covers every side of the animal.
config = {"animals": ["dog"], "views": 2, "ground": True, "occluders": {"share": 0}}
spec = synth.load_spec(seed=0, overrides=config)
scene = synth.sample_scene(spec, index=6)
[dog] = scene.animals
center = dog.body.keypoints.mean(axis=0)
for degrees in range(0, 360, 90):
    direction = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), 0.3])
    camera = create_camera(center + 4 * dog.withers_height * direction, center)
    sample = synth.render_scene(spec, dataclasses.replace(scene, camera=camera))
    Image.fromarray(sample.image).save(output_directory / f"view-{degrees:03d}.png")
    np.save(output_directory / f"keypoints-{degrees:03d}.npy", sample.keypoints_2d[0])
