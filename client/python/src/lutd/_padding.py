"""Resolves a negative `padding_idx`, which counts from the end of its table."""

import operator
from dataclasses import replace
from typing import TypeGuard

from ._calls import Call, Steps
from ._errors import DataLossError, InvalidArgumentError, about
from ._generations import Generation
from ._lookups import Lookup, Pool
from ._protos import ReadTableRequest

# How many rows a table had, by catalog, generation and name. That never changes.
_row_counts: dict[tuple[str, int, str], int] = {}
_MOST_KEPT = 8192


def counts_from_the_end(lookup: Lookup) -> TypeGuard[Pool]:
    return isinstance(lookup, Pool) and operator.index(lookup.padding_idx or 0) < 0


def from_the_start(pool: Pool, rows: int) -> Pool:
    if (padding_idx := operator.index(pool.padding_idx or 0)) < -rows:
        raise InvalidArgumentError(
            f"{about(pool.name)}padding_idx is {padding_idx}, but it has {rows} rows"
        )
    return replace(pool, padding_idx=rows + padding_idx) if padding_idx < 0 else pool


def resolve(lookups: list[Lookup], generation: Generation) -> Steps[list[Lookup]]:
    """Raises `FailedPreconditionError` if that generation cannot be read any more."""
    resolved = []
    for lookup in lookups:
        if counts_from_the_end(lookup):
            lookup = from_the_start(lookup, (yield from _count_rows(lookup.name, generation)))
        resolved.append(lookup)
    return resolved


def _count_rows(name: str, generation: Generation) -> Steps[int]:
    if (rows := _row_counts.get(key := (generation.catalog_id, generation, name))) is None:
        request = ReadTableRequest(name=name, at_generation=generation)
        if (first := (yield Call("ReadTable", request, lambda pieces: next(pieces, None)))) is None:
            raise DataLossError("no data arrived")
        if len(_row_counts) >= _MOST_KEPT:
            _row_counts.clear()
        rows = _row_counts[key] = int(first.info.table.shape[0])
    return rows
