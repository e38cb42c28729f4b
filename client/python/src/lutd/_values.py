"""What a user's array holds, with all that `numpy.asarray` would round or drop.

Each use of an array then either honours its missing values, ragged rows and labels, or refuses it.
The functions here raise ValueError.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from . import _dtypes
from ._dtypes import Array, DType


class Values(NamedTuple):
    array: Array
    missing: Array | None = None
    """Which elements are masked or null, if any is."""
    lengths: Array | None = None
    """Those of the rows, if they differ. `array` then holds the rows end to end."""
    labels: Array | None = None
    """pandas' index."""
    is_typed: bool = True
    """False for Python's own numbers, whose dtype is only NumPy's choice."""
    is_aligned: bool = True
    """False for a list of Series whose indexes differ, so that its columns have no one meaning."""

    def whole(self) -> Array:
        """The array, which must have no gaps."""
        self.check_even()
        if self.missing is not None:
            raise ValueError(
                f"the value at position {np.argmax(self.missing)} is masked or null; "
                "say what it should be with `filled`, `fillna` or `fill_null`"
            )
        if not self.is_aligned:
            raise ValueError("the Series have different indexes; align them with `pandas.concat`")
        return self.array

    def as_matrix(self) -> "Values":
        """Lets a caller treat a `Frame` and an array alike."""
        return self

    def in_rows(self, lengths: Array) -> "Values":
        """Cuts the values into rows of these lengths."""
        if lengths.size and (lengths != lengths[0]).any():
            self.check_even()
            return self._replace(lengths=lengths)
        return self.in_equal_rows(lengths.size, lengths[0] if lengths.size else 0)

    def in_equal_rows(self, rows: int, length: int) -> "Values":
        self.check_even()
        shape = (rows, length, *self.array.shape[1:])
        missing = None if self.missing is None else self.missing.reshape(shape)
        return self._replace(array=self.array.reshape(shape), missing=missing)

    def check_even(self) -> None:
        if self.lengths is not None:
            other = int(np.argmax(self.lengths != self.lengths[0]))
            raise ValueError(
                f"rows 0 and {other} have the lengths {self.lengths[0]} and {self.lengths[other]}"
            )


class Frame(NamedTuple):
    """The named columns of a DataFrame or an Arrow table."""

    names: Sequence[Hashable]
    columns: Sequence[Values]
    labels: Array | None = None

    def is_matrix(self) -> bool:
        """Whether the columns are all numbers of one dtype and one shape."""
        kinds = {(column.array.dtype, column.array.shape) for column in self.columns}
        return len(kinds) == 1 and _dtypes.is_number(self.columns[0].array.dtype)

    def as_matrix(self) -> Values:
        """The columns side by side, in a dtype that holds them all."""
        return stack(self.columns, axis=1)._replace(labels=self.labels, is_typed=True)

    def as_records(self) -> Values:
        """A struct for each row, with a field for each column."""
        fields: dict[str, Array] = {}
        for name, column in zip(map(str, self.names), self.columns, strict=True):
            try:
                if not name or name in fields:
                    raise ValueError("a field needs a name of its own")
                _dtypes.describe(column.array.dtype)
                if _dtypes.is_narrow(column.array.dtype):
                    raise ValueError(f"a field cannot be {column.array.dtype}")
                fields[name] = column.whole()
            except ValueError as error:
                raise ValueError(f"column {name!r}: {error}") from None
        if not fields:
            raise ValueError("there are no columns")
        dtype = [(name, field.dtype, field.shape[1:]) for name, field in fields.items()]
        records = np.zeros(len(self.columns[0].array), dtype)
        for name, field in fields.items():
            records[name] = field
        return Values(records, labels=self.labels)


