"""The built-in keypoint sets and their blend weights."""

import numpy as np
import pytest

from pettrack_train.cli.options import KEYPOINT_SETS
from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.keypoint_matching import match_keypoint_set
from pettrack_train.io.annotations.keypoint_sets import SET_NAMES, keypoint_set
from support.prediction import ANIMAL_POSE, SKELETON

AP10K = [
    *("L_Eye", "R_Eye", "Nose", "Neck", "Root of tail"),
    *(f"{side}_{part}" for side in "LR" for part in ("Shoulder", "Elbow", "F_Paw")),
    *(f"{side}_{part}" for side in "LR" for part in ("Hip", "Knee", "B_Paw")),
]
STANFORD = [
    *(
        f"{side} {leg} leg: {part}"
        for side in ("Left", "Right")
        for leg in ("front", "rear")
        for part in ("paw", "middle joint", "top")
    ),
    *("Tail start", "Tail end", "Base of left ear", "Base of right ear", "Nose", "Chin"),
    *("Left ear tip", "Right ear tip", "Left eye", "Right eye", "Withers", "Throat"),
]


@pytest.mark.parametrize(
    ("name", "published_names", "flips"),
    [
        ("animal-pose", ANIMAL_POSE, "1 0 3 2 4 5 6 7 9 8 11 10 13 12 15 14 17 16 19 18"),
        ("ap10k", AP10K, "1 0 2 3 4 8 9 10 5 6 7 14 15 16 11 12 13"),
        (
            "stanford-extra",
            STANFORD,
            "6 7 8 9 10 11 0 1 2 3 4 5 12 13 15 14 16 17 19 18 21 20 22 23",
        ),
    ],
)
def test_sets_have_published_order_and_flip_indices(name, published_names, flips):
    keypoints = match_keypoint_set(published_names, SKELETON)
    assert keypoints.name == name
    assert keypoints.get_indices(published_names) == list(range(len(keypoints.names)))
    assert keypoints.flip_index == tuple(map(int, flips.split()))


def test_sigmas_match_mmpose():
    legs = [0.107] * 4 + [0.087] * 4 + [0.089] * 4
    head = [0.025, 0.025, 0.026, 0.035, 0.035]
    assert keypoint_set("animal-pose", None).sigmas.tolist() == [*head, 0.1, 0.1, 0.1, *legs]
    front, hind = [0.079, 0.072, 0.062], [0.107, 0.087, 0.089]
    assert keypoint_set("ap10k", None).sigmas.tolist() == head + 2 * front + 2 * hind


@pytest.mark.parametrize("name", SET_NAMES)
@pytest.mark.parametrize("species", ["dog", "cat", "horse", "animal"])
def test_blends_commute_with_affine_maps_and_mirroring(name, species):
    rng, keypoints = np.random.default_rng(1), keypoint_set(name, SKELETON)
    native = rng.normal(size=(len(SKELETON.keypoint_names), 3))
    matrix, shift = rng.normal(size=(3, 3)), rng.normal(size=3)
    blended = keypoints.blend_keypoints(native, species)
    assert keypoints.blend_keypoints(native @ matrix + shift, species) == pytest.approx(
        blended @ matrix + shift
    )
    mirrored = keypoints.blend_keypoints(native[list(SKELETON.flip_index)], species)
    assert mirrored == pytest.approx(blended[list(keypoints.flip_index)])
    assert len(np.unique(blended, axis=0)) == len(keypoints.names)
    assert {endpoint for edge in keypoints.edges for endpoint in edge} == set(
        range(len(keypoints.names))
    )


@pytest.mark.parametrize("name", SET_NAMES)
def test_keypoints_blend_from_their_side(name):
    keypoints = keypoint_set(name, SKELETON)
    for keypoint_name, row in zip(keypoints.names, keypoints.weights, strict=True):
        dominant_name = SKELETON.keypoint_names[row.argmax()]
        assert ("left" in keypoint_name, "right" in keypoint_name) == (
            "left" in dominant_name,
            "right" in dominant_name,
        )


def test_species_blend_overrides_default():
    keypoints = keypoint_set("ap10k", SKELETON).select_keypoints(["R_Elbow"])
    assert (keypoints.get_weights("horse") != keypoints.get_weights("dog")).any()


@pytest.mark.parametrize("name", SET_NAMES)
@pytest.mark.parametrize("seed", range(5))
def test_any_order_and_spelling_selects_same_keypoints(name, seed):
    rng, keypoints = np.random.default_rng(seed), keypoint_set(name, SKELETON)
    order = rng.permutation(len(keypoints.names))
    styles = (
        str.upper,
        lambda text: text.title().replace("_", ""),
        lambda text: text.replace("_", " - "),
    )
    names = [styles[rng.integers(3)](keypoints.names[index]) for index in order]
    selected = match_keypoint_set(names, SKELETON).select_keypoints(names)
    assert selected.name == name
    assert (selected.weights == keypoints.weights[order]).all()
    assert (selected.sigmas == keypoints.sigmas[order]).all()
    assert order[list(selected.flip_index)].tolist() == [
        keypoints.flip_index[index] for index in order
    ]
    assert {(order[a], order[b]) for a, b in selected.edges} == set(keypoints.edges)


def test_unknown_and_duplicate_names_are_rejected():
    with pytest.raises(PetTrackError, match="animal-pose has no 'udder'"):
        keypoint_set("animal-pose", SKELETON).select_keypoints([*ANIMAL_POSE, "udder"])
    with pytest.raises(PetTrackError, match="'L_Eye', 'left eye' name one point"):
        keypoint_set("ap10k", SKELETON).select_keypoints(["L_Eye", "nose", "left eye"])


def test_cli_offers_every_keypoint_set():
    assert tuple(KEYPOINT_SETS.choices) == SET_NAMES


@pytest.mark.parametrize("name", SET_NAMES)
def test_blend_weights_sum_to_one(name):
    keypoints = keypoint_set(name, SKELETON)
    for weights in (keypoints.weights, *keypoints.species_weights.values()):
        np.testing.assert_allclose(weights.sum(axis=1), 1, rtol=0, atol=1e-6)
