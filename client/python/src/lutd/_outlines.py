"""The few facts about a table that some lookups depend on, and the checks that need them.

Asking for them takes calls of its own, so the answers are kept. What a table was at one generation
of one catalog never changes.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ._calls import Call, Steps
from ._errors import DataLossError, FailedPreconditionError, InvalidArgumentError, NotFoundError
from ._generations import Generation
from ._grid import decode_grid, decode_outside, spans_zero_to_one
from ._protos import ListTablesRequest, Message, ReadTableRequest

_MOST_KEPT = 8192


class Outline(NamedTuple):
    rows: int
    grid_axes: int
    clamps_colors: bool
    """Whether it takes three channels of 0 to 1 to three others, and clamps, as a .cube does."""


class Doubt(NamedTuple):
    """How an interp's result could be wrong although the daemon gave it. See `Points`."""

    name: str
    coordinates: int
    may_be_pixels: bool


_kept: dict[tuple[str, int, str], Outline] = {}  # By catalog, generation and name.


def outline_at(name: str, generation: Generation) -> Steps[Outline]:
    """Raises `FailedPreconditionError` if it cannot be read any more."""
    if outline := _kept.get(key := (generation.catalog_id, generation, name)):
        return outline
    listing = yield Call("ListTables", ListTablesRequest())
    info = next((each for each in listing.tables if each.name == name), None)
    is_recent = listing.catalog_id == generation.catalog_id and listing.generation >= generation
    if is_recent and info and info.generation <= generation and not _is_like_a_cube(info):
        outline = Outline(info.table.shape[0], info.grid_axes, clamps_colors=False)
    else:
        outline = yield from _read(name, generation)
    if len(_kept) >= _MOST_KEPT:
        _kept.clear()
    _kept[key] = outline
    return outline


def settle_doubts(doubts: Iterable[Doubt], generation: Generation) -> Steps[None]:
    """Raises unless the lookups, which read that generation, were read as they were meant."""
    for name, coordinates, may_be_pixels in doubts:
        outline: Outline | None
        try:
            outline = yield from outline_at(name, generation)
        except FailedPreconditionError:  # A stream's reply may be received long after.
            outline = yield from _read_if_there(name)
        if outline is None:
            continue
        if coordinates and outline.grid_axes <= 1:
            raise InvalidArgumentError(
                f"table {name!r}: a tuple has an array for each axis of the grid, which has "
                f"one and not {coordinates}; for rows of points, pass a list"
            )
        if may_be_pixels and outline.clamps_colors:
            raise InvalidArgumentError(
                f"table {name!r}: the grid spans 0 to 1, and would clamp these integers; pass "
                "pixels as an array of uint8 or uint16, or set scale_points=False to clamp"
            )


def _read_if_there(name: str) -> Steps[Outline | None]:
    try:
        return (yield from _read(name, None))
    except NotFoundError:
        return None


def _is_like_a_cube(info: Message) -> bool:
    """As far as one can tell without the grid."""
    has_channels = tuple(info.table.shape)[3:] == (3,) or tuple(info.table.shape)[1:] == (3,)
    return has_channels and info.grid_axes == 3 and decode_outside(info.outside) == "clamp"


def _read(name: str, generation: int | None) -> Steps[Outline]:
    """Only the first piece of a table has its grid."""
    request = ReadTableRequest(name=name, at_generation=generation)
    outline: Outline = yield Call("ReadTable", request, _from_first_piece)
    return outline


def _from_first_piece(pieces: Iterator[Message]) -> Outline:
    if (piece := next(pieces, None)) is None:
        raise DataLossError("no data arrived")
    info, grid = piece.info, decode_grid(piece.grid)
    clamps_colors = _is_like_a_cube(info) and grid is not None and spans_zero_to_one(grid)
    return Outline(info.table.shape[0], info.grid_axes, clamps_colors)
