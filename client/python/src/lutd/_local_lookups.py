"""Runs lookups on versions of tables in this process."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from . import _dtypes
from ._bags import Bags, restore_position, to_bags
from ._choices import METHOD, MODE, OUTSIDE, REDUCE
from ._core import native
from ._errors import InvalidArgumentError, OutOfRangeError
from ._frameworks import Operand, as_plain, check_input, from_numpy, output_for
from ._gpu_frameworks import Framework, GpuOutput, framework_of
from ._local_versions import LocalVersion
from ._lookups import Find, Gather, Interp, IsIn, Lookup, Pool, not_a_lookup
from ._points import to_points
from ._pool_questions import from_the_start, keys_of, needs_presence, without_absent
from ._tensors import to_indices

Check: TypeAlias = Literal["raise", "assert"]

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
    bags: Bags | None = None  # If they were converted here.


def look_up(
    lookups: Sequence[tuple[LocalVersion, Lookup]],
    check: Check,
    for_graph: Callable[[LocalVersion], LocalVersion],
    refuse_negative: bool = False,
) -> list[Any]:
    """The versions are on one device. While a graph is captured, it reads `for_graph` of each.

    With `refuse_negative`, a gather that raises counts no index from the end.
    """
    if check not in ("raise", "assert"):
        raise InvalidArgumentError(f"mode must be one of ('raise', 'assert'), not {check!r}")
    if not lookups:
        return []
    device, framework = lookups[0][0].device, None
    if device.gpu is not None:
        framework = framework_of(*_input_of(lookups[0][1]), device)
        if native.is_capturing(device.gpu, framework.stream):
            lookups = [(for_graph(version), lookup) for version, lookup in lookups]

    requests, forms, contexts, outputs = [], [], [], []
    for version, lookup in lookups:
        _, given = _input_of(lookup)
        requests.append(request := _request_of(lookup, version, framework))  # Keeps the arrays.
        out = lookup.out
        output = GpuOutput(framework, out) if framework else output_for(given, out, version.dtype)
        outputs.append(output)
        tensors = [operand and operand.described for operand in request.operands]
        forms.append((request.kind, version.name, *tensors, *request.options))
        extras = request.padding_idx, request.include_last_offset, refuse_negative
        contexts.append((version.handle, output.allocate, *extras))
    stream = framework.stream if framework else 0
    try:
        native.look_up_locally(forms, contexts, stream, check == "assert")
    except OutOfRangeError as error:
        pairs = zip(lookups, requests, strict=True)
        restore_position(error, [(of.name, it.bags) for (of, _), it in pairs if it.bags])
        raise
    return [output.finish() for output in outputs]


def _input_of(lookup: Lookup) -> tuple[str, Any]:
    if isinstance(lookup, Interp):
        return "points", lookup.points
    if isinstance(lookup, (Gather, Pool)):
        return "indices", lookup.indices
    if isinstance(lookup, (Find, IsIn)):
        return "keys", lookup.keys
    raise not_a_lookup(lookup)


def _request_of(lookup: Lookup, version: LocalVersion, framework: Framework | None) -> _Request:
    """On a GPU, all goes as it is. On the CPU, what cannot is converted as the client would."""
    if isinstance(lookup, Gather):
        return _gather(lookup, framework)
    if isinstance(lookup, Pool):
        return _pool(lookup, version, framework)
    if isinstance(lookup, Interp):
        return _interp(lookup, framework)
    return _find(lookup, framework)


def _read(what: str, given: Any, framework: Framework | None) -> Operand | None:
    if framework and given is not None:
        return framework.read(what, given)
    check_input(what, given)
    return as_plain(given)


def _gather(gather: Gather, framework: Framework | None) -> _Request:
    MODE.number_of(gather.mode)
    indices = _read("indices", gather.indices, framework)
    return _Request(0, (indices or from_numpy(to_indices(gather.indices).array),), (gather.mode,))


def _find(find: Find | IsIn, framework: Framework | None) -> _Request:
    keys = _read("keys", find.keys, framework) or from_numpy(to_indices(find.keys, "keys").array)
    return _Request(3, (keys,), (isinstance(find, IsIn),))


def check_padding(padding: int | None) -> None:
    """For a pool of a framework's arrays. NumPy's may have any padding."""
    if not _fits_int64(padding):
        raise InvalidArgumentError(
            f"padding_idx is {padding}, which takes over 63 bits; leave it out with boolean weights"
        )


def _fits_int64(number: int | None) -> bool:
    return -(2**63) <= (number or 0) < 2**63


def _pool(pool: Pool, version: LocalVersion, framework: Framework | None) -> _Request:
    REDUCE.number_of(pool.reduce)
    operands: tuple[Operand | None, ...] = (
        _read("indices", pool.indices, framework),
        _read("offsets", pool.offsets, framework),
        _read("weights", pool.weights, framework),
    )
    padding = None if pool.padding_idx is None else operator.index(pool.padding_idx)
    if framework:
        check_padding(padding)
    if framework or (_can_go_as_they_are(pool, *operands) and _fits_int64(padding)):
        options = pool.reduce, bool(pool.skip_negative), bool(pool.skip_absent)
        return _Request(1, operands, options, padding, pool.include_last_offset)

    if not version.schema.key_dtype:
        pool = from_the_start(pool, version.shape[0])
    elif needs_presence(pool):
        (is_present,) = look_up([(version, IsIn("", keys_of(pool)))], "raise", lambda same: same)
        pool = without_absent(pool, is_present)
    bags = to_bags(pool)
    arrays = bags.indices, bags.offsets, bags.weights
    operands = tuple(None if array is None else from_numpy(array) for array in arrays)
    options = bags.reduce, bool(bags.skip_negative), bool(pool.skip_absent)
    return _Request(1, operands, options, bags=bags)


def _can_go_as_they_are(
    pool: Pool, indices: Operand | None, offsets: Operand | None, weights: Operand | None
) -> bool:
    if not indices or 0 in indices.described[1] or (pool.offsets is not None and not offsets):
        return False
    return pool.weights is None or (weights is not None and weights.described[0] in _PLAIN_WEIGHTS)


def _interp(interp: Interp, framework: Framework | None) -> _Request:
    METHOD.number_of(interp.method)
    if interp.outside is not None:
        OUTSIDE.number_of(interp.outside)
    dtype = None if interp.dtype is None else _dtypes.number_of(interp.dtype)
    scales = [None if it is None else bool(it) for it in (interp.scale_points, interp.scale_result)]
    options = interp.method, dtype, interp.outside, *scales
    if plain := _read("points", interp.points, framework):
        return _Request(2, (plain,), options)
    points = to_points(interp)
    return _Request(2, (from_numpy(points.array),), (*options, *points.coordinates))
