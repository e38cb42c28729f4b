"""Encodes a lookup, whole or in pieces.

A lookup is a sequence of items: indices, keys, bags or points. Each item gives the same number of
the result's bytes, so the results of the pieces only need to be concatenated.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from . import _buffers, _dtypes
from ._bags import Bags, to_bags
from ._calls import Lookups
from ._choices import METHOD, MODE, OUTSIDE, REDUCE
from ._dtypes import Array
from ._grid import MAX_AXES
from ._lookups import Find, Gather, Interp, IsIn, Lookup, Pool, not_a_lookup
from ._points import to_points
from ._protos import Fields, LookupRequest, Message
from ._tensors import Tensor, on_device, reading, to_indices, to_output, to_tensor


class Batch(ABC):
    items: int
    # The result's shape is this, followed by that of the first probe's, without its first axis.
    outer_shape: tuple[int, ...]

    def __init__(self, lookup: Lookup, *inputs: Tensor | None) -> None:
        if not isinstance(lookup.name, str):
            raise TypeError(f"a table's name is a str, not {type(lookup.name).__name__}")
        self.name = lookup.name
        self.inputs = [tensor.array for tensor in inputs if tensor]
        self.input_bytes = sum(array.nbytes for array in self.inputs)
        self.out = None if lookup.out is None else to_output(lookup.out)

    @abstractmethod
    def whole(self) -> Fields: ...

    @abstractmethod
    def piece(self, first: int, end: int) -> Fields: ...

    def probes(self) -> list[Fields]:
        """Empty lookups. The result of the first gives the type and the shape of the real one."""
        return [self.piece(0, 0)]

    def learn_from(self, results: Sequence[Message]) -> None:  # noqa: B027
        """Takes the results of the probes, before any piece is cut."""

    def items_within(self, first: int, input_bytes: int) -> int:
        """How many items, from `first` on, have inputs of at most that size."""
        return input_bytes * self.items // max(self.input_bytes, 1)

    def is_aligned(self, item: int) -> bool:
        """Whether its inputs start on a multiple of `ALIGNMENT` bytes, whatever their dtypes."""
        return item % _buffers.ALIGNMENT == 0


class _GatherBatch(Batch):
    def __init__(self, gather: Gather) -> None:
        self._mode = MODE.number_of(gather.mode)
        self._indices = on_device(gather.indices) or to_indices(gather.indices)
        indices = self._indices.array
        super().__init__(gather, self._indices)
        self.items, self.outer_shape = indices.size, indices.shape

    def whole(self) -> Fields:
        return self._encode(self._indices.array, 0)

    def piece(self, first: int, end: int) -> Fields:
        return self._encode(self._indices.array.reshape(-1)[first:end], first)

    def _encode(self, indices: Array, position: int) -> Fields:
        fields = {"indices": self._indices.like(indices), "first_position": position}
        return {"table": self.name, "gather": {**fields, "mode": self._mode}}


class _FindBatch(Batch):
    def __init__(self, find: Find | IsIn) -> None:
        self._presence = isinstance(find, IsIn)
        self._keys = on_device(find.keys) or to_indices(find.keys, "keys")
        super().__init__(find, self._keys)
        self.items, self.outer_shape = self._keys.array.size, self._keys.array.shape

    def whole(self) -> Fields:
        return self._encode(self._keys)

    def piece(self, first: int, end: int) -> Fields:
        return self._encode(self._keys.like(self._keys.array.reshape(-1)[first:end]))

    def _encode(self, keys: Tensor) -> Fields:
        return {"table": self.name, "find": {"keys": keys, "presence": self._presence}}


class _PoolBatch(Batch):
    def __init__(self, pool: Pool) -> None:
        REDUCE.number_of(pool.reduce)  # Refuses an unknown one before it is acted on.
        self.bags = bags = to_bags(pool)
        reduce = REDUCE.number_of(bags.reduce)
        skips = {"skip_negative": bags.skip_negative, "skip_absent": bool(pool.skip_absent)}
        self._options = {"reduce": reduce, **skips}
        self._indices = to_tensor(bags.indices)
        self._offsets = None if bags.offsets is None else to_tensor(bags.offsets)
        self._weights = None if bags.weights is None else to_tensor(bags.weights)
        super().__init__(pool, self._indices, self._offsets, self._weights)
        self.items = len((self._offsets or self._indices).array)
        self.outer_shape = (self.items,)

    def whole(self) -> Fields:
        return self._fields(self._indices, self._offsets, self._weights, 0)

    def piece(self, first: int, end: int) -> Fields:
        if self._offsets is None:
            return self._encode(slice(first, end), None, first * self._indices.array.shape[1])
        start, stop = int(self._bounds[first]), int(self._bounds[end])
        return self._encode(slice(start, stop), to_tensor(self._bounds[first:end] - start), start)

    def items_within(self, first: int, input_bytes: int) -> int:
        if self._offsets is None:
            return super().items_within(first, input_bytes)
        before = self._bytes_before
        return int(np.searchsorted(before, before[first] + input_bytes, "right")) - 1 - first

    def is_aligned(self, item: int) -> bool:
        return super().is_aligned(item if self._offsets is None else int(self._bounds[item]))

    def _encode(self, part: slice, offsets: Tensor | None, position: int) -> Fields:
        weights = self._weights and self._weights.like(self._weights.array[part])
        return self._fields(
            self._indices.like(self._indices.array[part]), offsets, weights, position
        )

    def _fields(
        self, indices: Tensor, offsets: Tensor | None, weights: Tensor | None, position: int
    ) -> Fields:
        fields = {"indices": indices, "offsets": offsets, "weights": weights}
        return {"table": self.name, "pool": {**fields, "first_position": position, **self._options}}

    @cached_property
    def _bounds(self) -> Array:
        with reading(f"table {self.name!r}"):
            return self.bags.bounds()

    @cached_property
    def _bytes_before(self) -> Array:
        """The size of the inputs of all bags before each bound."""
        each = sum(tensor.array.itemsize for tensor in (self._indices, self._weights) if tensor)
        offsets_bytes = np.arange(self._bounds.size) * self._bounds.itemsize
        return np.asarray(self._bounds * each + offsets_bytes)


class _InterpBatch(Batch):
    def __init__(self, interp: Interp) -> None:
        given = to_points(interp)
        self._options = {
            "coordinates": given.coordinates,
            "method": METHOD.number_of(interp.method),
            "dtype": None if interp.dtype is None else _dtypes.number_of(interp.dtype),
            "outside": None if interp.outside is None else OUTSIDE.number_of(interp.outside),
            **_yes_or_no("scale_points", interp.scale_points),
            **_yes_or_no("scale_result", interp.scale_result),
        }
        self._points = to_tensor(given.array)
        points = self._points.array
        # Only the daemon knows whether the last axis holds a point's coordinates. So that axis is
        # never split if it is short enough to hold them.
        last = points.shape[-1] if points.ndim else 1
        self._rows = points.reshape(-1, last if 0 < last <= MAX_AXES else 1)
        super().__init__(interp, self._points)
        self.items, self.outer_shape = len(self._rows), points.shape[:-1]
        self._points_per_row = 1

    def whole(self) -> Fields:
        return self._encode(self._points.array, 0)

    def piece(self, first: int, end: int) -> Fields:
        return self._encode(self._rows[first:end], first * self._points_per_row)

    def probes(self) -> list[Fields]:
        no_points = np.empty((0, *self._points.array.shape[-1:]))
        return [self._encode(no_points, 0), _GatherBatch(Gather(self.name, [])).whole()]

    def learn_from(self, results: Sequence[Message]) -> None:
        """Compares the result's shape with a table row's, to tell coordinates from points."""
        result, table_row = (tuple(each.shape[1:]) for each in results)
        width = self._rows.shape[1]
        is_per_channel = result == table_row == (width,)
        has_coordinates = is_per_channel or result == table_row[width - 1 :]
        self._points_per_row = 1 if has_coordinates else width

    def _encode(self, points: Array, position: int) -> Fields:
        fields = {"points": self._points.like(points), "first_position": position}
        return {"table": self.name, "interp": {**fields, **self._options}}


def to_batch(lookup: Lookup) -> Batch:
    match lookup:
        case Gather():
            return _GatherBatch(lookup)
        case Pool():
            return _PoolBatch(lookup)
        case Interp():
            return _InterpBatch(lookup)
        case Find() | IsIn():
            return _FindBatch(lookup)
    raise not_a_lookup(lookup)


def shortened_pools(batches: Sequence[Batch]) -> list[tuple[str, Bags]]:
    """Those from which indices were removed, for `restore_position`."""
    pools = (batch for batch in batches if isinstance(batch, _PoolBatch))
    return [(pool.name, pool.bags) for pool in pools if pool.bags.kept is not None]


def encode_request(request: Lookups) -> Message:
    """The request as a gRPC message."""

    def encode(fields: Fields) -> Fields:
        encoded = fields.copy()
        for key, value in fields.items():
            if type(value) is dict:
                encoded[key] = encode(value)
            elif type(value) is Tensor:
                is_narrowed = key in ("indices", "keys")
                encoded[key] = value.encode_indices() if is_narrowed else value.encode()
        return encoded

    if request.out is not None:
        _buffers.check_on_host(request.out)
    return LookupRequest(
        lookups=list(map(encode, request.lookups)),
        min_generation=request.min_generation,
        at_generation=request.at_generation,
    )


def _yes_or_no(option: str, value: bool | None) -> Fields:
    """The two fields of an option that is left to the daemon if neither is set."""
    return {option: bool(value), f"no_{option}": value is not None and not value}
