"""Derive a new rig's manifest entry: its axes, species, height and bone map."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...animal.breeds import BREEDS, SPECIES, get_breed_names
from ...animal.quadruped import load_body_model, load_quadruped
from ...animal.skeleton import JOINT_COUNT, JOINT_NAMES
from ...assets.rig_entry import format_axis
from ..rig import Rig
from .bone_map import map_bones
from .coat import has_uniform_colour
from .measurements import RigMeasurements, measure_rig
from .orientation import find_axes, score_head_direction
from .point_cloud import PointCloud
from .skull import find_muzzle_tip
from .template import build_template, convert_to_rig, measure_builtin_rig

_SPECIES_KEYWORDS = {
    "dog": "dog puppy hound wolf fox coyote beagle corgi poodle pug retriever shiba akita boxer",
    "cat": "cat kitten kitty lion tiger",
    "horse": "horse pony foal mare stallion donkey zebra",
    "cow": "cow bull calf cattle",
    "sheep": "sheep lamb ram goat",
}


def detect_manifest_entry(
    rig: Rig,
    hints: Sequence[str],
    species: str = "",
    height: float | None = None,
    forward: tuple[float, ...] | None = None,
    up: tuple[float, ...] | None = None,
) -> tuple[dict[str, Any], list[str]]:
    """Detect every value of a manifest entry that is not specified.

    Args:
        rig: the baked rig.
        hints: strings, such as file names, that may contain the species' name.
        species: one of ``SPECIES``.
        height: the withers height in metres.
        forward: the forward axis in the rig's frame.
        up: the up axis in the rig's frame.

    Returns:
        The entry's values, and warnings for the user.
    """
    cloud, warnings = PointCloud.from_rig(rig), []
    axes = find_axes(cloud, *(None if axis is None else np.array(axis) for axis in (forward, up)))
    measurements = measure_rig(cloud, *axes)
    if score_head_direction(measurements) < 0:
        warnings.append("by its shape, --forward points to its tail")
    species = species or next(filter(None, map(parse_species, hints)), "")
    if not species:
        species = _classify_species(measurements)
        warnings.append(f"it is classified as a {species} by its shape; override with --species")
    template = build_template(species)
    if height is None:
        breed_heights = [BREEDS[breed].height for breed in get_breed_names(species)]
        height = float(
            template.withers_height * np.linalg.norm(np.linalg.inv(measurements.matrix)[:, 2])
        )
        if not 0.7 * min(breed_heights) < height < 1.3 * max(breed_heights):
            warnings.append(
                f"it is {height:.3g} units high, so it is scaled to a typical {species}"
            )
            height = breed_heights[0]
    bones = {
        joint: str(rig.bone_names[bone])
        for joint, bone in map_bones(measurements, template).items()
    }
    entry = {
        "species": species,
        "forward": format_axis(axes[0]),
        "up": format_axis(axes[1]),
        "height": round(height, 3),
        "own_coat": 0 if has_uniform_colour(rig) else 1,
        "bones": dict.fromkeys(JOINT_NAMES) | bones,
    }
    return entry, warnings


def parse_species(text: str) -> str:
    """Return the species of the last word in ``text`` that names an animal or a breed, or ""."""
    for word in reversed(re.findall("[A-Z]?[a-z]+|[A-Z]+", text)):
        for species in SPECIES:
            if word.lower() in (*_SPECIES_KEYWORDS[species].split(), *get_breed_names(species)):
                return species
    return ""


def _classify_species(measurements: RigMeasurements) -> str:
    """Return the species of the built-in breed with the nearest proportions."""
    model = load_body_model("dog")
    features, base_rig = _compute_shape_features(measurements), convert_to_rig(model)

    def compute_distance(breed: str) -> float:
        vertices = load_quadruped().shapes[breed]
        rig = replace(base_rig, vertices=vertices, heads=(model.regressor @ vertices)[:JOINT_COUNT])
        return float(np.linalg.norm(features - _compute_shape_features(measure_builtin_rig(rig))))

    return BREEDS[min(BREEDS, key=compute_distance)].species


def _compute_shape_features(measurements: RigMeasurements) -> np.ndarray:
    hind_x, front_x = measurements.leg_x_range
    muzzle = find_muzzle_tip(measurements, build_template("dog"))
    muzzle_distance = float(np.linalg.norm(muzzle - (front_x, 0, 1)))
    foot_length, leg_depth = (np.ptp(measurements.slice_leg(0, z)[:, 0]) for z in (0.02, 0.22))
    trunk_size = measurements.trunk_depth, measurements.half_width, front_x - hind_x
    return np.log([*trunk_size, muzzle_distance**2, foot_length, leg_depth])
