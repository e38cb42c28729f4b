"""What a forked child does with the objects that it inherits."""

import ctypes
import os
import threading
import weakref
from typing import Protocol

# No fork happens while a thread holds it. So a child finds it free, and what it guards whole.
LOCK = threading.RLock()


class Inheritable(Protocol):
    def leave_to_parent(self) -> None:
        """Runs in a new child, before its own code. It must not disturb the parent."""


def track(inheritable: Inheritable) -> None:
    with LOCK:
        _TRACKED.add(inheritable)


def never_free(value: object) -> None:
    """For gRPC's objects in a child. Freeing one would cancel or close what the parent uses."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


def _start_child() -> None:
    LOCK.release()
    for each in list(_TRACKED):
        each.leave_to_parent()


_TRACKED: weakref.WeakSet[Inheritable] = weakref.WeakSet()
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=_start_child)
