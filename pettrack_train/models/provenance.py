"""Fingerprints of the datasets that a model was trained on."""

from typing import Any

from pettrack_train.io.atomic import compute_digest
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.models.description import ModelDescription


def describe_dataset(dataset: ShardDataset) -> dict[str, Any]:
    """Return the sample count and the fingerprint of ``dataset``, as stored in ``model.json``."""
    shard_hashes = [shard.sha256 for shard in dataset.index.shards]
    return {"samples": len(dataset), "dataset": compute_digest(shard_hashes)}


def list_training_datasets(model: ModelDescription) -> list[dict[str, Any]]:
    """Return the :func:`describe_dataset` record of each distinct dataset in ``model.sources``."""
    sample_counts = {
        record["dataset"]: record["samples"]
        for source in model.sources.values()
        for record in (source, *(source.get("more_data") or ()))
        if "dataset" in record
    }
    return [{"samples": count, "dataset": digest} for digest, count in sample_counts.items()]
