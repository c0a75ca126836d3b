"""The benchmark scenes: one animal whose bounding box covers 40% of a 368 x 368 image."""

import itertools
from typing import Any

import numpy as np

from pettrack_synth.config.spec import GenerationSpec, load_spec
from pettrack_synth.geometry.rasterizer import project_points
from pettrack_synth.sampling.stills import sample_still

TARGET_COVERAGE, COVERAGE_TOLERANCE = 0.40, 0.02  # fractions of the image area
# With these settings and no denoising, BlenderProc and PetTrack trace the same image.
TRACED_QUALITY = {"samples": 4, "bounces": 1}


def load_benchmark_spec(quality: str) -> GenerationSpec:
    """Return the default animals, coats, hair and lights, without close-ups or occluders."""
    overrides = {
        "size": [368, 368],
        "quality": quality,
        "passes": ["depth"],
        "camera": {"close_up": 0, "distance": [1.05, 1.4]},
        "occluders": {"share": 0},
    }
    return load_spec(overrides=overrides)


def select_scene_indices(count: int) -> list[int]:
    """Return the first ``count`` sample indices whose animal has the target coverage."""
    spec = load_benchmark_spec("standard")

    def has_target_coverage(index: int) -> bool:
        scene = sample_still(spec, index)
        points = scene.camera.to_camera_space(scene.animals[0].body.vertices)
        pixels = project_points(points, scene.camera.intrinsics)
        coverage = np.prod(np.ptp(np.clip(pixels / scene.camera.size, 0, 1), axis=0))
        return bool(abs(coverage - TARGET_COVERAGE) <= COVERAGE_TOLERANCE)

    return list(itertools.islice(filter(has_target_coverage, itertools.count()), count))


def create_blender_scene(bpy_scene: Any, spec: GenerationSpec) -> Any:
    """Configure ``bpy_scene`` for full frames at ``TRACED_QUALITY``; return its BlenderScene."""
    from pettrack_synth.render.blender.scene_builder import BlenderScene
    from pettrack_synth.render.blender.settings import Quality, apply_settings

    apply_settings(bpy_scene, spec.config, Quality(**TRACED_QUALITY), threads=1)
    bpy_scene.render.use_border = False
    return BlenderScene(bpy_scene, spec)
