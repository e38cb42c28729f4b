"""The few facts about a table that some lookups depend on, and the checks that need them.

Asking for them takes calls of its own, so the answers are kept. What a table was at one generation
of one catalog never changes.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ._calls import Call, Steps
from ._errors import DataLossError, FailedPreconditionError, InvalidArgumentError, NotFoundError
from ._generations import Generation
from ._protos import ListTablesRequest, Message, ReadTableRequest

_MOST_KEPT = 8192


class Outline(NamedTuple):
    rows: int
    grid_axes: int


class Doubt(NamedTuple):
    """An interp of a tuple of coordinates, which the daemon misreads if the grid has one axis."""

    name: str
    coordinates: int


_kept: dict[tuple[str, int, str], Outline] = {}  # By catalog, generation and name.


def outline_at(name: str, generation: Generation) -> Steps[Outline]:
    """Raises `FailedPreconditionError` if it cannot be read any more."""
    if outline := _kept.get(key := (generation.catalog_id, generation, name)):
        return outline
    listing = yield Call("ListTables", ListTablesRequest())
    info = next((each for each in listing.tables if each.name == name), None)
    is_recent = listing.catalog_id == generation.catalog_id and listing.generation >= generation
    if is_recent and info and info.generation <= generation:
        outline = Outline(info.table.shape[0], info.grid_axes)
    else:
        outline = yield from _read(name, generation)
    if len(_kept) >= _MOST_KEPT:
        _kept.clear()
    _kept[key] = outline
    return outline


def settle_doubts(doubts: Iterable[Doubt], generation: Generation) -> Steps[None]:
    """Raises unless the lookups, which read that generation, were read as they were meant."""
    for name, coordinates in doubts:
        outline: Outline | None
        try:
            outline = yield from outline_at(name, generation)
        except FailedPreconditionError:  # A stream's reply may be received long after.
            outline = yield from _read_if_there(name)
        if outline and outline.grid_axes <= 1:
            raise InvalidArgumentError(
                f"table {name!r}: a tuple has an array for each axis of the grid, which has "
                f"one and not {coordinates}; for rows of points, pass a list"
            )


def _read_if_there(name: str) -> Steps[Outline | None]:
    try:
        return (yield from _read(name, None))
    except NotFoundError:
        return None


def _read(name: str, generation: int | None) -> Steps[Outline]:
    request = ReadTableRequest(name=name, at_generation=generation)
    outline: Outline = yield Call("ReadTable", request, _from_first_piece)
    return outline


def _from_first_piece(pieces: Iterator[Message]) -> Outline:
    if (piece := next(pieces, None)) is None:
        raise DataLossError("no data arrived")
    return Outline(piece.info.table.shape[0], piece.info.grid_axes)
