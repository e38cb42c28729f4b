"""Arrays on their way to the daemon, and on their way back."""

import contextlib
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from . import _buffers, _dtypes
from ._buffers import DeviceArray
from ._core import native
from ._dtypes import Array, DType
from ._errors import DataLossError, InvalidArgumentError
from ._protos import Fields, Message
from ._readers import is_torch, read
from ._values import Values

_WIDE = np.dtype(np.int64), np.dtype(np.uint64)
_FEWEST_TO_NARROW = 8192  # With fewer indices, NumPy's calls take longer than the bytes saved.


# Not frozen, since each call makes several and that would slow it.
@dataclass(eq=False, slots=True)
class Tensor:
    """An array in the wire's layout. It shares the caller's memory if that has the layout too."""

    type_fields: Fields
    array: Array

    def like(self, part: Array) -> "Tensor":
        """A tensor of the same type that holds a part of the array."""
        return self if part is self.array else Tensor(self.type_fields, part)

    def described_at(self, span: "native.Span") -> "native.Described":
        """For the native core, with its data at `span`."""
        record_bytes = self.array.itemsize if "record" in self.type_fields else 0
        return self.type_fields["dtype"], self.array.shape, record_bytes, span

    def encode(self) -> Fields:
        _buffers.check_on_host(self.array)
        return {**self.type_fields, "shape": self.array.shape, "data": self.array.tobytes()}

    def encode_indices(self) -> Fields:
        sent = narrow_indices(self.array)
        return (self if sent is self.array else to_tensor(sent)).encode()


def narrow_indices(wide: Array) -> Array:
    """Many 64-bit indices as 32-bit ones, if that changes none. Any others as they are."""
    if wide.size >= _FEWEST_TO_NARROW and wide.dtype in _WIDE and not _buffers.is_shadow(wide):
        limits = np.iinfo(np.int32)
        if limits.min <= int(wide.min()) and int(wide.max()) <= limits.max:
            return wide.astype(np.int32)
    return wide


class Record(NamedTuple):
    size_bytes: int
    description: str


class Result(NamedTuple):
    """A tensor from native code, which reads like a Tensor message."""

    dtype: int
    shape: tuple[int, ...]
    record: Record
    data: Array | bytes

    @classmethod
    def of(cls, spec: "native.Spec", data: Array | bytes) -> Self:
        dtype, shape, record_bytes, description = spec
        return cls(dtype, shape, Record(record_bytes, description.decode(errors="replace")), data)


@contextlib.contextmanager
def reading(what: str) -> Iterator[None]:
    """Turns a ValueError about an input into the client's error, which names the input."""
    try:
        yield
    except ValueError as error:
        raise InvalidArgumentError(f"{what}: {error}") from None


def to_tensor(array: Array) -> Tensor:
    type_fields, dtype = _dtypes.describe(array.dtype)
    if "record" in type_fields:
        # NumPy copies a struct field by field, which would send stray memory as its padding.
        dtype = np.dtype((np.void, dtype.itemsize))
        array = array.view(dtype)
    return Tensor(type_fields, np.asarray(array, dtype, order="C"))


def read_indices(given: Any) -> Values:
    """As `read`, which like NumPy would take a list of no values for floats."""
    if isinstance(given, set | frozenset):
        raise ValueError(
            "a set has no order, so nothing says which row or result goes with which of its items; "
            "pass a list, such as `sorted` gives"
        )
    values = read(given)
    if not values.is_typed and values.array.dtype.kind == "f" and values.is_blank():
        return values._replace(array=values.array.astype(np.int64))
    if values.array.dtype.hasobject:
        for item in values.array.flat:
            if isinstance(item, int) and not -(2**63) <= item < 2**64:
                raise ValueError(f"{item} takes over 64 bits")
    return values


def to_indices(given: Any, what: str = "indices") -> Tensor:
    """Indices count in the order given, whatever their labels."""
    if type(given) is np.ndarray:
        return to_tensor(given)
    with reading(what):
        values = read_indices(given)
        return to_tensor((values._replace(labels={}) if values.labels else values).whole())


def _device_address(values: Any) -> int | None:
    """Where a contiguous array starts, if it is on a GPU."""
    address: int | None = None
    if isinstance(values, DeviceArray):
        address = values._device_start
    elif is_torch(values):
        if values.is_cuda and values.is_contiguous() and not (values.is_conj() or values.is_neg()):
            address = values.data_ptr()
    elif interface := getattr(values, "__cuda_array_interface__", None):
        address = None if interface.get("strides") else interface["data"][0]
    return address


def _stream_of(values: Any) -> int | None:
    """The stream that an array says to wait for. With PyTorch and CuPy, it is the current one."""
    cupy_array = getattr(sys.modules.get("cupy"), "ndarray", DeviceArray)
    if isinstance(values, (DeviceArray, cupy_array)) or is_torch(values):
        return None
    stream: int | None = getattr(values, "__cuda_array_interface__", {}).get("stream")
    return stream


