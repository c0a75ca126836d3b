"""Sample an animal's shape, pose and coat."""

from dataclasses import replace
from functools import cache

import numpy as np

from ..animal.body import BodyModel
from ..animal.breeds import BREEDS, HOOFED_SPECIES, SPECIES
from ..animal.coat.painting import paint_coat
from ..animal.motion.collision import resolve_collisions
from ..animal.motion.pose_library import build_pose_library, fold_ears
from ..animal.motion.postures import RIDDEN_POSTURES
from ..animal.quadruped import build_shape_vector, load_quadruped
from ..animal.shells import SHELL_NAMES
from ..animal.skeleton import JOINT_PARTS
from ..animal.volume import restore_volume
from ..assets.manifest import DesignedAnimalAsset
from ..config.settings import Config, PoseConfig, ShapeConfig
from ..config.spec import AssetPool, GenerationSpec
from ..geometry.mesh import Mesh, compute_vertex_normals
from ..rigs.fitting.model import RiggedAnimal
from ..scene.types import Animal
from .hair_style import sample_hair_style, sample_specular
from .placement import transform_animal
from .random_streams import RandomStreams, sample_weighted, spawn_streams

_MAX_RIDDEN_AGE_WEIGHT = 0.4  # of the "age" blendshape, on which 1 is a foal


def sample_shape_weights(
    rng: np.random.Generator, pool: AssetPool, config: ShapeConfig
) -> tuple[dict[str, float], dict[str, float]]:
    """Return the fraction of each breed, which sum to 1, and the weights of all blendshapes."""
    is_hoofed = pool.species in HOOFED_SPECIES
    sampling_weights = {name: BREEDS[name].sampling_weight for name in pool.breeds}
    breed_fractions = dict.fromkeys(pool.breeds, 0.0)
    minor_fraction = min(1.0, config.variation) * rng.uniform(0, 0.5)
    breed_fractions[sample_weighted(rng, sampling_weights)] += 1 - minor_fraction
    breed_fractions[sample_weighted(rng, sampling_weights)] += minor_fraction
    weights = dict(breed_fractions)
    if rng.random() < config.cross_species:
        similarities = {
            name: 4.0 if (name in HOOFED_SPECIES) == is_hoofed else 1
            for name in SPECIES
            if name != pool.species
        }
        fraction = rng.uniform(0.1, 0.4)
        weights = {name: weight * (1 - fraction) for name, weight in weights.items()}
        weights[sample_weighted(rng, similarities)] = fraction
    scale = 0.5 if is_hoofed else 1.0
    proportions = {
        "age": rng.uniform(0.4, 1) if rng.random() < 0.2 * scale else rng.uniform(-0.1, 0.25),
        "muscle": rng.uniform(-0.5, 0.7),
        "fat": rng.uniform(-0.4, 0.8),
        "bone": rng.uniform(-0.4, 0.6),
        "legs": rng.uniform(-0.7, 0.5) * scale,
        "ears": rng.uniform(-0.6, 0.6),
        "muzzle": rng.uniform(-0.5, 0.5) * scale,
    }
    if not is_hoofed:  # most pets are adult and well fed
        proportions["age"] -= 0.15
        proportions["fat"] += 0.15
    weights |= {name: config.variation * weight for name, weight in proportions.items()}
    return breed_fractions, weights


def _sample_pose(
    rng: np.random.Generator, config: PoseConfig, pool: AssetPool
) -> tuple[str, np.ndarray]:
    """Return a pose kind, and a pose (J, 3) of that kind."""
    library = build_pose_library(pool.species)
    if not config.kinds and rng.random() < config.mixed:
        return "mixed", library.sample_pose(rng, None, config.components, config.spread)
    kind = sample_weighted(rng, pool.pose_kinds)
    if kind in pool.user_poses:
        return kind, library.perturb_pose(rng, pool.user_poses[kind], config.spread)
    return kind, library.sample_pose(rng, kind, config.components, config.spread)


@cache
def _get_corner_uv(model: BodyModel) -> np.ndarray:
    return model.uv[model.uv_faces]


@cache
def _find_weight_bearing_vertices(model: BodyModel) -> np.ndarray:
    """Return a mask (V,) of the vertices that can rest on the ground: all but the tail."""
    return model.weights @ np.equal(JOINT_PARTS, "tail") < 0.5


@cache
def _find_glossy_faces(model: BodyModel) -> np.ndarray:
    """Return a mask (F,) of the built-in mesh's nose, tongue and eyes, without the eyelids."""
    arrays = load_quadruped().arrays
    shell_names = np.take(("skin", *SHELL_NAMES), arrays["piece"])
    is_eye = np.char.endswith(shell_names, "eye")
    is_glossy = is_eye & (np.abs(arrays["piece_coordinates"][:, 2]) <= 0.6)
    is_glossy |= np.char.endswith(shell_names, "nose") | np.char.endswith(shell_names, "tongue")
    return np.asarray(is_glossy[model.faces].all(1))


