"""Hair strands: their position, depth test, lighting and labels."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from pettrack_synth.animal.skeleton import KEYPOINT_INDEX
from pettrack_synth.config.spec import load_spec
from pettrack_synth.labels.schema import label_scene
from pettrack_synth.objects.hair import pose_hair, sample_hair
from pettrack_synth.render.raster.layers import rasterize_layers
from pettrack_synth.render.raster.shading import shade_scene
from pettrack_synth.render.raster.strands import composite_hair, rasterize_strands
from pettrack_synth.sampling.animals import sample_animal
from pettrack_synth.sampling.stills import sample_still
from pettrack_synth.scene.types import Camera, Hair
from support.rendering import compute_iou

WIDTH, HEIGHT = 90, 60
CAMERA = Camera((WIDTH, HEIGHT), np.array([[100.0, 0, 0], [0, 100, 0], [0, 0, 1]]), np.eye(4))


def load_animal_spec(name, **config):
    return load_spec(overrides={"animals": [name], "size": 160, **config})


@pytest.fixture(scope="module")
def cat():
    return sample_animal(np.random.default_rng(0), load_animal_spec("cat"), "cat")


def render_single_hair(cat, start, end, wall_depth=None, fringe=1.0, is_long=False):
    """Return RGBA of a straight hair at a depth of 1 m, with red skin in the 30 left columns.

    ``wall_depth`` is that of an opaque surface in columns 50 to 59.
    """
    points = np.linspace((*start, 100), (*end, 100), 4, dtype=np.float32) / 100
    gray, widths = np.full((3, 1), 0.3, np.float32), np.zeros(1, np.float32)
    hair = Hair(points.T[..., None], gray, widths, gray, gray, np.array([is_long]), fringe)
    skin_mask = np.zeros((HEIGHT, WIDTH), bool)
    skin_mask[:, :30] = True
    depth = skin_mask.astype(np.float32)
    if wall_depth:
        depth[:, 50:60] = wall_depth
    image = Image.fromarray(skin_mask[..., None] * np.array([200, 40, 0, 255], np.uint8))
    strands = rasterize_strands(replace(cat, hair=hair), skin_mask, depth, CAMERA)
    return np.array(composite_hair(image, {1: strands}))


@pytest.mark.parametrize("end", [(80, 55), (85, 3), (400, -90), (70, 300)])
def test_strand_is_continuous_and_has_root_colour(cat, end):
    start = np.array([25, 20])
    image = render_single_hair(cat, start, end)
    rows, columns = np.nonzero(image[:, 30:, 3])
    direction = (end - start) / np.linalg.norm(end - start)
    offsets = np.stack([columns + 30, rows], 1) - start
    assert np.abs(offsets @ (direction[1], -direction[0])).max() < 0.75
    assert np.diff(np.sort(offsets @ direction)).max() < 1.5
    assert np.abs(image[rows, columns + 30, :3] / 200 - (1, 0.2, 0)).max() < 0.2


def test_strand_is_occluded_only_by_nearer_surface(cat):
    with_near_wall, with_far_wall = (
        render_single_hair(cat, (25, 20), (80, 20), depth)[..., 3].any(0) for depth in (0.9, 1.1)
    )
    assert with_far_wall[30:80].all()
    assert with_near_wall[30:50].all() and with_near_wall[60:80].all()
    assert not with_near_wall[50:60].any()


@pytest.mark.parametrize(("fringe", "last_column"), [(0, 29), (0.5, 50), (1, 80)])
def test_fringe_limits_length_outside_silhouette(cat, fringe, last_column):
    is_drawn = render_single_hair(cat, (20, 20), (80, 20), fringe=fringe)[..., 3].any(0)
    assert np.flatnonzero(is_drawn)[-1] == pytest.approx(last_column, abs=1)


@pytest.mark.parametrize("is_long", [False, True])
def test_only_long_hair_is_drawn_with_occluded_root(cat, is_long):
    image = render_single_hair(cat, (55, 20), (85, 20), wall_depth=0.9, is_long=is_long)
    assert image[:, 60:, 3].any() == is_long


@pytest.mark.parametrize("name", ["cat", "dog", "horse", "sheep", "lion"])
def test_mask_and_passes_include_hair(name):
    spec = load_animal_spec(name, coat={"fur": 1, "fringe": 1}, camera={"close_up": 0})
    hair_pixel_count = 0
    for index in range(3):
        scene = sample_still(spec, index)
        layers = rasterize_layers(scene)
        image = shade_scene(scene, layers.opaque, np.full((8, 16, 3), 0.5))
        alpha = np.array(composite_hair(image, layers.hair))[..., 3]
        frame, _ = label_scene(scene, ("depth", "normal"), layers)
        is_foreground = frame["mask"] > 0
        assert compute_iou(is_foreground, alpha > 127) > 0.98
        assert ((frame["depth"] > 0) == is_foreground).all()
        assert np.linalg.norm(frame["normal"][is_foreground], axis=1) == pytest.approx(1, abs=1e-3)
        hair_pixel_count += (is_foreground & (layers.opaque.instance_id == 0)).sum()
    assert hair_pixel_count > 10


def test_skin_differs_from_labelled_mesh_only_with_fringe():
    def measure_max_offset(fringe):
        spec = load_animal_spec("cat", coat={"fringe": fringe}, pose={"kinds": ["curl"]})
        [cat] = sample_still(spec, 0).animals
        return np.abs(cat.skin.vertices - cat.body.vertices).max() / cat.withers_height

    assert measure_max_offset(0) == 0
    assert 0.02 < measure_max_offset(1) < 0.2


def sample_standing_animal_and_hair(name):
    rng, spec = np.random.default_rng(1), load_animal_spec(name, pose={"kinds": ["stand"]})
    animal = sample_animal(rng, spec, name)
    hair = sample_hair(rng, animal, sample_still(spec, 0).camera, all_sides=True)
    return animal, pose_hair(hair, animal, fringe=1)


def test_whiskers_extend_to_both_sides_of_nose():
    cat, hair = sample_standing_animal_and_hair("cat")
    nose = cat.body.keypoints[KEYPOINT_INDEX["nose"]]
    head_rotation = cat.body.rotations[KEYPOINT_INDEX["head"]]
    curves = (hair.curves[..., hair.widths == 0].T - nose) @ head_rotation / cat.withers_height
    tips = curves[np.linalg.norm(curves[:, 0], axis=1) < 0.11, 3]
    assert (tips[:, 1] > 0.1).sum() >= 8
    assert (tips[:, 1] < -0.1).sum() >= 8


def test_mane_hangs_below_its_roots():
    horse, hair = sample_standing_animal_and_hair("horse")
    root_z, *_, tip_z = hair.curves[2][:, hair.is_long]
    assert len(root_z) > 100
    assert np.mean(tip_z < root_z - 0.02 * horse.withers_height) > 0.9