def named_streams(lookups: Iterable[object]) -> list[int]:
    """The streams that the lookups' arrays in device buffers say to wait for."""
    names = "indices", "keys", "weights", "points", "out"
    arrays = (getattr(lookup, name, None) for lookup in lookups for name in names)
    return [stream for each in arrays if (stream := _stream_of(each)) and on_device(each)]


def on_device(values: Any) -> Tensor | None:
    """The shadow of a DeviceArray, or of a contiguous array of PyTorch's or CuPy's within one."""
    if isinstance(values, DeviceArray):
        return to_tensor(values._shadow)
    if isinstance(values, np.ndarray) or (address := _device_address(values)) is None:
        return None
    if (shadow := _buffers.shadow_at(address, values.nbytes)) is None:
        return None
    dtype = _dtypes.DTYPES[_dtypes.number_of(values.dtype)]
    return to_tensor(shadow.view(dtype).reshape(values.shape))


def describe_on_device(values: Any) -> "native.Described | None":
    """Such an array of numbers, for a plain call. That cuts nothing, so it needs no shadow."""
    if (address := _device_address(values)) is None or _stream_of(values):
        return None
    dtype, span = _dtypes.number_by_name(values.dtype), (address, values.nbytes)
    return (
        (dtype, values.shape, 0, span) if dtype and _buffers.is_own_device_memory(*span) else None
    )


def to_output(out: Any) -> Tensor:
    """A tensor that shares the memory of `out`. Raises if that needs a copy."""
    if shadow := on_device(out):
        return shadow
    is_array = isinstance(out, np.ndarray)
    if is_array or (is_torch(out) and out.is_cpu):
        if type(out) is np.ndarray:
            tensor = to_tensor(out)
        else:
            with reading("`out`"):
                tensor = to_tensor(read(out).whole())
        address = _buffers.address_of(out) if is_array else out.data_ptr()
        is_copy = tensor.array.size != 0 and _buffers.address_of(tensor.array) != address
        if tensor.array.flags.writeable and not is_copy:
            return tensor
    raise InvalidArgumentError(
        "`out` must be a contiguous, writable, little-endian array: in host memory, or on a "
        f"multiple of {_buffers.ALIGNMENT} bytes in GPU memory from `empty`"
    )


def bytes_of(array: Array) -> Array:
    """A flat view of a contiguous array."""
    return array.reshape(-1).view(np.uint8)


def check_out(dtype: int, stored: DType, shape: tuple[int, ...], out: Tensor) -> bool:
    """Raises unless `out` can take such a result. Returns whether that must be widened first."""
    given = out.type_fields["dtype"]
    if given == dtype:
        fits = out.array.itemsize == stored.itemsize
    else:
        may_widen = _dtypes.is_narrow(stored) and not _buffers.is_shadow(out.array)
        fits = may_widen and _dtypes.NAMES[given] == "float32"
    if not fits or out.array.shape != shape:
        raise InvalidArgumentError(
            f"the result is {_dtypes.NAMES[dtype]}{list(shape)}, "
            f"but `out` is {_dtypes.NAMES[given]}{list(out.array.shape)}"
        )
    return bool(given != dtype)


class ArrayBuilder:
    """An array of a Tensor message's type, which is filled from its data, piece by piece."""

    def __init__(self, like: Message, shape: Sequence[int], out: Tensor | None = None) -> None:
        self._stored = _dtypes.stored_as(like)
        self._widens = _dtypes.is_narrow(self._stored)
        if out is None:
            self._array = np.empty(shape, np.float32 if self._widens else self._stored)
        else:
            self._array = out.array
            self._widens = check_out(like.dtype, self._stored, tuple(shape), out)
        self._has_out = out is not None
        self._bytes = self._unfilled = bytes_of(self._array)

    @property
    def wire_bytes(self) -> int:
        return self._array.size * self._stored.itemsize

    def destination(self, first: int, end: int) -> Array | None:
        """Where in the user's array these bytes of the data belong, if they go there unchanged."""
        return self._bytes[first:end] if self._has_out and not self._widens else None

    def append(self, data: bytes | Array) -> None:
        piece = np.frombuffer(data, np.uint8) if isinstance(data, bytes) else data
        if self._widens:
            piece = bytes_of(_dtypes.widen(piece.view(self._stored)))
        if piece.size > self._unfilled.size:
            raise DataLossError("more data arrived than its shape holds")
        if not (self._has_out and np.may_share_memory(piece, self._unfilled)):
            self._unfilled[: piece.size] = piece
        self._unfilled = self._unfilled[piece.size :]

    def finish(self) -> Array:
        if self._unfilled.size:
            raise DataLossError("less data arrived than its shape holds")
        return self._array


def to_array(tensor: Message, out: Tensor | None = None) -> Array:
    shape, data = tuple(tensor.shape[:]), tensor.data  # Protobuf slices faster than it iterates.
    dtype = _dtypes.PLAIN.get(tensor.dtype)
    if out is None and dtype is not None and len(data) == math.prod(shape) * dtype.itemsize:
        return np.ndarray(shape, dtype, data).copy()  # The usual case, and by far the quickest.
    builder = ArrayBuilder(tensor, shape, out)
    builder.append(data)
    return builder.finish()
