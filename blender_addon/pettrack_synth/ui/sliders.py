"""``object.pettrack``, called ``sliders``: an animal's shape, pose and coat properties."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from bpy.props import EnumProperty, FloatProperty, FloatVectorProperty, IntProperty, StringProperty

from ..animal.breeds import BREEDS, MODIFIERS, SPECIES, get_breed_names
from ..animal.coat.patterns import PATTERNS
from ..animal.joint_limits import clamp_pose
from ..animal.motion.pose_library import build_pose_library, fold_ears, get_posture_weights
from ..animal.quadruped import build_shape_vector, load_body_model
from ..utils.errors import SynthError, describe_error
from . import coat_material
from .animal_object import SPECIES_KEY, get_mesh_object, set_grounded_pose, set_shape
from .config_properties import create_enum_items, create_group, format_label

POSE_COMPONENT_COUNT = 10
REST_POSTURE = "rest"
_JUVENILE_HEIGHT_RATIO = 0.65  # withers height at age = 1, relative to an adult's


def _compute_breed_weights(sliders: Any, species: str) -> dict[str, float]:
    """Return each breed's weight. They sum to at most 1, and the template has the remainder."""
    weights = {name: getattr(sliders, name) for name in get_breed_names(species)}
    return {name: weight / max(sum(weights.values()), 1) for name, weight in weights.items()}


def compute_shape_parameters(sliders: Any, species: str) -> tuple[float, dict[str, float]]:
    """Return the withers height in metres and the blendshape weights that ``sliders`` select."""
    model = load_body_model(species)
    breed_weights = _compute_breed_weights(sliders, species)
    species_weights = {name: getattr(sliders, name) for name in SPECIES if name != species}
    species_total = sum(species_weights.values())
    weights = {
        **{name: weight * max(1 - species_total, 0) for name, weight in breed_weights.items()},
        **{name: weight / max(species_total, 1) for name, weight in species_weights.items()},
        **{name: getattr(sliders, name) for name in MODIFIERS},
    }
    adult_height = model.withers_height + sum(
        weight * (BREEDS[name].height - model.withers_height)
        for name, weight in breed_weights.items()
    )
    return adult_height * (1 - (1 - _JUVENILE_HEIGHT_RATIO) * weights["age"]), weights


def compute_pose(sliders: Any, species: str) -> np.ndarray:
    """Return the selected library pose (J, 3), offset along the principal components."""
    library = build_pose_library(species)
    coefficients = sliders.components[:] * library.component_stds[:POSE_COMPONENT_COUNT]
    pose = (coefficients @ library.components[:POSE_COMPONENT_COUNT]).reshape(-1, 3)
    if sliders.posture != REST_POSTURE:
        poses = library.poses[sliders.posture]
        pose += poses[sliders.variant % len(poses)]
    ear_flap = sum(
        weight * BREEDS[name].proportions.ear_flap
        for name, weight in _compute_breed_weights(sliders, species).items()
    )
    return fold_ears(clamp_pose(pose), sliders.ear_droop, ear_flap)


def _update_shape(rig: Any) -> None:
    height, weights = compute_shape_parameters(rig.pettrack, rig[SPECIES_KEY])
    set_shape(rig, build_shape_vector(load_body_model(rig[SPECIES_KEY]), height, weights))


def _update_pose(rig: Any) -> None:
    set_grounded_pose(rig, compute_pose(rig.pettrack, rig[SPECIES_KEY]))


def paint_texture(sliders: Any, species: str) -> np.ndarray:
    """Return the sRGB coat texture (H, W, 3) that ``sliders`` select, with the top row first."""
    patterns = (sliders.first_coat, sliders.second_coat)
    return coat_material.blend_coats(species, patterns, sliders.coat_seed, sliders.coat_blend)


def _update_coat(rig: Any) -> None:
    pixels = paint_texture(rig.pettrack, rig[SPECIES_KEY])
    coat_material.set_coat_texture(get_mesh_object(rig), pixels)


def _create_property(
    update_rig: Callable[[Any], None],
    property_type: Any,
    name: str,
    description: str,
    **options: Any,
) -> Any:
    """Return a property that calls ``update_rig`` with the armature when it changes."""

    def update(sliders: Any, _context: Any) -> None:
        try:
            update_rig(sliders.id_data)
        except SynthError as error:
            # An update callback cannot report errors, so the panel displays this property.
            sliders.problem = describe_error(error)
        else:
            sliders.property_unset("problem")

    return property_type(
        name=format_label(name), description=description, update=update, options=set(), **options
    )


@cache  # Blender requires the strings of dynamic enum items to stay referenced
def _list_posture_items(species: str) -> list[tuple[str, str, str]]:
    return create_enum_items((REST_POSTURE, *get_posture_weights(species)))


def create_sliders_group() -> type:
    """Return the property group of ``object.pettrack``."""
    shape_slider = partial(_create_property, _update_shape, FloatProperty, min=0, max=1)
    pose_property = partial(_create_property, _update_pose)
    coat_property = partial(_create_property, _update_coat)
    pattern_property = partial(coat_property, EnumProperty, items=create_enum_items(PATTERNS))
    properties = {
        **{name: shape_slider(name, f"Blend towards a {name}") for name in SPECIES},
        **{name: shape_slider(name, "Weight of this breed's shape") for name in BREEDS},
        **{name: shape_slider(name, f"Shrink or enlarge the {name}", min=-1) for name in MODIFIERS},
        "age": shape_slider("Young Age", "From an adult to a puppy, kitten or foal"),
        "posture": pose_property(
            EnumProperty,
            "Posture",
            "The kind of library pose to start from",
            items=lambda sliders, _context: _list_posture_items(
                sliders.id_data.get(SPECIES_KEY, SPECIES[0])
            ),
        ),
        "variant": pose_property(
            IntProperty, "Variant", "Index of the library pose of this kind", min=0
        ),
        "components": pose_property(
            FloatVectorProperty,
            "Component",
            "Offset along a principal component of the pose library, in standard deviations",
            size=POSE_COMPONENT_COUNT,
            min=-3,
            max=3,
        ),
        "ear_droop": pose_property(
            FloatProperty, "Ear Droop", "From upright to hanging ears", min=0, max=1
        ),
        "first_coat": pattern_property("First", "The first coat's pattern", default="solid"),
        "second_coat": pattern_property("Second", "The second coat's pattern", default="piebald"),
        "coat_blend": coat_property(
            FloatProperty, "Blend", "Fraction of the area that has the second coat", min=0, max=1
        ),
        "coat_seed": coat_property(
            IntProperty, "Seed", "Random seed of the colours and markings", min=0
        ),
        "problem": StringProperty(description="Why the last change could not be applied"),
    }
    return create_group("PetTrackSliders", properties)


def initialize_sliders(rig: Any) -> None:
    """Give the new animal ``rig`` the first breed of its species, and a coat."""
    breed = get_breed_names(rig[SPECIES_KEY])[0]
    coat_material.add_material(get_mesh_object(rig))
    setattr(rig.pettrack, breed, 1)
    rig.pettrack.ear_droop = BREEDS[breed].ear_fold
    rig.pettrack.coat_seed = 0
