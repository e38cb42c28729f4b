"""The blocking client."""

from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import DTypeLike

from . import _dtypes, _reports, _retired
from ._access import Tls
from ._calls import Deadline
from ._changes import Change, Delete, Patch, rollbacks, update
from ._channels import names_replicas
from ._closing import Closing
from ._connection import Connection
from ._contents import Put
from ._dtypes import Array
from ._empty import Device, empty
from ._errors import Error
from ._files import FileTable
from ._followers import Follower, follow
from ._generations import Generation, check_catalog, to_generation
from ._grid import Axes, Grid, Outside
from ._lookups import (
    Find,
    Gather,
    Input,
    Interp,
    IsIn,
    Lookup,
    Method,
    Mode,
    Pool,
    Reduce,
    Results,
    plain_forms,
)
from ._min_generation import MinGeneration
from ._quantized import Quantization
from ._readers import AnyArray, Keys
from ._reports import Listing, Status, Table, Version
from ._requests import look_up
from ._retries import RetryPolicy
from ._rows import Rows
from ._settings import settle
from ._streams import Stream
from ._watches import Watch


class BaseClient:
    """The construction that `Client` and `AsyncClient` share."""

    # Without this, `name in client` would try client[0], client[1] and so on without end.
    __iter__ = None

    def __init__(
        self,
        address: str | None = None,
        *,
        timeout: float | None = None,
        retry_for: float = 10,
        tls: Tls | bool | None = None,
        token: str | None = None,
        insecure: bool | None = None,
        lanes: bool | None = None,
    ) -> None:
        settings = settle(address, timeout, tls, token, insecure, lanes)
        policy = RetryPolicy(retry_for, MinGeneration(names_replicas(settings.address)))
        self._connection = Connection(settings, policy)


