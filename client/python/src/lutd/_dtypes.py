"""Maps the daemon's dtypes to NumPy's, and converts the narrow floats: bfloat16 and float8."""

import ast
import contextlib
import functools
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from ._errors import InvalidArgumentError
from ._protos import Fields, Message, enum_names

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

NAMES = enum_names("DataType", "DATA_TYPE_")
_NUMBERS = {name: number for number, name in NAMES.items()}

# The floats that NumPy lacks, by the names that PyTorch and ml_dtypes give them.
NARROW = {
    "bfloat16": _NUMBERS["bfloat16"],
    "float8_e4m3fn": _NUMBERS["float8_e4m3"],
    "float8_e5m2": _NUMBERS["float8_e5m2"],
}
DTYPES: dict[int, DType] = {
    number: np.dtype(name).newbyteorder("<")
    for name, number in _NUMBERS.items()
    if number not in NARROW.values() and name not in ("unspecified", "record")
} | {number: np.dtype(getattr(ml_dtypes, name)) for name, number in NARROW.items()}
# Those that a result keeps. Narrow floats are widened.
PLAIN = {number: dtype for number, dtype in DTYPES.items() if number not in NARROW.values()}
SIZES = {number: dtype.itemsize for number, dtype in DTYPES.items()}
BY_DTYPE = {dtype: number for number, dtype in DTYPES.items()}
_FROM_A_LIBRARY = 2  # `isbuiltin` of a dtype that is not NumPy's own. No record may have one.


def describe(dtype: DType) -> tuple[Fields, DType]:
    """The fields of a Tensor that name `dtype`, and the dtype in which its elements travel."""
    if (number := BY_DTYPE.get(dtype)) is not None:  # The usual case, and by far the quickest.
        return {"dtype": number}, dtype
    if dtype.hasobject:
        raise InvalidArgumentError(f"an array of dtype {dtype} holds objects, not plain data")
    if (number := BY_DTYPE.get(little := dtype.newbyteorder("<"))) is not None:
        return {"dtype": number}, little
    if dtype.isbuiltin == _FROM_A_LIBRARY:
        raise InvalidArgumentError(f"lutd has no dtype for {dtype}")
    try:
        description = repr(npy.dtype_to_descr(dtype))
    except ValueError:
        raise InvalidArgumentError(
            f"the fields of {dtype} overlap or are out of order; "
            "numpy.lib.recfunctions.repack_fields mends that"
        ) from None
    record = {"size_bytes": dtype.itemsize, "description": description}
    return {"dtype": _NUMBERS["record"], "record": record}, dtype


def number_of(dtype: DTypeLike) -> int:
    """Takes NumPy's dtypes, PyTorch's, and the names of either."""
    if number := number_by_name(str(dtype)):
        return number
    try:
        return int(describe(np.dtype(dtype))[0]["dtype"])
    except TypeError:
        raise InvalidArgumentError(f"{dtype!r} is not a dtype") from None


@functools.lru_cache
def number_by_name(dtype: object) -> int | None:
    """Takes a dtype or its name, and gives None for others, such as a record or big-endian one."""
    name = str(dtype).removeprefix("torch.")
    return NARROW.get(name) or _NUMBERS.get(name)


def stored_as(tensor: Message) -> DType:
    """The dtype of a Tensor message's data."""
    if tensor.dtype in DTYPES:
        return DTYPES[tensor.dtype]
    # Any client may have written the description. One with objects would read data as pointers.
    with contextlib.suppress(Exception):
        dtype: DType = npy.descr_to_dtype(ast.literal_eval(tensor.record.description))
        is_plain = not (dtype.hasobject or dtype.shape or dtype.isbuiltin == _FROM_A_LIBRARY)
        if is_plain and dtype.itemsize == tensor.record.size_bytes:
            return dtype
    return np.dtype((np.void, tensor.record.size_bytes))


def record_of(tensor: Message) -> Fields | None:
    """The fields of a Tensor message's record, if it has one."""
    if not tensor.HasField("record"):
        return None
    return {"size_bytes": tensor.record.size_bytes, "description": tensor.record.description}


def is_narrow(dtype: DType) -> bool:
    return BY_DTYPE.get(dtype) in NARROW.values()


def is_number(dtype: DType) -> bool:
    return dtype.kind in "biufc" or is_narrow(dtype)


def convert(numbers: Array, dtype: DType) -> Array:
    """`astype`, without its warning about an imaginary part."""
    return (numbers if dtype.kind == "c" else numbers.real).astype(dtype)


def is_kept(source: Array, result: Array) -> Array:
    """Which numbers came through a conversion unchanged."""
    # Neither test is enough alone: the comparison may round, and the round trip may wrap twice.
    kept = (result == source) & (convert(result, source.dtype) == source)
    return np.asarray(kept | np.isnan(source) & np.isnan(result))


def widen(values: Array) -> Array:
    """Narrow floats as float32. `narrow` gives back the same bits, even those of a NaN."""
    wide = values.astype(np.float32)
    if values.dtype == ml_dtypes.float8_e5m2:  # ml_dtypes drops the mantissa of this type's NaNs.
        nan, bits = np.isnan(wide), wide.view(np.uint32)
        mantissa = values.view(np.uint8)[nan].astype(np.uint32) & 3
        bits[nan] = bits[nan] & 0xFF800000 | mantissa << 21
    return wide


def narrow(values: Array, dtype: DType) -> Array:
    """The nearest narrow floats, with ties to even. `values` has one axis."""
    # ml_dtypes goes through float32, and so would round twice. Rounding to odd first prevents that.
    single = values.astype(np.float32)
    above, below = abs(single) > abs(values), abs(single) < abs(values)
    bits = (single.view(np.uint32) - above) | (above | below)
    # It would also drop a NaN's mantissa. So a NaN is converted as infinity, and then gets it back.
    nan = np.isnan(single)
    result: Array = np.where(nan, bits & 0xFF800000, bits).view(np.float32).astype(dtype)
    dropped_bits = 23 - ml_dtypes.finfo(dtype).nmant  # type: ignore[no-untyped-call]
    result.view(f"u{dtype.itemsize}")[nan] |= (bits[nan] & 0x7FFFFF) >> dropped_bits
    return result
