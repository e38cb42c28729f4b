"""The few calls of NVIDIA's driver that map the daemon's GPU memory into this process."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator
from ctypes import byref, c_int, c_uint64

from ._errors import Error, FailedPreconditionError

_POSIX_FILE_DESCRIPTOR = 1  # CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
_LOCATION_IS_DEVICE, _READ_AND_WRITE = 1, 3  # In a CUmemAccessDesc.


@functools.cache
def _driver() -> tuple[ctypes.CDLL, int]:
    """The driver, and the process that loaded it."""
    try:
        return ctypes.CDLL("libcuda.so.1"), os.getpid()
    except OSError:
        raise FailedPreconditionError("this process has no CUDA driver") from None


def check_process() -> None:
    if _driver()[1] != os.getpid():
        raise FailedPreconditionError(
            "a forked child cannot use GPU memory if its parent has; start it with 'spawn'"
        )


def _call(name: str, *arguments: object) -> None:
    check_process()
    # ctypes would cut a plain integer to 32 bits. Passing 64 also suits narrower parameters.
    wide = (c_uint64(each) if isinstance(each, int) else each for each in arguments)
    if error := getattr(_driver()[0], name)(*wide):
        raise FailedPreconditionError(f"cannot use GPU memory: {name} gave CUDA error {error}")


class Gpu:
    """A GPU, used through its primary context, which PyTorch and CuPy use too."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self._context = ctypes.c_void_p()
        _call("cuDevicePrimaryCtxRetain", byref(self._context), ordinal)

    def synchronize(self) -> None:
        """Waits for this process's work on every stream."""
        with self._current():
            _call("cuCtxSynchronize")

    def map(self, fd: int, size: int) -> int:
        handle, start = c_uint64(), c_uint64()
        access = (c_int * 3)(_LOCATION_IS_DEVICE, self.ordinal, _READ_AND_WRITE)
        with self._current(), contextlib.ExitStack() as always, contextlib.ExitStack() as undo:
            _call("cuMemImportFromShareableHandle", byref(handle), fd, _POSIX_FILE_DESCRIPTOR)
            always.callback(_call, "cuMemRelease", handle)
            _call("cuMemAddressReserve", byref(start), size, 0, 0, 0)
            undo.callback(self.unmap, start.value, size)
            _call("cuMemMap", start, size, 0, handle, 0)
            _call("cuMemSetAccess", start, size, access, 1)
            undo.pop_all()
        return start.value

    def unmap(self, start: int, size: int) -> None:
        with contextlib.suppress(Error), self._current():  # A forked child leaves it to its parent.
            _call("cuCtxSynchronize")  # Unmapping does not wait for kernels.
            with contextlib.suppress(Error):
                _call("cuMemUnmap", start, size)
            _call("cuMemAddressFree", start, size)

    @contextlib.contextmanager
    def _current(self) -> Iterator[None]:
        _call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            _call("cuCtxPopCurrent_v2", byref(ctypes.c_void_p()))


@functools.cache
def find_gpu(uuid: bytes) -> Gpu:
    count, own = c_int(), ctypes.create_string_buffer(16)
    _call("cuInit", 0)
    _call("cuDeviceGetCount", byref(count))
    for ordinal in range(count.value):
        _call("cuDeviceGetUuid_v2", own, ordinal)
        if own.raw == uuid:
            return Gpu(ordinal)
    raise FailedPreconditionError("this process cannot see the daemon's GPU")
