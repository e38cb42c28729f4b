"""Reads Arrow's arrays and tables: those of pyarrow, and through it those of other libraries."""

import importlib
import re
from typing import Any

import numpy as np

from ._dtypes import Array
from ._values import Frame, Labels, Values, check_no_time_zone, check_text, with_gaps

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")  # A column in which pandas has kept its labels.


def speaks_arrow(given: Any) -> bool:
    return hasattr(given, "__arrow_c_stream__") or hasattr(given, "__arrow_c_array__")


def read(given: Any) -> Values | Frame:
    pa = _pyarrow()
    try:
        if isinstance(given, pa.RecordBatchReader):
            given = given.read_all()
        if isinstance(given, pa.Table | pa.RecordBatch):
            return _frame(given.schema.names, given.columns, given.schema.pandas_metadata)
        if isinstance(given, pa.Array | pa.ChunkedArray):
            return read_column(given)
        is_stream = hasattr(given, "__arrow_c_stream__")
        column = pa.chunked_array(given if is_stream else [pa.array(given)])
        # The protocol sends a table as a column of structs.
        return _fields_of(column) if pa.types.is_struct(column.type) else read_column(column)
    except pa.ArrowException as error:
        raise ValueError(str(error)) from None


def read_column(column: Any) -> Values:
    pa = _pyarrow()
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    kind = column.type
    if pa.types.is_dictionary(kind):
        return read_column(column.dictionary_decode())
    if pa.types.is_run_end_encoded(kind):
        return read_column(importlib.import_module("pyarrow.compute").run_end_decode(column))
    if pa.types.is_null(kind):  # No value gave it a type, as in a column of empty lists.
        return read_column(column.cast(pa.int64()))
    if kind in (pa.string_view(), pa.binary_view()):  # Few of Arrow's functions take these.
        column = column.cast(pa.large_string() if kind == pa.string_view() else pa.large_binary())
    if column.null_count:
        is_missing = column.is_null().to_numpy(zero_copy_only=False)
        return with_gaps(read_column(column.drop_null()), is_missing)
    if pa.types.is_struct(kind):
        return _fields_of(column).as_records()
    if pa.types.is_fixed_size_list(kind):
        return read_column(column.flatten()).in_equal_rows(len(column), kind.list_size)
    if hasattr(column, "value_lengths") and not pa.types.is_map(kind):
        return read_column(column.flatten()).in_rows(column.value_lengths().to_numpy())
    if isinstance(kind, pa.FixedShapeTensorType):
        read_column(column.storage).whole()  # Refuses nulls inside the tensors.
        return Values(column.to_numpy_ndarray())
    return Values(_to_numpy(pa, column))


def _to_numpy(pa: Any, column: Any) -> Array:
    """For a column of single values, none of which is null."""
    kind = column.type
    if pa.types.is_fixed_size_binary(kind):
        return np.array(column.to_pylist(), f"V{kind.byte_width}")
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        items = column.to_pylist()
        text = np.array(items, "U" if kind in (pa.string(), pa.large_string()) else "S")
        check_text(items, text)
        return text
    check_no_time_zone(getattr(kind, "tz", None))
    if not isinstance(kind, pa.BaseExtensionType):  # Its storage alone would mean something else.
        array: Array = column.to_numpy(zero_copy_only=False)
        if array.dtype.kind != "O":
            return array
    raise ValueError(f"NumPy has no dtype for Arrow's {kind}; cast it first")


def _fields_of(structs: Any) -> Frame:
    return _frame([field.name for field in structs.type], structs.flatten())


def _frame(names: list[str], columns: list[Any], pandas_metadata: Any = None) -> Frame:
    """An index that pandas has stored, as columns or as a range, becomes the rows' labels."""
    index = (pandas_metadata or {}).get("index_columns", ())
    headings, data = [], []
    labels: dict[int, Labels] = {}
    for name, column in zip(names, columns, strict=True):
        if name in index or _UNNAMED_INDEX.fullmatch(name):
            level = np.asarray(column)
            labels[0] = Labels(np.c_[labels[0].values, level]) if labels else Labels(level, name)
            continue
        try:
            data.append(read_column(column))
        except ValueError as error:
            raise ValueError(f"column {name!r}: {error}") from None
        headings.append(name)
    for each in index:
        if isinstance(each, dict) and columns:
            rows = range(each["start"], each["stop"], each["step"])
            if len(rows) == len(columns[0]):  # Like pandas, ignore one that no longer fits.
                labels[0] = Labels(np.arange(rows.start, rows.stop, rows.step), each["name"])
    return Frame(data, {**labels, 1: Labels(np.array(headings, object))})


def _pyarrow() -> Any:
    try:
        return importlib.import_module("pyarrow")
    except ModuleNotFoundError:
        raise ValueError("Arrow's data needs pyarrow; install it, or pass a NumPy array") from None
