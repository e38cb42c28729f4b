"""Keeps a fork, or the exit, from catching a thread inside gRPC, and tidies up in the child."""

import atexit
import ctypes
import functools
import os
import threading
import time
import weakref
from collections.abc import Callable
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


# Calls that go on after the line that began them, and whether a fork may cancel each. Until they
# end, one of gRPC's own threads is inside gRPC. Weak, since dropping a call cancels it.
_CALLS: dict[weakref.ref[Any], bool] = {}

INTERRUPTED: weakref.WeakSet[Any] = weakref.WeakSet()
"""The calls that a fork has cancelled, which their owners begin again."""


def track_call(call: Any, *, may_interrupt: bool) -> Any:
    """Has a fork cancel the call, or else wait for it. Begin it and pass it inside `IN_GRPC`."""
    key, will_forget = weakref.ref(call), False
    forget = functools.partial(_CALLS.pop, key, None)
    try:
        _CALLS[key] = may_interrupt
        will_forget = call.add_callback(forget)
    finally:
        if not will_forget:  # The call has ended, or Ctrl-C came.
            forget()
    return call


@functools.cache
def register_around_grpc() -> None:
    """Call it once there is a channel, and so once gRPC has registered its own handlers.

    Those may pause the threads that end calls, so these run before them, and again after them.
    """
    os.register_at_fork(before=_prepare, after_in_parent=_resume, after_in_child=_resume)


def track(inheritable: Inheritable) -> None:
    with LOCK:
        _TRACKED.add(inheritable)


def never_free(value: object) -> None:
    """Not even at exit. In a child, freeing gRPC's objects would end what the parent uses."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


@atexit.register
def _never_free_calls() -> None:
    """Freeing one takes gRPC's locks, and at exit Python may end a thread that holds them."""
    never_free([key() for key in _CALLS.copy()])


def _wait_while(is_busy: Callable[[], object]) -> None:
    give_up = time.monotonic() + 5  # The call may be this thread's own, under a signal's handler.
    while is_busy() and time.monotonic() < give_up:
        time.sleep(0.001)


def _leave_grpc() -> None:
    _wait_while(lambda: IN_GRPC.entries or not all(_CALLS.copy().values()))
    # These go last, since their owners then wait for the fork to end.
    for key, may_interrupt in _CALLS.copy().items():
        if may_interrupt and (call := key()):
            INTERRUPTED.add(call)
            call.cancel()
    _wait_while(lambda: any(_CALLS.copy().values()))


def _prepare() -> None:
    LOCK.acquire()
    _HOLDERS.append(threading.get_ident())
    if len(_HOLDERS) == 1:
        _leave_grpc()


def _resume() -> None:
    if threading.get_ident() in _HOLDERS:  # Not if this handler was registered during the fork.
        _HOLDERS.pop()
        LOCK.release()


def _start_child() -> None:
    IN_GRPC.entries.clear()
    _CALLS.clear()
    try:  # Under the lock, which keeps a thread that one of them starts out of gRPC meanwhile.
        for each in list(_TRACKED):
            each.leave_to_parent()
    finally:
        _resume()


_HOLDERS: list[int] = []  # The forking thread, once for each `_prepare` that holds the lock.
_TRACKED: weakref.WeakSet[Inheritable] = weakref.WeakSet()
os.register_at_fork(before=_prepare, after_in_parent=_resume, after_in_child=_start_child)