class Client(BaseClient, Closing):
    """A connection to a daemon, which the first call makes.

    Threads may share it. In a forked child, or once unpickled, it makes a connection of its own.

    `address` is HOST:PORT or unix:PATH; by default $LUTD_SERVER, or else 127.0.0.1:7470. `timeout`
    is the default for every method: in seconds, for all of the pieces that the method sends.

    dns:///HOST:PORT and ipv4:IP:PORT,IP:PORT spread the calls over replicas. Whichever answers, no
    lookup, `get` or `list` reads an older generation than the client has seen, unless it asks to.

    A call that only reads is tried again for up to `retry_for` seconds if the daemon goes away. An
    update is never repeated.

    `tls` is a `Tls`, True to trust the system's authorities, or False; by default it follows
    $LUTD_TLS_CA, $LUTD_TLS_CERT and $LUTD_TLS_KEY, and is off without them. `token` is a bearer
    token; by default $LUTD_TOKEN. Without TLS it goes only to loopback or a Unix socket, unless
    `insecure` is True or $LUTD_INSECURE is 1.

    Tables and batches may be of any size. Results are new NumPy arrays, in which bfloat16 and
    float8 are widened to float32. With `out`, which has the result's shape and dtype, a lookup
    fills that and returns it. On the daemon's machine, lookups go through a lane of shared memory,
    unless `lanes` is False or, by default, $LUTD_LANES is 0.
    """

    def put(
        self,
        name: str,
        array: AnyArray | Table | FileTable | None = None,
        *,
        keys: Keys | None = None,
        default: AnyArray | None = None,
        quantize: Quantization | None = None,
        packed: Quantization | None = None,
        drop_keys: bool = False,
        grid: Grid | Axes | None = None,
        outside: Outside | None = None,
        drop_grid: bool = False,
        hot: range | None = None,
        if_generation: int | None = None,
        timeout: float | None = None,
    ) -> Generation:
        """Creates or replaces a table, and returns the new generation.

        A `Table` from `get` is stored as it was, unless the options say otherwise, and a
        `FileTable` from `load` keeps its grid and keys. A DataFrame or an Arrow table with columns
        of several dtypes becomes records.

        `keys` has an integer for each row, by which lookups and patches then name it. By default,
        they are pandas' index, if that holds integers other than 0, 1, 2... `default` is the row
        for absent keys. With no array, the table is keys alone. A table that has keys must get
        some again, unless `drop_keys` is set.

        `quantize` stores a matrix of floats in 8 or 4 bits. `packed` takes rows that already are
        so, as PyTorch's `embedding_bag_byte_prepack` or `embedding_bag_4bit_prepack` leaves them.

        `grid` is for `interp`: a `Grid`, or just its axes. `outside` sets the grid's. A table that
        has a grid must get one again, unless `drop_grid` is set. `hot`, such as `range(4096)`,
        names the rows to keep on chip if not all fit.

        With `if_generation`, it raises `AbortedError` unless the table's last change has that
        generation, in the catalog in which that was read; 0 means no table.
        """
        put = Put(
            name,
            array,
            keys=keys,
            default=default,
            quantize=quantize,
            packed=packed,
            drop_keys=drop_keys,
            grid=grid,
            outside=outside,
            drop_grid=drop_grid,
            hot=hot,
            if_generation=if_generation,
        )
        return self.update([put], timeout=timeout)

    def patch(
        self,
        name: str,
        indices: AnyArray,
        rows: AnyArray,
        *,
        if_generation: int | None = None,
        timeout: float | None = None,
    ) -> Generation:
        """Replaces some rows, like NumPy's `table[indices] = rows`, and returns the new generation.

        The rows are broadcast, and take the table's dtype. A value that this would change raises
        `InvalidArgumentError`, except that Python's own floats round to a float table's precision.

        In a table with keys, the indices are keys that it has. A quantised table takes floats, or
        packed rows of uint8.
        """
        patch = Patch(name, indices, rows, if_generation=if_generation)
        return self.update([patch], timeout=timeout)

    def rollback(
        self,
        name: str | Iterable[str],
        generation: int | None = None,
        *,
        if_generation: int | None = None,
        timeout: float | None = None,
    ) -> Generation:
        """Makes a copy of an earlier version the table's new one, and returns the new generation.

        That is the version that it had at `generation`, or else before its last change, which may
        have been its deletion. Several tables go back in one transaction.
        """
        return self.update(rollbacks(name, generation, if_generation), timeout=timeout)

    def delete(
        self,
        name: str,
        *,
        purge: bool = False,
        if_generation: int | None = None,
        timeout: float | None = None,
    ) -> Generation:
        """Deletes a table, and returns the new generation.

        `rollback` can bring it back, by default for seven days. `purge` erases all of its versions
        for good, also if it is already deleted.
        """
        delete = Delete(name, purge=purge, if_generation=if_generation)
        return self.update([delete], timeout=timeout)

    def update(self, changes: Iterable[Change], *, timeout: float | None = None) -> Generation:
        """Applies all of the changes or none, and returns the new generation.

        After a `ConnectionError` or a `TimeoutError` it is unknown which. `if_generation` makes
        trying again safe.
        """
        return self._connection.run(update(changes, self._connection.policy.catalogs), timeout)

    def gather(
        self,
        name: str,
        indices: Input,
        *,
        mode: Mode = "raise",
        out: Any = None,
        timeout: float | None = None,
    ) -> Array:
        """Gives a row for each index, like `numpy.take(table, indices, axis=0, mode=mode)`.

        The mode "fill" gives zeros for an index that is negative or past the last row.

        In a table with keys, the indices are keys. An absent one gives zeros with "fill", and
        otherwise the default row, or else raises `NoSuchKeyError`.
        """
        deadline = self._connection.deadline(timeout)
        tried = self._connection.call_plainly([(0, name, indices, mode)], out, deadline)
        if isinstance(tried, tuple):
            return tried[1][0]
        return self._in_steps(Gather(name, indices, mode=mode, out=out), deadline, tried)

    def pool(
        self,
        name: str,
        indices: Input,
        *,
        offsets: AnyArray | None = None,
        weights: Input | None = None,
        reduce: Reduce = "sum",
        skip_negative: bool = False,
        skip_absent: bool = False,
        padding_idx: int | None = None,
        include_last_offset: bool = False,
        out: Any = None,
        timeout: float | None = None,
    ) -> Array:
        """Reduces each bag of rows to one row, like PyTorch's `embedding_bag`.

        `indices` is [bags, length], a ragged list of bags, or flat with the `offsets` at which the
        bags start; with `include_last_offset`, those end with the number of indices. `weights` has
        the indices' shape, and makes a "sum" or a "mean" a weighted one.

        A bag leaves out an index that is `padding_idx`, masked or null, one whose weight is False,
        with `skip_negative` one that is negative, and with `skip_absent` a key that the table does
        not have. A quantised or float8 table gives float32.
        """
        deadline, tried = self._connection.deadline(timeout), None
        if padding_idx is None and not include_last_offset:
            form = 1, name, indices, offsets, weights, reduce, skip_negative, skip_absent
            tried = self._connection.call_plainly([form], out, deadline)
        if isinstance(tried, tuple):
            return tried[1][0]
        pool = Pool(
            name,
            indices,
            offsets=offsets,
            weights=weights,
            reduce=reduce,
            skip_negative=skip_negative,
            skip_absent=skip_absent,
            padding_idx=padding_idx,
            include_last_offset=include_last_offset,
            out=out,
        )
        return self._in_steps(pool, deadline, tried)

    def interp(
        self,
        name: str,
        points: Input,
        *,
        method: Method = "linear",
        dtype: DTypeLike | None = None,
        outside: Outside | None = None,
        scale_points: bool | None = None,
        scale_result: bool | None = None,
        out: Any = None,
        timeout: float | None = None,
    ) -> Array:
        """Interpolates between a table's entries, at points on its grid.

        On a grid of several axes, the last axis of `points` holds the coordinates. As in SciPy, a
        tuple `(xs, ys)` has an array for each instead. `dtype` is the result's. `outside` overrides
        the grid's, which by default raises `OutOfRangeError`.

        `scale_points` divides integer points by their type's largest value, and `scale_result`
        multiplies an integer result by its own. Unless they are False, both happen to pixels:
        uint8 and uint16 points on a grid whose axes all span 0 to 1.
        """
        deadline = self._connection.deadline(timeout)
        number = None if dtype is None else _dtypes.number_of(dtype)
        form = 2, name, points, method, number, outside, scale_points, scale_result
        if isinstance(tried := self._connection.call_plainly([form], out, deadline), tuple):
            return tried[1][0]
        interp = Interp(
            name,
            points,
            method=method,
            dtype=dtype,
            outside=outside,
            scale_points=scale_points,
            scale_result=scale_result,
            out=out,
        )
        return self._in_steps(interp, deadline, tried)

    def find(
        self, name: str, keys: Input, *, out: Any = None, timeout: float | None = None
    ) -> Array:
        """Gives the number of each key's row, as int32, or -1 if the table does not have it."""
        return self._find(Find, name, keys, out, timeout)

    def isin(
        self, name: str, keys: Input, *, out: Any = None, timeout: float | None = None
    ) -> Array:
        """Gives whether the table has each key, like `numpy.isin(keys, its_keys)`."""
        return self._find(IsIn, name, keys, out, timeout)

    def _find(
        self, kind: type[Find | IsIn], name: str, keys: Input, out: Any, timeout: float | None
    ) -> Array:
        deadline = self._connection.deadline(timeout)
        tried = self._connection.call_plainly([(3, name, keys, kind is IsIn)], out, deadline)
        if isinstance(tried, tuple):
            return tried[1][0]
        return self._in_steps(kind(name, keys, out=out), deadline, tried)

    def lookup(
        self,
        lookups: Iterable[Lookup],
        *,
        min_generation: int = 0,
        at_generation: int | None = None,
        timeout: float | None = None,
    ) -> Results:
        """Serves lookups, on any tables, from one generation: by default the current one."""
        lookups, deadline, tried = list(lookups), self._connection.deadline(timeout), None
        if forms := plain_forms(lookups):
            consistency = to_generation(min_generation) or 0, to_generation(at_generation)
            tried = self._connection.call_plainly(forms, lookups[0].out, deadline, consistency)
        if not isinstance(tried, tuple):
            steps = look_up(lookups, min_generation, at_generation)
            return self._connection.run_until(steps, deadline, tried)
        generation, arrays = tried
        check_catalog(at_generation, generation.catalog_id)
        return Results(arrays=arrays, generation=generation, catalog_id=generation.catalog_id)

    def _in_steps(self, lookup: Lookup, deadline: Deadline, failure: Error | None) -> Array:
        return self._connection.run_until(look_up([lookup], 0, None), deadline, failure).arrays[0]

    def empty(
        self,
        shape: int | Sequence[int],
        dtype: DTypeLike = float,
        *,
        device: Device = "cpu",
        timeout: float | None = None,
    ) -> Any:
        """Gives zeros in memory that lookups read, and write through `out`, with no copy.

        That is a NumPy array, or a `DeviceArray` for the device "cuda". Making one takes
        milliseconds, so keep it. Without a lane, the array is an ordinary one.
        """
        return self._connection.run(empty(shape, dtype, device), timeout)

    def stream(self) -> Stream:
        """Opens a stream, on which many requests can be under way at once."""
        return Stream(self._connection)

    def get(
        self,
        name: str,
        *,
        min_generation: int = 0,
        at_generation: int | None = None,
        timeout: float | None = None,
    ) -> Table:
        """Reads a table back, and checks it against its CRC-32."""
        steps = _reports.read_table(name, min_generation, at_generation)
        return self._connection.run(steps, timeout)

    def history(self, name: str, *, timeout: float | None = None) -> list[Version]:
        """Describes the versions of a table that are kept, from the newest to the oldest."""
        return self._connection.run(_reports.get_history(name), timeout)

    def watch(self, names: str | Iterable[str] = ()) -> Watch:
        """Follows the named tables, or all: first as they are, and then as they change.

        It has no timeout, and after its first event it reconnects for as long as that takes.
        """
        return Watch(self._connection, names)

    def follow(self, *names: str, device: object = "cpu", timeout: float | None = None) -> Follower:
        """Copies the named tables, or all, into this process, and keeps them up to date.

        It returns once it has them, and `timeout` bounds only that. Closing the client ends it.
        """
        return follow(self._connection, names, device, timeout)

    def list(self, *, deleted: bool = False, timeout: float | None = None) -> Listing:
        """Describes every table, or else the deleted ones that `rollback` can bring back."""
        return self._connection.run(_reports.list_tables(deleted), timeout)

    def status(self, *, timeout: float | None = None) -> Status:
        """Describes the daemon, and counts what it has done."""
        return self._connection.run(_reports.get_status(), timeout)

    def close(self) -> None:
        """Closes the connection. Calls that are under way fail, and watches and followers end."""
        self._connection.close()
        if _retired.release():
            _retired.await_briefly()

    def __getitem__(self, name: str) -> Rows[Array]:
        """`client[name][indices]` is `client.gather(name, indices)`."""
        return Rows(self.gather, name)
