"""Transactions."""

import itertools
import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._calls import MAX_MESSAGE_BYTES, Call, Steps, to_generation
from ._casts import cast
from ._dtypes import stored_as
from ._errors import InvalidArgumentError, ResourceExhaustedError
from ._grid import Axes, Grid, encode_grid
from ._protos import Fields, GetHistoryRequest, Message, UpdateRequest
from ._tensors import bytes_of, to_indices, to_tensor

_CHUNK_BYTES = 1 << 20

# A patch must fit one message, along with the table's name and a record's description.
_MAX_PATCH_BYTES = MAX_MESSAGE_BYTES - (16 << 10)
_BYTES_PER_INDEX = 16  # As the daemon counts them.


@dataclass(frozen=True, eq=False)
class Put:
    """`Client.put`, as one change of a transaction."""

    name: str
    array: ArrayLike
    _: KW_ONLY
    grid: Grid | Axes | None = None
    hot: range | None = None
    if_generation: int | None = None


@dataclass(frozen=True, eq=False)
class Patch:
    """`Client.patch`, as one change of a transaction."""

    name: str
    indices: ArrayLike
    rows: ArrayLike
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
    if_generation: int | None = None


Change: TypeAlias = Put | Patch | Rollback | Delete


def update(changes: Iterable[Change]) -> Steps[int]:
    # gRPC swallows what an iterator of requests raises, so all that can fail is done beforehand.
    messages = []
    for change in changes:
        messages.append((yield from _messages(change)))
    reply = yield Call("Update", itertools.chain(*messages, [UpdateRequest(commit={})]))
    return int(reply.generation)


def _messages(change: Change) -> Steps[Iterable[Message]]:
    match change:
        case Put():
            return _put_messages(change)
        case Patch():
            history = yield Call("GetHistory", GetHistoryRequest(name=change.name))
            return [_patch_message(change, history.versions[0].table)]
        case Rollback():
            fields = {**_target(change), "generation": to_generation(change.generation)}
            return [UpdateRequest(roll_back_table=fields)]
        case Delete():
            return [UpdateRequest(delete_table=_target(change))]
    raise TypeError(
        f"a change is a Put, a Patch, a Rollback or a Delete, not {type(change).__name__}"
    )


def _target(change: Change) -> Fields:
    """The fields that every kind of change has."""
    return {"name": change.name, "if_generation": to_generation(change.if_generation)}


def _encode_hot(hot: range) -> Fields:
    if not isinstance(hot, range):
        raise TypeError(f"hot must be a range, such as range(4096), not {type(hot).__name__}")
    if hot.step != 1 or not 0 <= hot.start <= hot.stop < 2**64:
        raise InvalidArgumentError(f"hot must be a range of row numbers that rise by 1, not {hot}")
    return {"first": hot.start, "end": hot.stop}


def _put_messages(put: Put) -> Iterator[Message]:
    table = to_tensor(put.array)
    data = bytes_of(table.array).data
    header = {
        **_target(put),
        "table": {**table.type_fields, "shape": table.array.shape},
        "crc32": zlib.crc32(data),
        "grid": None if put.grid is None else encode_grid(put.grid if isinstance(put.grid, Grid) else Grid(put.grid)),
        "hot": None if put.hot is None else _encode_hot(put.hot),
    }
    chunks = (
        UpdateRequest(data=bytes(data[start : start + _CHUNK_BYTES]))
        for start in range(0, len(data), _CHUNK_BYTES)
    )
    return itertools.chain([UpdateRequest(put_table=header)], chunks)


def _patch_message(patch: Patch, table: Message) -> Message:
    indices = to_indices(patch.indices)
    shape = (*indices.array.shape, *table.shape[1:])
    # As raw bytes, since NumPy would not copy a struct's padding.
    element = np.dtype((np.void, stored_as(table).itemsize))
    size = math.prod(shape) * element.itemsize + indices.array.size * _BYTES_PER_INDEX
    if size > _MAX_PATCH_BYTES:
        raise ResourceExhaustedError(
            f"table {patch.name!r}: the patch takes {size} bytes, and the limit is "
            f"{_MAX_PATCH_BYTES}; put the whole table instead"
        )
    rows = np.empty(shape, element)
    try:
        rows[...] = cast(patch.rows, table).view(element)
    except ValueError as error:
        raise InvalidArgumentError(f"table {patch.name!r}: {error}") from None
    data = rows.tobytes()
    record = table.record if table.HasField("record") else None
    fields = {
        **_target(patch),
        "indices": indices.encode(),
        "rows": {"dtype": table.dtype, "record": record, "shape": shape, "data": data},
        "crc32": zlib.crc32(data),
    }
    return UpdateRequest(patch_table=fields)
