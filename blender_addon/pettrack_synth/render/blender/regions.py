"""Cover a mask with a few boxes, so that Blender renders little of the empty background."""

import numpy as np

Box = tuple[int, int, int, int]  # left, top, right, bottom; the last two are exclusive


def _find_best_row_split(mask: np.ndarray) -> tuple[int, int]:
    """Return the minimum summed bounding box area above and below a row, and that row."""
    height, width = mask.shape
    if height == 1:
        return mask.size, 0
    is_occupied = mask.any(1)
    starts = np.where(is_occupied, mask.argmax(1), width)
    stops = np.where(is_occupied, width - mask[:, ::-1].argmax(1), 0)

    def accumulate_areas(order: slice) -> np.ndarray:
        widths = np.maximum.accumulate(stops[order]) - np.minimum.accumulate(starts[order])
        heights = np.maximum.accumulate(np.where(is_occupied[order], np.arange(height) + 1, 0))
        return (widths * heights)[order]

    totals = accumulate_areas(slice(None))[:-1] + accumulate_areas(slice(None, None, -1))[1:]
    return int(totals.min()), int(totals.argmin()) + 1


def find_covering_boxes(
    mask: np.ndarray, split_cost: float, origin: tuple[int, int] = (0, 0)
) -> list[Box]:
    """Return disjoint boxes that contain every nonzero pixel of ``mask``, by recursive splitting.

    A box is split if that saves more than ``split_cost`` pixels. ``origin`` is added to x and y.
    """
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    if not len(rows):
        return []
    mask = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] > 0
    left, top = origin[0] + int(columns[0]), origin[1] + int(rows[0])
    row_area, row = _find_best_row_split(mask)
    column_area, column = _find_best_row_split(mask.T)
    if mask.size - min(row_area, column_area) <= split_cost:
        return [(left, top, left + mask.shape[1], top + mask.shape[0])]
    if row_area <= column_area:
        halves = (mask[:row], (left, top)), (mask[row:], (left, top + row))
    else:
        halves = (mask[:, :column], (left, top)), (mask[:, column:], (left + column, top))
    return [box for half, start in halves for box in find_covering_boxes(half, split_cost, start)]