def _build_skin(model: BodyModel, vertices: np.ndarray, texture: np.ndarray) -> Mesh:
    normals = compute_vertex_normals(vertices, model.faces)
    return Mesh(vertices, model.faces, normals, _get_corner_uv(model), texture)


def _sample_builtin_animal(
    streams: RandomStreams, config: Config, pool: AssetPool, name: str
) -> Animal:
    shape_rng, pose_rng, coat_rng = streams.values()
    species, model = pool.species, pool.model
    fractions, weights = sample_shape_weights(shape_rng, pool, config.shape)
    breed_name = max(fractions, key=fractions.__getitem__)
    breed = BREEDS[breed_name]
    height = sum(fraction * BREEDS[key].height for key, fraction in fractions.items())
    size_jitter = np.exp(config.shape.variation * shape_rng.normal(0, 0.05))
    height *= (1 - 0.35 * weights["age"]) * size_jitter
    if isinstance(asset := pool.assets[0], DesignedAnimalAsset):
        height, weights = asset.height, {"age": 0.0, **dict(asset.blendshapes)}
    shape = build_shape_vector(model, height, weights)

    kind, pose = _sample_pose(pose_rng, config.pose, pool)
    if breed.ear_fold:
        flap = sum(f * BREEDS[key].proportions.ear_flap for key, f in fractions.items())
        pose = fold_ears(pose, float(np.clip(pose_rng.normal(breed.ear_fold, 0.15), 0, 1)), flap)
    pose = resolve_collisions(model, shape, pose, kind)
    body = model.apply_pose(shape, pose)

    style = sample_hair_style(coat_rng, breed, has_fur=coat_rng.random() < config.coat.fur)
    is_adult_horse = species == "horse" and weights["age"] < _MAX_RIDDEN_AGE_WEIGHT
    is_rideable = is_adult_horse and kind in RIDDEN_POSTURES and config.occluders.is_enabled
    has_rider = coat_rng.random() < config.occluders.rider and is_rideable
    layer_count = 2 if coat_rng.random() < config.coat.blend else 1
    harness_probability = config.coat.harness * (0.4 if species in ("cat", "sheep") else 1)
    texture = paint_coat(
        species,
        [sample_weighted(coat_rng, pool.coats) for _ in range(layer_count)],
        coat_rng,
        breed=breed_name,
        has_mane="ruff" in style.lengths,
        has_harness=coat_rng.random() < harness_probability and not has_rider,
    )
    # With no fringe the mask is exactly the body model's mesh, which users rebuild from the labels.
    correction = config.coat.fringe
    skin = _build_skin(model, restore_volume(model, shape, body, height, correction), texture)
    specular, roughness = sample_specular(coat_rng, breed)
    glossy_faces = _find_glossy_faces(model)
    skin = replace(skin, specular=specular, roughness=roughness, glossy_faces=glossy_faces)
    animal = Animal(name, species, kind, float(height), model, shape, pose, np.zeros(3), body, skin)
    return replace(animal, volume_correction=correction, hair_style=style, has_rider=has_rider)


def _sample_rigged_animal(
    streams: RandomStreams, config: Config, pool: AssetPool, rig: RiggedAnimal
) -> Animal:
    """Sample a user's rig, with its original texture, a procedural coat, or patches of both."""
    shape_rng, pose_rng, coat_rng = streams.values()
    species, model = pool.species, rig.model
    shape = rig.sample_shape(shape_rng, config.shape.variation)
    kind, pose = _sample_pose(pose_rng, config.pose, pool)
    pose = resolve_collisions(model, shape, pose, kind)
    body = model.apply_pose(shape, pose)
    keeps_texture, is_blended = coat_rng.random(2) < (rig.asset.own_coat, config.coat.blend)
    texture = rig.coat.base_texture
    if is_blended or not keeps_texture:
        layer_count = 2 if is_blended and not keeps_texture else 1
        sources = [sample_weighted(coat_rng, pool.coats) for _ in range(layer_count)]
        coat = paint_coat(species, sources, coat_rng)
        texture = rig.coat.blend_coat(coat, coat_rng if keeps_texture else None)
    skin = _build_skin(model, body.vertices, texture)
    skin = replace(skin, specular=coat_rng.uniform(0.005, 0.03))
    name, height = rig.asset.name, rig.compute_withers_height(shape)
    return Animal(name, species, kind, height, model, shape, pose, np.zeros(3), body, skin)


def sample_animal(rng: np.random.Generator, spec: GenerationSpec, name: str) -> Animal:
    """Return the animal ``name`` resting on the ground, facing +x, with its pelvis at x = y = 0."""
    streams, pool = spawn_streams(rng, "shape", "pose", "coat"), spec.asset_pools[name]
    if pool.rig:
        animal = _sample_rigged_animal(streams, spec.config, pool, pool.rig)
    else:
        animal = _sample_builtin_animal(streams, spec.config, pool, name)
    min_z = animal.body.vertices[_find_weight_bearing_vertices(animal.model), 2].min()
    return transform_animal(animal, 0, -np.array([*animal.body.keypoints[0, :2], min_z]))
