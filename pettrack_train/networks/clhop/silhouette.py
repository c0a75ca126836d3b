"""A differentiable silhouette renderer in pure torch.

The front-facing triangles of a closed mesh cover each silhouette pixel at least once. Their shared
edges cancel, so coverage is the winding number of the contour edges alone. It is accumulated along
each row from signed areas, as in a font rasterizer, and so varies smoothly with the vertices.
"""

import torch
from torch import Tensor, nn


class SilhouetteRenderer(nn.Module):
    """Renders meshes with the triangles ``faces`` (F, 3)."""

    def __init__(self, faces: Tensor) -> None:
        super().__init__()
        half_edges = torch.stack([faces, faces.roll(-1, dims=1)], dim=-1).flatten(0, 1)
        edges, edge_indices = half_edges.sort(dim=1).values.unique(dim=0, return_inverse=True)
        self.faces = nn.Buffer(faces, persistent=False)
        self.edges = nn.Buffer(edges, persistent=False)
        # For each half-edge: its undirected edge, and whether it has that edge's direction.
        self.edge_indices = nn.Buffer(edge_indices, persistent=False)
        self.signs = nn.Buffer(
            (half_edges[:, 1] - half_edges[:, 0]).sign().float(), persistent=False
        )

    @torch.no_grad()
    def _find_contour_edges(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the batch index, edge index and signed multiplicity of each contour edge."""
        x, y = (axis.T.contiguous()[self.faces] for axis in pixels.unbind(-1))
        area = (x[:, 1] - x[:, 0]) * (y[:, 2] - y[:, 0]) - (x[:, 2] - x[:, 0]) * (y[:, 1] - y[:, 0])
        front_signs = (area < 0).repeat_interleave(3, dim=0) * self.signs[:, None]
        windings = front_signs.new_zeros(len(self.edges), len(pixels))
        windings.index_add_(0, self.edge_indices, front_signs)
        edge_index, batch_index = windings.nonzero().unbind(1)
        return batch_index, edge_index, windings[edge_index, batch_index]

    def forward(self, pixels: Tensor, size: int) -> Tensor:
        """Return (B, size, size) coverage for ``pixels`` (B, V, 2), with centers on integers."""
        batch_index, edge_index, winding = self._find_contour_edges(pixels)
        start, end = (pixels[batch_index[:, None], self.edges[edge_index]] + 0.5).unbind(1)
        # Split each edge into one span per image row that it crosses.
        endpoint_rows = torch.stack([start[:, 1], end[:, 1]]).detach().floor().clamp(0, size - 1)
        first_row, last_row = endpoint_rows.aminmax(dim=0)
        span_counts = (last_row - first_row + 1).nan_to_num(1).long()
        span_edge = torch.repeat_interleave(span_counts)
        row = (
            first_row[span_edge].nan_to_num()
            + torch.arange(len(span_edge), device=span_edge.device)
            - (span_counts.cumsum(0) - span_counts)[span_edge]
        )
        (x0, y0), (x1, y1) = start[span_edge].unbind(1), end[span_edge].unbind(1)
        top, bottom = y0.clamp(row, row + 1), y1.clamp(row, row + 1)
        dy = torch.where((y1 - y0).abs() < 1e-6, 1.0, y1 - y0)
        midpoint_fraction = (((top + bottom) / 2 - y0) / dy).clamp(0, 1)
        x = (x0 + (x1 - x0) * midpoint_fraction).nan_to_num().clamp(0, size)
        # Each span adds its signed height to two adjacent columns of the accumulation buffer.
        column, height = x.detach().floor(), (bottom - top) * winding[span_edge]
        flat_index = (batch_index[span_edge] * size + row.long()) * (size + 2) + column.long()
        deltas = pixels.new_zeros(len(pixels) * size * (size + 2))
        deltas = deltas.index_add(0, flat_index, height * (column + 1 - x))
        deltas = deltas.index_add(0, flat_index + 1, height * (x - column))
        return deltas.view(len(pixels), size, size + 2).cumsum(dim=2)[..., :size].clamp(0, 1)
