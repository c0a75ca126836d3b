"""Perlin's improved gradient noise (2002), vectorized.

The ``noise`` package has no Linux wheel and evaluates one point per call. A test checks that this
implementation returns the same values.
"""

import numpy as np

NOISE_STD = 0.27  # approximate standard deviation of the output
# The directions to the midpoints of a cube's 12 edges, padded to 16, as (3, 16).
_GRADIENTS = np.array(
    [
        [1, -1, 1, -1, 1, -1, 1, -1, 0, 0, 0, 0, 1, -1, 0, 0],
        [1, 1, -1, -1, 0, 0, 0, 0, 1, -1, 1, -1, 0, 0, -1, 1],
        [0, 0, 0, 0, 1, 1, -1, -1, 1, 1, -1, -1, -1, -1, 1, 1],
    ],
    np.float32,
)


def compute_perlin_noise(points: np.ndarray, permutation: np.ndarray) -> np.ndarray:
    """Return the noise (N,) at ``points`` (N, 3). It is 0 at integer coordinates.

    ``permutation`` is a permutation of 0 to 255, which hashes the lattice points.
    """
    table = np.tile(permutation, 3).astype(np.int32)
    gradients = _GRADIENTS[:, table & 15]
    floor = np.floor(points.T)
    cell = np.ascontiguousarray(floor, np.int32) & 255
    fraction = np.ascontiguousarray(points.T - floor, np.float32)
    fade = fraction * fraction * fraction * (fraction * (fraction * 6 - 15) + 10)
    total = np.zeros(len(points), np.float32)
    for i, j, k in np.ndindex(2, 2, 2):
        corner_hash = table.take(table.take(cell[0] + i) + cell[1] + j) + cell[2] + k
        value, weight = np.zeros_like(total), np.ones_like(total)
        for axis, step in enumerate((i, j, k)):
            value += gradients[axis].take(corner_hash) * (fraction[axis] - step)
            weight *= fade[axis] if step else 1 - fade[axis]
        total += weight * value
    return total
