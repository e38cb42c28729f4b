"""Reads an interp's points from the forms in which they may be given."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._dtypes import Array
from ._errors import InvalidArgumentError
from ._grid import MAX_AXES
from ._lookups import Interp
from ._readers import read
from ._tensors import on_device, reading
from ._values import Frame, Values, are_equal, stack


class Points(NamedTuple):
    array: Array
    coordinates: Sequence[str] = ()
    """The names along the last axis. Empty ones make the daemon check only how many there are."""


def to_points(interp: Interp) -> Points:
    coordinates: Sequence[str] = ()
    if type(interp.points) is np.ndarray:
        array, is_typed = interp.points, True
    elif shadow := on_device(interp.points):
        return Points(shadow.array)
    else:
        with reading("points"):
            given = _read_tuple(interp.points) if isinstance(interp.points, tuple) else None
            given = given or read(interp.points)
            if isinstance(given, Frame):
                coordinates, given = _names_of(given), _side_by_side(given)
            array, is_typed = given.whole(), given.is_typed

    if interp.scale_points and array.dtype.kind == "i" and not is_typed:
        raise InvalidArgumentError("scale_points needs an array, whose dtype gives the scale")
    return Points(array, coordinates)


def _read_tuple(items: tuple[Any, ...]) -> Values | Frame | None:
    """As in SciPy, a tuple has an array for each coordinate. None if it has only numbers."""
    if items and all(isinstance(item, tuple) for item in items):
        raise ValueError(
            "a tuple of tuples could hold points, or the coordinates along each axis; "
            "pass a list of points, or a tuple of lists of coordinates"
        )
    parts = [read(item).as_matrix() for item in items]
    if all(part.array.ndim == 0 for part in parts):
        return None
    if len(parts) == 1:
        return parts[0]
    labels = [part.labels for part in parts if part.labels is not None]
    if not all(are_equal(each, labels[0]) for each in labels[1:]):
        raise ValueError("the Series have different indexes; align them with `pandas.concat`")
    arrays = np.broadcast_arrays(*(part.whole() for part in parts))
    columns = [part._replace(array=array) for part, array in zip(parts, arrays, strict=True)]
    if len(parts) > MAX_AXES:
        raise ValueError(f"a tuple has an array for each axis, at most {MAX_AXES}; pass a list")
    return Frame([""] * len(parts), columns)


def _names_of(frame: Frame) -> list[str]:
    """A frame that is wider than any grid can only be meant for a curve, which needs no names."""
    return list(map(str, frame.names)) if len(frame.names) <= MAX_AXES else []


def _side_by_side(frame: Frame) -> Values:
    """Makes the columns the last axis."""
    values = stack(frame.columns, axis=-1)
    if len({column.array.dtype for column in frame.columns}) == 1:
        return values
    # The dtype of integers gives their scale, so a mix of dtypes has none.
    is_short = values.array.dtype.kind == "u" and values.array.itemsize <= 2
    array = values.array.astype(np.int64) if is_short else values.array
    return values._replace(array=array, is_typed=False)
