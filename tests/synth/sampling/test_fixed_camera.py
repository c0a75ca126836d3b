"""Calibrated cameras: file formats, distortion, placement, backgrounds and the Python API."""

import json
import re
import runpy
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

import pettrack_synth as synth
from pettrack_synth.config.calibration import read_calibrations
from pettrack_synth.geometry.rotations import euler_to_matrix
from support.jobs import CHECKOUT, PETTRACK, read_arrays, run_expecting_failure, run_successfully
from support.rendering import NO_OCCLUDERS, compute_iou

SIZE = (200, 150)
K = np.array([[150.0, 0, 106.3], [0, 143.0, 69.8], [0, 0, 1]])
DISTORTION = [-0.3, 0.1, 0.002, -0.001, -0.012]
BOUNDS = [[0.5, -2.0], [2.5, -0.5]]


def create_extrinsics(tilt=0, position=(1.5, -1.2, 2.2)):
    """Return ``world_to_camera`` for a camera that is ``tilt`` degrees from looking down."""
    rotation, matrix = euler_to_matrix(roll=180 - tilt), np.eye(4)
    matrix[:3] = np.column_stack([rotation, -rotation @ position])
    return matrix


def write_camera(path, **changes):
    values = {"size": SIZE, "K": K, "world_to_camera": create_extrinsics(10)}
    values |= {"distortion": DISTORTION} | changes
    path.write_text(json.dumps({key: np.asarray(value).tolist() for key, value in values.items()}))
    return path


def write_config(directory, **changes):
    config = {"animals": ["dog"], "camera": {"calibration": "camera.yaml"}, **NO_OCCLUDERS}
    config |= {"placement": {"bounds": BOUNDS}, "passes": ["vertices", "depth"]} | changes
    (directory / "config.yaml").write_text(json.dumps(config))
    return directory / "config.yaml"


def project_with_opencv(points, distortion=DISTORTION):
    zeros, points = np.zeros(3), np.asarray(points, float)
    return cv2.projectPoints(points, zeros, zeros, K, np.array(distortion, float))[0][:, 0]


def test_opencv_and_anipose_files_give_same_camera(tmp_path):
    extrinsics = create_extrinsics(25)
    rvec, tvec = cv2.Rodrigues(extrinsics[:3, :3])[0], extrinsics[:3, 3].copy()
    storage = cv2.FileStorage(str(tmp_path / "opencv.yml"), cv2.FILE_STORAGE_WRITE)
    values = {"image_width": SIZE[0], "image_height": SIZE[1], "camera_matrix": K, "rvec": rvec}
    values |= {"distortion_coefficients": np.array([DISTORTION]), "tvec": tvec[:, None]}
    for key, value in values.items():
        storage.write(key, value)
    storage.release()
    table = (
        f"size = {list(SIZE)}\nmatrix = {K.tolist()}\ndistortions = {DISTORTION}\n"
        f"rotation = {rvec.ravel().tolist()}\ntranslation = {tvec.tolist()}\n"
    )
    toml = f'[cam_0]\nname = "A"\n{table}[cam_1]\nname = "B"\n{table}[metadata]\nerror = 0.1\n'
    (tmp_path / "calibration.toml").write_text(toml)
    cameras = [
        c for n in ("opencv.yml", "calibration.toml") for c in read_calibrations(tmp_path / n)
    ]
    assert [camera.name for camera in cameras] == ["opencv", "A", "B"]
    for camera in cameras:
        assert (camera.size, list(camera.distortion)) == (SIZE, DISTORTION)
        np.testing.assert_array_equal(camera.intrinsics, K)
        np.testing.assert_allclose(camera.world_to_camera, extrinsics, atol=1e-9)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"K": np.eye(2)}, "K must have 9 numbers, got 4"),
        ({"K": K.T}, "K must be [[fx"),
        ({"K": "text"}, "K must be a rectangular array"),
        ({"size": [0, 10]}, "size must be two integers in [32, 4096]"),
        ({"distortion": [0.1] * 3}, "distortion must have 4 or 5"),
        ({"world_to_camera": None}, "world_to_camera is missing"),
        ({"world_to_camera": np.diag([1, 1, -1, 1])}, "must be a rotation and a translation"),
        ({"world_to_camera": create_extrinsics(0, (0, 0, 2200))}, "must be in metres"),
        ({"world_to_camera": np.eye(4)}, "z up and the ground at z = 0"),
        ({"world_to_camera": create_extrinsics(0, (20, 0, 2))}, "sees placement.bounds"),
        ({"fisheye": True}, "fisheye model is not supported"),
    ],
)
def test_invalid_calibration_error_names_cause(tmp_path, changes, message):
    write_camera(tmp_path / "camera.yaml", **changes)
    with pytest.raises(synth.SynthError, match=re.escape(message)):
        synth.sample_scene(synth.load_spec(write_config(tmp_path)), 0)


