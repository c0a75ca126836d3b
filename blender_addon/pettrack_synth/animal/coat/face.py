"""Paint the eyes, eyelids, nose, lips and ears over any coat pattern."""

from functools import cache

import numpy as np

from ...geometry.distances import compute_polyline_distances
from ...geometry.mesh import apply_smoothstep
from ..breeds import HOOFED_SPECIES
from ..skeleton import SIDES
from .canvas import Canvas, build_atlas, compute_texel_regions
from .colours import sample_colour

_EYELID_RIM = np.array([0.006, 0.005, 0.005])
_AMBER, _GREEN, _BLUE = np.array([[0.46, 0.3, 0.06], [0.28, 0.32, 0.12], [0.14, 0.26, 0.42]])
_BROWN = np.array([0.055, 0.02, 0.007])

# Facial markings as (width, polyline) in the frontal view. The origin is between the eyes, and
# the unit is half the distance between them.
# fmt: off
_FACE_LINES = {
    "tabby": (
        (.07, ((0, .75), (0, 2.2))),
        (.075, ((.3, .35), (.26, .8), (.4, 1.3), (.33, 2.2))),
        (.08, ((.85, .72), (.62, .95), (.76, 1.35), (.72, 2.2))),
        (.08, ((1.25, .8), (1.15, 1.2), (1.2, 1.6))),
        (.09, ((1.4, .02), (1.75, -.08), (2.1, -.32), (2.6, -.42))),
        (.08, ((1.05, -.8), (1.5, -.92), (1.9, -.82), (2.6, -.95))),
        (.06, ((1.7, .45), (2.3, .35))),
    ),
    "tear": ((.075, ((.6, -.13), (.46, -.35), (.4, -.62))),),
    "hollows": (
        (.2, ((.55, -.1), (.48, -.5), (.8, -.8))),
        (.25, ((1.4, .15), (1.35, .9))),
        (.1, ((0, .3), (0, .9))),
    ),
    "long_tear": ((.09, ((.62, -.1), (.5, -.5), (.62, -1.0), (.8, -1.5))),),
    "philtrum": ((.045, ((0, -1.0), (0, -1.5))),),
    "whisker_rows": tuple((.035, ((.35, up), (.8, up + .1))) for up in (-1.08, -1.22, -1.36)),
    "brow_spots": ((.24, ((.68, .58),)),),
}
# fmt: on


@cache
def compute_face_line_mask(species: str, name: str) -> np.ndarray:
    """Return the mask of the marking ``name`` over the texels of ``Atlas.head``."""
    regions, head = compute_texel_regions(species), build_atlas().head
    points = np.stack([regions["face_lateral"][head], regions["eye_up"][head]], 1)
    masks = [
        apply_smoothstep(compute_polyline_distances(points, polyline), 1.8 * width, 0.3 * width)
        for width, polyline in _FACE_LINES[name]
    ]
    fade_range = (-4.5, -3) if name == "tabby" else (-1.0, -0.6)
    fade = apply_smoothstep(regions["eye_forward"][head], *fade_range)
    return np.max(masks, 0) * fade * (1 - regions["ear"][head])


def _sample_iris_colour(canvas: Canvas, is_big_cat: bool) -> np.ndarray:
    if canvas.species == "cat":
        mixture = _AMBER + canvas.sample_uniform(0, 0.3 if is_big_cat else 1) * (_GREEN - _AMBER)
        is_blue = canvas.sample_bernoulli(0.1) and not is_big_cat
        return (_BLUE if is_blue else mixture) * canvas.sample_uniform(0.25, 0.8)
    if canvas.species == "sheep":
        return _AMBER * canvas.sample_uniform(0.1, 0.5)
    return _BROWN * canvas.sample_uniform(0.25, 0.6 if canvas.species in HOOFED_SPECIES else 1.7)


