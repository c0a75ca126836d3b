"""Load the built-in mesh and its blendshapes from ``quadruped.npz``, which tools/sculpt writes."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from .body import BodyModel
from .breeds import BREEDS, MODIFIERS, SPECIES, get_breed_names

QUADRUPED_PATH = Path(__file__).with_name("quadruped.npz")


@dataclass(frozen=True)
class Quadruped:
    """The contents of ``quadruped.npz``: one mesh topology and the vertices of every shape."""

    shapes: dict[str, np.ndarray]  # (V, 3) by name, in withers heights
    arrays: dict[str, np.ndarray]  # the file's other arrays, by key


@cache
def load_quadruped() -> Quadruped:
    """Read ``quadruped.npz`` and decode its quantized, delta-encoded shapes."""
    with np.load(QUADRUPED_PATH) as file:
        arrays = dict(file)
    quantized = arrays.pop("shape_steps").cumsum(2).transpose(0, 2, 1)
    shapes = np.ascontiguousarray(quantized * arrays.pop("quantum"), np.float32)
    return Quadruped(dict(zip(arrays.pop("shape_names").tolist(), shapes, strict=True)), arrays)


@cache
def load_body_model(species: str) -> BodyModel:
    """Return the body model of ``species``, at the height of its default breed.

    Its blendshapes are ``size``, the species' breeds, the other species and ``MODIFIERS``.
    """
    quadruped = load_quadruped()
    base_shape = quadruped.shapes[species]
    height = BREEDS[get_breed_names(species)[0]].height
    targets = {
        "size": 2 * base_shape,
        **{name: quadruped.shapes[name] for name in get_breed_names(species)},
        **{name: quadruped.shapes[name] for name in SPECIES if name != species},
        **{name: quadruped.shapes[f"{species}.{name}"] for name in MODIFIERS},
    }
    return BodyModel(
        template=height * base_shape,
        shape_names=tuple(targets),
        blendshapes=height * (np.stack(list(targets.values())) - base_shape),
        withers_height=height,
        faces=quadruped.arrays["f"],
        uv=quadruped.arrays["vt"],
        uv_faces=quadruped.arrays["ft"],
        weights=quadruped.arrays["weights"],
        regressor=quadruped.arrays["regressors"][SPECIES.index(species)],
    )


def build_shape_vector(
    model: BodyModel, height: float, blendshape_weights: dict[str, float]
) -> np.ndarray:
    """Return the coefficients (B,) of an animal whose withers are ``height`` metres high.

    ``blendshape_weights`` gives weights by name in ``model.shape_names``; the default is 0.
    """
    scale = height / model.withers_height
    shape = np.array([scale * blendshape_weights.get(name, 0.0) for name in model.shape_names])
    shape[model.shape_names.index("size")] = scale - 1
    return shape
