"""Rows in 8 or 4 bits, with the bytes that lutd/detail/quantized_row.h gives.

A packed row has a code for each column, then a scale and a bias, and stands for the floats
`scale * code + bias`. The functions here raise ValueError.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from . import _dtypes
from ._dtypes import Array, DType
from ._values import Values

Quantization: TypeAlias = Literal["int8", "int4"]

# Each step makes a temporary array. At this size they stay in the CPU's cache.
_CHUNK_ELEMENTS = 1 << 16


class _Format(NamedTuple):
    codes_per_byte: int
    last_code: np.float32
    scale_dtype: DType  # The bias has it too.

    @property
    def trailer_bytes(self) -> int:
        return 2 * self.scale_dtype.itemsize


_FORMATS = {
    "int8": _Format(1, np.float32(255), np.dtype("<f4")),
    "int4": _Format(2, np.float32(15), np.dtype("<f2")),
}


def columns_of(row_bytes: int, quantization: Quantization) -> int:
    form = _FORMATS[quantization]
    return (row_bytes - form.trailer_bytes) * form.codes_per_byte


def is_packed(rows: Values) -> bool:
    return rows.array.dtype == np.uint8


def check_packed(rows: Array, quantization: Quantization) -> None:
    if rows.dtype != np.uint8 or rows.ndim != 2 or columns_of(rows.shape[1], quantization) <= 0:
        hint = "; to quantise floats, pass quantize=" if rows.dtype.kind == "f" else ""
        raise ValueError(
            f"packed {quantization} rows are a matrix of uint8 with over "
            f"{_FORMATS[quantization].trailer_bytes} columns, and these are "
            f"{rows.dtype}{list(rows.shape)}{hint}"
        )


def floats_of(rows: Values) -> Array:
    """The rows to quantise. An array of integers is refused, since it may hold codes already."""
    array = rows.whole()
    kinds = "f" if rows.is_typed else "fiu"
    if array.dtype.kind not in kinds and not _dtypes.is_narrow(array.dtype):
        hint = "; if the rows are packed already, pass packed= instead" if is_packed(rows) else ""
        raise ValueError(f"only floats can be quantised, and these are {array.dtype}{hint}")
    return array


def pack(floats: Array, quantization: Quantization) -> Array:
    """Spreads each row's codes from its least value to its greatest."""
    form = _FORMATS[quantization]
    if floats.ndim != 2 or not floats.shape[1]:
        raise ValueError(f"a quantised table is [rows, columns], not {list(floats.shape)}")
    count, columns = floats.shape
    if columns % form.codes_per_byte:
        raise ValueError(f"int4 needs an even number of columns, and there are {columns}")
    packed = np.empty((count, columns // form.codes_per_byte + form.trailer_bytes), np.uint8)
    for part in _chunks(count, columns):
        with np.errstate(all="ignore"):
            is_good = _pack_into(packed[part], floats[part].astype(np.float32, order="C"), form)
        if not is_good.all():
            raise ValueError(
                f"row {part.start + np.argmin(is_good)} cannot be quantised: it has a NaN, an "
                f"infinity, or a value too large for {quantization}'s {form.scale_dtype.name} "
                "scale and bias"
            )
    return packed


def unpack(packed: Array, quantization: Quantization) -> Array:
    """The float32 rows that a gather gives, bit for bit."""
    form, columns = _FORMATS[quantization], columns_of(packed.shape[1], quantization)
    floats = np.empty((len(packed), columns), np.float32)
    for part in _chunks(len(packed), columns):
        codes, trailers = np.hsplit(packed[part], [-form.trailer_bytes])
        if form.codes_per_byte == 2:
            codes = np.stack([codes & 15, codes >> 4], axis=-1).reshape(-1, columns)
        scale, bias = np.hsplit(np.ascontiguousarray(trailers).view(form.scale_dtype), 2)
        with np.errstate(all="ignore"):
            floats[part] = _fma(scale, codes, bias)
    return floats


def repack(floats: Array, packed: Array, quantization: Quantization) -> Array:
    """As `pack`, but a row keeps its bytes in `packed` if those stand for it.

    Quantising a row a second time would not always give them back.
    """
    shape = len(packed), columns_of(packed.shape[1], quantization)
    if floats.shape != shape:
        return pack(floats, quantization)
    is_new = np.empty(len(packed), bool)
    for part in _chunks(*shape):
        old, new = unpack(packed[part], quantization), floats[part]
        is_new[part] = ((old != new) & ~(np.isnan(old) & np.isnan(new))).any(axis=1)
    if not is_new.any():
        return packed
    result = pack(floats, quantization)
    np.copyto(result, packed, where=~is_new[:, None])
    return result


def _chunks(rows: int, columns: int) -> Iterator[slice]:
    step = max(_CHUNK_ELEMENTS // columns, 1)
    return (slice(first, first + step) for first in range(0, rows, step))


def _pack_into(packed: Array, values: Array, form: _Format) -> Array:
    """Each step rounds as in `QuantizeRow`. Returns which rows could be quantised."""
    # Of 0 and -0, C++ takes the first as the least value, and the last as the greatest.
    bias = np.take_along_axis(values, values.argmin(axis=1, keepdims=True), axis=1)
    greatest = values.max(axis=1, keepdims=True)
    greatest = np.where(greatest == bias, values[:, -1:], greatest)
    if form.codes_per_byte == 1:
        spread = greatest - bias
        scale = spread / form.last_code
        margin = np.minimum(np.float32(1e-8), spread * np.float32(1e-4))
        per_step = form.last_code / (spread + margin)
    else:
        bias = bias.astype(np.float16).astype(np.float32)
        scale = ((greatest - bias) / form.last_code).astype(np.float16).astype(np.float32)
        scale[scale == 0] = 1
        per_step = np.reciprocal(scale)
    steps = (values - bias) * per_step  # NaN if all values are equal, which `fmax` makes 0.
    codes = np.rint(np.minimum(np.fmax(steps, 0), form.last_code)).astype(np.uint8)
    if form.codes_per_byte == 2:
        codes = codes[:, ::2] | codes[:, 1::2] << 4
    packed[:, : -form.trailer_bytes] = codes
    trailers = np.hstack([scale, bias]).astype(form.scale_dtype, order="C")
    packed[:, -form.trailer_bytes :] = trailers.view(np.uint8)
    # A NaN or an infinity among the values has reached the scale or the bias.
    is_good: Array = np.isfinite(_fma(scale, np.asarray(form.last_code), bias))[:, 0]
    return is_good


def _fma(scale: Array, codes: Array, bias: Array) -> Array:
    """`scale * codes + bias` with a single rounding to float32, which NumPy lacks."""
    product, bias = scale.astype(np.float64) * codes, bias.astype(np.float64)  # Both are exact.
    total = product + bias
    share = total - product
    lost = (product - (total - share)) + (bias - share)
    # A sum that lost something must not then look like a tie. Rounding it to odd prevents that.
    is_inexact = abs(lost) > 0
    is_too_large = is_inexact & (np.signbit(lost) != np.signbit(total))
    bits = (total.view(np.int64) - is_too_large) | is_inexact
    result: Array = bits.view(np.float64).astype(np.float32)
    return result