def _paint_eyes(canvas: Canvas, is_big_cat: bool) -> None:
    """Paint the eyeball on each eye shell. The rest of the shell is eyelid, in the coat colour."""
    is_cat = canvas.species == "cat"
    iris_colour = _sample_iris_colour(canvas, is_big_cat)
    opening = canvas.sample_uniform(0.65 if is_cat else 0.8, 1)
    if canvas.sample_bernoulli(0.25 if is_cat else 0.07):  # partly or fully closed
        opening = max(canvas.sample_uniform(-0.3, 0.6), 0)
    has_slit_pupil = is_cat and not is_big_cat
    pupil_radii = np.array(
        [canvas.sample_uniform(0.14, 0.55), 0.58] if has_slit_pupil else [0.34, 0.38]
    )
    iris_radius = 0.84 if is_cat else 0.7
    rim_width = canvas.sample_uniform(0.09, 0.15) if is_cat else canvas.sample_uniform(0.16, 0.26)
    gaze_offset = canvas.sample_uniform(-0.1, 0.1)
    highlight_y, highlight_z = canvas.rng.uniform((-0.3, 0.1), (0.3, 0.35))
    highlight_strength = canvas.sample_uniform(0, 0.9)
    for side, sign in zip(SIDES, (1, -1), strict=True):
        eye = canvas.atlas.shells[f"{side}_eye"]
        _, y, z = canvas.atlas.shell_coordinates[:, eye]
        arch = 1 - (y / 0.84) ** 2
        lower_lid = -0.06 - (0.3 + 0.36 * opening) * arch
        upper_lid = lower_lid + opening * (1.3 - 0.25 * y) * np.maximum(arch, 0) ** 0.75
        lid_distance = np.minimum(np.minimum(upper_lid - z, z - lower_lid), 0.88 - np.abs(y))
        rim = apply_smoothstep(lid_distance, -rim_width - 0.1, -rim_width + 0.06)
        canvas.paint_mask(_EYELID_RIM, rim * 0.95, eye)

        iris_y = y + 0.1 - sign * gaze_offset
        radius = np.hypot(iris_y, 0.88 * z)
        eyeball = iris_colour[:, None] * (
            1.1 - 0.55 * apply_smoothstep(radius, 0.6 * iris_radius, iris_radius)
        )
        sclera = apply_smoothstep(radius, iris_radius, iris_radius + 0.08)
        eyeball += sclera * ([[0.1], [0.07], [0.06]] - eyeball)
        pupil_distance = np.hypot(iris_y / pupil_radii[0], (z - 0.05) / pupil_radii[1])
        eyeball *= apply_smoothstep(pupil_distance, 0.85, 1.15) + 0.01
        eyeball *= 0.25 + 0.75 * apply_smoothstep(upper_lid - z, 0, 0.5)  # the eyelid's shadow
        highlight_distance = np.hypot((y - sign * highlight_y) / 1.4, z - highlight_z)
        eyeball += highlight_strength * apply_smoothstep(highlight_distance, 0.15, 0.06)
        canvas.paint_mask(eyeball, apply_smoothstep(lid_distance, 0, 0.08), eye)


def _paint_ears(canvas: Canvas) -> None:
    species, shells = canvas.species, canvas.atlas.shells
    ears = slice(shells["left_ear"].start, shells["right_ear"].stop)
    interior, fur = canvas["ear_interior"][ears], canvas.colour[:, ears].mean(1)
    if species == "cat":
        skin_fraction = canvas.sample_uniform(0.35, 0.9)
    else:
        skin_fraction = canvas.sample_uniform(0.1, 0.6) * (species != "horse")
    skin = sample_colour(canvas, "pink") * min(0.3 + 4 * fur.mean(), 1.15)
    lining = fur + skin_fraction * (skin - fur)
    occlusion = 0.3 + 0.7 * apply_smoothstep(
        canvas["ear_fraction"][ears] - 0.4 * interior, -0.35, 0.35
    )
    rim = apply_smoothstep(np.abs(canvas.atlas.shell_coordinates[0, ears]), 0.45, 0.1)
    canvas.paint_mask(fur**0.6, rim * canvas.sample_uniform(0, 0.8) * (species == "cat"), ears)
    brightness = 0.4 if species in HOOFED_SPECIES else 1
    canvas.paint_mask(lining[:, None] * occlusion * brightness, interior, ears)


