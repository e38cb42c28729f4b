"""Gives values a table's dtype, and refuses those that it would change.

The one exception is Python's own floats. They have no dtype to state their precision, so 0.1 means
the table's nearest value.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _dtypes
from ._dtypes import Array, DType
from ._protos import Message
from ._tensors import to_tensor

# Narrowing takes many temporary arrays. At this size they stay in the CPU's cache.
_CHUNK_ELEMENTS = 1 << 16


def cast(values: ArrayLike, table: Message) -> Array:
    """The values as a Tensor message of that type stores them. Raises ValueError."""
    dtype = _dtypes.stored_as(table)
    with np.errstate(all="ignore"):  # The checks here say more than NumPy's warnings.
        if not _dtypes.is_narrow(dtype):
            return _cast(values, dtype)
        return _cast_narrow(values, dtype, _dtypes.NAMES[table.dtype])


def _cast_narrow(values: ArrayLike, dtype: DType, name: str) -> Array:
    source = _numbers(values)
    flat, result = source.reshape(-1), np.empty(source.size, dtype)
    for first in range(0, flat.size, _CHUNK_ELEMENTS):
        part = slice(first, first + _CHUNK_ELEMENTS)
        result[part] = _dtypes.narrow(flat[part].real, dtype)
        _check_numbers(values, flat[part], _dtypes.widen(result[part]), name, first)
    return result.reshape(source.shape)


def _cast(values: Any, dtype: DType) -> Array:
    if isinstance(values, np.ndarray | np.generic) and values.dtype == dtype:
        return np.asarray(values)
    if dtype.names:
        return _cast_struct(values, dtype)
    if dtype.kind not in "biufc":
        return _cast_record(values, dtype)
    source = _numbers(values)
    result = _convert(source, dtype)
    _check_numbers(values, source, result, str(dtype))
    return result


def _numbers(values: ArrayLike) -> Array:
    tensor = to_tensor(values)
    if "record" in tensor.type_fields:
        raise ValueError(f"the rows must be numbers, not {np.asarray(values).dtype}")
    return _dtypes.widen(tensor.array) if _dtypes.is_narrow(tensor.array.dtype) else tensor.array


def _convert(array: Array, dtype: DType) -> Array:
    return (array if dtype.kind == "c" else array.real).astype(dtype)


def _check_numbers(
    values: ArrayLike, source: Array, result: Array, dtype: str, first: int = 0
) -> None:
    # Neither test is enough alone: the comparison may round, and the round trip may wrap twice.
    kept = (result == source) & (_convert(result, source.dtype) == source)
    kept |= np.isnan(source) & np.isnan(result)
    hint = ""
    if source.dtype.kind in "fc" and result.dtype.kind in "fc":
        rounded = np.isfinite(result) & (result != 0) & ((result.imag != 0) == (source.imag != 0))
        if not hasattr(values, "dtype"):
            kept |= rounded
        elif (kept | rounded).all():
            hint = "; to round the rows, convert them first or pass a list"
    _check(source, kept, dtype, hint, first)


def _cast_record(values: ArrayLike, dtype: DType) -> Array:
    """Strings, dates, and bytes without a description."""
    source = np.asarray(values)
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
    if source.dtype.names != names:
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
