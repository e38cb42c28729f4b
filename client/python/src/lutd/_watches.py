"""Following changes to tables."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from . import _forks
from ._channels import on_this_loop
from ._closing import AsyncClosing, Closing
from ._connection import Connection
from ._errors import Error, InterruptedByForkError, UnavailableError
from ._generations import Generation, generation_of
from ._min_generation import Seen
from ._protos import Message, WatchTablesRequest
from ._reports import TableInfo, decode_infos
from ._retries import Retries, pauses


@dataclass(frozen=True, kw_only=True)
class WatchEvent:
    """How the watched tables differ from what the earlier events said."""

    generation: Generation
    catalog_id: str
    changed: dict[str, TableInfo]
    """The tables that are new or have changed, by name."""
    deleted: tuple[str, ...]


class _BaseWatch:
    """Remembers what its reader has been told, so that a new call can resume a broken one.

    It does not read ahead, so the daemon merges changes into one event for a slow reader.
    """

    def __init__(self, connection: Connection, names: str | Iterable[str]) -> None:
        self._connection = connection
        self._request = WatchTablesRequest(names=[names] if isinstance(names, str) else names)
        self._call: Any = None
        self._seen = Seen()  # What the client had seen when that call began.
        self._closed = False
        self._first_retries = Retries(connection.policy)
        self._pauses: Iterator[float] | None = None  # Set once there has been a reply.
        _forks.track(self)

    def leave_to_parent(self) -> None:
        _forks.never_free(self._call)
        self._call = None

    def _is_open(self) -> bool:
        return not (self._closed or self._connection.closed)

    def _current_call(self) -> Any:
        """None if the watch or its client is closed."""
        call = self._call
        if call is None and self._is_open():
            self._seen = self._connection.min_generation.seen
            try:
                call = self._call = self._connection.open("WatchTables", self._request)
            except Error:  # Another thread has just closed the client.
                return None
        return call if self._is_open() else None

    def _accept(self, outcome: Message | Error) -> WatchEvent | float:
        """Returns an event, or else the seconds to wait before the next read."""
        if isinstance(outcome, Error):
            ended_here = self._call is None or not self._is_open()
            self._cancel_call()
            return 0 if ended_here else self._pause_after(outcome)
        try:
            self._seen.check(outcome)
        except UnavailableError as behind:
            return self._accept(behind)
        event = WatchEvent(
            generation=generation_of(outcome),
            catalog_id=outcome.catalog_id,
            changed=decode_infos(outcome.changed, outcome.catalog_id),
            deleted=tuple(outcome.deleted),
        )
        is_news = event.changed or event.deleted or event.catalog_id != self._request.catalog_id
        self._request.catalog_id = event.catalog_id
        self._request.known.update({name: info.generation for name, info in event.changed.items()})
        for name in event.deleted:
            self._request.known.pop(name, None)
        self._pauses = pauses()
        return event if is_news else 0

    def _pause_after(self, error: Error) -> float:
        if isinstance(error, InterruptedByForkError):
            return 0
        if self._pauses and isinstance(error, UnavailableError):
            return next(self._pauses)
        if (pause := self._first_retries.pause_after(error)) is None:
            self._close()
            raise error
        return pause

    def _cancel_call(self) -> None:
        call, self._call = self._call, None
        if call is not None:
            call.cancel()

    def _close(self) -> None:
        self._closed = True
        self._cancel_call()


class Watch(_BaseWatch, Closing):
    """An iterator of events. `Client.watch` makes one, for one thread; any thread may close it."""

    def __next__(self) -> WatchEvent:
        try:
            while (call := self._current_call()) is not None:
                step = self._accept(self._connection.read(call))
                if isinstance(step, WatchEvent):
                    return step
                time.sleep(step)
            raise StopIteration
        except BaseException:
            self._cancel_call()
            raise

    def __iter__(self) -> Iterator[WatchEvent]:
        # Only a generator learns that its loop has been left.
        try:
            while event := next(self, None):
                yield event
        finally:
            self._cancel_call()

    def close(self) -> None:
        """Ends the call, and any loop over the events."""
        self._close()


class AsyncWatch(_BaseWatch, AsyncClosing):
    """`Watch` for asyncio. `AsyncClient.watch` makes one. One task at a time may read."""

    async def __anext__(self) -> WatchEvent:
        """If it is cancelled, no change is lost."""
        try:
            while (call := self._current_call()) is not None:
                step = self._accept(await self._read(call))
                if isinstance(step, WatchEvent):
                    return step
                await asyncio.sleep(step)
            raise StopAsyncIteration
        except BaseException:
            self._cancel_call()
            raise

    async def __aiter__(self) -> AsyncIterator[WatchEvent]:
        try:
            while event := await anext(self, None):
                yield event
        finally:
            self._cancel_call()

    async def _read(self, call: Any) -> Message | Error:
        # A thread of its own, since idle watches would use up the few of the loop's executor.
        outcomes: asyncio.Queue[Message | Error] = asyncio.Queue()
        deliver, read = on_this_loop(outcomes.put_nowait), self._connection.read
        threading.Thread(target=lambda: deliver(read(call)), daemon=True).start()
        return await outcomes.get()

    async def close(self) -> None:
        """See `Watch.close`."""
        self._close()
