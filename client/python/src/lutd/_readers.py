"""Reads the arrays that people have: lists, and those of NumPy, PyTorch, pandas, Arrow and DLPack.

None of those libraries is imported for this, but pyarrow for an array that speaks only Arrow.
Nobody can hold one of their arrays without having imported them.
"""

import contextlib
import functools
import operator
import sys
from collections import deque
from collections.abc import KeysView, Sequence, ValuesView
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _arrow, _dlpack, _dtypes
from ._dtypes import Array
from ._values import Frame, Labels, Values, check_no_time_zone, check_text, exactly, join, with_gaps


class _DLPackArray(Protocol):
    def __dlpack_device__(self) -> Any: ...


class _ArrowArray(Protocol):
    def __arrow_c_array__(self) -> Any: ...


class _ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> Any: ...


AnyArray: TypeAlias = (
    ArrayLike | _DLPackArray | _ArrowArray | _ArrowStream | KeysView[Any] | ValuesView[Any]
)
Keys: TypeAlias = AnyArray | set[int] | frozenset[int]

LISTS = (list, tuple, range, deque)
_SCALARS = (int, float, complex, str, bytes, np.generic)
MAX_DEPTH = 32  # More axes than any array has. It stops the walk through a list that holds itself.


def read(given: Any) -> Values:
    """Shares the memory of `given` where it can. Columns become a matrix. Raises ValueError."""
    found = read_columns(given)
    return found.as_matrix() if isinstance(found, Frame) else found


def read_columns(given: Any) -> Values | Frame:
    """As `read`, but leaves the columns of a DataFrame or an Arrow table apart."""
    if type(given) is np.ndarray:
        return Values(given)
    if isinstance(given, LISTS):
        return _read_list(given)
    if isinstance(given, _SCALARS):
        return Values(np.asarray(given), is_typed=isinstance(given, np.generic))
    if is_torch(given):
        return _read_torch(sys.modules["torch"], given)
    if (pandas := sys.modules.get("pandas")) and (found := _read_pandas(pandas, given)):
        return found
    if _arrow.speaks_arrow(given):
        return _arrow.read(given)
    if hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray):
        return Values(_dlpack.read(given))
    if isinstance(given, KeysView | ValuesView):
        return _read_list(list(given))
    array = np.asanyarray(given)  # A netCDF variable, for one, gives a masked array.
    return Values(np.asarray(array), _mask_of(array))


def field_names(given: Any) -> tuple[str, ...]:
    """Those of a named tuple, such as `itertuples` gives, or of the first in a list of them."""
    first = given[0] if isinstance(given, list) and given else given
    return getattr(first, "_fields", ()) if isinstance(first, tuple) else ()


def is_torch(given: Any) -> bool:
    return (torch := sys.modules.get("torch")) is not None and isinstance(given, torch.Tensor)


def _mask_of(array: Array) -> Array | None:
    if not isinstance(array, np.ma.MaskedArray) or array.mask is np.ma.nomask:
        return None
    # A struct's mask has a flag for each field. One that is set is enough.
    mask = np.asarray(array.mask != np.zeros((), array.mask.dtype))
    return mask if mask.any() else None


def _read_list(items: Sequence[Any], depth: int = 0) -> Values:
    if depth > MAX_DEPTH:
        raise ValueError("the lists are nested too deeply")
    # Flattens plain lists a level at a time, which is far quicker than reading each by itself.
    leaves, types, levels = items, set(map(type, items)), []
    for _ in range(MAX_DEPTH):
        if not types or not types <= {list, tuple}:
            break
        levels.append(np.fromiter(map(len, leaves), np.int64, len(leaves)))
        leaves = functools.reduce(operator.iconcat, leaves, [])
        types = set(map(type, leaves))
    others = {each for each in types if not issubclass(each, _SCALARS)}
    if others and not others <= _null_types():
        return join(
            [_read_list(item, depth + 1) if type(item) is list else read(item) for item in items]
        )
    present = [leaf for leaf in leaves if type(leaf) not in others] if others else leaves
    values = Values(_from_scalars(present, types - others), is_typed=False)
    if others:
        values = with_gaps(values, np.array([type(leaf) in others for leaf in leaves]))
    return functools.reduce(Values.in_rows, reversed(levels), values)


def _null_types() -> set[type]:
    return {type(None), type(np.ma.masked), type(getattr(sys.modules.get("pandas"), "NA", None))}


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
        low, high = min(map(int, items)), max(map(int, items))
        if low < 0 and high >= 2**63:
            raise ValueError("the integers fit neither int64 nor uint64")
        return np.array(list(map(int, items)), np.int64 if low < 0 else np.uint64)
    # Only past 2**53 can float64 have rounded an integer.
    for position in np.flatnonzero(abs(array) >= np.float64(2**53)).tolist():
        if isinstance(items[position], integers):
            exactly(np.asarray(items[position]), array.dtype)
    return array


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


def _read_pandas(pandas: Any, given: Any) -> Values | Frame | None:
    """None if it is not one of pandas' objects."""
    if isinstance(given, pandas.Timestamp | pandas.Timedelta):  # NumPy would drop nanoseconds.
        check_no_time_zone(getattr(given, "tz", None))
        return Values(np.asarray(given.to_numpy()))
    if isinstance(given, pandas.MultiIndex):
        given = given.to_frame(index=False)
    if isinstance(given, pandas.Index | pandas.api.extensions.ExtensionArray):
        return _read_column(pandas.Series(given))
    if not isinstance(given, pandas.Series | pandas.DataFrame):
        return None
    labels = {axis: Labels(np.asarray(index), index.name) for axis, index in enumerate(given.axes)}
    if given.ndim == 1:
        values = _read_column(given)
        return values._replace(labels={**values.labels, **labels})
    columns = [_read_column(column) for _, column in given.items()]
    for column in columns:  # Its cells may be Series, whose labels go no further.
        column.check_aligned()
    return Frame(columns, labels)


def _read_column(series: Any) -> Values:
    """The values of a pandas Series."""
    if hasattr(series, "sparse"):
        series = series.sparse.to_dense()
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
