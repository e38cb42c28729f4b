"""Makes the calls that an exchange asks for, either blocking or for asyncio.

Both ways use gRPC's blocking channel. When the daemon refuses an upload that is still being
written, grpc.aio often replaces the reason with an internal error of its own.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import Any, cast

import grpc

from ._access import Tls, open_channel, token_metadata
from ._calls import MAX_MESSAGE_BYTES, Call, Deadline, Exchange, T
from ._errors import Error, UnavailableError, closed_error, from_grpc
from ._protos import Message, make_stub
from ._retries import Retries, RetryPolicy

_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.enable_http_proxy", 0),  # `http_proxy` is meant for the web.
    ("grpc.use_local_subchannel_pool", 1),  # Two clients, two connections.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Pings during calls, however quiet, notice a daemon that vanished without closing its socket.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),  # Newer releases of gRPC heed this one instead.
    ("grpc.http2.max_pings_without_data", 0),
)


class Connection:
    def __init__(
        self,
        address: str | None,
        timeout: float | None,
        retry_for: float,
        tls: Tls | bool | None,
        token: str | None,
    ) -> None:
        address = address or os.environ.get("LUTD_SERVER") or "127.0.0.1:7470"
        self.policy = RetryPolicy(retry_for)
        self.closed = False
        self._metadata = token_metadata(token)
        self._channel = open_channel(address, tls, _CHANNEL_OPTIONS)
        self._timeout = timeout
        self.stub = make_stub(self._channel)

    def close(self) -> None:
        self.closed = True
        self._channel.close()

    def deadline(self, timeout: float | None) -> Deadline:
        return Deadline(self._timeout if timeout is None else timeout)

    def run(self, exchange: Exchange[T], timeout: float | None) -> T:
        deadline, outcome = self.deadline(timeout), None
        try:
            while True:
                outcome = self._make(_resume(exchange, outcome), deadline)
        except StopIteration as done:
            return cast(T, done.value)

    async def run_async(self, exchange: Exchange[T], timeout: float | None) -> T:
        deadline, outcome = self.deadline(timeout), None
        try:
            while True:
                outcome = await self._make_async(_resume(exchange, outcome), deadline)
        except StopIteration as done:
            return cast(T, done.value)

    def open(self, method: str, request: Message | Iterator[Message]) -> Any:
        """Starts a call that lasts until it is cancelled. Raises only if the client is closed."""
        try:
            return self.stub[method](request, metadata=self._metadata)
        except ValueError:
            raise closed_error("client") from None

    def read(self, call: Any) -> Message | Error:
        """Waits for the next reply to such a call, or for the reason why there is none."""
        try:
            return self.policy.note(next(call))
        except StopIteration:
            return UnavailableError("the daemon ended the stream")
        except grpc.RpcError as error:
            return self.policy.note(self._error_for(error))

    def _error_for(self, error: grpc.RpcError) -> Error:
        # gRPC cancels the calls that reach a daemon just as it begins to drain.
        if error.code() == grpc.StatusCode.CANCELLED and not self.closed:
            return UnavailableError("the daemon cancelled the call")
        return from_grpc(error)

    def _make(self, call: Call, deadline: Deadline) -> Message | Error:
        retries = Retries(self.policy, deadline)
        while True:
            outcome = self.policy.note(self._try(call, deadline))
            if not call.only_reads or (pause := retries.pause_after(outcome)) is None:
                return outcome
            time.sleep(pause)
            if self.closed:
                return closed_error("client")

    async def _make_async(self, call: Call, deadline: Deadline) -> Message | Error:
        retries = Retries(self.policy, deadline)
        while True:
            outcome = self.policy.note(await self._try_async(call, deadline))
            if not call.only_reads or (pause := retries.pause_after(outcome)) is None:
                return outcome
            await asyncio.sleep(pause)
            if self.closed:
                return closed_error("client")

    def _try(self, call: Call, deadline: Deadline) -> Message | Error:
        method = self.stub[call.method]
        options = {"timeout": deadline.seconds_left(), "metadata": self._metadata}
        try:
            if call.read_replies is None:
                return method(call.request, **options)
            with _cancelling(method(call.request, **options)) as replies:
                return call.read_replies(map(self.policy.note, replies))
        except grpc.RpcError as error:
            return self._error_for(error)

    async def _try_async(self, call: Call, deadline: Deadline) -> Message | Error:
        method = self.stub[call.method]
        options = {"timeout": deadline.seconds_left(), "metadata": self._metadata}
        try:
            if call.read_replies is None:
                done = asyncio.Event()
                with _cancelling(method.future(call.request, **options)) as future:
                    future.add_done_callback(on_this_loop(lambda _: done.set()))
                    await done.wait()
                return future.result()
            with _cancelling(method(call.request, **options)) as replies:
                return await asyncio.to_thread(call.read_replies, map(self.policy.note, replies))
        except grpc.RpcError as error:
            return self._error_for(error)


def _resume(exchange: Exchange[T], outcome: Message | Error) -> Call:
    return exchange.throw(outcome) if isinstance(outcome, Error) else exchange.send(outcome)


@contextlib.contextmanager
def _cancelling(rpc: Any) -> Iterator[Any]:
    """Ends the call if its caller gives up. A call that has ended is left as it is."""
    try:
        yield rpc
    finally:
        rpc.cancel()


def on_this_loop(function: Callable[[T], None]) -> Callable[[T], None]:
    """Lets any thread have the running event loop call `function`."""
    loop = asyncio.get_running_loop()

    def schedule(argument: T) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            loop.call_soon_threadsafe(function, argument)

    return schedule
