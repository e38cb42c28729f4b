"""Tables in this process that follow a daemon's swaps."""

import asyncio
import copy
import sys
import threading
import time
import weakref
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NoReturn

from ._closing import Closing
from ._connection import Connection
from ._devices import open_device
from ._errors import FailedPreconditionError
from ._follow_thread import FollowThread
from ._generations import Generation, to_generation
from ._graph_copies import GraphCopies
from ._local_lookups import Check, look_up
from ._local_tables import BaseTable
from ._local_versions import LocalVersion
from ._lookups import Lookup, Results
from ._mirror import Shown


class FollowedTable(BaseTable):
    """A table of a `Follower` or a `Snapshot`. Each call reads the version that that has then."""

    def __init__(self, tables: "_Tables", name: str) -> None:
        self._tables, self._name = tables, name

    def _version(self) -> LocalVersion:
        return self._tables._shown().find(self._name)

    def _for_graph(self, version: LocalVersion) -> LocalVersion:
        return self._tables._for_graph(version)

    def __repr__(self) -> str:
        return f"FollowedTable({self._name!r})"


class _Tables(Mapping[str, FollowedTable]):
    # Compares by identity, since the contents change.
    __eq__ = object.__eq__
    __hash__ = object.__hash__
    _for_compiler: dict[str, FollowedTable]  # For `lutd.torch`.

    @abstractmethod
    def _shown(self) -> Shown: ...

    @abstractmethod
    def _for_graph(self, version: LocalVersion) -> LocalVersion: ...

    @property
    def generation(self) -> Generation:
        """The catalog's, as of which all of the tables are."""
        return self._shown().generation

    def lookup(self, lookups: Iterable[Lookup], *, mode: Check = "raise") -> Results:
        """Serves lookups, on any of the tables, from one generation.

        On a GPU, small pools that follow each other share a launch, and "raise" waits only once.
        """
        shown = self._shown()
        found = [(shown.find(each.name), each) for each in lookups]
        arrays = tuple(look_up(found, mode, self._for_graph))
        generation = shown.generation
        return Results(arrays=arrays, generation=generation, catalog_id=generation.catalog_id)

    def __getitem__(self, name: str) -> FollowedTable:
        if "lutd.torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
            self._keep_for_compiler(name)
            return self._for_compiler[name]
        self._shown().find(name)
        return FollowedTable(self, name)

    def _keep_for_compiler(self, name: str) -> None:
        """Compiled code can only use a table that outlasts it. It must not keep this alive."""
        self._shown().find(name)
        kept = vars(self).setdefault("_for_compiler", {})
        kept.setdefault(name, FollowedTable(weakref.proxy(self), name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._shown().copies)

    def __len__(self) -> int:
        return len(self._shown().copies)


class Follower(_Tables, Closing):
    """Local tables by name, which a thread keeps up to date. `Client.follow` makes one.

    Threads may share it, and no lookup waits for a fetch. It goes on in a forked child, and follows
    anew once unpickled. It ends when it is closed, or when nothing refers to it or to its tables.
    """

    def __init__(self, connection: Connection, names: tuple[str, ...], device: object) -> None:
        for name in names:
            if not isinstance(name, str):
                raise TypeError(f"a name must be a str, not {type(name).__name__}")
        self._thread = FollowThread(connection, names, open_device(device))
        weakref.finalize(self, self._thread.stop).atexit = False

    @property
    def staleness(self) -> float:
        """An upper bound: the tables have every change committed more than so many seconds ago.

        It is about 1 at most while all is well, and grows during an outage.
        """
        current_at = self._thread.current_at
        return time.monotonic() - current_at

    @property
    def error(self) -> Exception | None:
        """Why following has ended for good, if it has. An outage is no error. Lookups go on."""
        return copy.copy(self._thread.error)

    def wait(self, generation: int, *, timeout: float | None = None) -> None:
        """Blocks until the tables have reached a generation, such as the one that a put returned.

        It raises `error`, `DeadlineExceededError`, or `FailedPreconditionError` if the generation's
        catalog has been replaced.
        """
        to_generation(generation)
        self._thread.wait(generation, self._thread.connection.deadline(timeout))

    def snapshot(self) -> "Snapshot":
        """The tables as they are now."""
        return Snapshot(self)

    def close(self) -> None:
        """Stops following. Lookups go on in the last generation."""
        self._thread.stop()

    def _shown(self) -> Shown:
        return self._thread.shown

    def _for_graph(self, version: LocalVersion) -> NoReturn:
        raise FailedPreconditionError(
            f"table {version.name!r} is live, and a graph would never see its swaps; "
            "capture that of a snapshot(), and refresh the snapshot between replays"
        )

    def __reduce__(self) -> tuple[object, ...]:
        thread = self._thread
        return follow, (thread.connection, thread.names, thread.device.name, None)


class Snapshot(_Tables):
    """One generation of a follower's tables, which it keeps in memory until `refresh`."""

    def __init__(self, follower: Follower) -> None:
        self._follower, self._pinned = follower, follower._shown()
        self._copies, self._lock = GraphCopies(), threading.Lock()

    def refresh(self, *, stream: Any = None) -> None:
        """Moves to the follower's generation, and so do the tables that were taken from this.

        So do captured graphs, for replays that come later on the stream, which is by default
        PyTorch's or CuPy's current one. If a captured table has gone or has another shape, dtype,
        grid or schema, they stay behind, and this raises `FailedPreconditionError`.
        """
        if self._follower._thread.device.gpu is None:  # A fork may have left the lock held.
            self._pinned = self._follower._shown()
            return
        with self._lock:
            handle = self._copies.stream_for(stream)
            self._pinned = self._follower._shown()
            self._copies.overwrite(self._pinned, handle)

    def _for_graph(self, version: LocalVersion) -> LocalVersion:
        with self._lock:
            return self._copies.copy_of(self._pinned.find(version.name))

    def _shown(self) -> Shown:
        return self._pinned

    def __reduce__(self) -> NoReturn:
        raise TypeError("a snapshot cannot be copied or pickled; pass its follower instead")


def follow(
    connection: Connection, names: tuple[str, ...], device: object, timeout: float | None
) -> Follower:
    follower = Follower(connection, names, device)
    try:
        follower.wait(0, timeout=timeout)
    except BaseException:
        follower._thread.stop()
        raise
    return follower


async def follow_async(
    connection: Connection, names: tuple[str, ...], device: object, timeout: float | None
) -> Follower:
    follower = Follower(connection, names, device)
    try:
        await asyncio.to_thread(follower.wait, 0, timeout=timeout)
    except BaseException:
        follower._thread.stop()
        raise
    return follower
