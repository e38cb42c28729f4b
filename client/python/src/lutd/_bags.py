"""Brings a pool's inputs into the forms that the daemon takes.

The daemon can leave out negative indices, and weighs only sums. So an index that a bag should leave
out becomes -1, in its own place, and the weights of a mean are divided by their bag's total. If a
negative index must stay, as a key may have to, then those to leave out are removed instead.
"""

import operator
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from . import _dtypes, _labels
from ._calls import T
from ._dtypes import Array
from ._errors import InvalidArgumentError, OutOfRangeError, about
from ._lookups import Pool, Reduce
from ._readers import read
from ._tensors import on_device, read_indices, reading, to_indices
from ._values import Values, exactly

# Weights cancel if their total is a smaller share of their sizes: float32 would keep only noise.
_LEAST_TOTAL = 2.0**-23

_BAD_INDEX = re.compile(r"(-?\d+) at position (\d+)")  # In the daemon's messages.


class Bags(NamedTuple):
    """A pool as the daemon takes it."""

    indices: Array
    offsets: Array | None
    weights: Array | None
    reduce: Reduce
    skip_negative: bool
    kept: Array | None = None
    """If some of the caller's indices were removed, which were not."""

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
    """A negative `padding_idx` is a key here, and does not count from the end."""
    return _naming_table(_convert, pool)


def read_bags(pool: Pool) -> Values:
    return _naming_table(_read_indices, pool)


def weighs_a_mean(pool: Pool) -> bool:
    if pool.reduce != "mean" or pool.weights is None:
        return False
    return bool(_naming_table(_read_weights, pool).array.dtype != bool)


def restore_position(error: OutOfRangeError, pools: Iterable[tuple[str, Bags]]) -> None:
    """Makes an error about one of these tables' pools count the indices that were removed."""
    if not (found := _BAD_INDEX.search(message := str(error))):
        return
    index, position = map(int, found.groups())
    for name, bags in pools:
        is_there = position < bags.indices.size and bags.indices.item(position) == index
        if bags.kept is not None and is_there and message.startswith(about(name)):
            own = np.flatnonzero(bags.kept)[position]
            error.args = (f"{message[: found.start(2)]}{own}{message[found.end(2) :]}",)
            return


def _naming_table(step: Callable[[Pool], T], pool: Pool) -> T:
    try:
        return step(pool)
    except ValueError as error:
        raise InvalidArgumentError(f"{about(pool.name)}{error}") from None


def _convert(pool: Pool) -> Bags:
    weights = None if pool.weights is None else _read_weights(pool)
    # Only inputs that go to the daemon unchanged may stay on the GPU.
    is_plain = pool.padding_idx is None and (weights is None or _are_plain(weights, pool))
    shadow = on_device(pool.indices) if is_plain else None
    indices = Values(shadow.array) if shadow else _read_indices(pool)
    offsets = _offsets_of(pool, indices)
    if weights is not None:
        lengths: Any = indices.lengths, weights.lengths  # Both are None unless one is ragged.
        if lengths[0] is not lengths[1] and not np.array_equal(*lengths):
            raise InvalidArgumentError("each bag must have as many weights as indices")
        _labels.check_weights(weights, indices)
    bags = Bags(indices.array, offsets, weights and weights.array, pool.reduce, pool.skip_negative)
    bags.check_shapes()
    if is_plain and indices.missing is None:
        return bags

    left_out = _left_out(indices, weights, pool)
    if weights is not None and weights.array.dtype == bool:
        bags = bags._replace(weights=None)
    elif weights is not None and pool.reduce == "mean":
        shares = _shares_of(np.where(left_out, 0, weights.array.astype(np.float64)), bags.bounds())
        bags = bags._replace(weights=shares, reduce="sum")
    return _leave_out(bags, left_out) if left_out.any() else bags


def _read(what: str, reader: Callable[[Any], Values], given: Any) -> Values:
    if type(given) is np.ndarray:
        if given.dtype != object:
            return Values(given)
        given = given.tolist()  # That is how NumPy holds ragged bags.
    with reading(what):
        return reader(given)


def _read_indices(pool: Pool) -> Values:
    given: Any = pool.indices
    return given if isinstance(given, Values) else _read("indices", read_indices, given)


def _read_weights(pool: Pool) -> Values:
    """The weights as floats or as booleans."""
    shadow = on_device(pool.weights) if pool.reduce == "sum" else None
    if shadow and shadow.array.dtype.kind not in "biu":
        return Values(shadow.array)
    weights = _read("weights", read, pool.weights)
    if pool.reduce == "max" and weights.array.size == 0:  # NumPy takes [] for floats.
        return weights._replace(array=weights.array.astype(bool))
    dtype = weights.array.dtype
    if dtype.kind == "c" or not _dtypes.is_number(dtype):
        raise InvalidArgumentError(f"weights must be real numbers or booleans, not {dtype}")
    if pool.reduce == "max" and dtype.kind != "b":
        raise InvalidArgumentError("the weights of a max can only be booleans")
    if dtype.kind not in "iu":
        return weights
    with reading("weights"):
        return weights._replace(array=exactly(weights.array, np.dtype(np.float64)))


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


def _left_out(indices: Values, weights: Values | None, pool: Pool) -> Array:
    """Which indices do not count."""
    if indices.array.dtype.kind not in "iu":
        raise InvalidArgumentError(f"indices must be integers, not {indices.array.dtype}")
    left_out = indices.mask()
    if pool.padding_idx is not None:
        padding, dtype = operator.index(pool.padding_idx), indices.array.dtype
        if np.iinfo(dtype).min <= padding <= np.iinfo(dtype).max:
            left_out = left_out | (indices.array == dtype.type(padding))
    if pool.skip_negative:
        left_out = left_out | (indices.array < 0)
    if weights is None:
        return left_out
    if weights.missing is not None and (needed := weights.missing & ~left_out).any():
        with reading("weights"):
            Values(weights.array, needed).whole()  # Raises, and names the first.
    return left_out | ~weights.array if weights.array.dtype == bool else left_out


def _shares_of(weights: Array, bounds: Array) -> Array:
    """Each weight as a share of its bag's total. A bag of no weight keeps its zeros."""
    flat, bag_of = weights.reshape(-1), np.repeat(np.arange(bounds.size - 1), np.diff(bounds))
    totals, sizes = np.bincount(bag_of, flat), np.bincount(bag_of, abs(flat))
    if (bad := np.isinf(totals) | (abs(totals) < sizes * _LEAST_TOTAL)).any():
        first = np.argmax(bad)
        raise InvalidArgumentError(
            f"bag {first} has no mean, since its weights add up to {totals[first]}"
        )
    shares: Array = flat / np.where(totals == 0, 1, totals)[bag_of]
    return shares.reshape(weights.shape)


def _leave_out(bags: Bags, left_out: Array) -> Bags:
    dtype = bags.indices.dtype
    indices = bags.indices.astype(dtype if dtype.kind == "i" else np.int64)
    # With skip_negative, the daemon would also skip these: negative indices, and unsigned ones that
    # have wrapped. They may be keys, and otherwise they are errors.
    if not ((indices < 0) & ~left_out).any():
        indices[left_out] = -1
        return bags._replace(indices=indices, skip_negative=True)
    kept = ~left_out
    offsets = np.append(0, np.cumsum(kept))[bags.bounds()[:-1]]
    weights = None if bags.weights is None else bags.weights[kept]
    return bags._replace(indices=bags.indices[kept], offsets=offsets, weights=weights, kept=kept)
