"""Gives values a table's dtype, and refuses those that it would change.

The one exception is Python's own floats. They have no dtype to state their precision, so 0.1 means
the table's nearest value.
"""

from typing import Any

import numpy as np

from . import _dtypes
from ._dtypes import Array, DType
from ._protos import Message
from ._readers import read
from ._values import Frame

# Narrowing takes many temporary arrays. At this size they stay in the CPU's cache.
_CHUNK_ELEMENTS = 1 << 16


def cast(given: Any, table: Message) -> tuple[Array, Array | None]:
    """The values as a Tensor message of that type stores them, and their labels if they have any.

    Raises ValueError.
    """
    dtype = _dtypes.stored_as(table)
    values, labels = given, None
    if not (dtype.names and _has_tuples(given)):
        found = read(given)
        rows = found.as_records() if dtype.names and isinstance(found, Frame) else found.as_matrix()
        array, labels = rows.whole(), rows.labels
        if rows.is_typed or labels is not None:
            values = array
    with np.errstate(all="ignore"):  # The checks here say more than NumPy's warnings.
        if not _dtypes.is_narrow(dtype):
            return _cast(values, dtype), labels
        return _cast_narrow(values, dtype, _dtypes.NAMES[table.dtype]), labels


def _has_tuples(rows: Any) -> bool:
    """Whether structs are given as tuples, which `read` would take for an axis."""
    if isinstance(rows, list):
        return any(map(_has_tuples, rows)) or not rows
    return isinstance(rows, tuple)


def _cast_narrow(values: Any, dtype: DType, name: str) -> Array:
    source, may_round = _numbers(values)
    flat, result = source.reshape(-1), np.empty(source.size, dtype)
    for first in range(0, flat.size, _CHUNK_ELEMENTS):
        part = slice(first, first + _CHUNK_ELEMENTS)
        result[part] = _dtypes.narrow(flat[part].real, dtype)
        _check_numbers(flat[part], _dtypes.widen(result[part]), may_round.flat[part], name, first)
    return result.reshape(source.shape)


def _cast(values: Any, dtype: DType) -> Array:
    if isinstance(values, np.ndarray | np.generic) and values.dtype == dtype:
        return np.asarray(values)
    if dtype.names:
        return _cast_struct(values, dtype)
    if dtype.kind not in "biufc":
        return _cast_record(values, dtype)
    source, may_round = _numbers(values)
    result = _dtypes.convert(source, dtype)
    _check_numbers(source, result, may_round, str(dtype))
    return result


def _numbers(given: Any) -> tuple[Array, Array]:
    """The numbers, and which of them are Python's own floats."""
    values = read(given).as_matrix()
    array = values.whole()
    if "record" in _dtypes.describe(array.dtype)[0]:
        raise ValueError(f"the rows must be numbers, not {array.dtype}")
    if values.is_typed or array.dtype.kind not in "fc":
        may_round = np.broadcast_to(False, array.shape)
    else:
        items = np.asarray(given, object).flat
        may_round = np.reshape([isinstance(each, float | complex) for each in items], array.shape)
    return _dtypes.widen(array) if _dtypes.is_narrow(array.dtype) else array, may_round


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


def _cast_record(values: Any, dtype: DType) -> Array:
    """Strings, dates, and bytes without a description."""
    source = read(values).as_matrix().whole()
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
    source = np.asarray(values, None if typed else [(name, object) for name in names])
    if set(source.dtype.names or ()) != set(names):
        raise ValueError(f"the rows must have the fields {names}, not the dtype {source.dtype}")
    result = np.zeros(source.shape, dtype)
    for name in names:
        field = _cast(source[name] if typed else source[name].tolist(), dtype[name].base)
        if field.shape != result[name].shape:
            raise ValueError(f"the field {name!r} must have the shape {dtype[name].shape}")
        result[name] = field
    return result


def _check(source: Array, kept: Array, dtype: str, hint: str = "", first: int = 0) -> None:
    if not kept.all():
        bad = int(np.argmin(kept))
        value, position = source.flat[bad], first + bad
        raise ValueError(f"{dtype} cannot hold {value}, at position {position} of the rows{hint}")
