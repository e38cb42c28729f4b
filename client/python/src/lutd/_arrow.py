"""Reads Arrow's arrays and tables: those of pyarrow, and through it those of other libraries."""

import importlib
import re
from typing import Any

import numpy as np

from ._dtypes import Array
from ._values import Frame, Values, check_no_time_zone, check_text, with_gaps

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")  # A column in which pandas has kept its labels.


def speaks_arrow(given: Any) -> bool:
    return hasattr(given, "__arrow_c_stream__") or hasattr(given, "__arrow_c_array__")


def read(given: Any) -> Values | Frame:
    pa = _pyarrow()
    try:
        if isinstance(given, pa.Table | pa.RecordBatch):
            return _read_table(given)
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
        read_column(column.storage).whole()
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


def _frame(names: list[str], columns: list[Any]) -> Frame:
    kept, labels = [], []
    for name, column in zip(names, columns, strict=True):
        if _UNNAMED_INDEX.fullmatch(name):
            labels.append(np.asarray(column))
            continue
        try:
            kept.append((name, read_column(column)))
        except ValueError as error:
            raise ValueError(f"column {name!r}: {error}") from None
    index = None if not labels else labels[0] if len(labels) == 1 else np.stack(labels, axis=1)
    return Frame([name for name, _ in kept], [column for _, column in kept], index)


def _read_table(table: Any) -> Frame:
    frame = _frame(table.schema.names, table.columns)
    # pandas keeps a RangeIndex in the metadata. Like pandas, ignore one that no longer fits.
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict):
            labels = range(index["start"], index["stop"], index["step"])
            if len(labels) == table.num_rows:
                return frame._replace(labels=np.arange(labels.start, labels.stop, labels.step))
    return frame


def _pyarrow() -> Any:
    try:
        return importlib.import_module("pyarrow")
    except ModuleNotFoundError:
        raise ValueError("Arrow's data needs pyarrow; install it, or pass a NumPy array") from None
