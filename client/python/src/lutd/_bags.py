"""Brings a pool's inputs into the forms that the daemon takes.

The daemon can leave out negative indices, and weighs only sums. So an index that a bag should leave
out becomes -1, in its own place, and the weights of a mean are divided by their bag's total.
"""

import operator
from typing import Any, NamedTuple

import numpy as np

from . import _dtypes
from ._dtypes import Array
from ._errors import InvalidArgumentError, OutOfRangeError
from ._lookups import Pool, Reduce
from ._readers import read
from ._tensors import on_device, reading, to_indices
from ._values import Values, are_equal, exactly

_FLOAT64 = np.dtype(np.float64)


class Bags(NamedTuple):
    indices: Array
    offsets: Array | None
    weights: Array | None
    reduce: Reduce
    skip_negative: bool

    def check_shapes(self) -> None:
        """The daemon does so too, but the pieces of a malformed pool could each pass."""
        shape = self.indices.shape
        if self.offsets is None and len(shape) != 2:
            raise InvalidArgumentError(f"without offsets, indices are [bags, length], not {shape}")
        if self.offsets is not None and (len(shape), self.offsets.ndim) != (1, 1):
            raise InvalidArgumentError("offsets, and the indices that they divide, have one axis")
        if self.weights is not None and self.weights.shape != shape:
            raise InvalidArgumentError(f"indices are {shape}, but weights {self.weights.shape}")

    def bounds(self) -> Array:
        """Where each bag starts among the indices, and then where the last one ends."""
        count = self.indices.size
        if self.offsets is None:
            return np.arange(len(self.indices) + 1) * int(self.indices.shape[1])
        if self.offsets.dtype.kind not in "iu":
            raise InvalidArgumentError("offsets must be integers")
        bounds = np.append(self.offsets.astype(np.int64), count)
        if bounds[0] != 0 or (bounds[1:] < bounds[:-1]).any():
            raise InvalidArgumentError(f"offsets must start at 0, never fall, and not pass {count}")
        return bounds


def to_bags(pool: Pool) -> Bags:
    """`padding_idx` must not be negative."""
    if _needs_no_work(pool):
        given: Any = pool
        bags = Bags(given.indices, given.offsets, given.weights, pool.reduce, pool.skip_negative)
        bags.check_shapes()
        return bags

    weights = None if pool.weights is None else _read_weights(pool)
    is_plain = pool.padding_idx is None and (weights is None or _are_plain(weights, pool))
    shadow = on_device(pool.indices) if is_plain else None
    indices = Values(shadow.array) if shadow else _read("indices", pool.indices)
    if indices.array.size == 0 and not indices.is_typed:  # NumPy takes [] for floats.
        indices = indices._replace(array=indices.array.astype(np.int64))

    bags = Bags(
        indices.array,
        _offsets_of(pool, indices),
        weights and weights.array,
        pool.reduce,
        pool.skip_negative,
    )
    if weights is not None:
        _check_pairs(indices, weights)
    bags.check_shapes()
    if is_plain and indices.missing is None:
        return bags

    if indices.array.dtype.kind not in "iu":
        raise InvalidArgumentError(f"indices must be integers, not {indices.array.dtype}")
    left_out = np.zeros(indices.array.shape, bool) if indices.missing is None else indices.missing
    if pool.padding_idx is not None:
        left_out = left_out | (indices.array == operator.index(pool.padding_idx))
    if pool.skip_negative:
        left_out = left_out | (indices.array < 0)
    if weights is not None:
        if weights.missing is not None:  # A weight may be missing where it would not count.
            needed = weights.missing & ~left_out
            with reading("weights"):
                Values(weights.array, needed if needed.any() else None).whole()
        if weights.array.dtype == bool:
            left_out = left_out | ~weights.array
            bags = bags._replace(weights=None)
        elif pool.reduce == "mean":
            bags = bags._replace(weights=_shares_of(bags, left_out), reduce="sum")
    return _leave_out(bags, left_out, pool.name) if left_out.any() else bags


def _needs_no_work(pool: Pool) -> bool:
    """Whether the inputs are NumPy's arrays in the daemon's forms, as those of most calls are."""
    indices, offsets, weights = pool.indices, pool.offsets, pool.weights
    return (
        pool.padding_idx is None
        and (type(indices) is np.ndarray and indices.dtype.kind in "iu" and indices.size > 0)
        and (offsets is None or (type(offsets) is np.ndarray and not pool.include_last_offset))
        and (weights is None or (type(weights) is np.ndarray and weights.dtype.kind == "f"))
        and (weights is None or pool.reduce == "sum")
    )


