"""What the daemon says about its tables and itself."""

import itertools
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime, timedelta
from typing import Any

from . import _dtypes
from ._calls import Call, Steps, T
from ._dtypes import Array
from ._errors import DataLossError
from ._generations import Generation, check_catalog, generation_of, to_generation
from ._grid import Grid, Outside, decode_grid, decode_outside
from ._protos import (
    Fields,
    GetHistoryRequest,
    GetStatusRequest,
    ListTablesRequest,
    Message,
    ReadTableRequest,
    enum_names,
)
from ._quantized import Quantization, unpack
from ._schemas import Schema, describe_type
from ._table_data import Parts, PartsBuilder

_EPOCH = datetime.fromtimestamp(0, UTC)
_ORIGINS = enum_names("Origin", "ORIGIN_")
_PLACEMENTS = enum_names("Placement", "PLACEMENT_")


@dataclass(frozen=True, kw_only=True)
class TableInfo:
    """A table without its data."""

    name: str
    dtype: str
    """The daemon's name for it, such as "float32", "bfloat16" or "record"."""
    shape: tuple[int, ...]
    """Without the default row. A quantised table has the dtype and the shape of its floats."""
    key_dtype: str | None = None
    """Such as "int64", if it has keys."""
    has_default: bool = False
    quantization: Quantization | None = None
    generation: Generation
    """The generation of the table's last change, which is what `if_generation` is compared with."""
    crc32: int
    placement: str
    """One of "per-sm", "cluster", "split" and "device-memory"."""
    copies: int
    sms_per_copy: int
    grid_axes: int
    hot: range = range(0)
    """As it was put, whether or not these rows are on chip. Empty if there are none."""
    rows_on_chip: range = range(0)
    """The whole rows that each copy holds."""
    outside: Outside = "raise"
    """What an interp does with a point outside the grid, or without one, outside the rows."""
    lookups: int = field(default=0, compare=False)
    """Indices and points looked up in any of its versions, since the daemon started."""
    last_used: datetime | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True, eq=False)
class Table(TableInfo):
    """A table that was read back. `put` takes it, and stores it as it was."""

    array: Array
    """bfloat16, float8 and quantised rows are widened to float32."""
    keys: Array | None = None
    """One for each row."""
    default: Array | None = None
    """The row for absent keys."""
    grid: Grid | None
    catalog_id: str
    _record: Fields | None = field(default=None, repr=False)  # Even if NumPy cannot read it.
    _packed: tuple[Quantization, Parts] | None = field(default=None, repr=False)

    @property
    def packed(self) -> Array | None:
        """The rows of a quantised table as they were read, which `put` takes with `packed=`."""
        return self._packed[1].rows if self._packed else None

    @property
    def packed_default(self) -> Array | None:
        return self._packed[1].default if self._packed else None

    def _packed_as(self, quantization: Quantization) -> Parts | None:
        return self._packed[1] if self._packed and self._packed[0] == quantization else None

    # Compares by identity, since the inherited methods would ignore the data.
    __eq__ = object.__eq__
    __hash__ = object.__hash__


@dataclass(frozen=True, kw_only=True)
class Listing:
    """The catalog at one generation."""

    tables: dict[str, TableInfo]
    generation: Generation
    catalog_id: str


@dataclass(frozen=True, kw_only=True)
class Version:
    """A version of a table that the daemon keeps."""

    generation: Generation
    end_generation: Generation
    """That of the transaction that replaced or deleted it; 0 if it is the current version."""
    origin: str
    """One of "put", "patch" and "rollback"."""
    commit_time: datetime
    """In UTC, by the daemon's clock."""
    dtype: str
    shape: tuple[int, ...]
    key_dtype: str | None = None
    has_default: bool = False
    quantization: Quantization | None = None
    crc32: int


@dataclass(frozen=True, kw_only=True)
class Counters:
    """Totals since the daemon started. Lookups are counted by where the table was read."""

    kernel_launches: int
    on_chip_loads: int
    lookups_per_sm: int
    lookups_cluster: int
    lookups_device_memory: int
    lookups_split: int = 0
    """Lookups in jobs that read both on-chip memory and device memory."""


