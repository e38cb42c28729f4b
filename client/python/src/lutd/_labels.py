"""Refuses pandas' labels where a table's positions would stand for something else.

A table has row numbers and a grid, and no labels. Each function here raises ValueError.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from ._dtypes import Array
from ._grid import Grid, Log, Positions, Range
from ._values import Values, are_equal

_RANGE_ROUNDING = 1e-3  # The share of a step by which a label may miss its place on a Range.


def check_table_labels(labels: Array | None, grid: Grid) -> None:
    if labels is None or _are_numbered(labels):
        return
    if not grid.axes:
        raise ValueError(
            f"the index {_show(labels)} is not the row numbers, and would be lost; if it holds "
            "them, use `sort_index` or `reindex`; to number the rows as they stand, "
            "`reset_index(drop=True)`; to interpolate along it, pass it in `grid`"
        )
    if not all(_lie_on(labels, axis) for axis in grid.axes[: None if grid.per_channel else 1]):
        raise ValueError(
            f"the index {_show(labels)} is not the grid's first axis; "
            "pass it as that axis, or drop it with `to_numpy`"
        )


def check_columns(names: Sequence[Hashable], grid: Grid) -> None:
    """Headings that are numbers must be the grid's second axis, if it has one."""
    if len(grid.axes) < 2 or grid.per_channel:
        return
    try:
        labels = np.array(names, np.float64)  # Those that were read from a file are strings.
    except (TypeError, ValueError):
        return
    if labels.ndim == 1 and not (_are_numbered(labels) or _lie_on(labels, grid.axes[1])):
        raise ValueError(
            f"the columns {_show(labels)} are not the grid's second axis; "
            "pass them as that axis, or drop them with `to_numpy`"
        )


def check_patch_labels(labels: Array, indices: Values, are_whole_rows: bool) -> None:
    """Rows must have the indices as their labels, or the same labels as the indices have."""
    if _are_numbered(labels) and (indices.labels is None or _are_numbered(indices.labels)):
        return
    matches = [each for each in (indices.array, indices.labels) if each is not None]
    if not (are_whole_rows and any(are_equal(labels, each) for each in matches)):
        raise ValueError(
            f"the rows have the index {_show(labels)}, which does not match the indices; "
            "to take the rows by position, use `to_numpy`, or `to_records(index=False)` for structs"
        )


def _are_numbered(labels: Array) -> bool:
    return are_equal(labels, np.arange(len(labels)))


def _lie_on(labels: Array, axis: Positions) -> bool:
    is_log, axis = (True, axis.positions) if isinstance(axis, Log) else (False, axis)
    if not isinstance(axis, Range):
        return are_equal(labels, np.array(axis))
    if labels.dtype.kind not in "iuf" or labels.ndim != 1:
        return False
    if is_log:
        if min(axis.first, axis.last, labels.min(initial=1)) <= 0:
            return False
        labels, axis = np.log(labels), Range(np.log(axis.first), np.log(axis.last))
    places = np.linspace(axis.first, axis.last, len(labels))
    step = abs(axis.last - axis.first) / max(len(labels) - 1, 1)
    return bool((abs(labels - places) <= step * _RANGE_ROUNDING).all())


def _show(labels: Array) -> str:
    return f"[{', '.join(map(repr, labels[:3].tolist()))}{', ...' * (len(labels) > 3)}]"
