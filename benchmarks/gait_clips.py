"""Render clips with known gaits, as ground truth for `gait.py`.

    python benchmarks/gait_clips.py WORK [--split tune|test] [--only gaits|trots]

Each clip is rendered once to WORK/NAME.mp4, with its labels in WORK/NAME.npz. `gaits` has horses
and dogs in every gait at 60 fps. `trots` has ten strides of sound and lame horses at 30 fps.
Thresholds are chosen on the `tune` split, and results are reported on `test`.
"""

import argparse
import io
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from backdrop import Backdrop
from PIL import Image

from pettrack_synth.animal.body import forward_kinematics
from pettrack_synth.animal.skeleton import JOINT_NAMES
from pettrack_synth.config.spec import GenerationSpec, load_spec
from pettrack_synth.geometry.rotations import matrix_to_quaternion, rotvec_to_matrix
from pettrack_synth.labels.schema import label_clip
from pettrack_synth.pipeline import create_renderer, generate_sample
from pettrack_synth.render.skylights import load_background_jpeg
from pettrack_synth.sampling.clips import sample_clip
from pettrack_train.io.video.writer import write_clip

SEEDS = {"tune": 1000, "test": 2000}
CLIP_COUNTS = {
    ("gaits", "tune"): 14,
    ("gaits", "test"): 28,
    ("trots", "tune"): 5,
    ("trots", "test"): 10,
}
GAITS = ("walk", "trot", "canter", "gallop", "pace", "jump", "stand")
# Two to three strides of each of GAITS.
FRAME_COUNTS = {"horse": (160, 110, 95, 70, 95, 110, 30), "dog": (115, 70, 66, 64, 90, 90, 30)}
CAMERAS = ("following", "panning", "fixed", "treadmill")
TROT_STRIDE_COUNT = 10
LAMENESS_MM = 15
LAME_LIMBS = ("", "left_front", "right_hind", "right_front", "left_hind")
IMAGE_SIZE = (384, 216)
FIXED_CAMERA_IMAGE_SIZE = (640, 360)  # larger, because the animal crosses the frame


@dataclass(frozen=True)
class Case:
    """One benchmark clip: number ``clip_index`` of ``spec``."""

    name: str
    spec: GenerationSpec
    clip_index: int


def _create_spec(
    seed: int, species: str, frame_count: int, camera: str, azimuth: list[int], clip: dict[str, Any]
) -> GenerationSpec:
    if camera == "treadmill" and clip["gaits"][0] not in ("jump", "stand"):
        clip = clip | {"treadmill": 1, "turning": 0}
    else:
        camera = "fixed" if camera == "treadmill" else camera
        clip = clip | {"treadmill": 0, "turning": 0, "cameras": [camera]}
    config = {
        "animals": [species],
        "size": FIXED_CAMERA_IMAGE_SIZE if camera == "fixed" else IMAGE_SIZE,
        "clip_frames": frame_count,
        "camera": {"azimuth": azimuth, "elevation": [1, 15], "focal": [35, 85]},
        "clip": clip | {"room": [1.05, 1.25]},
        "occluders": {"share": 0},
        "coat": {"fur": 0},
        "shape": {"cross_species": 0},
    }
    return load_spec(None, None, seed, config)


