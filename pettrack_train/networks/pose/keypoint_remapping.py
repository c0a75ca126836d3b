"""Transfer a trained network's weights to a skeleton with other surface keypoints."""

import numpy as np
import torch
from torch import Tensor

from pettrack_train.core.skeleton import Skeleton


def find_source_keypoints(old: Skeleton, new: Skeleton, mean_pose: np.ndarray) -> list[int]:
    """Return, for each keypoint of ``new``, the index in ``old`` that initializes it.

    That is the keypoint of the same name, or else the nearest keypoint that both skeletons have,
    measured in ``mean_pose`` (P, 3) of ``new``.
    """
    common_names = [name for name in new.keypoint_names if name in old.keypoint_names]
    common_points = mean_pose[[new.keypoint_names.index(name) for name in common_names]]
    nearest = np.linalg.norm(mean_pose[:, None] - common_points, axis=2).argmin(axis=1)
    return [
        old.keypoint_names.index(name if name in common_names else common_names[index])
        for name, index in zip(new.keypoint_names, nearest, strict=True)
    ]


def remap_keypoint_weights(
    state: dict[str, Tensor], old_count: int, sources: list[int]
) -> dict[str, Tensor]:
    """Return the ``state`` of a ``DinoNetwork`` with its per-keypoint rows taken from ``sources``.

    ``old_count`` is the keypoint count of ``state``. Keypoint 0 is the root, and bone ``i`` ends
    at keypoint ``i + 1``.
    """
    bone_sources = [max(source - 1, 0) for source in sources[1:]]

    def select_rows(weight: Tensor, group_count: int, indices: list[int]) -> Tensor:
        return weight.unflatten(0, (group_count, -1))[indices].flatten(0, 1)

    remapped = {
        "head.local_state": state["head.local_state"][sources],
        "lifter.identity": state["lifter.identity"][[0, *(source + 1 for source in sources)]],
    }
    for kind in ("weight", "bias"):
        heatmaps, affinity = f"head.maps.{kind}", f"head.affinity.{kind}"
        remapped[heatmaps] = select_rows(state[heatmaps], old_count, sources)
        remapped[affinity] = select_rows(state[affinity], old_count - 1, bone_sources)
        classifier = f"head.whole.2.{kind}"
        visibility, other_logits = state[classifier].tensor_split([3 * old_count])
        remapped[classifier] = torch.cat(
            [select_rows(visibility, old_count, sources), other_logits]
        )
    return state | remapped
