"""Many requests on one call."""

import asyncio
import collections
import queue
from collections.abc import Callable, Iterable
from typing import NamedTuple

from . import _forks
from ._bags import Bags, restore_position
from ._batches import encode_request, shortened_pools, to_batch
from ._calls import MAX_MESSAGE_BYTES
from ._channels import on_this_loop
from ._closing import AsyncClosing, Closing
from ._connection import Connection
from ._errors import (
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    OutOfRangeError,
    ResourceExhaustedError,
    closed_error,
    from_message,
    timeout_error,
)
from ._generations import check_catalog
from ._lookups import Lookup, Results
from ._pool_questions import has_negative_padding, needs_presence
from ._protos import Message, StreamLookupsRequest
from ._requests import decode_results, whole_request
from ._stream_calls import StreamCalls


class _Sent(NamedTuple):
    """What it takes to read a request's reply."""

    at_generation: int | None
    shortened_pools: list[tuple[str, Bags]]


class _BaseStream:
    """Numbers the requests, and puts their replies back in that order."""

    def __init__(self, connection: Connection, deliver: Callable[[Message | Error], None]) -> None:
        self._connection = connection
        self._sent = 0
        self._received = 0
        self._unanswered: collections.deque[_Sent] = collections.deque()
        self._arrived: dict[int, Message] = {}
        self._end: Error | None = None
        self._calls = StreamCalls(connection, deliver)
        _forks.track(self)

    def leave_to_parent(self) -> None:
        self._end = FailedPreconditionError("the stream is the parent process's; open another")
        self._calls.leave_to_parent()

    def send(
        self,
        lookups: Iterable[Lookup],
        *,
        min_generation: int = 0,
        at_generation: int | None = None,
    ) -> None:
        """Queues a request, as for `Client.lookup`. It never waits, and never splits one."""
        if self._end:
            raise self._end
        lookups = list(lookups)
        if any(map(has_negative_padding, lookups)):
            raise InvalidArgumentError(
                "a stream cannot wait for a table's length, so padding_idx must not be negative; "
                "to leave out a negative key, pass weights=keys != key"
            )
        if any(map(needs_presence, lookups)):
            raise InvalidArgumentError(
                "a stream cannot wait to learn which keys are absent, so a weighted mean cannot "
                "have skip_absent"
            )
        batches = list(map(to_batch, lookups))
        if any(batch.out for batch in batches):
            raise InvalidArgumentError("a lookup on a stream cannot have `out`")
        request = encode_request(whole_request(batches, min_generation, at_generation))
        message = StreamLookupsRequest(id=self._sent, request=request)
        if (size := message.ByteSize()) > MAX_MESSAGE_BYTES:  # gRPC would end the whole stream.
            raise ResourceExhaustedError(
                f"the request takes {size} bytes; the limit is {MAX_MESSAGE_BYTES}"
            )
        self._calls.send(message)
        self._unanswered.append(_Sent(at_generation, shortened_pools(batches)))
        self._sent += 1

    def _must_wait(self) -> bool:
        if self._received == self._sent:
            raise RuntimeError("no request is waiting for a reply")
        return self._received not in self._arrived and not self._end

    def _accept(self, event: Message | Error) -> None:
        if isinstance(event, Error):
            self._end = event
        else:
            self._arrived[event.id] = event

    def _take(self) -> Results:
        if self._end and self._received not in self._arrived:
            raise self._end
        reply = self._arrived.pop(self._received)
        self._received += 1
        sent = self._unanswered.popleft()
        if reply.HasField("error"):
            if isinstance(error := from_message(reply.error), OutOfRangeError):
                restore_position(error, sent.shortened_pools)
            raise error
        check_catalog(sent.at_generation, reply.response.catalog_id)
        return decode_results(reply.response)

    def _close(self) -> None:
        self._end = closed_error("stream")
        self._calls.close()


class Stream(_BaseStream, Closing):
    """Sends requests without waiting for replies. `Client.stream` makes one, for one thread."""

    def __init__(self, connection: Connection) -> None:
        self._events: queue.SimpleQueue[Message | Error] = queue.SimpleQueue()
        super().__init__(connection, self._events.put)

    def receive(self, *, timeout: float | None = None) -> Results:
        """Gives the results of the oldest request not yet received, or raises its error.

        The stream goes on after a request's own error. After a timeout the reply is still to come.
        """
        deadline = self._connection.deadline(timeout)
        try:
            while self._must_wait():
                self._accept(self._events.get(timeout=deadline.seconds_left()))
        except queue.Empty:
            raise timeout_error() from None
        return self._take()

    def close(self) -> None:
        """Abandons the requests that are under way."""
        self._close()


class AsyncStream(_BaseStream, AsyncClosing):
    """`Stream` for asyncio. `AsyncClient.stream` makes one. One task at a time may receive."""

    def __init__(self, connection: Connection) -> None:
        self._events: asyncio.Queue[Message | Error] = asyncio.Queue()
        super().__init__(connection, on_this_loop(self._events.put_nowait))

    async def receive(self, *, timeout: float | None = None) -> Results:
        """See `Stream.receive`. If it is cancelled, the reply is still to come."""
        try:
            async with asyncio.timeout(self._connection.deadline(timeout).seconds_left()):
                while self._must_wait():
                    self._accept(await self._events.get())
        except TimeoutError:
            raise timeout_error() from None
        return self._take()

    async def close(self) -> None:
        """Abandons the requests that are under way."""
        self._close()
