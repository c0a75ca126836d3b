"""Select the samples of a dataset that a model was not trained on."""

import numpy as np

from pettrack_train.io.atomic import compute_digest
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.models.provenance import list_training_datasets
from pettrack_train.pose.protocol import PoseModel


def _find_training_samples(model: PoseModel, dataset: ShardDataset) -> np.ndarray:
    """Return the indices of the samples of ``dataset`` that any stage of ``model`` trained on.

    A dataset that was extended after training starts with the shards that the model recorded.
    """
    trained_count = 0
    description = getattr(model, "description", None)
    for record in list_training_datasets(description) if description else ():
        shards = zip(dataset.index.shards, dataset.index.shard_starts, strict=True)
        hashes = [shard.sha256 for shard, start in shards if start < record["samples"]]
        if compute_digest(hashes) == record["dataset"]:
            trained_count = max(trained_count, record["samples"])
    indices = dataset.split("train")
    return indices[indices < trained_count]


def select_samples(
    model: PoseModel, dataset: ShardDataset, split: str | None, limit: int | None
) -> tuple[np.ndarray, str, list[str]]:
    """Return at most ``limit`` sample indices, the name of the split, and notes for the user.

    With ``split=None``, the training samples of ``model`` are excluded.
    """
    training_indices = _find_training_samples(model, dataset)
    indices = dataset.split(split or "all")
    if split is None and len(training_indices):
        note = (
            f"{len(training_indices):,} samples that the model trained on are excluded; "
            "--split all includes them."
        )
        return np.setdiff1d(indices, training_indices)[:limit], "held-out", [note]
    overlap_count = int(np.isin(indices[:limit], training_indices).sum())
    notes = [f"The model trained on {overlap_count:,} of these samples."] if overlap_count else []
    return indices[:limit], split or "all", notes
