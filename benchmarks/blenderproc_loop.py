"""Render the benchmark scenes with BlenderProc 2.8: colour, segmentation, depth and keypoints.

PetTrack supplies the render settings, samples each scene, loads it into Blender and composites its
hair. BlenderProc renders, reads back, segments and writes HDF5.
"""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from PIL import Image
from scenes import create_blender_scene

from pettrack_synth.config.spec import GenerationSpec
from pettrack_synth.geometry.rasterizer import project_points
from pettrack_synth.render.raster.strands import composite_hair, rasterize_strands
from pettrack_synth.sampling.stills import sample_still
from pettrack_synth.scene.types import Scene

_MAX_DEPTH = 1e4  # metres; BlenderProc gives background pixels a greater depth


def _start_blenderproc(output_directory: Path) -> None:
    """Do what ``blenderproc run`` and ``init()`` do, on the bpy module and with no downloads."""
    os.environ["IMAGEIO_NO_INTERNET"] = "1"
    os.environ["OUTSIDE_OF_THE_INTERNAL_BLENDER_PYTHON_ENVIRONMENT_BUT_IN_RUN_SCRIPT"] = "1"
    from blenderproc.python.utility.SetupUtility import SetupUtility

    SetupUtility.setup_pip = lambda *_, **__: None
    SetupUtility.setup_utility_paths(str(output_directory))
    from blenderproc.python.utility.Initializer import _Initializer, clean_up

    # init() itself also selects a language that the bpy module lacks.
    clean_up(clean_up_camera=True)
    bpy.context.scene.render.engine = "CYCLES"
    _Initializer.set_default_parameters()


def _label_keypoints(scene: Scene, depth: np.ndarray) -> dict[str, list[np.ndarray]]:
    """Return the minimal keypoint labels that a BlenderProc user would have to compute."""
    camera, body = scene.camera, scene.animals[0].body
    points = camera.to_camera_space(body.keypoints)
    pixels = project_points(points, camera.intrinsics)
    columns, rows = np.clip(np.rint(pixels), 0, np.array(camera.size) - 1).astype(int).T
    labels = {
        "K": camera.intrinsics,
        "world_to_camera": camera.world_to_camera,
        "keypoints_3d": points,
        "keypoints_2d": pixels,
        "rotations": camera.world_to_camera[:3, :3] @ body.rotations,
        "visibility": points[:, 2] - depth[rows, columns] < 1.5 * body.skin_distances,
    }
    return {name: [array] for name, array in labels.items()}


def _add_hair(scene: Scene, colours: np.ndarray, depth: np.ndarray) -> np.ndarray:
    [animal], skin_mask = scene.animals, depth < _MAX_DEPTH
    if animal.hair is None:
        return colours
    strands = rasterize_strands(animal, skin_mask, depth * skin_mask, scene.camera)
    return np.asarray(composite_hair(Image.fromarray(colours), {1: strands}))


def create_blenderproc_loop(
    spec: GenerationSpec, output_directory: Path
) -> Callable[[Iterable[int]], None]:
    """Return a function that renders samples, each to ``output_directory/INDEX/0.hdf5``."""
    _start_blenderproc(output_directory)
    from blenderproc.api import camera, renderer, utility, writer

    bpy_scene = bpy.context.scene
    renderer.set_denoiser(None)
    # BlenderProc's skin_mask limits and BVH would make its rays differ from ours.
    cycles: Any = bpy_scene.cycles
    for name in ("diffuse_bounces", "glossy_bounces", "ao_bounces_render"):
        cycles.property_unset(name)
    cycles.debug_use_spatial_splits = False
    blender_scene = create_blender_scene(bpy_scene, spec)
    renderer.set_output_format("PNG", enable_transparency=True, view_transform="Standard")
    # Segmentation numbers the objects that exist when it is enabled, so load a scene first.
    blender_scene.load_scene(sample_still(spec, 0))
    renderer.enable_depth_output(activate_antialiasing=False)
    renderer.enable_segmentation_output(map_by="instance")

    def render_samples(indices: Iterable[int]) -> None:
        for index in indices:
            scene = sample_still(spec, index)
            utility.reset_keyframes()
            blender_scene.load_scene(scene)
            camera.add_camera_pose(bpy_scene.camera.matrix_world)
            bpy_scene.cycles.seed = index
            data = renderer.render()
            data["colors"] = [_add_hair(scene, data["colors"][0], data["depth"][0])]
            data |= _label_keypoints(scene, data["depth"][0])
            writer.write_hdf5(str(output_directory / str(index)), data)

    return render_samples
