"""Check that the paper's network can learn, by overfitting a few views from random weights.

    python benchmarks/paper_overfit.py DATASET [--views 8] [--steps 1500] [--set width=32 ...]

The network, losses and optimizer are those of the `paper` preset. The run is short, so the learning
rate follows a warm-up and cosine decay. The exit status is 1 unless PCK@0.1 reaches 0.9 and the 3D
error falls below a third of its initial value.
"""

import argparse
import json
from pathlib import Path

import torch

from pettrack_train.data.label_cache import LabelCache
from pettrack_train.data.rendered_views import RenderedViewDataset
from pettrack_train.data.sampling import SampleOrder
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.models.presets import Preset, get_preset
from pettrack_train.networks.paper.network import PaperNetwork
from pettrack_train.runtime.torch_devices import select_device
from pettrack_train.training.pose.data_loading import collate_fixed_batches
from pettrack_train.training.pose.validation import compute_metric_sums
from pettrack_train.training.schedule import compute_learning_rate_factor


def overfit_views(
    dataset: Path, preset: Preset, view_count: int, steps: int, device: torch.device
) -> dict[str, dict[str, float]]:
    """Train each stage for ``steps`` on one batch; return its metrics ``before`` and ``after``."""
    label_cache = LabelCache(ShardDataset(dataset))
    views = RenderedViewDataset(
        label_cache,
        preset.augment,
        size=preset.size,
        padding=preset.padding,
        seed=0,
        background_bank=view_count,
    )
    order = SampleOrder([label_cache.dataset.split("train")], 0)
    (batch,) = collate_fixed_batches(views, order, view_count, view_count)
    torch.manual_seed(0)
    network = PaperNetwork(preset, label_cache.skeleton)
    network.lifter.set_label_statistics(batch)
    network, batch = network.to(device), {name: value.to(device) for name, value in batch.items()}
    images, boxes = batch["image"], batch["box"]

    @torch.no_grad()
    def compute_metrics() -> dict[str, float]:
        heatmaps = network.eval().predict_heatmaps(network.encode_images(images), boxes)
        sums = compute_metric_sums(heatmaps, network.lift_to_3d(heatmaps), batch)
        return {name: float(total / count) for name, (total, count) in sums.items()}

    before = compute_metrics()
    for stage, learning_rate in (("2d", preset.rate_2d), ("3d", preset.rate_3d)):
        network.set_trainable_stages(stage)
        weights = [weight for weight in network.parameters() if weight.requires_grad]
        optimizer = torch.optim.Adam(weights)
        for step in range(steps):
            factor = compute_learning_rate_factor("cosine", step, steps)
            optimizer.param_groups[0]["lr"] = learning_rate * factor
            with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
                if stage == "2d" or step == 0:
                    heatmaps = network.predict_heatmaps(network.encode_images(images), boxes)
                pose = network.lift_to_3d(heatmaps) if stage == "3d" else None
            if pose is None:
                losses = network.compute_losses_2d(heatmaps, batch)
            else:
                losses = network.compute_losses_3d(pose, batch)
            optimizer.zero_grad()
            sum(losses.values()).backward()
            optimizer.step()
            if step % max(1, steps // 5) == 0:
                terms = (f"{name} {loss.item():.3f}" for name, loss in losses.items())
                print(stage, step, *terms, flush=True)
    return {"before": before, "after": compute_metrics()}


def main() -> None:
    """Print the metrics, and exit with status 1 if the network did not overfit."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--views", type=int, default=8)
    parser.add_argument("--steps", type=int, default=1500, help="Steps per stage.")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    preset = get_preset("paper", dict(item.split("=", 1) for item in options.set))
    torch.backends.cudnn.benchmark = True
    device = select_device(options.device)
    result = overfit_views(options.dataset, preset, options.views, options.steps, device)
    print(json.dumps(result, indent=1))
    before, after = result["before"], result["after"]
    raise SystemExit(not (after["pck"] >= 0.9 and after["mpjpe"] < before["mpjpe"] / 3))


if __name__ == "__main__":
    main()