@pytest.mark.parametrize(
    "distortion", [[0] * 5, DISTORTION, [-0.45, 0, 0, 0], [0.4, 0.1, 0, 0, 0, 0.7, 0.1, 0.01]]
)
def test_labels_and_image_match_opencv_projection(tmp_path, distortion):
    write_camera(tmp_path / "camera.yaml", distortion=distortion)
    spec = synth.load_spec(write_config(tmp_path))
    for index in range(3):
        scene = synth.sample_scene(spec, index)
        sample, [animal] = synth.render_scene(spec, scene), scene.animals
        expected = project_with_opencv(sample.keypoints_3d[0], distortion)
        assert np.abs(sample.keypoints_2d[0] - expected).max() < 0.01
        pixels = project_with_opencv(sample.animals[0].body["vertices"], distortion)
        silhouette = np.zeros((8 * SIZE[1], 8 * SIZE[0]), np.uint8)
        for triangle in np.rint(8 * pixels + 3.5).astype(np.int32)[animal.model.faces]:
            cv2.fillConvexPoly(silhouette, triangle, 255)
        expected_mask = cv2.resize(silhouette, SIZE, interpolation=cv2.INTER_AREA) > 140
        assert compute_iou(expected_mask, sample.mask == 1) > 0.85
        assert compute_iou(expected_mask, sample.image[..., 3] > 127) > 0.85
        assert ((sample.frame["depth"] > 0) == (sample.mask > 0)).all()
        xy = animal.body.vertices[::4, :2]
        assert ((xy > BOUNDS[0]) & (xy < BOUNDS[1])).all()
        rebuilt = animal.model.apply_pose(animal.shape, animal.pose).vertices + animal.translation
        np.testing.assert_allclose(rebuilt, animal.body.vertices, atol=1e-4)


def test_job_stores_calibration_and_composites_backgrounds_for_clips_and_views(tmp_path):
    colours = {"left": (200, 120, 90), "right": (90, 120, 200)}
    extrinsics = [create_extrinsics(0), create_extrinsics(-20, (1.5, -0.5, 2.4))]
    for (name, colour), matrix in zip(colours.items(), extrinsics, strict=True):
        write_camera(tmp_path / f"{name}.yaml", world_to_camera=matrix)
        (tmp_path / "empty" / name).mkdir(parents=True)
        Image.new("RGB", SIZE, colour).save(tmp_path / "empty" / name / "0.png")
    config = write_config(
        tmp_path,
        camera={"calibration": ["left.yaml", "right.yaml"]},
        background={"images": "empty"},
        clip_frames=2,
    )
    command = [*PETTRACK, "generate", "--config", config, "--out", tmp_path / "out", "--workers=1"]
    run_successfully([*command, "--count=4"])
    arrays = read_arrays(tmp_path / "out")
    assert arrays["view"].tolist() == [0, 0, 1, 1]
    for row, view in enumerate(arrays["view"]):
        np.testing.assert_array_equal(arrays["world_to_camera"][row], extrinsics[view])
        np.testing.assert_array_equal(arrays["K"][row], K)
        assert arrays["distortion"][row].tolist() == DISTORTION
        expected = project_with_opencv(arrays["animals/keypoints_3d"][row])
        assert np.abs(arrays["animals/keypoints_2d"][row] - expected).max() < 0.01
        image, colour = arrays["image"][row], list(colours.values())[view]
        assert (image[..., 3] == 255).all()
        assert tuple(np.median(image[..., :3], axis=(0, 1))) == colour
        assert ((image[..., 1] < 110) & (arrays["mask"][row] == 0)).sum() > 50  # the shadow
    rows = [0, 2]
    to_world = np.linalg.inv(arrays["world_to_camera"][rows])
    points = arrays["animals/keypoints_3d"][rows] @ to_world[:, :3, :3].swapaxes(1, 2)
    np.testing.assert_allclose(*(points + to_world[:, None, :3, 3]), atol=1e-5)

    Image.new("RGB", SIZE).save(tmp_path / "empty" / "left" / "0.png")
    assert "config.background.images" in run_expecting_failure([*command, "--count=8"])


