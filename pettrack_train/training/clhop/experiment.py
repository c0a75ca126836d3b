"""``pettrack experiment``: an ablation of audio, with each fusion trained on 2D labels."""

import hashlib
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from pettrack_train import synth
from pettrack_train.core.paths import StrPath
from pettrack_train.core.validation import get_preset
from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.coco import read_json
from pettrack_train.io.atomic import write_atomically, write_json
from pettrack_train.io.output import require_empty_directory
from pettrack_train.models.clhop_settings import PAPER_METHOD, PRESETS, WINDOW_FRAMES, HorsePreset
from pettrack_train.models.horse_description import (
    BODY_FILENAME,
    CLHOP_FORMAT,
    PACKAGED_HORSE_MODEL,
)
from pettrack_train.networks.body_model import BodyModelLayer
from pettrack_train.networks.clhop.model import ClhopModel
from pettrack_train.networks.clhop.parameters import BodyParameters, pose_in_camera
from pettrack_train.runtime.torch_devices import select_device
from pettrack_train.training.clhop.clips import ClipSource, RenderedClips, open_clips
from pettrack_train.training.clhop.features import FeatureCache
from pettrack_train.training.clhop.fitting import fit_body_to_labels
from pettrack_train.training.clhop.metrics import ClipScorer
from pettrack_train.training.clhop.tables import TEST_SETS, TEST_VARIANTS, ClipScores, format_tables
from pettrack_train.training.clhop.train import fit_network
from pettrack_train.training.clhop.windows import WindowDataset
from pettrack_train.training.hardware import Hardware
from pettrack_train.training.horse_run import is_run_finished
from pettrack_train.training.run_directory import RunDirectory

logger = logging.getLogger(__name__)

type MethodScores = dict[str, dict[str, ClipScores]]
"""The scores of some methods, by method and test case."""
type TestSets = Mapping[str, tuple[BodyModelLayer, WindowDataset]]
"""Each test set by name, with the body model that has its markers."""

GENERATOR_CONFIG = {
    "animals": ["horse"],
    "size": [288, 224],
    "shape": {"cross_species": 0},
    "coat": {"blend": 0, "fringe": 1, "harness": 0},
    "camera": {"azimuth": [40, 140], "elevation": [0, 20]},
    "occluders": {"share": 0},
    "clip": {"room": [1.0, 1.2], "treadmill": 0.4},
}
# The coat patterns that each manifest disables.
_EXCLUDED_COATS = {
    "dark": ("solid", "spotted", "piebald", "dapple"),
    "light": ("solid", "points", "piebald", "socks", "blaze"),
}
# The paper's method on the small network. Its silhouette loss is a sum over the window.
_BASE_PRESET = HorsePreset(
    **PAPER_METHOD, steps=1500, silhouette_weight=HorsePreset().silhouette_weight / WINDOW_FRAMES
)
# The paper's three networks, and a control.
_METHODS: dict[str, dict[str, Any]] = {
    "image": {"fusion": "image"},
    "early": {"fusion": "early"},
    "model": {"fusion": "model"},
    "shuffled": {"fusion": "early", "shuffled_sound": True},
}
_FITTING_STEPS = 150
_IOU_FRAME_STRIDE = 8


