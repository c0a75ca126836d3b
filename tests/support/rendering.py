"""Sample and render scenes in the test process, and measure the results."""

import numpy as np

from pettrack_synth.config.spec import load_spec
from pettrack_synth.pipeline import create_renderer, generate_sample
from pettrack_synth.sampling.stills import sample_still

NO_OCCLUDERS = {"occluders": {"share": 0}}


def generate_samples(indices, **config):
    """Return the samples at ``indices`` of the dataset with seed 0 and these config keys."""
    spec = load_spec(None, None, 0, config)
    renderer = create_renderer(spec, "cpu")
    return [generate_sample(spec, index, renderer) for index in indices]


def stack_images(samples):
    """Return the RGBA images (N, H, W, 4) of ``samples``."""
    return np.stack([sample.frame["image"] for sample in samples])


def compute_iou(mask_a, mask_b):
    """Return the intersection over union of two boolean masks."""
    return (mask_a & mask_b).sum() / (mask_a | mask_b).sum()


def sample_stills(count, seed=0, **config):
    """Return the first ``count`` still scenes for ``seed`` and these config keys."""
    spec = load_spec(seed=seed, overrides=config)
    return [sample_still(spec, index) for index in range(count)]


def compute_signed_volume(mesh):
    """Return the volume that ``mesh`` encloses, which is positive if its normals point outwards."""
    return np.linalg.det(mesh.vertices[mesh.faces].astype(float)).sum() / 6