def test_background_with_other_aspect_ratio_is_rejected(tmp_path):
    write_camera(tmp_path / "camera.yaml")
    Image.new("RGB", (100, 100)).save(tmp_path / "square.png")
    spec = synth.load_spec(write_config(tmp_path, background={"images": "."}))
    with pytest.raises(synth.SynthError, match="is 100x100, but the camera's images are 200x150"):
        spec.validate_textures()


def test_metadata_is_independent_of_file_locations_and_omits_unset_keys(tmp_path):
    metadata = []
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        write_camera(tmp_path / name / "camera.yaml")
        metadata.append(synth.load_spec(write_config(tmp_path / name)).to_metadata())
    assert metadata[0] == metadata[1]
    config = synth.load_spec().to_metadata()["config"]
    assert not {"keypoints", "placement", "background", "scene"} & set(config)
    assert "calibration" not in config["camera"]


def test_bounds_with_sampled_overhead_camera_keep_animal_framed(tmp_path):
    camera = {"elevation": 90, "close_up": 0, "far": 0, "jitter": 0}
    spec = synth.load_spec(write_config(tmp_path, camera=camera, size=64))
    scene = synth.sample_scene(spec, 0)
    assert scene.camera.world_to_camera[2, :3] == pytest.approx([0, 0, -1], abs=1e-9)
    assert BOUNDS[0][1] < scene.animals[0].body.keypoints[0, 1] < BOUNDS[1][1]
    assert (synth.render_scene(spec, scene).mask == 1).mean() > 0.1


def test_api_renders_scene_with_replaced_camera():
    spec = synth.load_spec(overrides={"animals": ["dog"], "size": 64, **NO_OCCLUDERS})
    camera = synth.Camera(SIZE, K, create_extrinsics(0, (0, 0, 2)), tuple(DISTORTION))
    sample = synth.render_scene(spec, replace(synth.sample_scene(spec, index=7), camera=camera))
    assert sample.image.shape == (SIZE[1], SIZE[0], 4)
    column, row = np.rint(sample.keypoints_2d[0, 0]).astype(int)
    assert sample.mask[row, column] == 1


def test_turntable_example_writes_views_with_keypoints_in_frame(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["turntable.py", str(tmp_path)])
    runpy.run_path(str(CHECKOUT / "examples" / "turntable.py"))
    assert len(list(tmp_path.glob("view-*.png"))) == 4
    keypoints = np.load(tmp_path / "keypoints-090.npy")
    assert ((keypoints > 0) & (keypoints < (320, 240))).all()


def test_animals_without_bounds_are_in_view_of_oblique_camera(tmp_path):
    write_camera(tmp_path / "camera.yaml", world_to_camera=create_extrinsics(75))
    spec = synth.load_spec(write_config(tmp_path, placement={}))
    for index in range(3):
        sample = synth.render_scene(spec, synth.sample_scene(spec, index))
        assert (sample.visibility > 0).mean() > 0.5
        assert sample.keypoints_3d[0, 0, 2] < 15


def test_flow_through_distorting_lens_matches_vertex_motion(tmp_path):
    write_camera(tmp_path / "camera.yaml")
    options = {
        "clip_frames": 3,
        "clip": {"gaits": ["trot"]},
        "passes": ["flow", "depth", "vertices"],
    }
    corner = {"bounds": [[2.2, -0.9], [3.2, 0.1]]}
    spec = synth.load_spec(write_config(tmp_path, placement=corner, **options))
    first, second = (synth.render_scene(spec, synth.sample_scene(spec, index)) for index in (0, 1))
    vertices = first.animals[0].body["vertices"]
    pixels = project_with_opencv(vertices)
    expected = project_with_opencv(second.animals[0].body["vertices"]) - pixels
    columns, rows = np.clip(np.rint(pixels), 0, np.subtract(SIZE, 1)).astype(int).T
    is_visible = np.abs(first.frame["depth"][rows, columns] - vertices[:, 2]) < 0.005
    errors = np.linalg.norm(first.frame["flow"][rows, columns] - expected, axis=1)[is_visible]
    assert len(errors) > 100
    assert np.median(errors) < 0.05 * np.median(np.linalg.norm(expected, axis=1))
