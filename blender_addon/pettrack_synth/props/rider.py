"""A cowboy prop whose trunk, head and raised arm follow the saddle on damped springs."""

from typing import NamedTuple

import numpy as np

from ..geometry.mesh import Mesh, concatenate_meshes
from ..geometry.primitives import build_capsule, build_sphere, revolve_profile
from ..geometry.rotations import (
    compute_shortest_rotation,
    matrix_to_rotvec,
    normalize_vectors,
    rotvec_to_matrix,
)


class _Link(NamedTuple):
    """A rigid segment in prop units, whose ``end`` is on a spring."""

    parent: int  # -1 is the saddle
    start: tuple[float, float, float]
    end: tuple[float, float, float]
    natural_frequency: float  # hertz
    max_angle: float  # radians


_LINKS = _WAIST, _CHEST, _HEAD, _UPPER_ARM, _FOREARM = (
    _Link(-1, (0, 0, 0.03), (0.01, 0, 0.2), 4.0, 0.1),
    _Link(0, (0.01, 0, 0.2), (0.02, 0, 0.38), 3.0, 0.15),
    _Link(1, (0.02, 0, 0.38), (0.03, 0, 0.55), 2.4, 0.15),
    _Link(1, (0.02, -0.11, 0.36), (0.02, -0.24, 0.46), 2.0, 0.4),
    _Link(3, (0.02, -0.24, 0.46), (0.04, -0.24, 0.63), 1.6, 0.4),
)
_SHIRT, _JEANS, _LEATHER = (0.55, 0.05, 0.03), (0.03, 0.08, 0.25), (0.16, 0.07, 0.025)
_SKIN, _STRAW = (0.62, 0.38, 0.26), (0.5, 0.33, 0.14)
_DAMPING_RATIO, _SUBSTEP_COUNT = 0.4, 4
_MAX_TIME_STEP = 0.5  # seconds; the springs are reset after a longer gap
_BALANCE_FRACTION = 0.75  # of the saddle's tilt that the rider compensates
_MAX_LEAN = np.radians(40)


def _build_link_meshes() -> list[Mesh]:
    hat = [(0, 0), (0.13, 0), (0.16, 0.025), (0.13, 0.012), (0.07, 0.012), (0.06, 0.09), (0, 0.08)]
    head = [
        build_sphere(_SKIN).apply_transform(0.07, (0.03, 0, 0.49)),
        revolve_profile(hat, _STRAW).apply_transform(1, (0.03, 0, 0.53)),
        *(build_sphere((0, 0, 0)).apply_transform(0.009, (0.094, y, 0.5)) for y in (-0.025, 0.025)),
    ]
    chest_and_rein_arm = [
        build_capsule(_CHEST.start, (0.02, 0, 0.32), 0.08, _SHIRT),
        build_capsule((0.02, -0.1, 0.35), (0.02, 0.1, 0.35), 0.04, _SHIRT),
        build_capsule((0.02, 0.11, 0.35), (0.07, 0.12, 0.22), 0.03, _SHIRT),
        build_capsule((0.07, 0.12, 0.22), (0.18, 0.03, 0.17), 0.026, _SHIRT),
        build_sphere(_SKIN).apply_transform(0.032, (0.2, 0.02, 0.165)),
    ]
    forearm = [
        build_capsule(_FOREARM.start, _FOREARM.end, 0.026, _SHIRT),
        build_sphere(_SKIN).apply_transform(0.035, _FOREARM.end),
    ]
    return [
        build_capsule(_WAIST.start, _WAIST.end, 0.07, _SHIRT),
        concatenate_meshes(chest_and_rein_arm),
        concatenate_meshes(head),
        build_capsule(_UPPER_ARM.start, _UPPER_ARM.end, 0.03, _SHIRT),
        concatenate_meshes(forearm),
    ]


