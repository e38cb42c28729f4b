"""Transactions."""

import functools
import itertools
import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

import numpy as np

from . import _dtypes, _labels, _quantized
from ._calls import MAX_MESSAGE_BYTES, Call, Steps
from ._casts import cast
from ._contents import Put, contents_of
from ._errors import InvalidArgumentError, ResourceExhaustedError
from ._generations import Catalogs, Generation, check_catalog, generation_of, to_generation
from ._grid import encode_grid
from ._protos import Fields, GetHistoryRequest, Message, UpdateRequest
from ._readers import AnyArray, read
from ._reports import Table, get_status
from ._schemas import Schema
from ._tensors import read_indices, reading, to_tensor
from ._values import Values

_CHUNK_BYTES = 1 << 20

# A patch must fit one message, along with the table's name and a record's description.
_MAX_PATCH_BYTES = MAX_MESSAGE_BYTES - (16 << 10)
_BYTES_PER_INDEX = 16  # As the daemon counts them.


@dataclass(frozen=True, eq=False)
class Patch:
    """`Client.patch`, as one change of a transaction."""

    name: str
    indices: AnyArray
    rows: AnyArray
    _: KW_ONLY
    if_generation: int | None = None


@dataclass(frozen=True, eq=False)
class Rollback:
    """`Client.rollback`, as one change of a transaction."""

    name: str
    generation: int | None = None
    _: KW_ONLY
    if_generation: int | None = None


@dataclass(frozen=True, eq=False)
class Delete:
    """`Client.delete`, as one change of a transaction."""

    name: str
    _: KW_ONLY
    purge: bool = False
    if_generation: int | None = None


Change: TypeAlias = Put | Patch | Rollback | Delete


def rollbacks(
    names: str | Iterable[str], generation: int | None, if_generation: int | None
) -> list[Rollback]:
    names = [names] if isinstance(names, str) else list(names)
    if if_generation is not None and len(names) > 1:
        raise InvalidArgumentError(
            "each table has a generation of its own; for if_generation on several, "
            "pass a Rollback for each to `update`"
        )
    return [Rollback(name, generation, if_generation=if_generation) for name in names]


def update(changes: Iterable[Change], catalogs: Catalogs) -> Steps[Generation]:
    # The conditions come first: the replies to this method's own calls say nothing about them.
    targets = [(change, _target(change, catalogs)) for change in changes]
    moments = [change.generation for change, _ in targets if isinstance(change, Rollback)]
    if any(isinstance(moment, Generation) for moment in moments):
        status = yield from get_status()
        for moment in moments:
            check_catalog(moment, status.catalog_id)
    # gRPC swallows what an iterator of requests raises, so all that can fail is done beforehand.
    messages = []
    for change, target in targets:
        messages.append((yield from _messages(change, target)))
    reply = yield Call("Update", itertools.chain(*messages, [UpdateRequest(commit={})]))
    return generation_of(reply)


def _target(change: Change, catalogs: Catalogs) -> Fields:
    """The fields that every kind of change has."""
    if not isinstance(change, Change):
        raise TypeError(
            f"a change is a Put, a Patch, a Rollback or a Delete, not {type(change).__name__}"
        )
    return {
        "name": change.name,
        "if_generation": to_generation(change.if_generation),
        "if_catalog_id": catalogs.id_for(change.if_generation),
    }


def _messages(change: Change, target: Fields) -> Steps[Iterable[Message]]:
    match change:
        case Put():
            return _put_messages(change, target)
        case Patch():
            history = yield Call("GetHistory", GetHistoryRequest(name=change.name))
            return [_patch_message(change, target, history.versions[0])]
        case Rollback():
            fields = {**target, "generation": to_generation(change.generation)}
            return [UpdateRequest(roll_back_table=fields)]
        case Delete():
            return [UpdateRequest(delete_table={**target, "purge": change.purge})]


def _encode_hot(hot: range) -> Fields:
    if not isinstance(hot, range):
        raise TypeError(f"hot must be a range, such as range(4096), not {type(hot).__name__}")
    if hot.step != 1 or not 0 <= hot.start <= hot.stop < 2**64:
        raise InvalidArgumentError(f"hot must be a range of row numbers that rise by 1, not {hot}")
    return {"first": hot.start, "end": hot.stop}


def _put_messages(put: Put, target: Fields) -> Iterator[Message]:
    rows, grid, schema, data = contents_of(put)
    hot = put.array.hot if put.hot is None and isinstance(put.array, Table) else put.hot
    header = {
        **target,
        "table": {**rows.type_fields, "shape": rows.array.shape},
        "schema": schema.encode(),
        "drop_keys": put.drop_keys,
        "crc32": functools.reduce(lambda crc32, part: zlib.crc32(part.data, crc32), data, 0),
        "grid": encode_grid(grid),
        "drop_grid": put.drop_grid,
        "hot": None if hot is None else _encode_hot(hot),
    }
    chunks = (
        UpdateRequest(data=part[start : start + _CHUNK_BYTES].tobytes())
        for part in data
        for start in range(0, len(part), _CHUNK_BYTES)
    )
    return itertools.chain([UpdateRequest(put_table=header)], chunks)


def _read_patch(patch: Patch, version: Message) -> tuple[Values, Message]:
    """The rows, and a Tensor message for the table in their dtype."""
    schema, stored = Schema.of(version.schema), version.table
    if not schema.quantization:
        return cast(patch.rows, stored), stored
    rows = read(patch.rows)
    if _quantized.is_packed(rows):
        if rows.whole().shape[-1:] != (stored.shape[1],):
            raise ValueError(f"uint8 stands for packed rows, which have {stored.shape[1]} bytes")
        return rows, stored
    with np.errstate(over="ignore"):  # The daemon quantises them, and refuses an infinity.
        floats = _quantized.floats_of(rows).astype("<f4")
    return rows._replace(array=floats), schema.decoded(stored)


def _patch_message(patch: Patch, target: Fields, version: Message) -> Message:
    with reading("indices"):
        given_indices = read_indices(patch.indices)
        indices = to_tensor(given_indices.whole())
    with reading(f"table {patch.name!r}"):
        given, table = _read_patch(patch, version)
    shape = (*indices.array.shape, *table.shape[1:])
    # As raw bytes, since NumPy would not copy a struct's padding.
    element = np.dtype((np.void, _dtypes.stored_as(table).itemsize))
    size = math.prod(shape) * element.itemsize + indices.array.size * _BYTES_PER_INDEX
    if size > _MAX_PATCH_BYTES:
        raise ResourceExhaustedError(
            f"table {patch.name!r}: the patch takes {size} bytes, and the limit is "
            f"{_MAX_PATCH_BYTES}; put the whole table instead"
        )
    rows = np.empty(shape, element)
    with reading(f"table {patch.name!r}"):
        if given.array.size and 0 in table.shape[1:]:  # NumPy would broadcast the values away.
            raise ValueError("its rows have no values to replace, and new keys take a put")
        if labels := given.labels.get(0):
            _labels.check_rows(labels, given_indices, "indices", given.array.ndim == len(shape))
        rows[...] = given.array.view(element)
    data = rows.tobytes()
    record = _dtypes.record_of(table)
    fields = {
        **target,
        "indices": indices.encode(),
        "rows": {"dtype": table.dtype, "record": record, "shape": shape, "data": data},
        "crc32": zlib.crc32(data),
    }
    return UpdateRequest(patch_table=fields)
