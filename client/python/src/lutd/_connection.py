"""Makes the calls that an exchange asks for, either blocking or for asyncio.

Both ways use gRPC's blocking channel. When the daemon refuses an upload that is still being
written, grpc.aio often replaces the reason with an internal error of its own.
"""

import asyncio
import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, cast

import grpc

from ._calls import MAX_MESSAGE_BYTES, Call, Deadline, Exchange, T
from ._errors import Error, from_grpc
from ._protos import Message, make_stub

_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.enable_http_proxy", 0),  # `http_proxy` is meant for the web.
    ("grpc.use_local_subchannel_pool", 1),  # Two clients, two connections.
)


class Connection:
    def __init__(self, address: str | None, timeout: float | None) -> None:
        address = address or os.environ.get("LUTD_SERVER") or "127.0.0.1:7470"
        self._channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        self._timeout = timeout
        self.stub = make_stub(self._channel)

    def close(self) -> None:
        self._channel.close()

    def deadline(self, timeout: float | None) -> Deadline:
        return Deadline(self._timeout if timeout is None else timeout)

    def run(self, exchange: Exchange[T], timeout: float | None) -> T:
        deadline, outcome = self.deadline(timeout), None
        try:
            while True:
                outcome = self._make(_resume(exchange, outcome), deadline.seconds_left())
        except StopIteration as done:
            return cast(T, done.value)

    async def run_async(self, exchange: Exchange[T], timeout: float | None) -> T:
        deadline, outcome = self.deadline(timeout), None
        try:
            while True:
                outcome = await self._make_async(
                    _resume(exchange, outcome), deadline.seconds_left()
                )
        except StopIteration as done:
            return cast(T, done.value)

    def _make(self, call: Call, timeout: float | None) -> Message | Error:
        method = self.stub[call.method]
        try:
            if call.read_replies is None:
                return method(call.request, timeout=timeout)
            with _cancelling(method(call.request, timeout=timeout)) as replies:
                return call.read_replies(replies)
        except grpc.RpcError as error:
            return from_grpc(error)

    async def _make_async(self, call: Call, timeout: float | None) -> Message | Error:
        method = self.stub[call.method]
        try:
            if call.read_replies is None:
                done = asyncio.Event()
                with _cancelling(method.future(call.request, timeout=timeout)) as future:
                    future.add_done_callback(on_this_loop(lambda _: done.set()))
                    await done.wait()
                return future.result()
            with _cancelling(method(call.request, timeout=timeout)) as replies:
                return await asyncio.to_thread(call.read_replies, replies)
        except grpc.RpcError as error:
            return from_grpc(error)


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
