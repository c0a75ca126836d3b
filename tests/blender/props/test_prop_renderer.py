"""Rendered props: holdouts, shadows, lighting and motion blur."""

import bpy
import numpy as np
import pytest
from PIL import Image

from pettrack_synth.animal.skeleton import KEYPOINT_INDEX
from pettrack_synth.geometry.rasterizer import project_points, rasterize_triangles
from pettrack_synth.io.track_reader import open_track
from pettrack_synth.props.attachments import BuiltinProp
from pettrack_synth.props.blender.renderer import PropRenderer
from pettrack_synth.props.frame_state import compute_frame_state
from pettrack_synth.props.mounts import get_ear_mask
from support.prop_scenes import CAMERA_MATRIX, FRAME_RATE, IMAGE_SIZE, write_static_track

CLOSE_UP = {"aim": "poll", "distance": 2.5}


def render_prop(path, prop, frame=0, exposure=0.0, joint="head", **track_options):
    """Write a track to ``path``, and return RGBA in [0, 1] of ``prop``, a name or a GLB path."""
    write_static_track(path, **track_options)
    names, files = ([prop], []) if isinstance(prop, str) else ([], [prop])
    renderer, image = PropRenderer(names, files, joint, 1.0), Image.new("RGBA", IMAGE_SIZE)
    with open_track(path) as track:
        renderer.load_track(track, exposure)
        for index in range(frame + 1):
            corner = renderer.render(index, path.with_suffix(".png"))
    with Image.open(path.with_suffix(".png")) as region:
        image.paste(region, corner)
    return np.asarray(image) / 255


def rasterize_depth(vertices, faces):
    pixels = project_points(vertices, CAMERA_MATRIX)
    depth = rasterize_triangles(pixels, vertices[:, 2], faces, IMAGE_SIZE).depth
    return np.where(depth > 0, depth, np.inf)


def compute_depth_maps(path, prop_name):
    """Return the depth maps of the prop, the ears and the complete body."""
    with open_track(path) as track:
        body, state = track.bodies[0], compute_frame_state(track, 0, 0, 0)
    prop = BuiltinProp(body, prop_name, 1).apply_pose(state).mesh
    vertices = body.skin_vertices(state.transforms)
    return (
        rasterize_depth(prop.vertices, prop.faces),
        rasterize_depth(vertices, body.faces[get_ear_mask(body)[body.faces].all(1)]),
        rasterize_depth(vertices, body.faces),
    )


def erode_mask(mask):
    return np.all([np.roll(mask, (x, y), (0, 1)) for x in (-1, 0, 1) for y in (-1, 0, 1)], 0)


def compute_x_variance(image):
    """Return the variance in square pixels of the x coordinates that a prop covers."""
    coverage = (image[..., 3] * (image[..., :3].max(2) > 0.05)).sum(0)
    return np.cov(np.arange(len(coverage)), aweights=coverage)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "track.h5"


@pytest.fixture
def sphere_glb(tmp_path):
    """A white sphere, with an animation that would move it out of view."""
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.ops.mesh.primitive_uv_sphere_add()
    for frame in (0, 1, 2):
        bpy.context.object.location.y = 5 * (frame - 1)
        bpy.context.object.keyframe_insert("location", frame=frame)
    bpy.context.scene.frame_start = 0
    bpy.ops.export_scene.gltf(filepath=str(tmp_path / "sphere.glb"))
    return tmp_path / "sphere.glb"


@pytest.mark.parametrize(
    ("prop", "breed", "view"),
    [
        ("hat", "shepherd", (90, 35, 0)),
        ("hat", "labrador", (10, 50, 0)),
        ("helmet", "husky", (60, 60, 0)),
    ],
)
def test_ears_and_skull_do_not_occlude_headwear(path, prop, breed, view):
    image = render_prop(path, prop, breed=breed, view=view, **CLOSE_UP)
    prop_depth, ear_depth, _ = compute_depth_maps(path, prop)
    interior = erode_mask(erode_mask(np.isfinite(prop_depth)))
    face_guard_rows = 12 if prop == "helmet" else 0
    interior[np.flatnonzero(interior.any(1))[-1] - face_guard_rows :] = False
    assert (interior & (ear_depth < prop_depth)).sum() > 30
    assert image[interior, 3].min() > 0.99