@dataclass(frozen=True, kw_only=True)
class Status:
    """The daemon and its device."""

    backend: str
    device: str
    store: str = ""
    """Where the tables are kept: "memory", "postgresql", or the absolute path of a folder."""
    catalog_id: str
    generation: Generation
    tables: int
    table_bytes: int
    max_table_bytes: int
    sms: int
    cluster_size: int
    on_chip_bytes_per_sm: int
    counters: Counters


def _decode(kind: type[T], message: Message, **converted: Any) -> T:
    """Fills a dataclass from the message's fields of the same names."""
    names = {each.name for each in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: getattr(message, name) for name in names - converted.keys()}, **converted)


def _decode_time(unix_ms: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=unix_ms)


def _decode_info(info: Message, catalog_id: str) -> TableInfo:
    return _decode(
        TableInfo,
        info,
        **describe_type(info),
        generation=Generation(info.generation, catalog_id),
        placement=_PLACEMENTS.get(info.placement, "unspecified").replace("_", "-"),
        outside=decode_outside(info.outside),
        hot=range(info.hot.first, info.hot.end),
        rows_on_chip=range(info.rows_on_chip.first, info.rows_on_chip.end),
        last_used=_decode_time(info.last_used_unix_ms) if info.last_used_unix_ms else None,
    )


def decode_infos(infos: Iterable[Message], catalog_id: str) -> dict[str, TableInfo]:
    return {info.name: _decode_info(info, catalog_id) for info in infos}


def _decode_version(version: Message, catalog_id: str) -> Version:
    return _decode(
        Version,
        version,
        **describe_type(version),
        generation=Generation(version.generation, catalog_id),
        end_generation=Generation(version.end_generation, catalog_id),
        origin=_ORIGINS.get(version.origin, "unspecified"),
        commit_time=_decode_time(version.commit_time_unix_ms),
    )


def get_history(name: str) -> Steps[list[Version]]:
    reply = yield Call("GetHistory", GetHistoryRequest(name=name))
    return [_decode_version(version, reply.catalog_id) for version in reply.versions]


def list_tables(deleted: bool = False) -> Steps[Listing]:
    reply = yield Call("ListTables", ListTablesRequest(deleted=deleted))
    tables = decode_infos(reply.tables, reply.catalog_id)
    return _decode(Listing, reply, tables=tables, generation=generation_of(reply))


def get_status() -> Steps[Status]:
    reply = yield Call("GetStatus", GetStatusRequest())
    counters = _decode(Counters, reply.counters)
    return _decode(Status, reply, counters=counters, generation=generation_of(reply))


def read_table(name: str, min_generation: int, at_generation: int | None) -> Steps[Table]:
    request = ReadTableRequest(
        name=name,
        min_generation=to_generation(min_generation),
        at_generation=to_generation(at_generation),
    )
    table: Table = yield Call("ReadTable", request, _read_pieces)
    check_catalog(at_generation, table.catalog_id)
    return table


def _read_pieces(pieces: Iterator[Message]) -> Table:
    if (first := next(pieces, None)) is None:
        raise DataLossError("no data arrived")
    info = _decode_info(first.info, first.catalog_id)
    builder, crc32 = PartsBuilder(first.info.table, Schema.of(first.info.schema)), 0
    for data in (piece.data for piece in itertools.chain([first], pieces)):
        builder.append(data)
        crc32 = zlib.crc32(data, crc32)
    if crc32 != info.crc32:
        raise DataLossError(f"table {info.name!r}: the data fails its CRC-32")
    parts = builder.finish()
    rows, default, keys = parts
    if quantization := info.quantization:
        rows = unpack(rows, quantization)
        default = None if default is None else unpack(default[None], quantization)[0]
    return Table(
        **vars(info),
        array=rows,
        keys=keys,
        default=default,
        grid=decode_grid(first.grid),
        catalog_id=first.catalog_id,
        _record=_dtypes.record_of(first.info.table),
        _packed=(quantization, parts) if quantization else None,
    )
