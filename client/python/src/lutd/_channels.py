"""The gRPC transport.

asyncio uses gRPC's blocking channel too. When the daemon refuses an upload that is still being
written, grpc.aio often replaces the reason with an internal error of its own.
"""

import asyncio
import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from . import _forks
from ._access import channel_maker
from ._calls import MAX_MESSAGE_BYTES, Call, Deadline, T
from ._errors import (
    FailedPreconditionError,
    InterruptedByForkError,
    UnavailableError,
    closed_error,
    from_grpc,
)
from ._protos import Message, Stub, make_stub
from ._retries import RetryPolicy
from ._settings import Settings

_REPLICA_OPTIONS = (
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),  # A restart may bring a new address.
)


def names_replicas(address: str) -> bool:
    """Whether calls are spread over replicas. A plain HOST:PORT always uses one daemon."""
    return address.startswith(("dns:", "ipv4:", "ipv6:"))


def _channel_options(address: str) -> tuple[tuple[str, int | str], ...]:
    replicas = names_replicas(address)
    ping_timeout_ms = 10_000 if replicas else 20_000
    return (
        ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
        ("grpc.enable_http_proxy", 0),  # `http_proxy` is meant for the web.
        ("grpc.address_http_proxy_enabled_addresses", ""),  # gRPC's own proxy ignores that switch.
        ("grpc.use_local_subchannel_pool", 1),  # Each channel gets its own connection.
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
        # Pings notice a daemon that has vanished or frozen, and sooner if another can take over.
        ("grpc.keepalive_time_ms", 6_000 if replicas else 30_000),
        ("grpc.keepalive_timeout_ms", ping_timeout_ms),
        ("grpc.http2.ping_timeout_ms", ping_timeout_ms),  # Newer releases heed this one instead.
        ("grpc.http2.max_pings_without_data", 0),
        *(_REPLICA_OPTIONS if replicas else ()),
    )


class _TranslatingErrors:
    """Encloses a use of gRPC, and raises the client's errors in the place of its own."""

    def __init__(self) -> None:
        self.is_closed = False  # Of the client.

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is None:
            return
        if isinstance(error, grpc.RpcError):
            error.__traceback__ = None  # A cycle, which would keep a dropped watch and its call.
            if error.code() == grpc.StatusCode.CANCELLED and not self.is_closed:
                if error in _forks.INTERRUPTED:  # gRPC raises the call itself.
                    raise InterruptedByForkError("a fork cancelled the call") from None
                # gRPC cancels the calls that reach a daemon just as it begins to drain.
                raise UnavailableError("the daemon cancelled the call") from None
            raise from_grpc(error) from None
        if isinstance(error, ValueError) and self.is_closed:
            raise closed_error("client") from None


class Channels:
    """A client's gRPC channels, each made when it is first used. Threads may share them."""

    def __init__(self, settings: Settings, policy: RetryPolicy) -> None:
        address = settings.address
        self.translating_errors = _TranslatingErrors()
        self._policy = policy
        self._metadata = settings.metadata()
        self._make_channel = channel_maker(address, settings.tls, _channel_options(address))
        self._lock = threading.Lock()
        self._channels: list[tuple[grpc.Channel, Stub]] = []
        _forks.track(self)

    @property
    def closed(self) -> bool:
        return self.translating_errors.is_closed

    def leave_to_parent(self) -> None:
        _forks.never_free(self._channels)
        self._lock, self._channels = threading.Lock(), []

    def close(self) -> None:
        with self._lock:
            self.translating_errors.is_closed = True
        for channel, _ in self._channels:
            channel.close()

    def open(self, method: str, request: Message | Iterator[Message]) -> Any:
        """Starts a call that lasts until it is cancelled. Raises only if the client is closed."""
        with self.translating_errors, _forks.IN_GRPC:
            call = self._stub_of(0)[method](request, metadata=self._metadata)
            return _forks.track_call(call, may_interrupt=True)

    def call(self, call: Call, deadline: Deadline) -> Message:
        if call.read_replies is None:
            return self.call_unary(call.method, call.request, deadline)
        with self.translating_errors:
            return self._read(self.start(call, deadline), call.read_replies)

    def call_unary(self, name: str, request: Message, deadline: Deadline) -> Message:
        """Makes a call that has one reply."""
        try:
            with _forks.IN_GRPC:
                return self._stub_of(0)[name](request, deadline.seconds_left(), self._metadata)
        except (grpc.RpcError, ValueError):
            with self.translating_errors:  # Only here, since entering it would slow every call.
                raise

    async def call_async(self, call: Call, deadline: Deadline) -> Message:
        with self.translating_errors, _cancelling(self.start(call, deadline)) as rpc:
            if call.read_replies:
                return await asyncio.to_thread(self._read, rpc, call.read_replies)
            await completion(rpc)
            return rpc.result()

    def start(self, call: Call, deadline: Deadline, channel: int = 0) -> Any:
        """Starts a call that ends by itself. Returns gRPC's future for it, or else its replies."""
        with self.translating_errors, _forks.IN_GRPC:
            method = self._stub_of(channel)[call.method]
            begin = method if call.read_replies else method.future
            rpc = begin(call.request, deadline.seconds_left(), self._metadata)
            return _forks.track_call(rpc, may_interrupt=False)

    def _read(self, replies: Any, read_replies: Callable[[Iterator[Message]], object]) -> Message:
        first: list[Message] = []  # Only it names a generation.
        try:
            with _cancelling(replies):
                first += itertools.islice(replies, 1)
                return read_replies(itertools.chain(first, replies))
        finally:
            # Not sooner: `note` may take `_forks.LOCK`, which a fork holds until the call ends.
            for reply in first:
                self._policy.note(reply)

    def _stub_of(self, number: int) -> Stub:
        if number < len(channels := self._channels):  # It only grows, so this needs no lock.
            return channels[number][1]
        with self._lock:
            while len(self._channels) <= number and not self.closed:
                _check_fork_support()
                channel = self._make_channel()
                _forks.register_around_grpc()
                self._channels.append((channel, make_stub(channel)))
            if not self._channels:
                raise closed_error("client")
            return self._channels[number % len(self._channels)][1]


@functools.cache
def _first_process() -> int:
    """The process, this one or an ancestor, that first made a channel."""
    return os.getpid()


def _check_fork_support() -> None:
    """Without gRPC's own handlers, a forked child's calls would hang, whatever their timeouts."""
    is_off = os.environ.get("GRPC_ENABLE_FORK_SUPPORT", "").lower() in (
        "0",
        "false",
        "no",
        "f",
        "n",
    )
    if _first_process() != os.getpid() and is_off:
        raise FailedPreconditionError(
            "GRPC_ENABLE_FORK_SUPPORT is off, so a forked child cannot connect if its parent has; "
            "unset it, or start the child with 'spawn'"
        )


async def completion(future: Any) -> None:
    done = asyncio.Event()
    future.add_done_callback(on_this_loop(lambda _: done.set()))
    await done.wait()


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