def run_experiment(
    out: StrPath,
    *,
    data: StrPath | None = None,
    test_data: Sequence[StrPath] = (),
    preset: str = "default",
    body: StrPath | None = None,
    clips: int = 384,
    test_clips: int = 24,
    frames: int = 24,
    seeds: int = 3,
    overrides: Mapping[str, Any] | None = None,
    device: str = "auto",
    backbone: StrPath | None = None,
) -> str:
    """Train and score every method, and return the tables as Markdown.

    Args:
        out: a new or empty directory, or that of an experiment to resume.
        data: prepared or rendered training clips. By default, clips are generated.
        test_data: test sets with 3D labels. The default is the ``test`` subdirectory of ``data``.
        preset: ``default`` for the paper's method on a small network, or ``paper``.
        body: a body model file. The default is that of ``data``, or else the packaged one.
        clips: the number of generated training clips.
        test_clips: the number of clips in each of the two generated test sets.
        frames: the number of frames per generated clip.
        seeds: the number of training runs per method.
        overrides: training settings to replace, by name.
        device: ``auto``, ``cpu``, ``mps``, ``cuda`` or ``cuda:N``.
        backbone: a file or directory of pretrained weights, in place of the model hub's.
    """
    presets = {"default": _BASE_PRESET, "paper": PRESETS["paper"]}
    base = get_preset(presets, preset).apply_overrides(overrides or {})
    out, hardware = Path(out), Hardware(select_device(device))
    if test_data and not data:
        raise PetTrackError("--test-data needs --data")
    arguments: dict[str, Any] = {"settings": base.model_dump()}
    if body:
        arguments["body"] = hashlib.sha256(BodyModelLayer(Path(body)).path.read_bytes()).hexdigest()
    if data:
        sources = _open_user_clips(Path(data), test_data)
        fingerprints = {name: source.fingerprint for name, source in sources.items()}
        _record_arguments(out, arguments | {"data": fingerprints})
    else:
        _record_arguments(out, arguments | {"clips": [clips, test_clips, frames]})
        clip_counts = {"train": clips, **dict.fromkeys(TEST_SETS, test_clips)}
        sources = _generate_clips(out, clip_counts, frames)
    source = sources.pop("train")
    body_path = Path(body or source.body_path or PACKAGED_HORSE_MODEL / BODY_FILENAME)
    training_body = BodyModelLayer(body_path, source.marker_regressor)
    cache = FeatureCache.open(base, source, RunDirectory(out), device, backbone)
    training_set = WindowDataset(source, cache, base.cached_variants, base.silhouette)
    test_sets = {
        name: (
            BodyModelLayer(body_path, test_source.marker_regressor),
            WindowDataset(test_source, cache, TEST_VARIANTS, base.silhouette),
        )
        for name, test_source in sources.items()
    }

    def train_and_score(method: str, seed: int) -> MethodScores:
        run, preset = (
            RunDirectory(out / "runs" / f"{method}-{seed}"),
            base.replace(**_METHODS[method]),
        )
        if not is_run_finished(run, CLHOP_FORMAT, preset, training_set.source.fingerprint, seed):
            fit_network(
                training_set, cache.encoder, run, preset, training_body, backbone, hardware, seed
            )
        model = ClhopModel.load(run.path)
        scores = {method: _score_network(model, test_sets, shuffle_audio=preset.shuffled_sound)}
        if method == "early":
            scores["misled"] = _score_network(model, test_sets, shuffle_audio=True)
        return scores

    jobs: dict[str, Callable[[], MethodScores]] = {
        f"{method}-{seed}": partial(train_and_score, method, seed)
        for seed in range(seeds)
        for method in _METHODS
    }
    jobs["references"] = partial(_score_references, test_sets)
    results: dict[str, list[dict[str, ClipScores]]] = {}
    for name, job in jobs.items():
        if not (path := out / "scores" / f"{name}.json").exists():
            logger.info("Running %s", name)
            write_json(path, job())
        for method, cases in read_json(path).items():
            results.setdefault(method, []).append(cases)
    text = format_tables(results)
    write_atomically(out / "tables.md", text.encode())
    return text


def _record_arguments(directory: Path, arguments: Mapping[str, Any]) -> None:
    """Store ``arguments`` in an empty ``directory``, or check that they match the stored ones."""
    if not (path := directory / "experiment.json").exists():
        require_empty_directory(directory)
        write_json(path, arguments)
    elif read_json(path) != arguments:
        raise PetTrackError(
            f"{directory} holds an experiment with other settings; choose another --out"
        )


