"""The skeleton prior, which learns depth from labels alone, and its corrector."""

import numpy as np
import pytest
import torch

from pettrack_train.data.mixture import DatasetMixture
from pettrack_train.networks.pose.corrector import Corrector
from pettrack_train.networks.pose.skeleton_prior import SkeletonPrior
from pettrack_train.training.pose.skeleton_prior import train_skeleton_prior


def test_prior_learns_depth_and_is_invariant_to_translation_and_scale(tiny_dataset, label_cache):
    arrays = label_cache.arrays
    torch.manual_seed(0)
    prior = SkeletonPrior(arrays["keypoints_2d"].shape[1])
    train_skeleton_prior(prior, DatasetMixture([tiny_dataset]), steps=200, seed=0)

    points, state = torch.tensor(arrays["keypoints_2d"]) / 96, torch.tensor(arrays["visibility"])
    probabilities = torch.ones(state.shape), (state > 0).float(), (state == 2).float()
    lifted = prior(points, *probabilities).numpy()
    depth = arrays["keypoints_3d"][..., 2] - arrays["keypoints_3d"][:, :1, 2]
    depth = depth / arrays["withers_height"][:, None]
    assert np.abs(lifted[..., 2] - depth).mean() < 0.6 * np.abs(depth).mean()
    assert prior(0.5 * points + 0.3, *probabilities).numpy() == pytest.approx(lifted, abs=1e-3)


@torch.no_grad()
def test_bone_correction_moves_all_descendants(label_cache):
    skeleton = label_cache.skeleton
    pose = torch.tensor(label_cache.arrays["keypoints_3d"][:1])
    pose, corrector = pose - pose[:, :1], Corrector(1, skeleton)
    tokens = torch.zeros(1, 1 + pose.shape[1], 1)
    tokens[0, 1 + skeleton.keypoint_names.index("left_elbow")] = 1
    torch.testing.assert_close(corrector(pose, tokens), pose)
    corrector.local.weight[2] = 1
    offsets, leg = (corrector(pose, tokens) - pose)[0], skeleton.get_subtree("left_elbow")
    assert offsets.any(dim=1).nonzero().flatten().tolist() == sorted(leg)
    assert offsets[leg].numpy() == pytest.approx(np.tile([0, 0, 0.1], (len(leg), 1)), abs=1e-5)
