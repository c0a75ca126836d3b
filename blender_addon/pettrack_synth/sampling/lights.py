"""Sample point lights, spot lights and skylights."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..config.settings import LightConfig
from ..geometry.rotations import compute_azimuth, euler_to_matrix
from ..scene.types import Camera, Light, Skylight

_COLOUR_TEMPERATURE_AXIS = np.array([1, 0, -1.3])  # in log RGB


def sample_lights(
    rng: np.random.Generator, config: LightConfig, camera: Camera, center: np.ndarray, radius: float
) -> tuple[Light, ...]:
    """Return lights around the sphere (``center``, ``radius``), by decreasing strength.

    Their azimuths are normally distributed around that of ``camera``.
    """
    count = rng.integers(config.count.low, config.count.high + 1)
    strengths = np.sort(rng.uniform(*config.strength, count))[::-1] * 0.4 ** np.arange(count)
    lights = []
    for strength in strengths:
        azimuth = compute_azimuth(camera.position - center) + rng.normal(0, 70)
        distance = radius * rng.uniform(3, 10)
        log_tint = rng.normal() * _COLOUR_TEMPERATURE_AXIS + rng.normal(0, 0.4, 3)
        tint = np.exp(config.tint * log_tint)
        cone_angle = 2 * np.arctan(radius / distance) * rng.uniform(0.8, 2)
        lights.append(
            Light(
                position=center + distance * euler_to_matrix(azimuth, rng.uniform(8, 75))[:, 0],
                target=center,
                colour=strength * tint / tint.mean(),
                radius=distance * rng.uniform(0.005, 0.12),
                cone_angle=cone_angle if rng.random() < config.spot else None,
            )
        )
    return tuple(lights)


def sample_flash(
    rng: np.random.Generator, config: LightConfig, camera: Camera, lights: tuple[Light, ...]
) -> tuple[Light, ...]:
    """With probability ``config.flash``, move the first of ``lights`` to just above ``camera``."""
    if rng.random() >= config.flash or not lights:
        return lights
    distance = float(np.linalg.norm(camera.position - lights[0].target))
    position = camera.position - 0.06 * distance * camera.world_to_camera[1, :3]
    return (replace(lights[0], position=position, radius=0.01 * distance), *lights[1:])


def sample_skylights(
    rng: np.random.Generator, config: LightConfig, names: Sequence[str]
) -> tuple[Skylight, ...]:
    """Return a random blend of two of the panoramas ``names``."""
    strength, blend = rng.uniform(*config.sky_strength), rng.random()
    return tuple(
        Skylight(names[rng.integers(len(names))], strength * weight, rotation=rng.random())
        for weight in (blend, 1 - blend)
    )