def _open_user_clips(data: Path, test_data: Sequence[StrPath]) -> dict[str, ClipSource]:
    """Open the training set as ``train``, and the test sets as ``test1``, ``test2`` and so on."""
    sources = {"train": open_clips(data)}
    if len(sources["train"]) < 2:
        raise PetTrackError(f"{data} has one clip; training needs another to validate on")
    if not test_data and not (data / "test").is_dir():
        raise PetTrackError(f"{data} has no test directory; give --test-data")
    for index, path in enumerate(test_data or [data / "test"], start=1):
        source = sources[f"test{index}"] = open_clips(Path(path))
        if not source.read_clip(0).ground_truth:
            raise PetTrackError(
                f"{path} has no 3D labels; prepare it from labels with keypoints_3d"
            )
    return sources


def _generate_clips(
    directory: Path, clip_counts: Mapping[str, int], frame_count: int
) -> dict[str, ClipSource]:
    """Render each dataset with its own seed. Only ``unseen`` has light coats."""
    configs = directory / "configs"
    manifests = {name: {"coats": dict.fromkeys(coats)} for name, coats in _EXCLUDED_COATS.items()}
    for name, content in {**manifests, "config": GENERATOR_CONFIG}.items():
        write_atomically(configs / f"{name}.yaml", yaml.safe_dump(content).encode())
    for seed, (name, clip_count) in enumerate(clip_counts.items()):
        synth.generate(
            directory / "data" / name,
            clip_count * frame_count,
            clip_frames=frame_count,
            config=configs / "config.yaml",
            manifest=configs / ("light.yaml" if name == "unseen" else "dark.yaml"),
            seed=seed,
        )
    return {name: RenderedClips(directory / "data" / name) for name in clip_counts}


def _score_clips(
    body: BodyModelLayer, estimate: BodyParameters, dataset: WindowDataset
) -> ClipScores:
    """Score ``estimate``, which has one row per frame of ``dataset``, clip by clip."""
    scorer, scores = ClipScorer(body), dict[str, list[float | None]]()
    for clip_index in range(len(dataset.source)):
        rows = np.flatnonzero(dataset.clip_indices == clip_index)
        labels = {name: values[rows] for name, values in dataset.labels.items()}
        metric_sums = scorer.compute_metric_sums(
            pose_in_camera(body, estimate[rows], labels["boxes"]),
            labels | {"blend": dataset.blend},
            dataset.source.iterate_masks(clip_index, _IOU_FRAME_STRIDE),
        )
        for metric, (total, count) in metric_sums.items():
            scores.setdefault(metric, []).append(round(total / count, 4) if count else None)
    return scores


def _score_network(
    model: ClhopModel, test_sets: TestSets, shuffle_audio: bool
) -> dict[str, ClipScores]:
    """Score every test case. With ``shuffle_audio``, each clip gets the next clip's audio."""
    scores = {}
    for name, (body, dataset) in test_sets.items():
        frames = np.arange(len(dataset.clip_indices))
        audio_frames = dataset.get_next_clip_frames(frames) if shuffle_audio else frames
        for variant in TEST_VARIANTS:
            estimate = model.predict(
                dataset.features[variant],
                dataset.labels["boxes"].numpy(),
                dataset.window_indices,
                dataset.log_mel,
                dataset.patch_starts[audio_frames],
            )
            scores[f"{name} {variant}"] = _score_clips(body, estimate, dataset)
    return scores


def _score_references(test_sets: TestSets) -> MethodScores:
    """Score the body fitted to the labels, and the mean body at that fit's position."""
    scores: MethodScores = {"bound": {}, "mean": {}}
    for name, (body, dataset) in test_sets.items():
        fitted = fit_body_to_labels(body, dataset, _FITTING_STEPS)
        mean = replace(fitted, shape=0 * fitted.shape, pose=0 * fitted.pose)
        scores["bound"][f"{name} plain"] = _score_clips(body, fitted, dataset)
        scores["mean"][f"{name} plain"] = _score_clips(body, mean, dataset)
    return scores
