"""What a user's array holds, with all that `numpy.asarray` would round or drop.

Each use of an array then either honours its missing values, ragged rows and labels, or refuses it.
The functions here raise ValueError.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from . import _dtypes
from ._dtypes import Array, DType


class Labels(NamedTuple):
    """What stands along one axis: pandas' index, or the headings of columns."""

    values: Array
    name: object = None
    differ: bool = False
    """True for a list of Series with different indexes. `values` then holds those end to end."""


class Values(NamedTuple):
    """An array, with its gaps and its labels."""

    array: Array
    missing: Array | None = None
    """Which elements are masked or null, if any is."""
    lengths: Array | None = None
    """Those of the rows, if they differ. `array` then holds the rows end to end."""
    labels: Mapping[int, Labels] = {}
    """By axis, for the axes that have any."""
    is_typed: bool = True
    """False for Python's own numbers, whose dtype is only NumPy's choice."""

    def whole(self) -> Array:
        """The array, which must have no gaps."""
        self.check_even()
        if self.missing is not None:
            raise ValueError(
                f"the value at position {np.argmax(self.missing)} is masked or null; "
                "say what it should be with `filled`, `fillna` or `fill_null`"
            )
        self.check_aligned()
        return self.array

    def mask(self) -> Array:
        return np.zeros(self.array.shape, bool) if self.missing is None else self.missing

    def is_blank(self) -> bool:
        """Whether nothing gave the dtype a meaning, as in `[]` or `[None]`."""
        return self.array.size == 0 or (not self.is_typed and bool(self.mask().all()))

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

    def check_aligned(self) -> None:
        if any(each.differ for each in self.labels.values()):
            raise ValueError("the Series have different indexes; align them with `pandas.concat`")

    def check_even(self) -> None:
        if self.lengths is not None:
            other = int(np.argmax(self.lengths != self.lengths[0]))
            raise ValueError(
                f"rows 0 and {other} have the lengths {self.lengths[0]} and {self.lengths[other]}"
            )


class Frame(NamedTuple):
    """The named columns of a DataFrame or an Arrow table."""

    columns: Sequence[Values]
    labels: Mapping[int, Labels]
    """Axis 1 has the headings, and axis 0 may have an index."""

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
        for name, column in zip(map(str, self.labels[1].values), self.columns, strict=True):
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
        return Values(records, labels={0: self.labels[0]} if 0 in self.labels else {})


def with_gaps(present: Values, is_missing: Array) -> Values:
    """Spreads the rows that are present over the places that are not missing."""
    if present.lengths is not None or present.array.ndim > 1:
        raise ValueError(f"the list at position {np.argmax(is_missing)} is null")
    array = np.zeros(is_missing.shape, present.array.dtype)
    array[~is_missing] = present.whole()
    return present._replace(array=array, missing=is_missing)


def stack(parts: Sequence[Values], axis: int) -> Values:
    """`numpy.stack`, in a dtype that holds every value."""
    # Filling many columns one by one would be several times slower than transposing them later.
    return _combine(parts, lambda arrays: np.moveaxis(np.stack(arrays), 0, axis))


def join(rows: Sequence[Values]) -> Values:
    """The items of a list as one array, which is ragged if their lengths differ."""
    if len({row.array.shape for row in rows}) == 1:
        values = stack(rows, axis=0)
    elif all(row.array.ndim for row in rows):
        values = _combine(rows, np.concatenate).in_rows(np.array([len(row.array) for row in rows]))
    else:
        raise ValueError("the list mixes lists and single values")
    labels = {
        axis + 1: shared_labels([row.labels[axis] for row in rows if axis in row.labels])
        for axis in {axis for row in rows for axis in row.labels}
    }
    return values._replace(labels=labels)


def shared_labels(found: Sequence[Labels]) -> Labels:
    if all(not each.differ and are_equal(each.values, found[0].values) for each in found):
        return found[0]
    return Labels(np.concatenate([each.values for each in found], dtype=object), differ=True)


def _combine(parts: Sequence[Values], how: Callable[[list[Array]], Array]) -> Values:
    """Applies `how` to the parts' arrays, in one dtype, and to their masks."""
    if not parts:
        raise ValueError("there are no columns")
    for part in parts:
        part.check_even()
    arrays, missing = [part.array for part in parts], None
    if len({array.dtype for array in arrays}) > 1:
        # A list of no values counts as floats, and must not make floats of the others.
        dtype = _common_dtype([part.array for part in parts if not part.is_blank()] or arrays)
        arrays = [exactly(array, dtype) for array in arrays]
    if any(part.missing is not None for part in parts):
        missing = how([part.mask() for part in parts])
    return Values(how(arrays), missing, is_typed=any(part.is_typed for part in parts))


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
        may_change = _dtypes.is_number(dtype) or dtype.kind in "mM"
        if may_change and not (kept := _dtypes.is_kept(array, result)).all():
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
    """Whether two arrays of labels, of any dtypes, are the same. NaN and NaT equal themselves."""
    if {labels.dtype.kind, others.dtype.kind} == {"i", "u"}:  # NumPy 1 compares those as floats.
        is_same = np.array_equal(labels.astype(np.uint64), others.astype(np.uint64))
        return is_same and not ((labels < 0).any() or (others < 0).any())
    if all(each.dtype.kind in "iuf" for each in (labels, others)):
        return np.array_equal(labels, others, equal_nan=True)
    if any(each.dtype.kind in "mM" for each in (labels, others)):  # Those can equal integers.
        return labels.dtype.kind == others.dtype.kind and np.array_equal(
            labels, others, equal_nan=True
        )
    return bool(labels.tolist() == others.tolist())
