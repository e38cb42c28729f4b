"""Memory that is shared with the daemon, and never with a forked child.

A child gets private memory at the same address, with the contents as they were at the fork, so its
arrays behave like any others. The parent makes that copy, since it may write again at once.
"""

import ctypes
import mmap
import os
import weakref
from collections.abc import Callable
from ctypes import c_int, c_long, c_size_t, c_ssize_t

import numpy as np

from . import _forks
from ._dtypes import Array
from ._errors import ResourceExhaustedError

_MAP_NORESERVE = 0x4000
_MOVE_TO_ADDRESS = 3  # MREMAP_MAYMOVE | MREMAP_FIXED

# The module mmap would keep a descriptor open for each buffer, and cannot move a mapping.
_LIBC = ctypes.CDLL(None, use_errno=True)
_LIBC.mmap.argtypes = c_size_t, c_size_t, c_int, c_int, c_int, c_long
_LIBC.mremap.argtypes = c_size_t, c_size_t, c_size_t, c_int, c_size_t
_LIBC.munmap.argtypes = c_size_t, c_size_t
_LIBC.mmap.restype = _LIBC.mremap.restype = c_ssize_t


def _map(size: int, fd: int) -> int:
    flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
    if fd < 0:
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
    start: int = _LIBC.mmap(0, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, fd, 0)
    if start == -1:
        reason = os.strerror(ctypes.get_errno())
        raise ResourceExhaustedError(f"cannot map the daemon's memory: {reason}")
    return start


class Mapping:
    """Mapped memory. Arrays in it have it as their NumPy base, which keeps it mapped."""

    def __init__(self, fd: int, size: int, inherited_bytes: int) -> None:
        """Without a descriptor it is private. A child has zeros from `inherited_bytes` on."""
        self.size, self._inherited_bytes = size, inherited_bytes
        with _forks.LOCK:
            self.start = _map(size, fd)
            if fd >= 0:
                _SHARED.add(self)
        self.__array_interface__ = {"shape": (size,), "typestr": "|u1", "data": (self.start, False)}
        when_freed(self, _LIBC.munmap, self.start, size)

    def copy(self) -> int:
        """The address of a private copy for a child."""
        start = _map(self.size, -1)
        ctypes.memmove(start, self.start, self._inherited_bytes)
        return start


def when_freed(owner: object, function: Callable[..., object], *arguments: object) -> None:
    """Calls `function` when `owner` is freed, but not at exit, when it may still be in use."""
    weakref.finalize(owner, function, *arguments).atexit = False


def map_segment(fd: int, size: int) -> Array:
    return np.asarray(Mapping(fd, size, inherited_bytes=0))


def _before_fork() -> None:
    _forks.LOCK.acquire()
    for mapping in list(_SHARED):
        _COPIES[mapping] = mapping.copy()


def _in_parent() -> None:
    while _COPIES:
        mapping, copy = _COPIES.popitem()
        _LIBC.munmap(copy, mapping.size)
    _forks.LOCK.release()


def _in_child() -> None:
    _forks.LOCK.release()
    for mapping in list(_SHARED):
        copy, size = _COPIES.pop(mapping, None), mapping.size
        if copy is None or _LIBC.mremap(copy, size, size, _MOVE_TO_ADDRESS, mapping.start) == -1:
            # A hook cannot make the fork fail, and this child must not run on its parent's memory.
            os.write(2, b"lutd: this forked child ends, as it has no copy of the shared buffers\n")
            os._exit(1)
    _SHARED.clear()


# `_forks.LOCK` guards both.
_SHARED: weakref.WeakSet[Mapping] = weakref.WeakSet()
_COPIES: dict[Mapping, int] = {}
os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
