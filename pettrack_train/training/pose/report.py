"""Compare a trained pose model with its starting model and with the mean pose."""

from collections.abc import Mapping, Sequence

import torch

from pettrack_train.models.description import ModelDescription
from pettrack_train.networks.blocks import Batch
from pettrack_train.networks.pose_network import PoseNetwork
from pettrack_train.training.pose.validation import compute_3d_error_sums, compute_metric_sums

_METRIC_TITLES = {
    "pck": "PCK@0.1",
    "pck_fine": "PCK@0.05",
    "mpjpe": "3D error",
    "real_pck": "Real PCK@0.1",
}
_COLUMN_WIDTH = 15


@torch.no_grad()
def score_network(
    network: PoseNetwork, batches: Sequence[Batch], device: torch.device
) -> dict[str, float]:
    """Return the validation metrics of ``network``, which is moved to ``device``."""
    network.to(device).eval()
    sums = []
    for cpu_batch in batches:
        batch = {name: tensor.to(device) for name, tensor in cpu_batch.items()}
        heatmaps = network.predict_heatmaps(network.encode_images(batch["image"]), batch["box"])
        sums.append(compute_metric_sums(heatmaps, network.lift_to_3d(heatmaps), batch))
    return {name: _compute_mean([row[name] for row in sums]) for name in sums[0]}


def score_mean_pose(model: ModelDescription, batches: Sequence[Batch]) -> dict[str, float]:
    """Return the 3D error of the mean training pose, given each animal's true root rotation."""
    mean_pose = torch.tensor(model.mean_pose, dtype=torch.float32)
    sums = [
        compute_3d_error_sums(mean_pose @ batch["rotations"][:, 0].mT, batch) for batch in batches
    ]
    return {"mpjpe": _compute_mean(sums)}


def format_comparison(
    scores: Mapping[str, float], baselines: Mapping[str, Mapping[str, float]]
) -> str:
    """Tabulate ``scores`` beside ``baselines`` by name, and state where the model is worse."""
    metrics = [name for name in _METRIC_TITLES if name in scores]
    rows = [["", *(_METRIC_TITLES[name] for name in metrics)]]
    for title, values in {"this model": scores, **baselines}.items():
        cells = (f"{100 * values[name]:.1f}" if name in values else "-" for name in metrics)
        rows.append([title, *cells])
    lines = ["Validation scores, in percent (the 3D error is relative to the withers height):"]
    lines += ["".join(cell.rjust(_COLUMN_WIDTH) for cell in row) for row in rows]
    for title, values in baselines.items():
        worse_metrics = [
            _METRIC_TITLES[name]
            for name in metrics
            if name in values
            and (scores[name] > values[name] if name == "mpjpe" else scores[name] < values[name])
        ]
        if worse_metrics:
            lines.append(f"This model is worse than the {title} in: {', '.join(worse_metrics)}.")
    return "\n".join(lines)


def _compute_mean(sums_and_counts: list[torch.Tensor]) -> float:
    total, count = torch.stack(sums_and_counts).sum(dim=0).tolist()
    return float(total / max(count, 1))
