"""The ONNX graphs of model directories: agreement with torch, and inference without torch."""

import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file, save_file

import pettrack_train as pettrack
from pettrack_train.core import crops
from pettrack_train.data.compositing import Compositor
from pettrack_train.models.description import ModelDescription
from pettrack_train.models.graph_template import GRAPH_FILES, GraphTemplate
from pettrack_train.models.packaged import find_model, list_packaged_models
from pettrack_train.models.presets import PATCH_SIZE
from pettrack_train.networks.detr import Detr
from pettrack_train.networks.pose.serialization import (
    build_network,
    load_graph,
    save_stage,
    write_graphs,
)
from pettrack_train.pose.estimator import FLIP_AVERAGED, FLIPPED, UNFLIPPED, CropRequest, Estimator
from pettrack_train.pose.token_pruning import (
    FOREGROUND_RADIUS,
    find_foreground_patches,
    select_patches,
)
from pettrack_train.runtime.loading import load_detr_runner, load_pose_runner
from pettrack_train.runtime.onnx_session import open_session
from support.without_torch import run_cli_without_torch

STALE_GRAPH_HINT = "run python tools/write_onnx_graphs.py"
FULL_BOX = np.array([[0, 0, 1, 1]])


@pytest.fixture(scope="module")
def horse(horse_clips):
    """An image of a rendered horse, its corner box and its keypoints."""
    dataset = pettrack.ShardDataset(horse_clips)
    sample = dataset.read(0)
    image = Compositor(dataset, ())(sample)
    return image, crops.bbox_to_corners(sample.bbox[0]), sample.keypoints_2d[0]


def crop_horse(horse, size, padding=1.0):
    """Return a batch of one crop of the ``horse`` fixture."""
    image, box, _ = horse
    return crops.warp_image(image, crops.create_crop_matrix(box, size, padding), size)[None]


def copy_without_graphs(source, destination):
    return shutil.copytree(source, destination, ignore=shutil.ignore_patterns("*.onnx.zip"))


