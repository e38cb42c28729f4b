"""The daemon's memory in this process, and finding arrays in it.

A buffer on the GPU has a shadow: a range of host addresses that is never touched. An array there
stands for the GPU's memory, and so is cut into pieces like any other.
"""

import bisect
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from . import _forks
from ._cuda import Gpu, check_process
from ._dtypes import Array, DType
from ._errors import InvalidArgumentError
from ._mappings import Mapping, when_freed

ALIGNMENT = 16  # The kernel reads and writes tensors in units of this many bytes.


def address_of(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


@dataclass(frozen=True)
class Buffer:
    session: bytes  # The session's name.
    number: int
    size: int  # The bytes that the user asked for.
    start: int
    device_start: int | None
    mapping: "weakref.ref[Mapping]"


class _Index:
    """Finds buffers by address. Only `add` removes freed ones, as a finalizer must not lock."""

    def __init__(self, start_of: Callable[[Buffer], Any]) -> None:
        self._start_of = start_of
        self.buffers: list[Buffer] = []

    def add(self, buffer: Buffer) -> None:
        with _forks.LOCK:
            buffers = [each for each in self.buffers if each.mapping()]
            bisect.insort(buffers, buffer, key=self._start_of)
            self.buffers = buffers

    def find(self, address: int) -> tuple[Buffer, int] | None:
        buffers = self.buffers
        if after := bisect.bisect(buffers, address, key=self._start_of):
            buffer = buffers[after - 1]
            if (offset := address - self._start_of(buffer)) < buffer.size and buffer.mapping():
                return buffer, offset
        return None


_ON_HOST = _Index(lambda buffer: buffer.start)
_ON_DEVICE = _Index(lambda buffer: buffer.device_start)


class DeviceArray:
    """An array in the GPU's memory, which `Client.empty` makes.

    `torch.as_tensor(array, device=array.device)` and `cupy.asarray(array)` share the memory.
    """

    def __init__(self, shadow: Array, device_start: int, gpu: Gpu) -> None:
        self.shape: tuple[int, ...] = shadow.shape
        self.dtype: DType = shadow.dtype
        self.device = f"cuda:{gpu.ordinal}"
        self._shadow, self._device_start = shadow, device_start

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        check_process()
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self._device_start if self._shadow.size else 0, False),
            "strides": None,
        }

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError("a DeviceArray is on the GPU; copy it with PyTorch or CuPy")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a DeviceArray serves only the process that made it, and cannot be copied")

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"


def adopt(
    session: bytes,
    number: int,
    like: Array,
    fd: int,
    whole_size: int,
    gpu: Gpu | None,
    release: Callable[[], None],
) -> Array | DeviceArray:
    """Maps a buffer, and gives an array of the shape and the dtype of `like` that keeps it."""
    mapping, device_start = Mapping(-1 if gpu else fd, whole_size, 0 if gpu else like.nbytes), None
    when_freed(mapping, release)
    if gpu:
        device_start = gpu.map(fd, whole_size)
        when_freed(mapping, gpu.unmap, device_start, whole_size)
    array: Array = np.ndarray(like.shape, like.dtype, np.asarray(mapping))
    buffer = Buffer(
        session, number, like.nbytes, address_of(array), device_start, weakref.ref(mapping)
    )
    _ON_HOST.add(buffer)
    if gpu is None or device_start is None:
        return array
    _ON_DEVICE.add(buffer)
    return DeviceArray(array, device_start, gpu)


def locate(array: Array) -> tuple[Buffer, int] | None:
    """The buffer that a contiguous array lies in, and its offset there."""
    return _ON_HOST.find(address_of(array)) if _ON_HOST.buffers and array.size else None


def shadow_at(device_address: int, size: int) -> Array | None:
    """The shadow of these GPU bytes, if they lie in a buffer and are aligned for the kernel."""
    if (found := _ON_DEVICE.find(device_address)) is None or found[1] % ALIGNMENT:
        return None
    buffer, offset = found
    return np.asarray(buffer.mapping())[offset : offset + size]


def is_shadow(array: Array) -> bool:
    return (found := locate(array)) is not None and found[0].device_start is not None


def check_on_host(array: Array) -> None:
    if is_shadow(array):
        raise InvalidArgumentError(
            "GPU memory serves only the client that made it, in that process, until its daemon "
            f"stops, and no stream; a part of it must start on a multiple of {ALIGNMENT} "
            "bytes, and a result must end on one, or where the buffer does"
        )
