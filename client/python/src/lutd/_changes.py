"""Transactions."""

import itertools
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

from numpy.typing import ArrayLike

from ._calls import Call, Exchange
from ._errors import InvalidArgumentError
from ._grid import Axes, Grid, encode_grid
from ._protos import Fields, Message, UpdateRequest
from ._tensors import bytes_of, to_tensor

_CHUNK_BYTES = 1 << 20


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
class Delete:
    """`Client.delete`, as one change of a transaction."""

    name: str
    _: KW_ONLY
    if_generation: int | None = None


Change: TypeAlias = Put | Delete


def update(changes: Iterable[Change]) -> Exchange[int]:
    # gRPC swallows what an iterator of requests raises, so all that can fail is done beforehand.
    steps = [_steps(change) for change in changes]
    reply = yield Call("Update", itertools.chain(*steps, [UpdateRequest(commit={})]))
    return int(reply.generation)


def _steps(change: Change) -> Iterable[Message]:
    match change:
        case Put():
            return _put_steps(change)
        case Delete():
            fields = {"name": change.name, "if_generation": change.if_generation}
            return [UpdateRequest(delete_table=fields)]
    raise TypeError(f"a change is a Put or a Delete, not {type(change).__name__}")


def _encode_hot(hot: range) -> Fields:
    if not isinstance(hot, range):
        raise TypeError(f"hot must be a range, such as range(4096), not {type(hot).__name__}")
    if hot.step != 1 or not 0 <= hot.start <= hot.stop < 2**64:
        raise InvalidArgumentError(f"hot must be a range of row numbers that rise by 1, not {hot}")
    return {"first": hot.start, "end": hot.stop}


def _put_steps(put: Put) -> Iterator[Message]:
    table = to_tensor(put.array)
    data = bytes_of(table.array).data
    header = {
        "name": put.name,
        "table": {**table.type_fields, "shape": table.array.shape},
        "crc32": zlib.crc32(data),
        "if_generation": put.if_generation,
        "grid": None if put.grid is None else encode_grid(put.grid),
        "hot": None if put.hot is None else _encode_hot(put.hot),
    }
    chunks = (
        UpdateRequest(data=bytes(data[start : start + _CHUNK_BYTES]))
        for start in range(0, len(data), _CHUNK_BYTES)
    )
    return itertools.chain([UpdateRequest(put_table=header)], chunks)
