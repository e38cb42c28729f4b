"""How the daemon's dtypes answer to NumPy's."""

import ast
import contextlib
from typing import Any, TypeAlias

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
_NARROW_BITS: dict[int, DType] = {
    number: np.dtype("<u2" if name == "bfloat16" else "u1") for name, number in NARROW.items()
}
# The mantissa's bits, the least exponent, and the bits of what follows the largest finite value.
_NARROW_FORMATS = {
    NARROW["bfloat16"]: (7, -126, 0x7F80),
    NARROW["float8_e4m3fn"]: (3, -6, 0x7F),
    NARROW["float8_e5m2"]: (2, -14, 0x7C),
}
_NATIVE: dict[int, DType] = {
    number: np.dtype(name).newbyteorder("<")
    for number, name in NAMES.items()
    if number not in _NARROW_BITS and name not in ("unspecified", "record")
}
SIZES = {number: dtype.itemsize for number, dtype in (_NATIVE | _NARROW_BITS).items()}
_BY_DTYPE = {dtype: number for number, dtype in _NATIVE.items()}


def describe(dtype: DType) -> tuple[Fields, DType]:
    """The fields of a Tensor that name `dtype`, and the dtype in which its elements travel."""
    if dtype.hasobject:
        raise InvalidArgumentError(f"an array of dtype {dtype} holds objects, not plain data")
    if (number := _BY_DTYPE.get(little := dtype.newbyteorder("<"))) is not None:
        return {"dtype": number}, little
    if dtype.name in NARROW:
        return {"dtype": NARROW[dtype.name]}, dtype
    if dtype.isbuiltin == 2:  # Another library's own, which a description would not bring back.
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
    name = str(dtype).removeprefix("torch.")
    if number := NARROW.get(name) or _NUMBERS.get(name):
        return number
    try:
        return int(describe(np.dtype(dtype))[0]["dtype"])
    except TypeError:
        raise InvalidArgumentError(f"{dtype!r} is not a dtype") from None


def is_narrow(tensor: Message) -> bool:
    return tensor.dtype in _NARROW_BITS


def stored_as(tensor: Message) -> DType:
    """The dtype that reads a Tensor's data. For a narrow float, it reads the bits."""
    if tensor.dtype in _NATIVE:
        return _NATIVE[tensor.dtype]
    if is_narrow(tensor):
        return _NARROW_BITS[tensor.dtype]
    # The description is any client's text. Objects, above all, would make pointers of its bytes.
    with contextlib.suppress(Exception):
        dtype: DType = npy.descr_to_dtype(ast.literal_eval(tensor.record.description))
        if dtype.itemsize == tensor.record.size_bytes and not (dtype.hasobject or dtype.shape):
            return dtype
    return np.dtype((np.void, tensor.record.size_bytes))


def widen(number: int, bits: Array) -> Array:
    """A narrow float's exact values, as float32."""
    if number == NARROW["bfloat16"]:
        return (bits.astype(np.uint32) << 16).view(np.float32)
    upper = bits.astype(np.uint16) << 8
    if number == NARROW["float8_e5m2"]:
        return upper.view(np.float16).astype(np.float32)
    # Moved into a float16's fields, an e4m3 is too small by the difference of the biases.
    half = ((upper & 0x8000) | (upper & 0x7F00) >> 1).view(np.float16)
    values: Array = half.astype(np.float32) * 2 ** (15 - 7)
    np.copysign(np.float32("nan"), values, out=values, where=bits & 0x7F == 0x7F)
    return values


def narrow(number: int, values: Array) -> Array:
    """The bits of the nearest narrow floats, with ties to even. It undoes `widen`."""
    mantissa_bits, least_exponent, overflow = _NARROW_FORMATS[number]
    size = np.abs(values.astype(np.result_type(values.dtype, np.float32)))
    exponent = np.frexp(np.maximum(size, 2.0**least_exponent))[1] - 1
    # With its leading 1, which carries into the exponent's field and which subnormals lack.
    mantissa = np.rint(np.ldexp(size, mantissa_bits - exponent))
    finite = np.minimum(mantissa + ((exponent - least_exponent) << mantissa_bits), overflow)
    nan = overflow | (size.astype(np.float32).view(np.uint32) & 0x7FFFFF) >> (23 - mantissa_bits)
    bits: Array = np.where(np.isnan(size), nan, finite).astype(_NARROW_BITS[number])
    bits |= np.signbit(values).astype(bits.dtype) << (8 * bits.itemsize - 1)
    return bits
