"""Shadow mapping, back-face culling and the denoiser."""

from dataclasses import replace

import numpy as np
import pytest

from pettrack_synth.geometry.mesh import Mesh, is_closed_mesh
from pettrack_synth.geometry.rasterizer import project_points, rasterize_triangles
from pettrack_synth.render.raster.layers import rasterize_opaque
from pettrack_synth.render.raster.shading import shade_scene
from pettrack_synth.scene.types import Light
from support.rendering import NO_OCCLUDERS, sample_stills


def test_occluder_shadows_only_surfaces_that_it_hides_from_light():
    camera = {"elevation": 50, "close_up": 0}
    [scene] = sample_stills(1, animals=["horse"], size=96, camera=camera, **NO_OCCLUDERS)
    light = Light(np.array([0, 0, 50.0]), np.zeros(3), np.ones(3), 0.0, None)
    scene = replace(scene, lights=(light,))
    corners = np.array([[0.3, -9, 30], [9, -9, 30], [9, 9, 30], [0.3, 9, 30]], np.float32)
    plate = Mesh(corners, np.array([[0, 1, 2], [0, 2, 3], [2, 1, 0], [3, 2, 0]]))
    layer, black_environment = rasterize_opaque(scene), np.zeros((16, 32, 3))
    unshadowed, shadowed = (
        np.asarray(shade_scene(variant, layer, black_environment))[..., :3].max(2)
        for variant in (scene, replace(scene, occluders=plate))
    )
    skin = scene.animals[0].skin
    x = skin.vertices[skin.faces[layer.face, 0], 0]
    is_lit = (layer.instance_id == 1) & (unshadowed > 30)
    assert (is_lit & (x > 0.85)).sum() > 20
    assert shadowed[is_lit & (x > 0.85)].mean() < 2
    assert (shadowed == unshadowed)[is_lit & (x < 0.5)].mean() > 0.95


@pytest.mark.parametrize("index", range(3))
def test_back_face_culling_preserves_mask_and_depth(index):
    scene = sample_stills(index + 1, **NO_OCCLUDERS)[index]
    skin, camera = scene.animals[0].skin, scene.camera
    assert is_closed_mesh(skin.vertices, skin.faces)
    assert not is_closed_mesh(skin.vertices, skin.faces[1:])
    assert not is_closed_mesh(skin.vertices, skin.faces[:, ::-1])
    points, culled = camera.to_camera_space(skin.vertices), rasterize_opaque(scene)
    pixels = project_points(points, camera.intrinsics)
    expected = rasterize_triangles(pixels, points[:, 2], skin.faces, camera.size)
    assert ((expected.face >= 0) != (culled.instance_id == 1)).sum() <= 2
    assert (np.abs(expected.depth - culled.depth) > 0.005).sum() <= 10
