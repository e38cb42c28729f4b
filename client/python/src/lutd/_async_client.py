"""The asyncio client."""

import asyncio
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any

from numpy.typing import DTypeLike

from . import _reports, _retired
from ._changes import Change, Delete, Patch, rollbacks, update
from ._client import BaseClient
from ._closing import AsyncClosing
from ._contents import Put
from ._dtypes import Array
from ._empty import Device, empty
from ._files import FileTable
from ._followers import Follower, follow_async
from ._generations import Generation
from ._grid import Axes, Grid, Outside
from ._lookups import Find, Gather, Input, Interp, IsIn, Lookup, Method, Mode, Pool, Reduce, Results
from ._quantized import Quantization
from ._readers import AnyArray, Keys
from ._reports import Listing, Status, Table, Version
from ._requests import look_up
from ._rows import Rows
from ._streams import AsyncStream
from ._watches import AsyncWatch


class AsyncClient(BaseClient, AsyncClosing):
    """`Client` for asyncio. Tasks may share it."""

    async def put(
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
        """See `Client.put`."""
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
        return await self.update([put], timeout=timeout)

    async def patch(
        self,
        name: str,
        indices: AnyArray,
        rows: AnyArray,
        *,
        if_generation: int | None = None,
        timeout: float | None = None,
    ) -> Generation:
        """See `Client.patch`."""
        patch = Patch(name, indices, rows, if_generation=if_generation)
        return await self.update([patch], timeout=timeout)

    async def rollback(
        self,
        name: str | Iterable[str],
        generation: int | None = None,
        *,
        if_generation: int | None = None,
        timeout: float | None = None,
    ) -> Generation:
        """See `Client.rollback`."""
        return await self.update(rollbacks(name, generation, if_generation), timeout=timeout)

    async def delete(
        self,
        name: str,
        *,
        purge: bool = False,
        if_generation: int | None = None,
        timeout: float | None = None,
    ) -> Generation:
        """See `Client.delete`."""
        delete = Delete(name, purge=purge, if_generation=if_generation)
        return await self.update([delete], timeout=timeout)

    async def update(
        self, changes: Iterable[Change], *, timeout: float | None = None
    ) -> Generation:
        """See `Client.update`."""
        return await self._connection.run_async(
            update(changes, self._connection.policy.catalogs), timeout
        )

    async def gather(
        self,
        name: str,
        indices: Input,
        *,
        mode: Mode = "raise",
        out: Any = None,
        timeout: float | None = None,
    ) -> Array:
        """See `Client.gather`."""
        gather = Gather(name, indices, mode=mode, out=out)
        return (await self.lookup([gather], timeout=timeout)).arrays[0]

    async def pool(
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
        """See `Client.pool`."""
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
        return (await self.lookup([pool], timeout=timeout)).arrays[0]

    async def interp(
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
        """See `Client.interp`."""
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
        return (await self.lookup([interp], timeout=timeout)).arrays[0]

    async def find(
        self, name: str, keys: Input, *, out: Any = None, timeout: float | None = None
    ) -> Array:
        """See `Client.find`."""
        return (await self.lookup([Find(name, keys, out=out)], timeout=timeout)).arrays[0]

    async def isin(
        self, name: str, keys: Input, *, out: Any = None, timeout: float | None = None
    ) -> Array:
        """See `Client.isin`."""
        return (await self.lookup([IsIn(name, keys, out=out)], timeout=timeout)).arrays[0]

    async def lookup(
        self,
        lookups: Iterable[Lookup],
        *,
        min_generation: int = 0,
        at_generation: int | None = None,
        timeout: float | None = None,
    ) -> Results:
        """See `Client.lookup`."""
        steps = look_up(lookups, min_generation, at_generation)
        return await self._connection.run_async(steps, timeout)

    async def empty(
        self,
        shape: int | Sequence[int],
        dtype: DTypeLike = float,
        *,
        device: Device = "cpu",
        timeout: float | None = None,
    ) -> Any:
        """See `Client.empty`."""
        return await self._connection.run_async(empty(shape, dtype, device), timeout)

    def stream(self) -> AsyncStream:
        """See `Client.stream`."""
        return AsyncStream(self._connection)

    async def get(
        self,
        name: str,
        *,
        min_generation: int = 0,
        at_generation: int | None = None,
        timeout: float | None = None,
    ) -> Table:
        """See `Client.get`."""
        steps = _reports.read_table(name, min_generation, at_generation)
        return await self._connection.run_async(steps, timeout)

    async def history(self, name: str, *, timeout: float | None = None) -> list[Version]:
        """See `Client.history`."""
        return await self._connection.run_async(_reports.get_history(name), timeout)

    def watch(self, names: str | Iterable[str] = ()) -> AsyncWatch:
        """See `Client.watch`."""
        return AsyncWatch(self._connection, names)

    async def follow(
        self, *names: str, device: object = "cpu", timeout: float | None = None
    ) -> Follower:
        """See `Client.follow`. The follower is the same, so its `wait` blocks."""
        return await follow_async(self._connection, names, device, timeout)

    async def list(self, *, deleted: bool = False, timeout: float | None = None) -> Listing:
        """See `Client.list`."""
        return await self._connection.run_async(_reports.list_tables(deleted), timeout)

    async def status(self, *, timeout: float | None = None) -> Status:
        """See `Client.status`."""
        return await self._connection.run_async(_reports.get_status(), timeout)

    async def close(self) -> None:
        """See `Client.close`."""
        await asyncio.to_thread(self._connection.close)
        if _retired.release():
            await asyncio.to_thread(_retired.await_briefly)

    def __getitem__(self, name: str) -> Rows[Coroutine[Any, Any, Array]]:
        """`await client[name][indices]` is `await client.gather(name, indices)`."""
        return Rows(self.gather, name)
