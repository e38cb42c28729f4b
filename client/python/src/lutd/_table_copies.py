"""Reads tables from a daemon into local ones, whole or as differences from those already held."""

import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

from . import _forks
from ._connection import Connection
from ._devices import Device
from ._errors import DataLossError, Error, NotFoundError, UnavailableError, closed_error
from ._local_versions import LocalVersion, VersionBuilder
from ._protos import Fields, Message, ReadTableRequest
from ._schemas import Schema

# A read keeps its version alive in the daemon, so reads that begin together cannot lose their
# generation however long they take. But a connection carries 128 calls, and the user needs some. So
# while the followers of this process have this many, each reads only one table at a time.
_MOST_CALLS = 48
_ALL_CALLS: set[Any] = set()


class Tag(NamedTuple):
    """Names one version of a table within a catalog."""

    generation: int
    crc32: int


class Copy(NamedTuple):
    tag: Tag
    version: LocalVersion


class OpenCalls:
    """The calls of one thread, which any other may end, and so does a fork."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._calls: set[Any] = set()
        self._is_closed = False

    def open(self, method: str, request: Message) -> Any:
        with _forks.LOCK:  # So that a child knows of every call.
            self._calls.add(call := self.connection.open(method, request))
            _ALL_CALLS.add(call)
        if self._is_closed:
            self.end(call)
            raise closed_error("follower")
        return call

    def end(self, call: Any) -> None:
        call.cancel()
        self._calls.discard(call)
        _ALL_CALLS.discard(call)

    def close(self) -> None:
        self._is_closed = True
        for call in self._calls.copy():
            self.end(call)

    def leave_to_parent(self) -> None:
        _forks.never_free(self._calls)
        _ALL_CALLS.difference_update(self._calls)
        self._calls = set()


class Copies:
    """Versions of one catalog's tables, which need not be of one generation."""

    def __init__(self, catalog_id: str, device: Device, by_name: dict[str, Copy]) -> None:
        self.catalog_id, self.device, self.by_name = catalog_id, device, by_name

    def fetch(self, calls: OpenCalls, names: Iterable[str], consistency: Fields) -> None:
        """Replaces those copies with the versions that `consistency` selects.

        It passes over a table that is gone, and keeps what has arrived even after an error.
        """
        waiting, failure = list(names), None
        reads: list[_Read] = []
        while True:
            while waiting and not failure and (not reads or len(_ALL_CALLS) < _MOST_CALLS):
                reads.append(_Read(calls, self, waiting.pop(), consistency))
            if not reads:
                break
            # A piece of each in turn, since the daemon cuts off a call that is not read.
            for read in reads.copy():
                try:
                    if read.advance():
                        continue
                except NotFoundError:
                    pass
                except Error as error:
                    failure = failure or error
                read.end()
                reads.remove(read)
        if failure:
            try:
                raise failure
            finally:
                del failure  # Its traceback holds this frame, and the cycle would hold tables.


class _Read:
    """One ReadTable call, and the version that it fills."""

    def __init__(self, calls: OpenCalls, copies: Copies, name: str, consistency: Fields) -> None:
        self._calls, self._copies, self._name = calls, copies, name
        self._held = copies.by_name.get(name)
        held = self._held and {"catalog_id": copies.catalog_id, **self._held.tag._asdict()}
        self._call = calls.open("ReadTable", ReadTableRequest(name=name, held=held, **consistency))
        self._builder: VersionBuilder | None = None
        self._tag = Tag(0, 0)
        self._difference_bytes: int | None = None
        self._table_bytes = self._arrived_bytes = self._crc32 = 0

    def advance(self) -> bool:
        """Takes the next piece. Returns whether there may be more."""
        if (piece := self._calls.connection.next_reply(self._call)) is None:
            self._keep()
            return False
        if not (builder := self._builder or self._begin(piece)):
            return False
        data, is_whole = piece.data, self._difference_bytes is None
        offset = self._arrived_bytes if is_whole else piece.offset
        self._arrived_bytes += len(data)
        self._crc32 = zlib.crc32(data, self._crc32)
        if offset + len(data) > self._table_bytes or not (is_whole or self._crc32 == piece.crc32):
            raise self._damaged()
        builder.write(offset, data)
        return True

    def end(self) -> None:
        self._calls.end(self._call)

    def _begin(self, first: Message) -> VersionBuilder | None:
        """Makes the builder, unless this is the version that is held."""
        if first.catalog_id != self._copies.catalog_id:
            raise UnavailableError("the daemon's catalog has been replaced")
        info, last = first.info, self._held.version if self._held else None
        self._tag = Tag(info.generation, info.crc32)
        if self._held and self._held.tag == self._tag:
            return None
        schema = Schema.of(info.schema)
        if is_differences := first.HasField("difference_bytes"):
            if not last or (last.table, last.schema) != (info.table, schema):
                raise self._damaged()
            self._difference_bytes = first.difference_bytes
        self._builder = VersionBuilder(
            self._name, info.table, first.grid, schema, self._copies.device, last, is_differences
        )
        self._table_bytes = schema.data_bytes(info.table)
        return self._builder

    def _keep(self) -> None:
        if not self._builder:
            raise self._damaged()
        if self._difference_bytes is None:
            is_right = (self._arrived_bytes, self._crc32) == (self._table_bytes, self._tag.crc32)
        else:
            is_right = self._arrived_bytes == self._difference_bytes
        if not is_right:
            raise self._damaged()
        self._copies.by_name[self._name] = Copy(self._tag, self._builder.finish())

    def _damaged(self) -> Error:
        """Damaged differences are worth another try, which reads the whole table."""
        message = f"table {self._name!r}: the data that arrived does not match its size and CRC-32"
        if self._difference_bytes is None:
            return DataLossError(message)
        del self._copies.by_name[self._name]
        return UnavailableError(message)
