"""Refuses pandas' labels where taking the values by position would give them another meaning.

A table has row numbers, keys or a grid, and no other labels. Each check here raises ValueError.
"""

import numpy as np

from ._dtypes import Array
from ._grid import Grid, Log, Positions, Range
from ._values import Labels, Values, are_equal

_ROUNDING = 1e-3  # The share of the least step by which a label may miss its place on an axis.


def keys_in(table: Values) -> Array | None:
    """Its index, if that holds integers other than the row numbers."""
    labels = table.labels.get(0)
    if not labels or labels.differ or labels.values.ndim != 1 or _are_numbered(labels):
        return None
    index = labels.values
    if index.dtype == object and all(type(each) is int for each in index):
        index = np.array(index.tolist())
    return index if index.dtype.kind in "iu" else None


def check_table(table: Values, grid: Grid) -> None:
    """Labels must be the row numbers or the grid's positions. Headings that are words may go."""
    for number, labels in table.labels.items():
        if grid.per_channel:  # Every axis of such a grid runs along the rows.
            axes, names = (() if number else grid.axes), grid.names
        else:
            axes, names = grid.axes[number : number + 1], grid.names[number : number + 1]
        is_an_axis = bool(labels.name) and labels.name in grid.names
        if is_an_axis and labels.name not in names:
            raise ValueError(
                f"{labels.name!r} is axis {number} of the table, but the grid has the axes "
                f"{grid.names}; transpose the table, or put the axes in its order"
            )
        if _are_numbered(labels) and not is_an_axis:
            continue
        if number == 0 and not axes:
            raise ValueError(
                f"the index {_show(labels)} is not the row numbers, and would be lost; if it holds "
                "them, use `sort_index` or `reindex`; to number the rows as they stand, "
                "`reset_index(drop=True)`; to interpolate along it, pass it in `grid`; "
                "only integers can be keys"
            )
        places = _as_numbers(labels.values)
        if number > 0 and places is None:
            continue
        if not all(places is not None and _lie_on(places, axis) for axis in axes):
            raise ValueError(
                f"the labels {_show(labels)} are not axis {number} of the grid; "
                "pass them as that axis, or drop them with `to_numpy`"
            )


def check_rows(rows: Labels, indices: Values, what: str, are_whole_rows: bool = True) -> None:
    """Rows must have their indices or keys as their labels, or the same labels as those have."""
    own = indices.labels.get(0)
    if _are_numbered(rows) and (own is None or _are_numbered(own)):
        return
    matches = [indices.array] if own is None else [indices.array, own.values]
    if not (are_whole_rows and any(are_equal(rows.values, each) for each in matches)):
        raise ValueError(
            f"the rows have the index {_show(rows)}, which does not match the {what}; "
            "to take the rows by position, use `to_numpy`, or `to_records(index=False)` for structs"
        )


def check_default(row: Values, table: Values) -> None:
    """A labelled row must have the table's headings, in their order."""
    own, headings = row.labels.get(0), table.labels.get(1)
    if own and headings and not are_equal(own.values, headings.values):
        raise ValueError(
            f"it has the labels {_show(own)}, and the table the columns {_show(headings)}; "
            "align it with `reindex`, or take it by position with `to_numpy`"
        )


def check_weights(weights: Values, indices: Values) -> None:
    """Weights must have the labels of their indices, or headings that are all their own."""
    for axis in weights.labels.keys() & indices.labels.keys():
        one, other = weights.labels[axis].values, indices.labels[axis].values
        if not are_equal(one, other) and (axis == 0 or set(one.flat) & set(other.flat)):
            raise ValueError(
                "indices and weights have different labels; align them with `reindex`, "
                "or pair them by position with `to_numpy`"
            )


def _are_numbered(labels: Labels) -> bool:
    return are_equal(labels.values, np.arange(len(labels.values)))


def _as_numbers(labels: Array) -> Array | None:
    """Also from strings, which is what the headings of a file are."""
    try:
        return labels.astype(float) if labels.ndim == 1 and labels.dtype.kind not in "mM" else None
    except (TypeError, ValueError):
        return None


def _lie_on(labels: Array, axis: Positions) -> bool:
    given = axis.positions if isinstance(axis, Log) else axis
    places = np.array([given.first, given.last] if isinstance(given, Range) else given, float)
    with np.errstate(all="ignore"):  # What has no logarithm becomes NaN, and so matches nothing.
        if isinstance(axis, Log):
            labels, places = np.log(labels), np.log(places)
        if isinstance(given, Range):
            places = np.linspace(places[0], places[1], len(labels))
        slack = abs(np.diff(places)).min(initial=np.inf) * _ROUNDING
        return len(labels) == len(places) and bool((abs(labels - places) <= slack).all())


def _show(labels: Labels) -> str:
    first = ", ".join(map(repr, labels.values[:3].tolist()))
    return f"[{first}{', ...' * (len(labels.values) > 3)}]"
