"""What a forked child does with the objects that it inherits."""

import ctypes
import os
import threading
import time
import weakref
from typing import Protocol

# No fork happens while a thread holds it. So a child finds it free, and what it guards whole.
LOCK = threading.RLock()


class Inheritable(Protocol):
    def leave_to_parent(self) -> None:
        """Runs in a new child, before its own code. It must not disturb the parent."""


class _InGrpc:
    """Encloses what a thread does inside gRPC, so that a fork can wait for it.

    If a thread is in there, gRPC does not prepare for the fork, and may then abort the child.
    """

    def __init__(self) -> None:
        self.entries: list[None] = []  # A list, since its changes need no lock.

    def __enter__(self) -> None:
        with LOCK:
            self.entries.append(None)

    def __exit__(self, *_: object) -> None:
        del self.entries[-1:]


IN_GRPC = _InGrpc()


def track(inheritable: Inheritable) -> None:
    with LOCK:
        _TRACKED.add(inheritable)


def never_free(value: object) -> None:
    """Not even at exit. In a child, freeing gRPC's objects would end what the parent uses."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


def _prepare() -> None:
    LOCK.acquire()
    give_up = time.monotonic() + 5  # The call may be this thread's own, under a signal's handler.
    while IN_GRPC.entries and time.monotonic() < give_up:
        time.sleep(0.001)


def _start_child() -> None:
    IN_GRPC.entries.clear()
    try:  # Under the lock, which keeps a thread that one of them starts out of gRPC meanwhile.
        for each in list(_TRACKED):
            each.leave_to_parent()
    finally:
        LOCK.release()


_TRACKED: weakref.WeakSet[Inheritable] = weakref.WeakSet()
os.register_at_fork(before=_prepare, after_in_parent=LOCK.release, after_in_child=_start_child)
