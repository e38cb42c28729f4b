"""The few calls of NVIDIA's driver that find the daemon's GPU, and wait for kernels on it."""

import ctypes
import functools
import os
from ctypes import byref, c_int

from ._errors import FailedPreconditionError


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
    """Call `check_process` first. ctypes passes a plain integer as a C `int`."""
    if error := getattr(_driver()[0], name)(*arguments):
        raise FailedPreconditionError(f"cannot use GPU memory: {name} gave CUDA error {error}")


class Gpu:
    """A GPU, used through its primary context, which PyTorch and CuPy use too."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self._context = ctypes.c_void_p()
        _call("cuDevicePrimaryCtxRetain", byref(self._context), ordinal)

    def synchronize(self) -> None:
        """Waits for this process's work on every stream."""
        check_process()
        _call("cuCtxPushCurrent_v2", self._context)
        try:
            _call("cuCtxSynchronize")
        finally:
            _call("cuCtxPopCurrent_v2", byref(ctypes.c_void_p()))


@functools.cache
def find_gpu(uuid: bytes) -> Gpu:
    check_process()
    count, own = c_int(), ctypes.create_string_buffer(16)
    _call("cuInit", 0)
    _call("cuDeviceGetCount", byref(count))
    for ordinal in range(count.value):
        _call("cuDeviceGetUuid_v2", own, ordinal)
        if own.raw == uuid:
            return Gpu(ordinal)
    raise FailedPreconditionError("this process cannot see the daemon's GPU")
