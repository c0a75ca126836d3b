"""Append the labels of a user's surface points to those of the built-in keypoints."""

from dataclasses import replace

import numpy as np

from ..config.surface_keypoints import SurfaceKeypoints
from ..geometry.rasterizer import project_points
from ..render.raster.layers import OpaqueLayer
from ..scene.types import Scene
from .sample import Sample
from .visibility import compute_surface_visibility


def add_surface_keypoints(
    sample: Sample, scene: Scene, keypoints: SurfaceKeypoints, opaque: OpaqueLayer
) -> Sample:
    """Return ``sample``, the labelled ``scene``, with ``keypoints`` in every keypoint array."""
    camera, labels = scene.camera, []
    for instance_id, (animal, animal_labels) in enumerate(
        zip(scene.animals, sample.animals, strict=True), 1
    ):
        binding = keypoints.bindings[animal.name]
        points = camera.to_camera_space(binding.interpolate_values(animal.body.vertices))
        points = points.astype(np.float32)
        rows = {
            "keypoints_3d": points,
            "keypoints_2d": project_points(points, camera.intrinsics).astype(np.float32),
            "visibility": compute_surface_visibility(
                animal,
                instance_id,
                binding.interpolate_values(animal.skin.vertices),
                camera,
                opaque,
            ),
            "keypoint_valid": np.ones(len(points), bool),
        }
        fields = animal_labels.fields
        extended = {name: np.concatenate([fields[name], values]) for name, values in rows.items()}
        labels.append(replace(animal_labels, fields=fields | extended))
    return replace(sample, animals=tuple(labels), attributes=keypoints.attributes)
