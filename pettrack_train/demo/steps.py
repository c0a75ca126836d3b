"""``pettrack demo``: generate, train, predict, evaluate, report."""

import json
import logging
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pettrack_train import synth
from pettrack_train.core.paths import StrPath
from pettrack_train.demo.report import write_report
from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.coco import read_json
from pettrack_train.io.output import STAGING_NAME, require_empty_directory
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.models.presets import get_preset
from pettrack_train.pipelines.evaluate import evaluate
from pettrack_train.pipelines.export.dataset import export_dataset
from pettrack_train.pipelines.predict.run import predict
from pettrack_train.pose.protocol import load_pose_model
from pettrack_train.training.pose.train import train_pet

logger = logging.getLogger(__name__)

MARKER = "demo.json"
SAMPLES, TEST_SAMPLES, SIZE = 600, 60, 256
_PREDICTED_IMAGE_COUNT = 12
_STEP_COUNT = 5


def run_demo(
    out: StrPath = "demo",
    *,
    samples: int = SAMPLES,
    test_samples: int = TEST_SAMPLES,
    size: int = SIZE,
    overrides: Mapping[str, Any] | None = None,
    device: str = "auto",
    backbone: StrPath | None = None,
) -> Path:
    """Run or resume the demo, and return the path of its HTML report.

    Args:
        out: Output directory. It must be new, empty, or from a demo with the same settings.
        samples: Number of training samples to render.
        test_samples: Number of test samples, rendered from another seed.
        size: Image side in pixels.
        overrides: Training settings that replace those of the ``quick`` preset.
        device: ``auto``, ``cpu``, ``mps`` or ``cuda``.
        backbone: Local backbone weights, instead of a download from the model hub.
    """
    out = Path(out)
    report_path = out / "report.html"
    start_time = time.monotonic()
    get_preset("quick", overrides)  # Rejects invalid overrides before anything is written.
    settings = {"samples": samples, "test_samples": test_samples, "size": size}
    _initialize_directory(out, settings | {"overrides": dict(overrides or {})})
    if report_path.exists():
        logger.info("The demo in %s has already finished.", out)
        return report_path

    def log_step(step: int, description: str) -> None:
        minutes, seconds = divmod(round(time.monotonic() - start_time), 60)
        logger.info("[%d/%d, %d:%02d] %s", step, _STEP_COUNT, minutes, seconds, description)

    log_step(1, f"Rendering {samples} training samples, and {test_samples} from another seed")
    synth.generate(out / "data", samples, seed=0, size=size)
    synth.generate(out / "test", test_samples, seed=1, size=size)

    log_step(2, "Training the 2D stage, then the 3D stage")
    train_pet(
        out / "data", out / "run", "quick", overrides=overrides, backbone=backbone, device=device
    )

    log_step(3, "Predicting on held-out renders")
    model = load_pose_model(out / "run", device, backbone)
    labels_path = out / "photos/annotations.json"
    predictions_path = out / "predictions/predictions.json"
    for path in (labels_path, predictions_path):
        # A killed run leaves its staging directory behind.
        shutil.rmtree(path.parent / STAGING_NAME, ignore_errors=True)
    if not labels_path.exists():
        export_dataset(
            out / "test",
            labels_path.parent,
            "coco",
            keypoints="animal-pose",
            limit=_PREDICTED_IMAGE_COUNT,
        )
    if not predictions_path.exists():
        predict(labels_path.parent, predictions_path.parent, model=model, boxes=labels_path)

    log_step(4, "Scoring")
    scores = evaluate(out / "test", model=model)
    (out / "scores.json").write_text(json.dumps(scores, indent=1) + "\n")

    log_step(5, "Writing the report")
    overlay_paths = sorted((predictions_path.parent / "overlays").iterdir())
    write_report(report_path, ShardDataset(out / "data"), overlay_paths, scores)
    return report_path


def _initialize_directory(directory: Path, settings: dict[str, Any]) -> None:
    """Record ``settings`` in a new ``directory``, or verify that an existing one has the same."""
    marker_path = directory / MARKER
    serialized = json.dumps({"pettrack_demo": settings})
    if not marker_path.exists():
        require_empty_directory(directory)
        directory.mkdir(parents=True, exist_ok=True)
        marker_path.write_text(serialized + "\n")
    elif read_json(marker_path) != json.loads(serialized):
        raise PetTrackError(
            f"{directory} holds a demo with other settings (see {marker_path}); "
            "give --out a new directory"
        )
