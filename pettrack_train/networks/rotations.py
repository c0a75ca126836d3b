"""Differentiable rotation conversions. Quaternions are wxyz, and vectors are columns."""

import torch
from torch import Tensor
from torch.nn import functional


def sixd_to_matrix(sixd: Tensor) -> Tensor:
    """Convert the 6D representation (..., 6) of Zhou et al. (2019) to matrices (..., 3, 3)."""
    first = functional.normalize(sixd[..., :3], dim=-1)
    third = functional.normalize(torch.linalg.cross(first, sixd[..., 3:]), dim=-1)
    return torch.stack([first, torch.linalg.cross(third, first), third], dim=-1)


def rotvec_to_matrix(rotvec: Tensor) -> Tensor:
    """Convert rotation vectors (..., 3) to matrices (..., 3, 3), with a finite gradient at 0."""
    half_angle = (rotvec.square().sum(dim=-1, keepdim=True) + 1e-12).sqrt() / 2
    return quaternion_to_matrix(
        torch.cat([half_angle.cos(), rotvec * half_angle.sin() / (2 * half_angle)], dim=-1)
    )


def quaternion_to_matrix(quaternion: Tensor) -> Tensor:
    """Convert unit quaternions (..., 4) to matrices (..., 3, 3)."""
    w, x, y, z = quaternion.unbind(-1)
    entries = (
        *(1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        *(2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        *(2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    )
    return torch.stack(entries, dim=-1).unflatten(-1, (3, 3))


def matrix_to_quaternion(matrix: Tensor) -> Tensor:
    """Convert matrices (..., 3, 3) to unit quaternions (..., 4), w >= 0, by Shepperd's method."""
    xx, xy, xz, yx, yy, yz, zx, zy, zz = matrix.flatten(-2).unbind(-1)
    entries = (
        *(1 + xx + yy + zz, zy - yz, xz - zx, yx - xy),
        *(zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx),
        *(xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy),
        *(yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz),
    )
    # Each row is a multiple of the quaternion; the largest diagonal is the best conditioned.
    rows = torch.stack(entries, dim=-1).unflatten(-1, (4, 4))
    best = rows.diagonal(dim1=-2, dim2=-1).argmax(dim=-1)
    row = torch.take_along_dim(rows, best[..., None, None], dim=-2).squeeze(-2)
    return functional.normalize(torch.where(row[..., :1] < 0, -row, row), dim=-1)


def compute_quaternion_angle(first: Tensor, second: Tensor) -> Tensor:
    """Return the geodesic angle in radians between unit quaternions (..., 4)."""
    # The gradient of acos is infinite at 1.
    return 2 * (first * second).sum(dim=-1).abs().clamp(max=1 - 1e-6).acos()
