"""Gives values a table's dtype, and refuses those that it would change.

The one exception is Python's own floats. They have no dtype to state their precision, so 0.1 means
the table's nearest value.
"""

from typing import Any

import numpy as np

from . import _dtypes
from ._dtypes import Array, DType
from ._protos import Message
from ._readers import LISTS, field_names, read, read_columns
from ._values import Frame, Values

# Narrowing takes many temporary arrays. At this size they stay in the CPU's cache.
_CHUNK_ELEMENTS = 1 << 16


def cast(given: Any, table: Message) -> Values:
    """The values as a Tensor message of that type stores them. Raises ValueError."""
    dtype = _dtypes.stored_as(table)
    with np.errstate(all="ignore"):  # The checks here say more than NumPy's warnings.
        if dtype.names and _has_tuples(given):
            return Values(_cast_struct(given, dtype))
        rows = read_columns(given)
        if isinstance(rows, Frame):
            rows = rows.as_records() if dtype.names else rows.as_matrix()
        return rows._replace(array=_cast(rows.whole(), given, dtype))


def _has_tuples(rows: Any) -> bool:
    """Whether structs are given as tuples, which `read` would take for an axis."""
    if isinstance(rows, list):
        return any(map(_has_tuples, rows)) or not rows
    return isinstance(rows, tuple)


def _cast_narrow(source: Array, may_round: Array, dtype: DType) -> Array:
    name = _dtypes.NAMES[_dtypes.number_of(dtype)]
    flat, result = source.reshape(-1), np.empty(source.size, dtype)
    for first in range(0, flat.size, _CHUNK_ELEMENTS):
        part = slice(first, first + _CHUNK_ELEMENTS)
        result[part] = _dtypes.narrow(flat[part].real, dtype)
        _check_numbers(flat[part], _dtypes.widen(result[part]), may_round.flat[part], name, first)
    return result.reshape(source.shape)


def _cast(array: Array, given: Any, dtype: DType) -> Array:
    """`array` was read from `given`, which still shows what was one of Python's own floats."""
    if array.dtype == dtype:
        return array
    if dtype.names:
        return _cast_struct(array, dtype)
    if not _dtypes.is_number(dtype):
        return _cast_record(array, dtype)
    source, may_round = _numbers(array, given)
    if _dtypes.is_narrow(dtype):
        return _cast_narrow(source, may_round, dtype)
    result = _dtypes.convert(source, dtype)
    _check_numbers(source, result, may_round, str(dtype))
    return result


def _numbers(array: Array, given: Any) -> tuple[Array, Array]:
    """The numbers, and which of them are Python's own floats."""
    if "record" in _dtypes.describe(array.dtype)[0]:
        raise ValueError(f"the rows must be numbers, not {array.dtype}")
    # A scalar of NumPy's has a dtype. In a list, though, it looks and counts as a float.
    has_floats = array.dtype.kind in "fc" and not isinstance(given, np.generic)
    may_round = _own_floats(given, array.shape) if has_floats else False
    source = _dtypes.widen(array) if _dtypes.is_narrow(array.dtype) else array
    return source, np.broadcast_to(may_round, array.shape)


def _own_floats(given: Any, shape: tuple[int, ...]) -> Any:
    """An array of booleans, or nested lists of them, in that shape."""
    if not shape:
        return isinstance(given, float | complex)
    if isinstance(given, LISTS):
        return [_own_floats(item, shape[1:]) for item in given]
    return np.broadcast_to(False, shape)


def _check_numbers(
    source: Array, result: Array, may_round: Array, dtype: str, first: int = 0
) -> None:
    kept, hint = _dtypes.is_kept(source, result), ""
    if source.dtype.kind in "fc" and result.dtype.kind in "fc" and not kept.all():
        rounded = np.isfinite(result) & (result != 0) & ((result.imag != 0) == (source.imag != 0))
        kept = kept | rounded & may_round
        if (kept | rounded).all():
            hint = "; to round the rows, convert them first or pass a list of floats"
    _check(source, kept, dtype, hint, first)


def _cast_record(source: Array, dtype: DType) -> Array:
    """Strings, dates, and bytes without a description."""
    if dtype.kind in "Mm" and source.dtype.kind in "UO":
        source = source.astype(dtype.char)  # In whatever unit the values need.
    if dtype.kind == "V" and source.dtype.kind in "VS" and source.itemsize == dtype.itemsize:
        return source.view(dtype)
    if source.dtype.kind not in {"S": "SU", "U": "SU", "V": ""}.get(dtype.kind, dtype.kind):
        raise ValueError(f"the rows must be {dtype}, not {source.dtype}")
    result = source.astype(dtype)
    _check(source, (result.astype(source.dtype) == source) | (source != source), str(dtype))
    return result


def _cast_struct(values: Any, dtype: DType) -> Array:
    names, typed = dtype.names or (), hasattr(values, "dtype")
    order = field_names(values) if set(field_names(values)) == set(names) else names
    source = np.asarray(values, None if typed else [(name, object) for name in order])
    if set(source.dtype.names or ()) != set(names):
        raise ValueError(f"the rows must have the fields {names}, not the dtype {source.dtype}")
    result = np.zeros(source.shape, dtype)
    for name in names:
        given, kind = source[name] if typed else source[name].tolist(), dtype[name].base
        is_tuples = kind.names and not typed
        field = _cast_struct(given, kind) if is_tuples else _cast(read(given).whole(), given, kind)
        if field.shape != result[name].shape:
            raise ValueError(f"the field {name!r} must have the shape {dtype[name].shape}")
        result[name] = field
    return result


def _check(source: Array, kept: Array, dtype: str, hint: str = "", first: int = 0) -> None:
    if not kept.all():
        bad = int(np.argmin(kept))
        value, position = source.flat[bad], first + bad
        raise ValueError(f"{dtype} cannot hold {value}, at position {position} of the rows{hint}")
