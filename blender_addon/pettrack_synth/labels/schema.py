"""The shard schema: every array's key and data type is set in this module.

The gait measures of a clip are stored under the names that ``measure_gait`` gives them.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from ..animal import skeleton
from ..audio.hoof_sound import SAMPLE_RATE
from ..geometry.rasterizer import project_points
from ..geometry.rotations import matrix_to_quaternion
from ..render.raster.layers import Layers, rasterize_layers
from ..sampling.clips import Clip
from ..scene.types import Camera, Scene
from .flow import compute_flow
from .parts import compute_part_mask
from .passes import Passes, compute_passes
from .sample import AnimalLabels, Sample
from .visibility import compute_visibility

SKELETON_ATTRIBUTES = {
    "joint_names": list(skeleton.JOINT_NAMES),
    "parents": skeleton.PARENTS,
    "keypoint_names": list(skeleton.KEYPOINT_NAMES),
    "keypoint_parents": skeleton.KEYPOINT_PARENTS,
    "flip_index": skeleton.FLIP_INDEX,
}


def compute_bbox(mask: np.ndarray) -> np.ndarray:
    """Return x, y, width and height of the true pixels of ``mask``, or zeros if there are none."""
    columns, rows = np.flatnonzero(mask.any(0)), np.flatnonzero(mask.any(1))
    if not len(rows):
        return np.zeros(4, np.float32)
    return np.array([columns[0], rows[0], np.ptp(columns) + 1, np.ptp(rows) + 1], np.float32)


def _label_animal(
    scene: Scene, animal_index: int, layers: Layers, passes: Passes, with_vertices: bool
) -> AnimalLabels:
    animal, camera, instance_id = scene.animals[animal_index], scene.camera, animal_index + 1
    keypoints = camera.to_camera_space(animal.body.keypoints).astype(np.float32)
    rotations = camera.world_to_camera[:3, :3] @ animal.body.rotations
    fields: dict[str, np.ndarray | str] = {
        "species": animal.species,
        "pose_kind": animal.pose_kind,
        "withers_height": np.array(animal.withers_height, np.float32),
        "track_id": np.array(animal_index, np.int32),
        "bbox": compute_bbox(passes.mask == instance_id),
        "joints_3d": keypoints[: len(rotations)],
        "rotations": matrix_to_quaternion(rotations).astype(np.float32),
        "keypoints_3d": keypoints,
        "keypoints_2d": project_points(keypoints, camera.intrinsics).astype(np.float32),
        "visibility": compute_visibility(animal, instance_id, camera, passes, layers.opaque),
        "joint_valid": animal.model.keypoint_valid[: len(rotations)],
        "keypoint_valid": animal.model.keypoint_valid,
    }
    body = {"shape": animal.shape, "pose": animal.pose, "translation": animal.translation}
    if with_vertices:
        body["vertices"] = camera.to_camera_space(animal.body.vertices)
    return AnimalLabels(animal.name, fields, {k: v.astype(np.float32) for k, v in body.items()})


def label_scene(
    scene: Scene,
    pass_names: Collection[str],
    layers: Layers | None = None,
    next_scene: Scene | None = None,
) -> tuple[dict[str, np.ndarray], tuple[AnimalLabels, ...]]:
    """Return the per-sample arrays of ``scene`` except the image, and each animal's labels.

    Args:
        scene: The scene to label.
        pass_names: The optional labels to include: ``depth``, ``normal``, ``uv``, ``vertices``,
            ``parts``, ``flow``.
        layers: The rasterized ``scene``, if the caller already has it.
        next_scene: The next frame of the clip, for ``flow``.
    """
    layers = layers or rasterize_layers(scene)
    passes = compute_passes(layers, scene, "normal" in pass_names or "uv" in pass_names)
    frame = {
        "mask": passes.mask,
        "K": scene.camera.intrinsics,
        "world_to_camera": scene.camera.world_to_camera,
        "footing": np.array(scene.ground_cover, "S16"),
        **{name: getattr(passes, name) for name in ("depth", "normal", "uv") if name in pass_names},
    }
    if "parts" in pass_names:
        frame["parts"] = compute_part_mask(scene, layers, passes.mask)
    if "flow" in pass_names:
        frame["flow"] = compute_flow(scene, next_scene, layers, passes)
    return frame, tuple(
        _label_animal(scene, index, layers, passes, "vertices" in pass_names)
        for index in range(len(scene.animals))
    )


def create_sample(
    scene: Scene,
    image: np.ndarray,
    pass_names: Collection[str],
    layers: Layers,
    next_scene: Scene | None = None,
) -> Sample:
    """Return the RGBA ``image`` (H, W, 4) of ``scene`` with the labels from ``label_scene``."""
    frame, animals = label_scene(scene, pass_names, layers, next_scene)
    return Sample(scene.index, {"image": image, **frame}, animals)


def label_lens(camera: Camera) -> dict[str, Any]:
    """Return the per-sample distortion coefficients of ``camera``, if it has any."""
    return {"distortion": np.array(camera.distortion)} if camera.distortion else {}


def label_view(scene_index: int, view_index: int) -> dict[str, Any]:
    """Return the per-sample labels of a dataset with several views."""
    return {"scene": np.int64(scene_index), "view": np.int32(view_index)}


def label_clip_frame(clip: Clip, frame: int) -> dict[str, Any]:
    """Return the per-sample labels of the first animal's gait at ``frame`` of ``clip``."""
    return {
        "clips/gait": clip.motion.gaits[frame],
        "clips/contacts": clip.motion.contacts[frame],
        "clips/stride_frequency": np.float32(clip.motion.stride_frequencies[frame]),
    }


def label_clip(clip: Clip) -> dict[str, Any]:
    """Return the per-clip labels and the audio of ``clip``, for ``Sample.clip``."""
    sound, surface, sound_delay = clip.sample_audio()
    return {
        "length": np.int32(len(clip.cameras)),
        "frame_rate": np.float64(clip.spec.config.clip.frame_rate),
        "treadmill": clip.parameters.treadmill,
        "turn_rate": np.float32(clip.parameters.turn_rate),
        "right_lead": clip.parameters.right_lead,
        "surface": surface,
        "sound": sound,
        "sound_rate": np.int32(SAMPLE_RATE),
        "sound_delay": np.float32(sound_delay),
        "camera": clip.camera_kind,
        **clip.motion.measures,
    }


def iterate_rows(samples: Iterable[Sample]) -> Iterator[tuple[str, Any]]:
    """Yield the HDF5 path and the value of every row that one shard stores for ``samples``."""
    animal_row = 0
    for sample_row, sample in enumerate(samples):
        for animal in sample.animals:
            body = {"row": np.int32(animal_row), **animal.body}
            yield from ((f"bodies/{animal.name}/{key}", value) for key, value in body.items())
            fields = {"sample": np.int32(sample_row), "name": animal.name, **animal.fields}
            yield from ((f"animals/{key}", value) for key, value in fields.items())
            animal_row += 1
        if sample.clip:
            clip = {"first_row": np.int32(sample_row), **sample.clip}
            yield from ((f"clips/{key}", value) for key, value in clip.items())
        yield from {"index": np.int64(sample.index), **sample.frame}.items()