def with_gaps(present: Values, is_missing: Array) -> Values:
    """Spreads the rows that are present over the places that are not missing."""
    if present.lengths is not None or present.array.ndim > 1:
        raise ValueError(f"the list at position {np.argmax(is_missing)} is null")
    array = np.zeros(is_missing.shape, present.array.dtype)
    array[~is_missing] = present.whole()
    return present._replace(array=array, missing=is_missing)


def stack(parts: Sequence[Values], axis: int) -> Values:
    """`numpy.stack`, in a dtype that holds every value."""
    arrays, masks = _alike(parts)
    # Filling many columns one by one would be several times slower than transposing them later.
    array = np.moveaxis(np.stack(arrays), 0, axis)
    return _joined(parts, array, np.stack(masks, axis) if masks else None)


def concatenate(parts: Sequence[Values]) -> Values:
    """`numpy.concatenate`, in a dtype that holds every value."""
    arrays, masks = _alike(parts)
    return _joined(parts, np.concatenate(arrays), np.concatenate(masks) if masks else None)


def _joined(parts: Sequence[Values], array: Array, missing: Array | None) -> Values:
    is_typed = any(part.is_typed for part in parts)
    return Values(array, missing, is_typed=is_typed, is_aligned=all(p.is_aligned for p in parts))


def _alike(parts: Sequence[Values]) -> tuple[list[Array], list[Array]]:
    """The parts' arrays in one dtype, and a mask for each if any has one."""
    if not parts:
        raise ValueError("there are no columns")
    for part in parts:
        part.check_even()
    arrays = [part.array for part in parts]
    if len({array.dtype for array in arrays}) > 1:
        # An empty list counts as floats, and must not make floats of the others.
        dtype = _common_dtype([array for array in arrays if array.size] or arrays)
        arrays = [exactly(array, dtype) for array in arrays]
    if all(part.missing is None for part in parts):
        return arrays, []
    return arrays, [
        np.zeros(part.array.shape, bool) if part.missing is None else part.missing for part in parts
    ]


def _common_dtype(arrays: Sequence[Array]) -> DType:
    dtypes = {array.dtype for array in arrays}
    kinds = {dtype.kind for dtype in dtypes}
    if "O" in kinds:
        return np.dtype(object)
    if len(kinds) == 1 or all(map(_dtypes.is_number, dtypes)):
        try:
            common: DType = np.result_type(*dtypes)
        except TypeError:
            pass
        else:
            if common.kind == "f" and kinds <= set("biu"):  # NumPy's answer for int64 with uint64.
                is_signed = any(array.size and array.min() < 0 for array in arrays)
                return np.dtype(np.int64 if is_signed else np.uint64)
            return common
    raise ValueError(f"no dtype holds all of {', '.join(sorted(map(str, dtypes)))}")


def exactly(array: Array, dtype: DType) -> Array:
    """The same values in another dtype."""
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
        if _dtypes.is_number(dtype) and not (kept := _dtypes.is_kept(array, result)).all():
            raise ValueError(
                f"{array.flat[np.argmin(kept)]} would change in {dtype}; "
                "to allow that, convert it first"
            )
    return result


def check_text(items: Sequence[str | bytes], array: Array) -> None:
    """Refuses strings that lost something in NumPy's fixed width, whose padding is NULs."""
    if sum(map(len, items)) != np.char.str_len(array).sum():
        raise ValueError("a string ends in NUL, which NumPy drops; use bytes of a fixed size")


def check_no_time_zone(zone: object) -> None:
    if zone is not None:
        raise ValueError(f"NumPy's times have no zone, and these are in {zone}; remove it first")


def are_equal(labels: Array, others: Array) -> bool:
    if all(each.dtype.kind in "iuf" for each in (labels, others)):
        return np.array_equal(labels, others, equal_nan=True)
    if any(each.dtype.kind in "mM" for each in (labels, others)):  # Those can equal integers.
        return labels.dtype.kind == others.dtype.kind and np.array_equal(
            labels, others, equal_nan=True
        )
    return bool(labels.tolist() == others.tolist())
