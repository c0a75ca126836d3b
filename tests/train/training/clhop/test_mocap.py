"""Motion capture and surface markers, from ``prepare`` to the experiment's table."""

import json

import numpy as np
import pytest
import torch

import pettrack_train as pettrack
from pettrack_train.core.kinematics import quaternions_to_matrices
from pettrack_train.networks.body_model import BodyModelLayer
from pettrack_train.networks.clhop.parameters import CameraBodies
from pettrack_train.runtime.torch_crop_encoders import CropEncoder
from pettrack_train.training.clhop import experiment, features
from pettrack_train.training.clhop.clips import PreparedClips
from pettrack_train.training.clhop.metrics import ClipScorer


class MeanColorEncoder(CropEncoder):
    def __call__(self, crops, prompts):
        return crops[:, ::8, ::8].mean(axis=(1, 2))[:, None]


def pose_ground_truth(body, dataset, frames):
    clip, samples = dataset.read_clip(0), [dataset.read(index) for index in frames]
    shape, pose = (torch.tensor(clip[f"bodies/horse/{name}"][frames]) for name in ("shape", "pose"))
    orientation = quaternions_to_matrices(np.array([sample.rotations[0, 0] for sample in samples]))
    posed = body(shape, pose[:, 1:], torch.tensor(orientation).float())
    roots = torch.tensor(np.array([sample.keypoints_3d[0, 0] for sample in samples]))
    return CameraBodies(posed, roots - posed.keypoints[:, 0])


@pytest.fixture(scope="module")
def prepared(horse_clips, horse_video, tmp_path_factory):
    """Clips of 6 and 5 frames, with barycentric markers, of which one is missing."""
    directory, dataset = tmp_path_factory.mktemp("mocap"), pettrack.ShardDataset(horse_clips)
    body, frames = BodyModelLayer(horse_clips / "horse.npz"), [*range(6), *range(20, 25)]
    faces = body.mesh.faces[:: len(body.mesh.faces) // 24]
    markers = {
        f"marker {index}": {"vertex_index": face, "weights": [2, 1, 1]}
        for index, face in enumerate(faces.tolist())
    }
    (directory / "markers.yaml").write_text(json.dumps(markers | {"Muzzle": "nose"}))
    bodies, camera = pose_ground_truth(body, dataset, frames), dataset.read(0).K
    vertices = (body.mesh(bodies.posed) + bodies.translation[:, None]).numpy()
    nose = bodies.keypoints[:, [body.skeleton.keypoint_names.index("nose")]].numpy()
    points = np.concatenate([nose, np.array([0.5, 0.25, 0.25]) @ vertices[:, faces]], axis=1)
    keypoints = points @ camera.T / points[..., 2:]
    points[:, 3] = 0
    content = {
        "images": [{"id": index, "file_name": f"{index}.png"} for index in frames],
        "annotations": [
            {"id": index, "image_id": index, "category_id": 1, "bbox": [0, 0, 256, 192]}
            | {"keypoints": keypoints[row].ravel().tolist(), "keypoints_3d": points[row].tolist()}
            for row, index in enumerate(frames)
        ],
        "categories": [{"id": 1, "name": "horse", "keypoints": ["Muzzle", *markers]}],
    }
    (directory / "labels.json").write_text(json.dumps(content))
    pettrack.prepare_clips(
        [horse_video],
        directory / "clips",
        labels=[directory / "labels.json"],
        keypoint_map=directory / "markers.yaml",
        body=body.path,
        focal=float(camera[0, 0]),
    )
    return directory / "clips"


def test_true_body_has_no_error_on_its_markers(horse_clips, prepared):
    source = PreparedClips(prepared)
    body, clip = (
        BodyModelLayer(horse_clips / "horse.npz", source.marker_regressor),
        source.read_clip(1),
    )
    labels = {
        name: torch.tensor(values).float()
        for name, values in (clip.labels | {"blend": clip.blend}).items()
    }
    bodies = pose_ground_truth(body, pettrack.ShardDataset(horse_clips), list(range(20, 25)))
    sums = ClipScorer(body).compute_metric_sums(bodies, labels, [])
    assert sums["p_mpjpe"] == (pytest.approx(0, abs=0.1), 5)
    assert sums["pck"] == (5 * (1 + len(source.marker_regressor)),) * 2


def test_experiment_runs_on_user_clips_and_body(horse_clips, prepared, tmp_path, monkeypatch):
    monkeypatch.setattr(features, "create_crop_encoder", lambda *_: MeanColorEncoder())
    monkeypatch.setattr(experiment, "_FITTING_STEPS", 60)
    overrides = {"steps": 1, "batch": 2, "width": 32, "hidden": 32, "silhouette_weight": 0}
    options = {
        "data": prepared,
        "body": horse_clips / "horse.npz",
        "seeds": 1,
        "overrides": overrides,
    }
    with pytest.raises(pettrack.PetTrackError, match="give --test-data"):
        pettrack.run_experiment(tmp_path, **options)
    text = pettrack.run_experiment(tmp_path, test_data=[prepared], **options)
    scores = json.loads((tmp_path / "scores/references.json").read_text())
    bound, mean = (np.array(scores[name]["test1 plain"]["p_mpjpe"]) for name in ("bound", "mean"))
    assert (bound < 0.6 * mean).all() and f"| Optimisation bound | {bound.mean():.0f} |" in text
    assert "| P-MPJPE, mm | Test1 | Test1, human |" in text


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{vertex_index: 9999999}", "vertex_index must be below"),
        ("{vertex_index: [1, 2], weights: [1]}", "weights must have one value per vertex_index"),
    ],
)
def test_invalid_marker_is_named(horse_video, tmp_path, entry, message):
    (tmp_path / "map.yaml").write_text(f"rib: {entry}")
    with pytest.raises(pettrack.PetTrackError, match=f"the marker 'rib': {message}"):
        pettrack.prepare_clips(
            [horse_video], tmp_path / "out", labels=["a.json"], keypoint_map=tmp_path / "map.yaml"
        )