def _build_saddle_and_legs(half_width: float) -> Mesh:
    meshes = [
        build_sphere(_LEATHER).apply_transform((0.17, 0.12, 0.04)),
        build_sphere(_JEANS).apply_transform(0.085, (0, 0, 0.06)),
    ]
    for side in (-1, 1):
        knee = (0.12, side * (0.85 * half_width + 0.03), -0.08)
        heel = (0.06, side * (half_width + 0.04), -0.29)
        meshes += [
            build_capsule((0, side * 0.05, 0.06), knee, 0.048, _JEANS),
            build_capsule(knee, heel, 0.038, _LEATHER),
            build_capsule(heel, np.add(heel, (0.08, 0, 0)), 0.03, _LEATHER),
        ]
    return concatenate_meshes(meshes)


def _compute_balance_rotation(saddle_up: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Return the rotation that leans the rider from ``saddle_up`` part of the way to ``up``."""
    tilt = matrix_to_rotvec(compute_shortest_rotation(saddle_up, up))
    angle = min(_BALANCE_FRACTION * np.linalg.norm(tilt), _MAX_LEAN)
    return rotvec_to_matrix(normalize_vectors(tilt) * angle)


class Rider:
    """The simulation of one rider, on an animal whose trunk has ``half_width`` in prop units."""

    def __init__(self, half_width: float) -> None:
        self._fixed_mesh = _build_saddle_and_legs(half_width)
        self._link_meshes = _build_link_meshes()
        self._positions, self._velocities, self._targets = np.zeros((3, len(_LINKS), 3))

    def step(self, time_step: float, saddle: np.ndarray, up: np.ndarray | None = None) -> Mesh:
        """Advance the simulation, and return the rider in prop units.

        Args:
            time_step: Seconds since the previous call. 0 resets the springs.
            saddle: (3, 4) transform from prop units to the space of the simulation.
            up: (3,) vertical of that space, towards which the rider balances, if it is known.
        """
        linear, translation = saddle[:, :3], saddle[:, 3]
        balanced = linear if up is None else _compute_balance_rotation(linear[:, 2], up) @ linear
        transforms = {-1: (balanced, translation)}
        for index, link in enumerate(_LINKS):
            matrix, offset = transforms[link.parent]
            pivot, target = matrix @ link.start + offset, matrix @ link.end + offset
            max_offset = link.max_angle * float(np.linalg.norm(target - pivot))
            tip = self._integrate_spring(index, target, time_step, max_offset)
            bend = compute_shortest_rotation(target - pivot, tip - pivot)
            transforms[index] = bend @ matrix, pivot + bend @ (offset - pivot)
        links = [mesh.apply_transform(*transforms[i]) for i, mesh in enumerate(self._link_meshes)]
        inverse = np.linalg.inv(linear)
        upper_body = concatenate_meshes(links).apply_transform(inverse, -inverse @ translation)
        return concatenate_meshes([upper_body, self._fixed_mesh])

    def _integrate_spring(
        self, index: int, target: np.ndarray, time_step: float, max_offset: float
    ) -> np.ndarray:
        """Move the tip of link ``index`` towards ``target`` by implicit Euler, and return it."""
        position, velocity = self._positions[index], self._velocities[index]
        previous_target = self._targets[index].copy()
        self._targets[index] = target
        if not 0 < time_step < _MAX_TIME_STEP:
            position[:], velocity[:] = target, np.nan
            return target
        dt, target_velocity = time_step / _SUBSTEP_COUNT, (target - previous_target) / time_step
        if np.isnan(velocity).any():  # after a reset, the rider already moves with the animal
            velocity[:] = target_velocity
        omega = 2 * np.pi * _LINKS[index].natural_frequency
        damping = 2 * _DAMPING_RATIO * omega
        for substep in range(1, _SUBSTEP_COUNT + 1):
            extension = previous_target + target_velocity * dt * substep - position
            acceleration = omega**2 * extension + damping * target_velocity
            velocity[:] = (velocity + dt * acceleration) / (1 + damping * dt + (omega * dt) ** 2)
            position += dt * velocity
        overshoot = max(1.0, float(np.linalg.norm(position - target)) / max_offset)
        position[:] = target + (position - target) / overshoot
        return position
