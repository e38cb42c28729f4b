"""Arrays on their way to the daemon, and on their way back."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _dtypes
from ._dtypes import Array
from ._errors import DataLossError, InvalidArgumentError
from ._protos import Fields, Message


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array in the wire's layout. It shares the caller's memory if that has the layout too."""

    type_fields: Fields
    array: Array

    def encode(self, part: Array | None = None) -> Fields:
        """All of the array, or a part cut from it."""
        array = self.array if part is None else part
        return {**self.type_fields, "shape": array.shape, "data": array.tobytes()}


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
        return Tensor({"dtype": _dtypes.NARROW[name]}, to_tensor(bits.numpy()).array)
    try:
        return to_tensor(tensor.numpy())
    except TypeError as error:
        raise InvalidArgumentError(str(error)) from None


def bytes_of(array: Array) -> Array:
    """A flat view of a contiguous array."""
    return array.reshape(-1).view(np.uint8)


class Assembly:
    """A new array of a Tensor message's type, which is filled from its data, piece by piece."""

    def __init__(self, like: Message, shape: Sequence[int]) -> None:
        self._stored = _dtypes.stored_as(like)
        self._narrow: int | None = like.dtype if _dtypes.is_narrow(like) else None
        self._array = np.empty(shape, np.float32 if self._narrow else self._stored)
        self._unfilled = bytes_of(self._array)

    @property
    def wire_bytes(self) -> int:
        return self._array.size * self._stored.itemsize

    def append(self, data: bytes) -> None:
        if self._narrow:
            piece = bytes_of(_dtypes.widen(self._narrow, np.frombuffer(data, self._stored)))
        else:
            piece = np.frombuffer(data, np.uint8)
        if piece.size > self._unfilled.size:
            raise DataLossError("more data arrived than its shape holds")
        self._unfilled[: piece.size] = piece
        self._unfilled = self._unfilled[piece.size :]

    def finish(self) -> Array:
        if self._unfilled.size:
            raise DataLossError("less data arrived than its shape holds")
        return self._array


def to_array(tensor: Message) -> Array:
    assembly = Assembly(tensor, tuple(tensor.shape))
    assembly.append(tensor.data)
    return assembly.finish()