def _paint_cat_muzzle(canvas: Canvas, nose_colour: np.ndarray) -> np.ndarray:
    """Paint a cat's muzzle markings. Return ``nose_colour``, or pink if the fur is pale."""
    head = canvas.atlas.head
    fur_albedo = canvas.colour[:, head][:, canvas["nose_distance"][head] < 0.6].mean()
    if canvas.sample_bernoulli(min(0.1 + 5 * fur_albedo, 0.92)):
        nose_colour = sample_colour(canvas, "pink") * min(0.25 + fur_albedo, 0.95)
    hollows = compute_face_line_mask("cat", "hollows")
    canvas.darken_mask(
        compute_face_line_mask("cat", "whisker_rows"), canvas.sample_uniform(0, 0.45), head
    )
    canvas.darken_mask(
        hollows * (1 - canvas.colour[2, head]), canvas.sample_uniform(0.25, 0.6), head
    )
    canvas.darken_mask(
        compute_face_line_mask("cat", "tear"), canvas.sample_uniform(0.35, 0.8), head
    )
    canvas.paint_mask(0.3 * nose_colour, 0.8 * compute_face_line_mask("cat", "philtrum"), head)
    return nose_colour


def _paint_muzzle(canvas: Canvas) -> None:
    head, is_hoofed = canvas.atlas.head, canvas.species in HOOFED_SPECIES
    nose_distance, lips = canvas["nose_distance"][head], canvas["mouth"][head]
    nose_colour = sample_colour(canvas, "black") * canvas.sample_uniform(0.7, 1.8)
    if canvas.species == "cat":
        nose_colour = _paint_cat_muzzle(canvas, nose_colour)
        lips = apply_smoothstep(lips, 0.45, 1)
    else:
        if canvas.sample_bernoulli(0.85 if canvas.species == "horse" else 0.4):
            radius = (
                canvas.sample_uniform(0.3, 0.5) if is_hoofed else canvas.sample_uniform(0.5, 1.1)
            )
            muzzle = apply_smoothstep(nose_distance, radius, 0.35 * radius) * canvas.sample_uniform(
                0.6, 1
            )
            canvas.paint_mask(sample_colour(canvas, "black seal slate") * 0.7, muzzle, head)
        if canvas.sample_bernoulli(0.08 if canvas.species == "dog" else 0.4):
            nose_colour = sample_colour(canvas, "pink liver") * canvas.sample_uniform(0.4, 1)
    if is_hoofed:
        lips = lips * apply_smoothstep(nose_distance, 0.42, 0.3)
        canvas.darken_mask(
            apply_smoothstep(canvas["nostril_distance"][head], 0.5, 0.15), 0.75, head
        )
    canvas.paint_mask(np.array([0.03, 0.011, 0.012]), lips, head)

    shells, coordinates = canvas.atlas.shells, canvas.atlas.shell_coordinates
    _, y, z = coordinates[:, shells["nose"]]
    cleft = apply_smoothstep(np.abs(y), 0.25, 0) * apply_smoothstep(z, 0.2, -0.2)
    canvas.colour[:, shells["nose"]] = nose_colour[:, None] * (1 + 0.3 * z) * (1 - 0.5 * cleft)
    for side in SIDES:
        canvas.colour[:, shells[f"{side}_nostril"]] = 0.12 * nose_colour[:, None]
    tongue_shading = 0.7 + 0.4 * np.sqrt(np.abs(coordinates[1, shells["tongue"]]))
    canvas.colour[:, shells["tongue"]] = np.outer((0.5, 0.14, 0.17), tongue_shading)


def paint_face(canvas: Canvas, is_big_cat: bool) -> None:
    """Paint the facial features. With ``is_big_cat`` the pupils are round instead of slit."""
    head = canvas.atlas.head
    # Both radii are drawn for every species; the generator version fixes the order of draws.
    dog_radius, hoofed_radius = canvas.sample_uniform(0.55, 0.9), canvas.sample_uniform(0.45, 0.75)
    socket_radius = {"cat": 0.6, "dog": dog_radius}.get(canvas.species, hoofed_radius)
    strength = (
        canvas.sample_uniform(0, 0.3)
        if canvas.species == "cat"
        else canvas.sample_uniform(0.35, 0.85)
    )
    canvas.darken_mask(
        apply_smoothstep(canvas["eye_distance"][head], socket_radius, 0.25), strength, head
    )
    _paint_muzzle(canvas)
    _paint_ears(canvas)
    _paint_eyes(canvas, is_big_cat)
