"""Reads an interp's points from the forms in which they may be given."""

from typing import Any, NamedTuple

import numpy as np

from ._dtypes import Array
from ._errors import InvalidArgumentError
from ._lookups import Interp
from ._readers import read
from ._tensors import on_device, reading
from ._values import Frame, Values, are_equal, stack


class Points(NamedTuple):
    array: Array
    coordinates: int = 0
    """For a tuple of several arrays, how many. The grid must then have as many axes."""


def to_points(interp: Interp) -> Points:
    if type(interp.points) is np.ndarray:
        array, coordinates, is_typed = interp.points, 0, True
    elif shadow := on_device(interp.points):
        return Points(shadow.array)
    else:
        with reading("points"):
            given = _read_tuple(interp.points) if isinstance(interp.points, tuple) else None
            coordinates = len(given.columns) if isinstance(given, Frame) else 0
            given = given or read(interp.points)
            values = _side_by_side(given) if isinstance(given, Frame) else given
            array, is_typed = values.whole(), values.is_typed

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
    return Frame(range(len(parts)), columns)


def _side_by_side(frame: Frame) -> Values:
    """Makes the columns the last axis."""
    values = stack(frame.columns, axis=-1)
    if len({column.array.dtype for column in frame.columns}) == 1:
        return values
    # The dtype of integers gives their scale, so a mix of dtypes has none.
    is_short = values.array.dtype.kind == "u" and values.array.itemsize <= 2
    array = values.array.astype(np.int64) if is_short else values.array
    return values._replace(array=array, is_typed=False)