def _create_gait_case(split: str, index: int) -> Case:
    """Cycle through the gaits of a horse, then of a dog, varying the camera, side and lead."""
    block, gait_index = divmod(index, len(GAITS))
    species, gait = list(FRAME_COUNTS)[block % 2], GAITS[gait_index]
    camera = CAMERAS[(block + gait_index + (split == "tune")) % len(CAMERAS)]
    side = 1 if np.random.default_rng([SEEDS[split], index]).random() < 0.5 else -1
    azimuth = sorted((side * 45, side * 135))
    clip, frame_count = {"gaits": [gait], "frame_rate": 60}, FRAME_COUNTS[species][gait_index]
    spec = _create_spec(SEEDS[split] + index, species, frame_count, camera, azimuth, clip)
    lead = ("left", "right")[(block // 2 + block + gait_index) % 2]
    clip_index = next(
        i for i in itertools.count() if label_clip(sample_clip(spec, i))["lead"] in (lead, "")
    )
    return Case(f"{split}-gaits-{index:02}-{species}-{gait}", spec, clip_index)


def _create_trot_case(split: str, index: int) -> Case:
    """Cycle through ``LAME_LIMBS``. Ten strides do not fit the view of a fixed camera."""
    limb, camera = LAME_LIMBS[index % len(LAME_LIMBS)], ("following", "treadmill")[index % 2]
    clip: dict[str, Any] = {"gaits": ["trot"], "frame_rate": 30}
    clip |= {"limp": LAMENESS_MM, "lame_limbs": [limb]} if limb else {}
    azimuth = [60, 120] if index // 2 % 2 else [-120, -60]
    short_spec = _create_spec(SEEDS[split] + 500 + index, "horse", 2, camera, azimuth, clip)
    frequency = sample_clip(short_spec, 0).motion.stride_frequencies[0]
    frame_count = math.ceil(TROT_STRIDE_COUNT * 30 / frequency)
    spec = replace(short_spec, config=replace(short_spec.config, clip_frames=frame_count))
    return Case(f"{split}-trots-{index:02}-{limb or 'sound'}", spec, 0)


def iterate_cases(set_name: str, split: str, count: int | None = None) -> Iterator[Case]:
    """Yield the first ``count`` clips of `gaits` or `trots`; by default ``CLIP_COUNTS``."""
    create_case = {"gaits": _create_gait_case, "trots": _create_trot_case}[set_name]
    return (create_case(split, index) for index in range(count or CLIP_COUNTS[set_name, split]))


def compute_labels(case: Case) -> dict[str, Any]:
    """Return the clip's labels, with per-frame extrinsics and camera-space poses."""
    clip = sample_clip(case.spec, case.clip_index)
    extrinsics = np.array([camera.world_to_camera for camera in clip.cameras])
    camera_rotations, translations = extrinsics[:, :3, :3], extrinsics[:, None, :3, 3]
    rest = clip.animal.model.apply_shape(clip.animal.shape)[1]
    rotations = forward_kinematics(rest[: len(JOINT_NAMES)], rotvec_to_matrix(clip.motion.poses))[1]
    return {
        **label_clip(clip),
        "withers_height": clip.animal.withers_height,
        "K": clip.cameras[0].intrinsics,
        "world_to_camera": extrinsics,
        "keypoints_3d": clip.compute_keypoints() @ camera_rotations.swapaxes(1, 2) + translations,
        "rotations": matrix_to_quaternion(camera_rotations[:, None] @ rotations),
    }


def _render_frames(case: Case, labels: dict[str, Any]) -> Iterator[np.ndarray]:
    """Yield the clip's frames, composited on a textured ground and a panorama."""
    spec, extrinsics, height = case.spec, labels["world_to_camera"], labels["withers_height"]
    renderer, rng = create_renderer(spec, "cpu"), np.random.default_rng(spec.seed)
    skylights = list(spec.manifest.skylights.values())
    jpeg = load_background_jpeg(skylights[rng.integers(len(skylights))])
    radius = np.linalg.norm(extrinsics[:, :3, 3], axis=1).max() + 15 * height
    panorama = np.array(Image.open(io.BytesIO(jpeg)))
    backdrop = Backdrop(rng, panorama, radius, height, labels["treadmill"])
    for frame, world_to_camera in enumerate(extrinsics):
        if not frame or labels["camera"] != "fixed":
            background = backdrop.render_view(spec.config.size, labels["K"], world_to_camera)
        sample = generate_sample(spec, case.clip_index * len(extrinsics) + frame, renderer)
        image, foreground = Image.fromarray(background), Image.fromarray(sample.frame["image"])
        image.paste(foreground, mask=foreground)
        yield np.array(image)


def render_video(case: Case, work_directory: Path) -> Path:
    """Return the path of the clip's MP4, rendering it unless its labels already exist."""
    path = work_directory / f"{case.name}.mp4"
    if not path.with_suffix(".npz").exists():
        work_directory.mkdir(parents=True, exist_ok=True)
        labels = compute_labels(case)
        audio = labels.pop("sound"), int(labels["sound_rate"])
        write_clip(path, _render_frames(case, labels), float(labels["frame_rate"]), *audio)
        np.savez(path.with_suffix(".npz"), **labels)
    return path


def main() -> None:
    """Render the selected sets and splits."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--split", choices=SEEDS, action="append")
    parser.add_argument("--only", choices=("gaits", "trots"), action="append")
    options = parser.parse_args()
    for split in options.split or SEEDS:
        for set_name in options.only or ("gaits", "trots"):
            for case in iterate_cases(set_name, split):
                print(render_video(case, options.work), flush=True)


if __name__ == "__main__":
    main()
