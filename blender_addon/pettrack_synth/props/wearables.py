"""The meshes of the hat, helmet, jetpack and wings, in prop units relative to their mounts."""

from functools import cache
from itertools import pairwise

import numpy as np

from ..geometry.mesh import Mesh, concatenate_meshes
from ..geometry.primitives import build_capsule, build_sphere, revolve_profile
from ..geometry.rotations import euler_to_matrix

HAT_OPENING = 0.37  # radius at which the hat rests on the skull
HELMET_DEPTH = 0.22  # from the helmet's origin, at the brow, up to the crown of the skull
_FELT, _RED, _WHITE = (0.015, 0.015, 0.02), (0.6, 0.02, 0.02), (0.85, 0.85, 0.82)
_STEEL, _DARK, _BLUE = (0.5, 0.53, 0.58), (0.05, 0.05, 0.06), (0.02, 0.12, 0.6)
_WING_FREQUENCY = 1.6  # hertz
_WING_SEGMENT_LENGTH = 0.42
# Degrees. They keep the wings clear of the head, and show the feathers from the front.
_WING_YAW, _WING_PITCH = 12, 36


@cache
def build_hat() -> Mesh:
    """Return a top hat."""
    brim = [(0, 0), (0.55, 0), (0.66, 0.05), (0.65, 0.08), (0.54, 0.04), (0.38, 0.04)]
    crown = [(0.37, 0.05), (0.37, 0.35), (0.41, 0.7), (0.415, 0.74), (0.39, 0.75), (0, 0.75)]
    band = [(0.37, 0.05), (0.385, 0.06), (0.385, 0.22), (0.37, 0.23)]
    return concatenate_meshes([revolve_profile(brim + crown, _FELT), revolve_profile(band, _RED)])


@cache
def build_helmet() -> Mesh:
    """Return a football helmet with a face guard."""
    stripe = build_sphere(_WHITE, -20).apply_transform((1.04, 0.45, 1.04))
    shell = concatenate_meshes([build_sphere(_BLUE, -20), stripe])
    meshes = [shell.apply_transform(euler_to_matrix(pitch=28))]
    for y in (-0.88, 0.88):  # ear guards
        meshes.append(build_sphere(_BLUE).apply_transform((0.5, 0.16, 0.5), (-0.05, y, -0.45)))
    angles = np.radians(np.linspace(-90, 90, 9))
    for front_z in (-0.7, -1.0):  # the bars of the face guard
        z = -0.55 + (front_z + 0.55) * np.cos(angles)
        arc = np.column_stack([1.45 * np.cos(angles), 0.95 * np.sin(angles), z])
        meshes += [build_capsule(start, end, 0.045, _WHITE) for start, end in pairwise(arc)]
    return concatenate_meshes(meshes).apply_transform((0.62, 0.6, 0.56), (-0.02, 0, -0.14))


def build_jetpack(time: float) -> Mesh:
    """Return two rockets along the back, with flames that flicker with ``time`` in seconds."""
    tank = [(0.06, -0.22), (0.085, -0.2), (0.09, -0.17), (0.09, 0.14), (0.088, 0.16)]
    cap = [(0.09, 0.16), (0.08, 0.21), (0.05, 0.27), (0, 0.31)]
    nozzle = [(0.075, -0.31), (0.045, -0.24), (0.06, -0.22)]
    casing = [revolve_profile(*part) for part in ((tank, _STEEL), (cap, _RED), (nozzle, _DARK))]
    meshes, t = (
        [build_capsule((-0.1, 0, 0.03), (0.12, 0, 0.03), 0.075, _DARK)],
        np.linspace(1, 0, 8),
    )
    for side in (-1, 1):
        length = 0.4 + 0.07 * np.sin(47 * time + side) + 0.05 * np.sin(29 * time - 2 * side)
        profile = np.column_stack([0.075 * np.sin(2.3 * (1 - t)), -0.29 - length * t])
        flame = revolve_profile(profile, (1, 0, 0.02, 1))
        flame.colours[:, 1] = np.interp(flame.vertices[:, 2], (-0.29 - length, -0.29), (0.08, 0.75))
        rocket = concatenate_meshes([*casing, flame])
        meshes.append(rocket.apply_transform(euler_to_matrix(pitch=-90), (0, 0.105 * side, 0.08)))
    return concatenate_meshes(meshes)


@cache
def _build_wing_segment(is_outer: bool) -> Mesh:
    """Return the inner or outer half of a left wing, which extends along +y from the origin."""
    meshes = [build_capsule((0, 0, 0), (0, _WING_SEGMENT_LENGTH, 0), 0.028, _WHITE)]
    for layer, layer_length in enumerate((0.42, 0.26, 0.14)):
        for fraction in np.linspace(0.05, 1, 7):
            fan_angle = (20 + 60 * fraction) if is_outer else 15 * fraction - 3
            colour = np.array(_WHITE) * (0.85 + 0.07 * layer + 0.06 * np.sin(40 * fraction))
            radius = layer_length * (1 + 0.35 * fraction * is_outer) / 2
            radii = (radius, 0.045, 0.008 + 0.006 * layer)
            feather = build_sphere((*colour, 0.25)).apply_transform(radii, (-radius, 0, 0))
            root = (0, _WING_SEGMENT_LENGTH * fraction, 0)
            meshes.append(feather.apply_transform(euler_to_matrix(-fan_angle, roll=8), root))
    return concatenate_meshes(meshes)


def build_wings(time: float, left_root: np.ndarray) -> Mesh:
    """Return flapping wings at ``time`` in seconds, the left one attached at ``left_root`` (3,)."""
    phase = 2 * np.pi * _WING_FREQUENCY * time
    wrist = euler_to_matrix(-12, roll=6 + 22 * np.sin(phase - 1))  # lags behind the shoulder
    shoulder = euler_to_matrix(_WING_YAW, _WING_PITCH, 32 + 22 * np.sin(phase))
    outer = _build_wing_segment(True).apply_transform(wrist, (0, _WING_SEGMENT_LENGTH, 0))
    wing = concatenate_meshes([_build_wing_segment(False), outer])
    left_wing = wing.apply_transform(shoulder, left_root)
    return concatenate_meshes([left_wing, left_wing.apply_transform((1, -1, 1))])
