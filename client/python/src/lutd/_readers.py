"""Reads the arrays that people have: lists, and those of NumPy, PyTorch, pandas, Arrow and DLPack.

None of those libraries is imported for this, but pyarrow for an array that speaks only Arrow.
Nobody can hold one of their arrays without having imported them.
"""

import contextlib
import functools
import operator
import sys
from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _arrow, _dlpack, _dtypes
from ._dtypes import Array
from ._values import (
    Frame,
    Values,
    are_equal,
    check_no_time_zone,
    check_text,
    concatenate,
    exactly,
    stack,
    with_gaps,
)


class _DLPackArray(Protocol):
    def __dlpack_device__(self) -> Any: ...


class _ArrowArray(Protocol):
    def __arrow_c_array__(self) -> Any: ...


class _ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> Any: ...


AnyArray: TypeAlias = ArrayLike | _DLPackArray | _ArrowArray | _ArrowStream

_SCALARS = (int, float, complex, str, bytes, np.generic)
_MAX_AXES = 32  # More than any array has. It stops the walk through a list that holds itself.


def read(given: Any) -> Values | Frame:
    """Shares the memory of `given` where it can. Raises ValueError."""
    if type(given) is np.ndarray:
        return Values(given)
    if isinstance(given, list | tuple):
        return _read_list(given)
    if isinstance(given, _SCALARS):
        return Values(np.asarray(given), is_typed=isinstance(given, np.generic))
    if isinstance(given, np.ndarray):
        return Values(np.asarray(given), _mask_of(given))
    if is_torch(given):
        return _read_torch(sys.modules["torch"], given)
    if pandas := sys.modules.get("pandas"):
        if isinstance(given, pandas.DataFrame):
            columns = [_read_column(column) for _, column in given.items()]
            return Frame(given.columns.tolist(), columns, np.asarray(given.index))
        if isinstance(given, pandas.Series):
            return _read_column(given)._replace(labels=np.asarray(given.index))
        if isinstance(given, pandas.Index | pandas.api.extensions.ExtensionArray):
            return _read_column(pandas.Series(given))
    if _arrow.speaks_arrow(given):
        return _arrow.read(given)
    if hasattr(given, "__dlpack__"):
        return Values(_dlpack.read(given))
    return Values(np.asarray(given), is_typed=not isinstance(given, range))


def is_torch(given: Any) -> bool:
    return (torch := sys.modules.get("torch")) is not None and isinstance(given, torch.Tensor)


def _mask_of(array: Array) -> Array | None:
    if not isinstance(array, np.ma.MaskedArray) or array.mask is np.ma.nomask:
        return None
    # A struct's mask has a flag for each field. One that is set is enough.
    mask = np.asarray(array.mask != np.zeros((), array.mask.dtype))
    return mask if mask.any() else None


def _read_list(items: Sequence[Any], depth: int = 0) -> Values:
    if depth > _MAX_AXES:
        raise ValueError("the lists are nested too deeply")
    # Flattens plain lists a level at a time, which is far quicker than reading each by itself.
    leaves, types, levels = items, set(map(type, items)), []
    for _ in range(_MAX_AXES):
        if not types or not types <= {list, tuple}:
            break
        levels.append(np.fromiter(map(len, leaves), np.int64, len(leaves)))
        leaves = functools.reduce(operator.iconcat, leaves, [])
        types = set(map(type, leaves))
    if not all(issubclass(each, _SCALARS) for each in types):
        return _join(
            [
                _read_list(item, depth + 1) if type(item) is list else read(item).as_matrix()
                for item in items
            ]
        )
    values = Values(_from_scalars(leaves, types), is_typed=False)
    return functools.reduce(Values.in_rows, reversed(levels), values)


def _from_scalars(items: Sequence[Any], types: set[type]) -> Array:
    """`numpy.asarray`, which would round integers to fit floats, and spell numbers to fit text."""
    if types == {int} or types == {float}:  # Being told the dtype saves NumPy a pass.
        with contextlib.suppress(OverflowError):
            return np.fromiter(items, np.int64 if int in types else np.float64, len(items))
    array = np.asarray(items)
    if array.dtype.kind in "SU" and not all(issubclass(each, str | bytes) for each in types):
        raise ValueError("the list mixes text and numbers; records need an array with their dtype")
    integers = tuple(each for each in types if issubclass(each, int | np.integer))
    if array.dtype.kind not in "fc" or not integers:
        return array
    if len(integers) == len(types):  # Some need uint64, and NumPy took others for int64.
        if min(items) >= 0:
            return np.array([int(item) for item in items], np.uint64)
        if max(items) < 2**63:
            return np.array([int(item) for item in items], np.int64)
        raise ValueError("the integers fit neither int64 nor uint64")
    for position in np.flatnonzero(abs(array) >= np.float64(2**53)).tolist():
        if isinstance(items[position], integers):
            exactly(np.asarray(items[position]), array.dtype)
    return array


def _join(rows: Sequence[Values]) -> Values:
    """The rows as one array. Unless they are ragged, their labels are those of its columns."""
    if len({row.array.shape for row in rows}) > 1:
        if not all(row.array.ndim for row in rows):
            raise ValueError("the list mixes lists and single values")
        return concatenate(rows).in_rows(np.array([len(row.array) for row in rows]))
    labels = [row.labels for row in rows if row.labels is not None]
    is_aligned = all(are_equal(each, labels[0]) for each in labels[1:])
    values = stack(rows, axis=0)
    return values if is_aligned else values._replace(is_aligned=False)


def _read_torch(torch: Any, tensor: Any) -> Values:
    if tensor.is_nested:
        return _read_list(tensor.unbind())
    try:
        tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
        name = str(tensor.dtype).removeprefix("torch.")
        if name in _dtypes.NARROW:
            bits = tensor.view(torch.int16 if name == "bfloat16" else torch.uint8)
            return Values(bits.numpy().view(name))
        return Values(tensor.numpy())
    except (TypeError, RuntimeError) as error:
        raise ValueError(str(error)) from None


def _read_column(series: Any) -> Values:
    """The values of a pandas Series."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return Values(series.to_numpy())
    if hasattr(dtype, "pyarrow_dtype"):
        return _arrow.read_column(series.array.__arrow_array__())
    check_no_time_zone(getattr(dtype, "tz", None))
    if (is_missing := series.isna().to_numpy()).any():  # Else pandas would make floats of integers.
        return with_gaps(_read_column(series[~is_missing]), is_missing)
    if hasattr(dtype, "categories"):
        return _read_column(dtype.categories.take(series.cat.codes).to_series())
    array = series.to_numpy(getattr(dtype, "numpy_dtype", None))
    if array.dtype.kind != "O":
        return Values(array)
    items = array.tolist()
    values = _read_list(items)
    if values.array.dtype.kind in "SU" and values.array.ndim == 1 and values.lengths is None:
        check_text(items, values.array)
    return values