def _read(what: str, given: Any) -> Values:
    if type(given) is np.ndarray:
        if given.dtype != object:
            return Values(given)
        given = given.tolist()  # That is how NumPy holds ragged bags.
    with reading(what):
        return read(given).as_matrix()


def _read_weights(pool: Pool) -> Values:
    """The weights as floats or as booleans."""
    shadow = on_device(pool.weights) if pool.reduce == "sum" else None
    if shadow and shadow.array.dtype.kind not in "biu":
        return Values(shadow.array)
    weights = _read("weights", pool.weights)
    dtype = weights.array.dtype
    if dtype.kind == "c" or not _dtypes.is_number(dtype):
        raise InvalidArgumentError(f"weights must be real numbers or booleans, not {dtype}")
    if pool.reduce == "max" and dtype.kind != "b":
        raise InvalidArgumentError("the weights of a max can only be booleans")
    if dtype.kind not in "iu":
        return weights
    with reading("weights"):
        return weights._replace(array=exactly(weights.array, _FLOAT64))


def _are_plain(weights: Values, pool: Pool) -> bool:
    return pool.reduce == "sum" and weights.missing is None and weights.array.dtype != bool


def _offsets_of(pool: Pool, indices: Values) -> Array | None:
    if indices.lengths is not None:
        if pool.offsets is not None:
            raise InvalidArgumentError("ragged indices are bags already, and take no offsets")
        return np.cumsum(indices.lengths, dtype=np.int64) - indices.lengths
    if pool.offsets is None:
        return indices.array if indices.array.shape == (0,) else None  # A list of no bags.
    offsets = to_indices(pool.offsets, "offsets").array
    if not pool.include_last_offset or offsets.ndim != 1:
        return offsets
    # With any other, what PyTorch gives depends on the table's dtype and on the reduction.
    if offsets.size == 0 or offsets[-1] != indices.array.size:
        raise InvalidArgumentError(
            "with include_last_offset, the offsets must end with the number of indices, "
            f"{indices.array.size}"
        )
    return offsets[:-1]


def _check_pairs(indices: Values, weights: Values) -> None:
    if not _are_same(indices.lengths, weights.lengths):
        raise InvalidArgumentError("each bag must have as many weights as indices")
    labels = indices.labels, weights.labels
    if all(each is not None for each in labels) and not _are_same(*labels):
        raise InvalidArgumentError(
            "indices and weights have different indexes; align them with `reindex`, "
            "or pair them by position with `to_numpy`"
        )


def _are_same(one: Array | None, other: Array | None) -> bool:
    return one is other if one is None or other is None else are_equal(one, other)


def _shares_of(bags: Bags, left_out: Array) -> Array:
    """Each weight as a share of its bag's total. A bag of no weight keeps its zeros."""
    assert bags.weights is not None
    weights = np.where(left_out, 0, bags.weights.astype(np.float64)).reshape(-1)
    lengths = np.diff(bags.bounds())
    bag_of = np.repeat(np.arange(lengths.size), lengths)
    totals = np.bincount(bag_of, weights)[bag_of]
    if (bad := np.isinf(totals) | (totals == 0) & (weights != 0)).any():
        first = np.argmax(bad)
        raise InvalidArgumentError(
            f"bag {bag_of[first]} has no mean, since its weights add up to {totals[first]}"
        )
    shares: Array = weights / np.where(totals == 0, 1, totals)
    return shares.reshape(left_out.shape)


def _leave_out(bags: Bags, left_out: Array, name: str) -> Bags:
    dtype = bags.indices.dtype
    indices = bags.indices.astype(dtype if dtype.kind == "i" else np.int64)
    # The daemon would now skip these: negative indices, and unsigned ones that have wrapped.
    if (bad := (indices < 0) & ~left_out).any():
        position = np.argmax(bad)
        hint = "; skip_negative would leave it out" if dtype.kind == "i" else ""
        raise OutOfRangeError(
            f"table {name!r}: index {bags.indices.flat[position]} at position {position} "
            f"is out of range{hint}"
        )
    indices[left_out] = -1
    return bags._replace(indices=indices, skip_negative=True)
