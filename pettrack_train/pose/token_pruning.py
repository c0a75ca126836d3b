"""Token pruning: run the backbone on the animal's patches and on a few background patches."""

import numpy as np

FOREGROUND_RADIUS = 0.13  # distance from the expected skeleton, as a fraction of the crop's side
# The crop is divided into this many rows and columns. One patch represents each cell's background.
_REGION_GRID_SIZE = 3


def find_foreground_patches(
    points: np.ndarray | None, edges: np.ndarray, grid_size: int
) -> np.ndarray:
    """Return a (``grid_size``, ``grid_size``) mask of the patches near keypoints or bone centers.

    ``edges`` (E, 2) indexes the normalized ``points`` (P, 2). Without finite points, all patches
    are foreground.
    """
    if points is None or not np.isfinite(points).all():
        return np.ones((grid_size, grid_size), bool)
    points = np.vstack([points, points[edges].mean(axis=1)])
    x_squared, y_squared = np.square((np.arange(grid_size) + 0.5) / grid_size - points.T[..., None])
    return np.asarray((y_squared[:, :, None] + x_squared[:, None] < FOREGROUND_RADIUS**2).any(0))


def select_patches(foreground: np.ndarray, is_flipped: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the token pruning inputs of ``PoseGraph``, for the patch mask ``foreground``.

    Returns:
        The (K,) indices of the patches to process, and for each of the N patches the position in
        that list of its representative. ``is_flipped`` flips the mask horizontally first.
    """
    background = np.flatnonzero(~(foreground[:, ::-1] if is_flipped else foreground))
    cells = np.array(np.divmod(background, len(foreground)))
    region_positions = (cells + 0.5) * _REGION_GRID_SIZE / len(foreground)
    # The background patch nearest to a region's center represents that region.
    order = np.square(region_positions % 1 - 0.5).sum(axis=0).argsort(kind="stable")
    background = background[order]
    row, column = region_positions[:, order].astype(int)
    _, first_indices, regions = np.unique(
        row * _REGION_GRID_SIZE + column, return_index=True, return_inverse=True
    )
    representatives = np.arange(foreground.size)
    representatives[background] = background[first_indices[regions]]
    return np.unique(representatives, return_inverse=True)
