"""What a forked child does with the objects that it inherits."""

import ctypes
import os
import threading
import time
import weakref
from collections.abc import Sized
from typing import Any, Protocol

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


class _Restartable:
    """Calls that a fork cancels, and that their owners then begin again.

    While a call streams its replies, one of gRPC's own threads is inside gRPC.
    """

    def __init__(self) -> None:
        self.forks = 0  # How many have cancelled calls.
        self._calls: set[Any] = set()
        self._has_handlers = self._holds_lock = False

    def add(self, call: Any) -> None:
        """Hold `LOCK` from before the call begins."""
        if not self._has_handlers:
            # gRPC has registered its own by now, so these run before and after those.
            self._has_handlers = True
            os.register_at_fork(
                before=self._cancel, after_in_parent=self._resume, after_in_child=self._resume
            )
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)

    def _cancel(self) -> None:
        LOCK.acquire()
        self._holds_lock = True
        self.forks += 1
        for call in self._calls.copy():
            call.cancel()
        _wait_until_empty(self._calls)

    def _resume(self) -> None:
        if self._holds_lock:  # Not if the handlers were registered during this fork.
            self._holds_lock = False
            self._calls.clear()
            LOCK.release()


RESTARTABLE = _Restartable()


def track(inheritable: Inheritable) -> None:
    with LOCK:
        _TRACKED.add(inheritable)


def never_free(value: object) -> None:
    """Not even at exit. In a child, freeing gRPC's objects would end what the parent uses."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


def _wait_until_empty(calls: Sized) -> None:
    give_up = time.monotonic() + 5  # The call may be this thread's own, under a signal's handler.
    while len(calls) and time.monotonic() < give_up:
        time.sleep(0.001)


def _prepare() -> None:
    LOCK.acquire()
    _wait_until_empty(IN_GRPC.entries)


def _start_child() -> None:
    IN_GRPC.entries.clear()
    try:  # Under the lock, which keeps a thread that one of them starts out of gRPC meanwhile.
        for each in list(_TRACKED):
            each.leave_to_parent()
    finally:
        LOCK.release()


_TRACKED: weakref.WeakSet[Inheritable] = weakref.WeakSet()
os.register_at_fork(before=_prepare, after_in_parent=LOCK.release, after_in_child=_start_child)
