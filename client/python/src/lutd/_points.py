"""Reads an interp's points from the forms in which they may be given."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._dtypes import Array
from ._errors import InvalidArgumentError
from ._grid import MAX_AXES, name_of
from ._lookups import Interp
from ._readers import field_names, read, read_columns
from ._tensors import on_device, reading
from ._values import Frame, Values, shared_labels, stack


class Points(NamedTuple):
    array: Array
    coordinates: Sequence[str] = ()
    """The names along the last axis. Empty ones make the daemon check only how many there are."""


def to_points(interp: Interp) -> Points:
    given = interp.points
    if type(given) is np.ndarray:
        return Points(given)
    if shadow := on_device(given):
        return Points(shadow.array)
    with reading("points"):
        values, names = _read_tuple(given) if isinstance(given, tuple) else _read(given)
        array = values.whole()
    if interp.scale_points and array.dtype.kind == "i" and not values.is_typed:
        raise InvalidArgumentError("scale_points needs an array, whose dtype gives the scale")
    # More names than any grid has axes can only be meant for a curve, which needs none.
    return Points(array, names if len(names) <= MAX_AXES else ())


def _read(given: Any) -> tuple[Values, Sequence[str]]:
    """The points, and the headings along their last axis."""
    found = read_columns(given)
    if isinstance(found, Frame):
        values, headings = _side_by_side(found.columns), found.labels[1].values
    elif labels := found.labels.get(found.array.ndim - 1):  # Such as a row of a DataFrame.
        values, headings = found, labels.values
    else:
        return found, field_names(given)
    # An empty name has a meaning of its own; see `_read_tuple`.
    return values, [str(each) or "?" for each in headings[: MAX_AXES + 1]]


def _read_tuple(items: tuple[Any, ...]) -> tuple[Values, Sequence[str]]:
    """As in SciPy, a tuple has an array for each coordinate."""
    if items and all(isinstance(item, tuple) for item in items):
        raise ValueError(
            "a tuple of tuples could hold points, or the coordinates along each axis; "
            "pass a list of points, or a tuple of lists of coordinates"
        )
    if len(items) == 1 and (only := _read(items[0]))[0].array.ndim:
        return only
    parts = [read(item) for item in items]
    if all(part.array.ndim == 0 for part in parts):
        return _read(items)
    if len(parts) > MAX_AXES:
        raise ValueError(f"a tuple has an array for each axis, at most {MAX_AXES}; pass a list")
    arrays = np.broadcast_arrays(*(part.whole() for part in parts))
    values = _side_by_side([part._replace(array=a) for part, a in zip(parts, arrays, strict=True)])
    if indexes := [part.labels[0] for part in parts if 0 in part.labels]:
        values = values._replace(labels={0: shared_labels(indexes)})
    # With one name empty, the daemon never reorders the coordinates. It refuses them if the other
    # names show them to be out of order, or if the grid has only one axis.
    names = field_names(items) or [name_of(item) for item in items]
    return values, [*names[:-1], ""]


def _side_by_side(columns: Sequence[Values]) -> Values:
    """Makes the columns the last axis."""
    values = stack(columns, axis=-1)
    if len({column.array.dtype for column in columns}) == 1:
        return values
    # uint8 and uint16 may be scaled as pixels, which a mix of dtypes must not be.
    is_short = values.array.dtype.kind == "u" and values.array.itemsize <= 2
    array = values.array.astype(np.int64) if is_short else values.array
    return values._replace(array=array, is_typed=False)