@pytest.mark.parametrize("name", list_packaged_models())
@torch.no_grad()
def test_packaged_graphs_match_torch_network(name, horse):
    directory, (_, image_box, keypoints) = find_model(name), horse
    assert all((directory / file).exists() for file in GRAPH_FILES.values()), STALE_GRAPH_HINT
    model = ModelDescription.load(directory)
    graph, size = load_graph(model, directory, None).eval(), model.preset.size
    matrix = crops.create_crop_matrix(image_box, size, model.preset.padding)
    crop = crop_horse(horse, size, model.preset.padding)
    box = np.float32([crops.pixels_to_unit(crops.transform_box(matrix, image_box), size)])

    def run_onnx_and_torch(runtime, *inputs):
        actual = load_pose_runner(model, directory, "cpu", None, runtime)(crop, box, *inputs)
        expected = [output.numpy() for output in graph(*map(torch.tensor, (crop, box, *inputs)))]
        return actual, dict(zip(graph.OUTPUTS, expected, strict=True))

    actual, expected = run_onnx_and_torch("onnx", np.array(FLIP_AVERAGED))
    assert list(actual) == list(expected)
    for output, values in expected.items():
        message = f"{output}: {STALE_GRAPH_HINT}"
        np.testing.assert_allclose(actual[output], values, atol=2e-3, err_msg=message)

    points = crops.pixels_to_unit(crops.transform_points(matrix, keypoints), size)
    foreground = find_foreground_patches(points, np.array(model.skeleton.edges), size // PATCH_SIZE)
    pruning = [indices[None] for indices in select_patches(foreground, is_flipped=True)]
    actual, expected = run_onnx_and_torch("int8", np.array(FLIPPED), *pruning)
    assert np.median(np.abs(actual["peaks"] - expected["peaks"])[:, :, 0]) < 0.003, STALE_GRAPH_HINT
    for output in ("points_3d", "rotations", "visibility", "heat", "species"):
        error = np.abs(actual[output] - expected[output]).mean()
        assert error < 0.02, f"{output}: {STALE_GRAPH_HINT}"


def test_packaged_graph_files_equal_fresh_export(tmp_path):
    """One model is enough, because all three use the same code."""
    directory = find_model("live")
    write_graphs(ModelDescription.load(directory), tmp_path, None)
    for file in GRAPH_FILES.values():
        is_current = GraphTemplate.read(directory / file) == GraphTemplate.read(tmp_path / file)
        assert is_current, STALE_GRAPH_HINT


@torch.no_grad()
def test_detr_graph_matches_torch_network(horse):
    image = np.ascontiguousarray(horse[0][None, :, 10:-31])
    actual, expected = load_detr_runner(None, "cpu")(image), Detr(None)(torch.from_numpy(image))
    for name, values in zip(Detr.OUTPUTS, expected, strict=True):
        np.testing.assert_allclose(actual[name], values, atol=1e-3, err_msg=STALE_GRAPH_HINT)


@pytest.mark.parametrize(
    "settings",
    [
        {"size": 56, "feature_blocks": (1,), "corrects_3d": True, "prior_3d": 1, "lora_rank": 0},
        {"size": 64, "backbone": "vgg19", "width": 8, "depth": 1, "lora_rank": 0},
    ],
)
def test_exported_graphs_of_other_architectures_match_torch(settings, horse, tmp_path):
    model = ModelDescription.load(find_model("live"))
    model = replace(model, preset=model.preset.replace(lora_from=0, **settings), species=("dog",))
    torch.manual_seed(0)
    network = build_network(model, None)
    model.save(tmp_path)
    for stage in model.weight_stages:
        save_stage(network, tmp_path, stage)
    write_graphs(model, tmp_path, None)
    crop = crop_horse(horse, settings["size"])
    int8, float32, expected = (
        Estimator.load(tmp_path, "cpu", None, runtime).run_network(crop, FULL_BOX)._asdict()
        for runtime in ("int8", "onnx", "fp32")
    )
    for output, values in expected.items():
        np.testing.assert_allclose(float32[output], values, atol=2e-3, err_msg=output)
    # Untrained heatmaps are flat, so quantization noise moves their peaks and the 3D pose.
    for output in ("visibility", "center_scores", "presence"):
        assert np.abs(int8[output] - expected[output]).mean() < 0.03, output


def test_bfloat16_runtime_approximates_float32(horse):
    crop = crop_horse(horse, 168, 1.2)
    bfloat16, float32 = (
        Estimator.load(find_model("live"), "cpu", None, runtime).run_network(crop, FULL_BOX).peaks
        for runtime in ("bf16", "onnx")
    )
    assert 0 < np.median(np.abs(bfloat16 - float32)[:, :, 0]) < 0.003


def test_exported_int8_model_is_valid_and_matches_tracker(horse, tmp_path):
    path = tmp_path / "model.onnx"
    pettrack.export_model(path, "live")
    exported = onnx.load(path)
    onnx.checker.check_model(exported)
    assert "MatMulInteger" in {node.op_type for node in exported.graph.node}
    crop, box = crop_horse(horse, 168, 1.2), np.float32([[0.08, 0.2, 0.92, 0.8]])
    (peaks,) = open_session(path, 1).run(["peaks"], {"image": crop, "box": box})
    expected = pettrack.Tracker("live").estimator.run_network(crop, box).peaks
    assert np.median(np.abs(peaks - expected)[:, :, 0]) < 0.003


@pytest.mark.parametrize("grid_size", [4, 12, 16, 20])
def test_pruned_patch_is_represented_by_nearby_background_patch(grid_size):
    points = np.random.default_rng(grid_size).uniform(0.2, 0.6, (5, 2))
    foreground = find_foreground_patches(points, np.array([[0, 1], [1, 2]]), grid_size)
    coordinates = (np.arange(grid_size) + 0.5) / grid_size
    centers = np.stack(np.meshgrid(coordinates, coordinates), axis=-1).reshape(-1, 2)
    distances = np.linalg.norm(centers[:, None] - points, axis=2).min(1)
    assert foreground.ravel()[distances < FOREGROUND_RADIUS].all()
    for is_flipped in (False, True):
        patches, representatives = select_patches(foreground, is_flipped)
        sources = patches[representatives]
        mask = (foreground[:, ::-1] if is_flipped else foreground).ravel()
        assert (sources[mask] == np.flatnonzero(mask)).all()
        assert not mask[sources[~mask]].any()
        assert len(patches) <= mask.sum() + 9
        assert np.abs(centers[sources] - centers).max() < 0.34


def test_token_pruning_preserves_keypoints_and_request_order(horse):
    image, box, keypoints = horse
    estimator = Estimator.load(find_model("fast"), "cpu", None, "int8")
    requests = [CropRequest(image, box, FLIPPED), CropRequest(image, box + 3, UNFLIPPED)]
    pruned_requests = [replace(request, expected_points=keypoints + 2) for request in requests]
    estimates = estimator.estimate_requests([*requests, *pruned_requests], np.diag([500.0, 500, 1]))
    for request, dense, pruned in zip(requests, estimates[:2], estimates[2:], strict=True):
        distances = np.linalg.norm(dense.points - pruned.points, axis=1)
        assert dense.box is pruned.box is request.box
        assert 0 < np.median(distances) / crops.get_longer_side(box) < 0.01


def test_mismatched_weights_and_corrupt_graph_are_named(tmp_path):
    directory = shutil.copytree(find_model("live"), tmp_path / "model")
    weights = load_file(directory / "3d.safetensors")
    save_file(weights | {"lifter.offset.bias": np.zeros(4, "f4")}, directory / "3d.safetensors")
    with pytest.raises(pettrack.PetTrackError, match=r"3d\.safetensors does not match"):
        pettrack.Tracker(directory)
    (directory / GRAPH_FILES["int8"]).write_bytes(b"truncated")
    with pytest.raises(pettrack.PetTrackError, match=r"graph-int8\.onnx\.zip is corrupt"):
        pettrack.Tracker(directory)


def test_trained_run_predicts_and_tracks_without_torch(trained_run, horse, horse_video, tmp_path):
    Image.fromarray(horse[0]).save(tmp_path / "horse.png")
    options = ["--model", trained_run, "--detector", "own", "--out", tmp_path / "predictions"]
    result = run_cli_without_torch("predict", tmp_path / "horse.png", *options)
    assert result.returncode == 0, result.stderr
    assert "Animals: 0." not in result.stdout

    left, top, width, height = crops.corners_to_bbox(horse[1])
    seed = f"1@0:{left:.0f},{top:.0f},{width:.0f},{height:.0f}"
    options = ["--model", trained_run, "--seed-box", seed, "--out", tmp_path / "track"]
    result = run_cli_without_torch("track", horse_video, "--no-overlay", *options)
    assert result.returncode == 0, result.stderr
    assert pettrack.Poses.load(tmp_path / "track").present.any()


def test_model_without_graphs_runs_without_torch_only_with_packaged_architecture(horse, tmp_path):
    Image.fromarray(horse[0]).save(tmp_path / "horse.png")
    directory = copy_without_graphs(find_model("live"), tmp_path / "model")
    command = ["predict", tmp_path / "horse.png", "--model", directory, "--out"]
    result = run_cli_without_torch(*command, tmp_path / "packaged")
    assert "Animals: 1." in result.stdout, result.stderr

    model = ModelDescription.load(directory)
    replace(model, preset=model.preset.replace(size=112)).save(directory)
    result = run_cli_without_torch(*command, tmp_path / "other")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert str(directory) in line and "[train]" in line


def test_model_without_graphs_tracks_in_torch_with_warning(trained_run, horse, tmp_path, caplog):
    estimator = pettrack.Tracker(copy_without_graphs(trained_run, tmp_path / "run")).estimator
    assert "has no graph-int8.onnx.zip, so it runs in torch" in caplog.text
    crop = crop_horse(horse, estimator.size)
    expected = Estimator.load(trained_run, "cpu", None, "onnx").run_network(crop, FULL_BOX)
    actual = estimator.run_network(crop, FULL_BOX)
    np.testing.assert_allclose(actual.center_scores, expected.center_scores, atol=2e-3)


def test_full_disk_gives_one_line_error_and_no_telemetry_files(tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    Image.new("RGB", (32, 32)).save(tmp_path / "image.png")
    result = run_cli_without_torch(
        *("predict", tmp_path / "image.png", "--model", "live", "--out", tmp_path / "out"),
        setup_code="import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))",
    )
    (line,) = result.stderr.splitlines()
    assert "is the disk full?" in line
    remaining = {path.name for path in tmp_path.rglob("*")}
    assert remaining == {"image.png", "pettrack", "graphs"}
