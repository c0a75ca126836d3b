"""Still scenes are deterministic and follow the config."""

import numpy as np

from pettrack_synth.config.spec import load_spec
from pettrack_synth.sampling.stills import sample_still
from support.rendering import NO_OCCLUDERS, sample_stills


def test_scene_depends_only_on_seed_and_index_and_names_are_balanced():
    scenes, repeated = sample_stills(6, seed=5), sample_still(load_spec(seed=5), 4)
    assert (repeated.animals[0].skin.texture == scenes[4].animals[0].skin.texture).all()
    assert (repeated.camera.world_to_camera == scenes[4].camera.world_to_camera).all()
    assert (sample_stills(1, seed=6)[0].camera.position != scenes[0].camera.position).all()
    names = sorted(scene.animals[0].name for scene in scenes)
    assert names == ["cat", "cat", "dog", "dog", "horse", "horse"]


def test_together_yields_listed_animals_apart_on_ground():
    for scene in sample_stills(3, animals=["dog", "dog", "horse"], together=True):
        assert [animal.name for animal in scene.animals] == ["dog", "dog", "horse"]
        first, *others = (animal.body.vertices[::9] for animal in scene.animals)
        assert np.linalg.norm(first[:, None] - np.concatenate(others), axis=2).min() > 0.01
        assert all(abs(np.percentile(v[:, 2], 0.5)) < 0.15 for v in (first, *others))


def test_cameras_and_lights_stay_within_configured_ranges():
    camera = {"azimuth": [30, 70], "elevation": [10, 20], "focal": [50, 60], "jitter": 0}
    config = {"lights": {"count": 2, "spot": 1}, "size": (200, 100), "coat": {"fur": 0}}
    for scene in sample_stills(9, camera=camera, **config, **NO_OCCLUDERS):
        x, y, z = -scene.camera.world_to_camera[2, :3]
        assert 30 <= np.degrees(np.arctan2(y, x)) <= 70
        assert 10 <= np.degrees(np.arcsin(z)) <= 20
        assert 50 <= scene.camera.intrinsics[0, 0] / 200 * 36 <= 60
        assert [light.cone_angle is not None for light in scene.lights] == [True, True]
        assert scene.occluders is None
