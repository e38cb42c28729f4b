"""Runs a lookup on a version of a table in this process."""

import operator
from typing import Any, NamedTuple

from . import _dtypes
from ._bags import to_bags
from ._choices import METHOD, MODE, OUTSIDE, REDUCE
from ._core import native
from ._frameworks import Operand, as_plain, check_input, from_numpy, output_for
from ._local_versions import LocalVersion
from ._lookups import Gather, Interp, Lookup, Pool
from ._padding import from_the_start
from ._points import to_points
from ._tensors import to_indices

# Integers are first checked to be exact as floats.
_PLAIN_WEIGHTS = frozenset(
    map(_dtypes.number_of, ("bool", "float16", "bfloat16", "float32", "float64"))
)


class _Request(NamedTuple):
    kind: int
    operands: tuple[Operand | None, ...]
    options: tuple[Any, ...]
    padding_idx: int | None = None
    include_last_offset: bool = False


def look_up(version: LocalVersion, lookup: Lookup, refuse_negative: bool = False) -> Any:
    """With `refuse_negative`, a gather that raises counts no index from the end."""
    match lookup:
        case Gather():
            given, request = lookup.indices, _gather(lookup)
        case Pool():
            given, request = lookup.indices, _pool(lookup, version)
        case Interp():
            given, request = lookup.points, _interp(lookup)
        case _:
            raise TypeError(
                f"a lookup is a Gather, a Pool or an Interp, not {type(lookup).__name__}"
            )
    output = output_for(given, lookup.out, version.dtype)
    tensors = [operand and operand.described for operand in request.operands]
    form = request.kind, version.name, *tensors, *request.options
    extras = request.padding_idx, request.include_last_offset, refuse_negative
    native.look_up_locally(version.handle, [form], extras, output.allocate)
    return output.finish()


def _gather(gather: Gather) -> _Request:
    MODE.number_of(gather.mode)
    check_input("indices", gather.indices)
    indices = as_plain(gather.indices) or from_numpy(to_indices(gather.indices).array)
    return _Request(0, (indices,), (gather.mode,))


def _pool(pool: Pool, version: LocalVersion) -> _Request:
    REDUCE.number_of(pool.reduce)
    inputs = {"indices": pool.indices, "offsets": pool.offsets, "weights": pool.weights}
    for what, given in inputs.items():
        check_input(what, given)
    operands = tuple(map(as_plain, inputs.values()))
    padding = None if pool.padding_idx is None else operator.index(pool.padding_idx)
    if _can_go_as_they_are(pool, *operands) and abs(padding or 0) < 2**63:
        options = pool.reduce, bool(pool.skip_negative)
        return _Request(1, operands, options, padding, pool.include_last_offset)

    bags = to_bags(from_the_start(pool, version.shape[0]))
    arrays = bags.indices, bags.offsets, bags.weights
    operands = tuple(None if array is None else from_numpy(array) for array in arrays)
    return _Request(1, operands, (bags.reduce, bool(bags.skip_negative)))


def _can_go_as_they_are(
    pool: Pool, indices: Operand | None, offsets: Operand | None, weights: Operand | None
) -> bool:
    """Other pools need the client's conversions."""
    if not indices or 0 in indices.described[1] or (pool.offsets is not None and not offsets):
        return False
    return pool.weights is None or (weights is not None and weights.described[0] in _PLAIN_WEIGHTS)


def _interp(interp: Interp) -> _Request:
    METHOD.number_of(interp.method)
    if interp.outside is not None:
        OUTSIDE.number_of(interp.outside)
    check_input("points", interp.points)
    dtype = None if interp.dtype is None else _dtypes.number_of(interp.dtype)
    scales = [None if it is None else bool(it) for it in (interp.scale_points, interp.scale_result)]
    options = interp.method, dtype, interp.outside, *scales
    if plain := as_plain(interp.points):
        return _Request(2, (plain,), options)
    points = to_points(interp)
    return _Request(2, (from_numpy(points.array),), (*options, *points.coordinates))
