"""Arrays on their way to the daemon, and on their way back."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _buffers, _dtypes
from ._buffers import DeviceArray
from ._dtypes import Array
from ._errors import DataLossError, InvalidArgumentError
from ._protos import Fields, Message


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array in the wire's layout. It shares the caller's memory if that has the layout too."""

    type_fields: Fields
    array: Array

    def like(self, part: Array) -> "Tensor":
        """A tensor of the same type that holds a part of the array."""
        return Tensor(self.type_fields, part)

    def encode(self) -> Fields:
        _buffers.check_on_host(self.array)
        return {**self.type_fields, "shape": self.array.shape, "data": self.array.tobytes()}


def to_tensor(values: ArrayLike) -> Tensor:
    torch = sys.modules.get("torch")  # Nobody can hold a tensor without having imported it.
    if torch is not None and isinstance(values, torch.Tensor):
        return _from_torch(torch, values)
    try:
        array = _as_array(values)
    except ValueError as error:
        raise InvalidArgumentError(str(error)) from None
    type_fields, dtype = _dtypes.describe(array.dtype)
    if "record" in type_fields:
        # NumPy copies a struct field by field, which would send stray memory as its padding.
        dtype = np.dtype((np.void, dtype.itemsize))
        array = array.view(dtype)
    return Tensor(type_fields, np.asarray(array, dtype, order="C"))


def to_indices(values: ArrayLike) -> Tensor:
    tensor = to_tensor(values)
    if tensor.array.size == 0 and not hasattr(values, "dtype"):  # NumPy takes [] for floats.
        return to_tensor(tensor.array.astype(np.int64))
    return tensor


def on_device(values: Any) -> Tensor | None:
    """The shadow of a DeviceArray, or of a contiguous array of PyTorch's or CuPy's within one."""
    if isinstance(values, np.ndarray):
        return None
    if isinstance(values, DeviceArray):
        return to_tensor(values._shadow)
    if hasattr(values, "data_ptr"):
        if not (values.is_cuda and values.is_contiguous()) or values.is_conj() or values.is_neg():
            return None
        address = values.data_ptr()
    elif hasattr(values, "__cuda_array_interface__") and not (
        interface := values.__cuda_array_interface__
    ).get("strides"):
        address = interface["data"][0]
    else:
        return None
    if (shadow := _buffers.shadow_at(address, values.nbytes)) is None:
        return None
    number = _dtypes.number_of(values.dtype)
    return Tensor({"dtype": number}, shadow.view(f"V{_dtypes.SIZES[number]}").reshape(values.shape))


def to_output(out: Any) -> Tensor:
    """A tensor that shares the memory of `out`. Raises if that needs a copy."""
    if shadow := on_device(out):
        return shadow
    is_array = isinstance(out, np.ndarray)
    if is_array or (hasattr(out, "data_ptr") and out.is_cpu):
        tensor = to_tensor(out)
        address = _buffers.address_of(out) if is_array else out.data_ptr()
        is_copy = tensor.array.size != 0 and _buffers.address_of(tensor.array) != address
        if tensor.array.flags.writeable and not is_copy:
            return tensor
    raise InvalidArgumentError(
        "`out` must be a contiguous, writable, little-endian array: in host memory, or on a "
        f"multiple of {_buffers.ALIGNMENT} bytes in GPU memory from `empty`"
    )


def _as_array(values: ArrayLike) -> Array:
    array = np.asarray(values)
    # NumPy rounds a list of integers to floats if some need uint64 and others would fit int64.
    if isinstance(values, list | tuple) and array.dtype == np.float64 and (array >= 2**63).any():
        items = np.asarray(values, object)
        if all(isinstance(item, int) for item in items.flat):
            if items.min() < 0:
                raise ValueError("the integers fit neither int64 nor uint64")
            return items.astype(np.uint64)
    return array


def _from_torch(torch: Any, tensor: Any) -> Tensor:
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    name = str(tensor.dtype).removeprefix("torch.")
    if name in _dtypes.NARROW:
        bits = tensor.view(torch.int16 if name == "bfloat16" else torch.uint8)
        return to_tensor(bits.numpy().view(name))
    try:
        return to_tensor(tensor.numpy())
    except TypeError as error:
        raise InvalidArgumentError(str(error)) from None


def bytes_of(array: Array) -> Array:
    """A flat view of a contiguous array."""
    return array.reshape(-1).view(np.uint8)


class ArrayBuilder:
    """An array of a Tensor message's type, which is filled from its data, piece by piece."""

    def __init__(self, like: Message, shape: Sequence[int], out: Tensor | None = None) -> None:
        self._stored = _dtypes.stored_as(like)
        self._widens = _dtypes.is_narrow(self._stored)
        if out is None:
            self._array = np.empty(shape, np.float32 if self._widens else self._stored)
        else:
            self._array = out.array
            self._check(like.dtype, tuple(shape), out)
        self._has_out = out is not None
        self._bytes = self._unfilled = bytes_of(self._array)

    def _check(self, dtype: int, shape: tuple[int, ...], out: Tensor) -> None:
        given = out.type_fields["dtype"]
        if given == dtype:
            self._widens = False
            fits = out.array.itemsize == self._stored.itemsize
        else:
            may_widen = self._widens and not _buffers.is_shadow(out.array)
            fits = may_widen and _dtypes.NAMES[given] == "float32"
        if not fits or out.array.shape != shape:
            raise InvalidArgumentError(
                f"the result is {_dtypes.NAMES[dtype]}{list(shape)}, "
                f"but `out` is {_dtypes.NAMES[given]}{list(out.array.shape)}"
            )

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
    builder = ArrayBuilder(tensor, tuple(tensor.shape), out)
    builder.append(tensor.data)
    return builder.finish()