@pytest.mark.parametrize("is_confident", [True, False])
def test_ear_occludes_wing_only_with_high_confidence(path, is_confident):
    unseen = () if is_confident else ("left_ear_tip", "right_ear_tip")
    image = render_prop(path, "wings", view=(28, 8, 0), unseen=unseen, **CLOSE_UP)
    wings, ears, body = compute_depth_maps(path, "wings")
    overlap = erode_mask(np.isfinite(wings) & np.isfinite(ears) & (ears == body))
    assert overlap.sum() > 10
    assert np.median(image[overlap, 3]) == pytest.approx(0 if is_confident else 1, abs=0.2)


@pytest.mark.parametrize("roll", [0, 90])
def test_hat_shadows_face_and_not_background(path, roll):
    image = render_prop(path, "hat", view=(20, 10, roll), **CLOSE_UP)
    is_hat, _, is_body = map(np.isfinite, compute_depth_maps(path, "hat"))
    is_uncovered = erode_mask(erode_mask(~is_hat))
    with open_track(path) as track:
        x, y = project_points(track.read_pose(0, 0)[0][KEYPOINT_INDEX["head"]], CAMERA_MATRIX)
    rows, columns = np.nonzero(is_uncovered & is_body)
    shadow, distances = image[rows, columns], np.hypot(columns - x, rows - y)
    assert shadow[distances < 12, 3].mean() > 0.15
    assert shadow[:, :3].max() < 0.02
    assert shadow[distances > 70, 3].max() < 0.02
    assert image[is_uncovered & erode_mask(~is_body), 3].max() == 0


def test_glb_prop_casts_shadow(path, sphere_glb):
    image = render_prop(path, sphere_glb, joint="back", view=(90, 20, 0), aim="back", distance=3)
    is_black = image[..., :3].max(2) < 0.02
    assert (is_black & (image[..., 3] > 0.1)).sum() > 100


@pytest.mark.parametrize(
    ("roll", "world", "expected_sign"), [(0, True, 1), (180, True, -1), (180, False, 1)]
)
def test_light_comes_from_world_up_or_else_image_up(path, sphere_glb, roll, world, expected_sign):
    image = render_prop(path, sphere_glb, joint="back", view=(90, 0, roll), world=world)
    rows, columns = np.nonzero(erode_mask((image[..., 3] == 1) & (image[..., 0] > 0.1)))
    assert expected_sign * np.corrcoef(-rows, image[rows, columns, 0])[0, 1] > 0.5


@pytest.mark.parametrize("is_glb", [False, True])
def test_motion_blur_length_matches_displacement_during_exposure(path, sphere_glb, is_glb):
    prop = sphere_glb if is_glb else "hat"
    options = {"frame": 1, "frames": 3, "slide": 0.2, "view": (90, 70, 0), **CLOSE_UP}
    sharp, blurred = (
        compute_x_variance(render_prop(path, prop, exposure=shutter / FRAME_RATE, **options))
        for shutter in (0, 0.5)
    )
    with open_track(path) as track:
        hat = BuiltinProp(track.bodies[0], "hat", 1)
        poses = [hat.apply_pose(compute_frame_state(track, 0, frame, 0)) for frame in (0, 1)]
    x0, x1 = (project_points(pose.surface_points.mean(0), CAMERA_MATRIX)[0] for pose in poses)
    # A box blur of length L adds a variance of L^2 / 12.
    assert np.sqrt(12 * (blurred - sharp)) == pytest.approx(0.5 * (x1 - x0), rel=0.15)


@pytest.mark.parametrize("options", [{"world": False}, {"shots": np.array([0, 0, 1])}])
def test_discontinuity_causes_no_motion_blur(path, options):
    options = {**options, **CLOSE_UP, "frame": 1, "frames": 3, "slide": np.array([0, 0, 0.4])}
    sharp, exposed = (
        compute_x_variance(render_prop(path, "hat", exposure=seconds, **options))
        for seconds in (0, 0.03)
    )
    assert exposed == pytest.approx(sharp, rel=0.03)
