"""The thread that keeps a follower's watch open, and what it shares with the follower's readers."""

import _thread
import atexit
import contextlib
import copy
import math
import threading
import time
import weakref

from grpc import StatusCode

from . import _forks
from ._calls import Deadline
from ._connection import Connection
from ._devices import Device
from ._errors import (
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InterruptedByForkError,
    ResourceExhaustedError,
    UnavailableError,
    closed_error,
)
from ._generations import Generation
from ._mirror import Mirror, Shown
from ._retries import Retries, pauses
from ._table_copies import OpenCalls

# If a reply seems older than this, a new watch begins. That skips a backlog, leaves a replica that
# has lost its database, and keeps the two machines' clocks from drifting apart.
_OLDEST_REPLY_SECONDS = 1

_LONGEST_EXIT_SECONDS = 1

# A proxy may report an outage with any of these.
_OUTAGES = (
    StatusCode.UNAVAILABLE,
    StatusCode.DEADLINE_EXCEEDED,
    StatusCode.INTERNAL,
    StatusCode.UNKNOWN,
)


def _may_pass(error: Error) -> bool:
    """The only limit that a later watch can exceed is that of the streams on its connection."""
    return error.code in _OUTAGES or error.reason == "LIMIT_EXCEEDED"


class FollowThread:
    """It holds no reference to its `Follower`, so that one that is dropped can stop it."""

    shown: Shown
    """Set once `wait` has returned. Readers take it without a lock."""

    def __init__(self, connection: Connection, names: tuple[str, ...], device: Device) -> None:
        self.connection, self.names, self.device = connection, names, device
        self.current_at = -math.inf  # By `time.monotonic`: when there was no later generation.
        self.error: Exception | None = None  # Set once, when following ends.
        self._outage = ""  # The last one since `shown` was set.
        self._catalog_ids: set[str] = set()  # Of all that have been shown.
        self._pauses = pauses()
        self._calls = OpenCalls(connection)
        with _forks.LOCK:
            self._start()
            _forks.track(self)
            _ALL.add(self)

    def leave_to_parent(self) -> None:
        self._calls.leave_to_parent()
        self._start()

    def wait(self, generation: int, deadline: Deadline) -> None:
        with self._changed:
            while not self._has_reached(generation):
                if self.error:
                    raise copy.copy(self.error)  # Its own traceback would keep the caller's frames.
                if (seconds_left := deadline.seconds_left()) == 0:
                    what = f"generation {generation}" if self._catalog_ids else "the tables"
                    raise DeadlineExceededError(f"{what} did not arrive in time{self._outage}")
                self._changed.wait(seconds_left)

    def stop(self) -> None:
        """Takes no lock, since a finaliser may call it on a thread that holds any, or gRPC's."""
        if not self.error:
            self.error = closed_error("follower")
            with contextlib.suppress(RuntimeError):  # Without a thread, the next reply ends it.
                _thread.start_new_thread(self._end, (self.error,))

    def stop_and_join(self) -> None:
        self._end(closed_error("follower"))
        self._thread.join(_LONGEST_EXIT_SECONDS)

    def _end(self, error: Exception) -> None:
        with self._changed:
            self.error = self.error or error
            self._changed.notify_all()
        self._calls.close()

    def _start(self) -> None:
        self._changed = threading.Condition()
        if not self.error:
            self._thread = threading.Thread(target=self._run, name="lutd-follow", daemon=True)
            self._thread.start()

    def _has_reached(self, generation: int) -> bool:
        if not self._catalog_ids:
            return False
        shown = self.shown.generation
        if not isinstance(generation, Generation) or generation.catalog_id == shown.catalog_id:
            return shown >= generation
        if generation.catalog_id in self._catalog_ids:
            raise FailedPreconditionError(f"catalog {generation.catalog_id!r} has been replaced")
        return False

    def _run(self) -> None:
        try:
            self._follow()
            self._end(closed_error("follower"))
        except MemoryError:
            self._end(ResourceExhaustedError("there is no memory for the tables"))
        except Exception as error:
            self._end(copy.copy(error))  # Without the traceback, which holds unfinished tables.

    def _follow(self) -> None:
        mirror = Mirror(self.names, self.device, self.shown if self._catalog_ids else None)
        first_retries = Retries(self.connection.policy)
        while not self.error:
            try:
                self._watch(mirror)
                continue
            except Error as error:
                if self.connection.closed:
                    raise closed_error("client") from None
                if isinstance(error, InterruptedByForkError):
                    continue
                # Followers that start together take turns at reading, however many they are.
                if not self._catalog_ids and not (mirror.has_reply and error.reason == "BUSY"):
                    pause = first_retries.pause_after(error)
                else:
                    pause = next(self._pauses) if _may_pass(error) else None
                if pause is None:
                    raise
                self._outage = f": {error}"
            with self._changed:
                self._changed.wait_for(lambda: self.error, pause)

    def _watch(self, mirror: Mirror) -> None:
        """Follows one watch. Returns if another should begin at once."""
        seen = self.connection.min_generation.seen
        origin = opened = time.monotonic()  # The origin is that of the daemon's times.
        call = self._calls.open("WatchTables", mirror.restart())
        try:
            while (reply := self.connection.next_reply(call)) is not None and not self.error:
                current_after = reply.current_at_us / 1e6
                origin = min(origin, time.monotonic() - current_after)  # Its clock may run faster.
                if shown := mirror.advance(self._calls, seen.check(reply)):
                    self._show(shown, current_at := origin + current_after)
                    if time.monotonic() > max(opened, current_at) + _OLDEST_REPLY_SECONDS:
                        return
            raise UnavailableError("the daemon ended the stream")
        finally:
            self._calls.end(call)

    def _show(self, shown: Shown, current_at: float) -> None:
        catalog_id = shown.generation.catalog_id
        if self._catalog_ids and catalog_id == self.shown.generation.catalog_id:
            current_at = max(current_at, self.current_at)
        with self._changed:
            if self.error:
                return
            self.shown = shown  # Before its time, so that a reader never takes it for too fresh.
            self.current_at, self._outage, self._pauses = current_at, "", pauses()
            self._catalog_ids.add(catalog_id)
            self._changed.notify_all()


_ALL: weakref.WeakSet[FollowThread] = weakref.WeakSet()


@atexit.register
def _stop_all() -> None:
    """Otherwise Python would end the threads wherever they are, even while they hold a lock."""
    for each in list(_ALL):
        each.stop_and_join()
