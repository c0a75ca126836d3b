"""Encode keypoints as heatmaps and part affinity fields, and decode heatmap peaks.

Positions are normalized: (0, 0) is the top left corner of the crop, and (1, 1) the bottom right.
B is the batch size, P the keypoint count, E the bone count and G the side length of a grid.
"""

import torch
from torch import Tensor
from torch.nn import functional

PEAK_RADIUS = 1 / 16  # half-width of the window around a peak, in normalized coordinates


def compute_cell_centers(grid_size: int, like: Tensor) -> Tensor:
    """Return the (G,) cell centers along one axis, on the device of ``like``."""
    return (torch.arange(grid_size, device=like.device, dtype=torch.float32) + 0.5) / grid_size


def compute_grid_centers(grid_size: int, like: Tensor) -> Tensor:
    """Return the (G * G, 2) cell centers in row-major order, on the device of ``like``."""
    centers = compute_cell_centers(grid_size, like)
    return torch.stack(torch.meshgrid(centers, centers, indexing="xy"), dim=-1).flatten(0, 1)


def render_confidence_maps(points: Tensor, grid_size: int, sigma: float) -> Tensor:
    """Return (..., G, G) Gaussians of height 1 and std ``sigma`` at ``points`` (..., 2)."""
    x_profile, y_profile = _compute_log_gaussians(points, grid_size, sigma).exp().unbind(-2)
    return y_profile[..., None] * x_profile[..., None, :]


def compute_heatmap_cross_entropy(log_heatmaps: Tensor, points: Tensor, sigma: float) -> Tensor:
    """Return the (B, P) cross-entropy of ``log_heatmaps`` (B, P, G, G) against Gaussian targets.

    The targets have std ``sigma`` around ``points`` (B, P, 2), and are applied separably.
    """
    log_profiles = _compute_log_gaussians(points, log_heatmaps.shape[-1], sigma)
    x_profile, y_profile = log_profiles.softmax(-1).unbind(-2)
    return -((log_heatmaps * x_profile[..., None, :]).sum(dim=-1) * y_profile).sum(dim=-1)


def render_affinity_fields(points: Tensor, edges: Tensor, grid_size: int) -> Tensor:
    """Return (B, E, 2, G, G) part affinity fields (Cao et al., 2017).

    A field is the unit direction of a bone within one cell of that bone, and zero elsewhere.
    ``edges`` (E, 2) holds the parent and child indices into ``points`` (B, P, 2).
    """
    start = points[:, edges[:, 0], :, None]
    bone = points[:, edges[:, 1], :, None] - start
    length = bone.norm(dim=2, keepdim=True)
    direction = bone / length.clamp(min=1e-6)
    offset = compute_grid_centers(grid_size, points).T - start
    projection = (offset * direction).sum(dim=2, keepdim=True).clamp(min=0).minimum(length)
    squared_distance = (offset - projection * direction).square().sum(dim=2, keepdim=True)
    return (direction * (squared_distance <= grid_size**-2)).unflatten(-1, (grid_size, grid_size))


def decode_two_peaks(heatmaps: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (B, P, 2, 2) positions and (B, P, 2) probabilities of the two strongest peaks."""
    first, first_probability = decode_peaks(heatmaps)
    centers = compute_cell_centers(heatmaps.shape[-1], heatmaps)
    # The suppression window is wider than the peak's, so that its tail is no second peak.
    x_mask, y_mask = ((centers - first[..., None]).abs() < 1.3 * PEAK_RADIUS).float().unbind(-2)
    second, second_probability = decode_peaks(
        heatmaps * (1 - y_mask[..., None] * x_mask[..., None, :])
    )
    return (
        torch.stack([first, second], dim=2),
        torch.stack([first_probability, second_probability], dim=2),
    )


def decode_peaks(heatmaps: Tensor) -> tuple[Tensor, Tensor]:
    """Locate the strongest peak of ``heatmaps`` (B, P, G, G) by two mean-shift iterations.

    Returns:
        The (B, P, 2) sub-cell positions, and the (B, P) probability inside each peak's window.
    """
    grid_size = heatmaps.shape[-1]
    centers = compute_cell_centers(grid_size, heatmaps)
    argmax = functional.avg_pool2d(heatmaps, 3, 1, 1).flatten(2).argmax(dim=-1)
    points = centers[torch.stack([argmax % grid_size, argmax // grid_size], dim=-1)]
    radius_cells = max(PEAK_RADIUS * grid_size, 2.0)
    for _ in range(2):
        window = (radius_cells + 0.5 - grid_size * (centers - points[..., None]).abs()).clamp(0, 1)
        x_window, y_window = window.unbind(-2)
        x_marginal = (heatmaps * y_window[..., None]).sum(dim=-2) * x_window
        y_marginal = (heatmaps * x_window[..., None, :]).sum(dim=-1) * y_window
        probability = y_marginal.sum(dim=-1, keepdim=True)
        moments = (torch.stack([x_marginal, y_marginal], dim=-2) * centers).sum(dim=-1)
        points = (moments + 1e-9 * points) / (probability + 1e-9)
    return points, probability.squeeze(-1).clamp(max=1)


def _compute_log_gaussians(points: Tensor, grid_size: int, sigma: float) -> Tensor:
    """Return the (..., 2, G) unnormalized log-densities along x and y around ``points``."""
    return -0.5 * ((compute_cell_centers(grid_size, points) - points[..., None]) / sigma).square()
