"""Pools that the client can only send once it has asked about their table.

A negative `padding_idx` counts from the end, unless the table has keys. And the client divides the
weights of a mean by their total, which must leave out the keys that `skip_absent` does.
"""

import operator
from dataclasses import replace
from typing import Any, TypeGuard

from ._bags import read_bags, weighs_a_mean
from ._calls import Call, Steps
from ._dtypes import Array
from ._errors import DataLossError, InvalidArgumentError, about
from ._generations import Generation
from ._lookups import Lookup, Pool
from ._protos import ReadTableRequest

# How many rows a table had, by catalog, generation and name; None for one with keys.
_row_counts: dict[tuple[str, int, str], int | None] = {}
_MOST_KEPT = 8192


def has_negative_padding(lookup: Lookup) -> TypeGuard[Pool]:
    return isinstance(lookup, Pool) and operator.index(lookup.padding_idx or 0) < 0


def needs_presence(lookup: Lookup) -> TypeGuard[Pool]:
    return isinstance(lookup, Pool) and bool(lookup.skip_absent) and weighs_a_mean(lookup)


def has_question(lookup: Lookup) -> bool:
    return has_negative_padding(lookup) or needs_presence(lookup)


def from_the_start(pool: Pool, rows: int) -> Pool:
    if (padding_idx := operator.index(pool.padding_idx or 0)) < -rows:
        raise InvalidArgumentError(
            f"{about(pool.name)}padding_idx is {padding_idx}, but it has {rows} rows"
        )
    return replace(pool, padding_idx=rows + padding_idx) if padding_idx < 0 else pool


def resolve_padding(pool: Pool, generation: Generation) -> Steps[Pool]:
    """Raises `FailedPreconditionError` if that generation cannot be read any more."""
    rows = yield from _count_rows(pool.name, generation)
    return pool if rows is None else from_the_start(pool, rows)


def keys_of(pool: Pool) -> Array:
    return read_bags(pool).array


def without_absent(pool: Pool, is_present: Array) -> Pool:
    """Masks the other keys."""
    keys = read_bags(pool)
    masked: Any = keys._replace(missing=keys.mask() | ~is_present)
    return replace(pool, indices=masked)


def _count_rows(name: str, generation: Generation) -> Steps[int | None]:
    if (rows := _row_counts.get(key := (generation.catalog_id, generation, name), -1)) == -1:
        request = ReadTableRequest(name=name, at_generation=generation)
        if (first := (yield Call("ReadTable", request, lambda pieces: next(pieces, None)))) is None:
            raise DataLossError("no data arrived")
        if len(_row_counts) >= _MOST_KEPT:
            _row_counts.clear()
        rows = None if first.info.schema.key_dtype else int(first.info.table.shape[0])
        _row_counts[key] = rows
    return rows
