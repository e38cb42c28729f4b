"""A request that the native core takes in steps: a piece of a batch, or one for asyncio."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from typing import Self

from . import _buffers
from ._calls import Deadline, Lookups
from ._choices import METHOD, MODE, OUTSIDE, REDUCE
from ._core import native
from ._dtypes import Array
from ._errors import UnavailableError, timeout_error
from ._protos import Fields
from ._tensors import Result, Tensor

_POLL_SECONDS = 0.1  # How often a task that waits checks on the daemon, and on its client.


class BrokenLaneError(UnavailableError):
    """gRPC can tell why, or reach a new daemon."""


class Description:
    """A request in the core's terms. It has only the addresses of the request's arrays."""

    def __init__(self, request: Lookups) -> None:
        self.first_position = 0
        self.lookups = [self._lookup(each) for each in request.lookups]
        out = request.out
        self.output = (0, request.result_bytes) if out is None else _buffers.span_of(out)

    def _lookup(self, lookup: Fields) -> "native.Lookup":
        table = lookup["table"]
        if find := lookup.get("find"):
            return 3, table, self._tensor(find["keys"]), find["presence"]
        fields = lookup.get("gather") or lookup.get("pool") or lookup["interp"]
        self.first_position = fields["first_position"]
        if "gather" in lookup:
            return 0, table, self._tensor(fields["indices"]), MODE.names[fields["mode"]]
        if "pool" in lookup:
            tensors = [self._tensor(fields[name]) for name in ("indices", "offsets", "weights")]
            skips = bool(fields["skip_negative"]), fields["skip_absent"]
            return 1, table, *tensors, REDUCE.names[fields["reduce"]], *skips
        return (
            *(2, table, self._tensor(fields["points"]), METHOD.names[fields["method"]]),
            *(fields["dtype"] or None, OUTSIDE.names.get(fields["outside"])),
            False if fields["no_scale_points"] else fields["scale_points"] or None,
            False if fields["no_scale_result"] else fields["scale_result"] or None,
            *fields["coordinates"],
        )

    def _tensor(self, tensor: Tensor | None) -> object:
        return None if tensor is None else tensor.described_at(_buffers.span_of(tensor.array))


class LanePending:
    """Once it is finished, it reads like a LookupResponse, until the end of its `with`."""

    def __init__(self, handle: "native.Request", request: Lookups, catalog_id: str) -> None:
        self._handle, self._request = handle, request
        self._socket = -1
        self.has_ended = False
        self.catalog_id = catalog_id
        self.generation = 0
        self.results: list[Result] = []

    def send(self, blocks: bool) -> Self | None:
        """None if gRPC should take the request after all."""
        with self._abandoning():
            if (socket := native.send(self._handle, not blocks)) is None:
                return None
            self._socket = socket
            return self

    async def ready(self, deadline: Deadline) -> None:
        since = time.monotonic()
        with self._abandoning():
            while not await _is_readable(
                self._socket, min(deadline.end - time.monotonic(), _POLL_SECONDS)
            ):
                native.check_peer(self._handle, since)
                if deadline.seconds_left() == 0:
                    raise timeout_error()

    def finish(self, deadline: Deadline) -> Self:
        with self._abandoning():
            if not (reply := native.finish(self._handle)):
                raise BrokenLaneError("the lane is closed")
            self.generation, results = reply
            self.results = [Result.of(spec, self._data_at(*span)) for spec, span in results]
            return self

    def abandon(self) -> None:
        native.end(self._handle)
        self.has_ended = True

    def _data_at(self, address: int, size: int) -> Array:
        if (out := self._request.out) is not None and _buffers.span_of(out)[0] == address:
            return out[:size]  # The daemon has written in place.
        return _buffers.bytes_at(self._handle, address, size)

    @contextlib.contextmanager
    def _abandoning(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.abandon()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.abandon()


async def _is_readable(socket: int, seconds: float) -> bool:
    """Uses a bare future, since an event and a timeout would add a tenth to a small lookup."""
    loop = asyncio.get_running_loop()
    is_readable: asyncio.Future[bool] = loop.create_future()
    loop.add_reader(socket, _resolve, is_readable, True)
    timer = loop.call_later(seconds, _resolve, is_readable, False)
    try:
        return await is_readable
    finally:
        timer.cancel()
        loop.remove_reader(socket)


def _resolve(future: asyncio.Future[bool], result: bool) -> None:
    if not future.done():
        future.set_result(result)
