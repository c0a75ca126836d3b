"""Rigs that are derived from the built-in animal, so that their ground truth is known."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest

from pettrack_synth.animal.breeds import BREEDS
from pettrack_synth.animal.motion.pose_library import fold_ears
from pettrack_synth.animal.quadruped import build_shape_vector, load_body_model
from pettrack_synth.assets.manifest import parse_entry
from pettrack_synth.rigs.fitting.autodetect import detect_manifest_entry
from pettrack_synth.rigs.fitting.model import fit_animal
from pettrack_synth.rigs.fitting.template import convert_to_rig
from pettrack_synth.rigs.rig import Rig

detect_entry_cached = cache(detect_manifest_entry)


@dataclass
class SyntheticRig:
    rig: Rig
    keypoints: np.ndarray
    species: str


@pytest.fixture(scope="session")
def make_rig():
    def build_rig(breed, matrix=None, pose=None):
        breed_info = BREEDS[breed]
        model, matrix = load_body_model(breed_info.species), np.eye(3) if matrix is None else matrix
        pose = np.zeros((39, 3)) if pose is None else pose
        pose = fold_ears(pose, breed_info.ear_fold, breed_info.proportions.ear_flap)
        body = model.apply_pose(build_shape_vector(model, breed_info.height, {breed: 1}), pose)
        keypoints = body.keypoints @ matrix.T + 3
        rig = replace(
            convert_to_rig(model),
            vertices=body.vertices @ matrix.T + 3,
            faces=model.faces[:, :: int(np.sign(np.linalg.det(matrix)))],
            heads=keypoints[:39],
            bone_names=np.array([f"b{index}" for index in range(39)]),
        )
        return SyntheticRig(rig, keypoints, breed_info.species)

    return build_rig


@pytest.fixture(scope="session")
def wolf(make_rig):
    return make_rig("wolf")


@pytest.fixture
def fit_rig(tmp_path):
    def fit_rig(rig, species, **changes):
        values = {**detect_entry_cached(rig, (), species)[0], "path": "unused", **changes}
        return fit_animal(rig, parse_entry(tmp_path / "manifest.yaml", "animals", "pet", values))

    return fit_rig


@pytest.fixture
def manifest(tmp_path):
    return tmp_path / "mes données" / "manifest.yaml"
