"""How many rows a table had at a generation. That never changes, so the answers are kept."""

from collections.abc import Iterator

from ._calls import Call, Steps
from ._errors import DataLossError
from ._generations import Generation
from ._protos import Message, ReadTableRequest

_MOST_KEPT = 8192

_kept: dict[tuple[str, int, str], int] = {}  # By catalog, generation and name.


def count_rows(name: str, generation: Generation) -> Steps[int]:
    """Raises `FailedPreconditionError` if that generation cannot be read any more."""
    if (rows := _kept.get(key := (generation.catalog_id, generation, name))) is None:
        request = ReadTableRequest(name=name, at_generation=generation)
        rows = yield Call("ReadTable", request, _from_first_piece)
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        _kept[key] = rows
    return rows


def _from_first_piece(pieces: Iterator[Message]) -> int:
    if (piece := next(pieces, None)) is None:
        raise DataLossError("no data arrived")
    return int(piece.info.table.shape[0])
