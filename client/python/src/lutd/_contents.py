"""Turns the arguments of a put into what a table stores. The private functions raise ValueError."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from . import _dtypes, _labels, _quantized
from ._casts import cast
from ._choices import QUANTIZATION
from ._dtypes import Array
from ._files import FileTable
from ._grid import Axes, Grid, Outside
from ._protos import TensorMessage
from ._quantized import Quantization
from ._readers import AnyArray, Keys, read, read_columns
from ._reports import Table
from ._schemas import Schema
from ._tensors import Tensor, bytes_of, read_indices, reading, to_tensor
from ._values import Frame, Values


@dataclass(frozen=True, eq=False)
class Put:
    """`Client.put`, as one change of a transaction."""

    name: str
    array: AnyArray | Table | FileTable | None = None
    _: KW_ONLY
    keys: Keys | None = None
    default: AnyArray | None = None
    quantize: Quantization | None = None
    packed: Quantization | None = None
    drop_keys: bool = False
    grid: Grid | Axes | None = None
    outside: Outside | None = None
    drop_grid: bool = False
    hot: range | None = None
    if_generation: int | None = None


class Contents(NamedTuple):
    rows: Tensor  # As they are stored.
    grid: Grid
    schema: Schema
    data: list[Array]  # The table's bytes, in parts.


def contents_of(put: Put) -> Contents:
    grid = _grid_of(put)
    with reading(f"table {put.name!r}" if put.name else "the table"):
        quantization = _quantization_of(put)
        values = _read_rows(put, grid, quantization)
        keys = _keys_of(put, values, grid)
        if values is None:
            if keys is None:
                raise ValueError("it needs rows, keys or both")
            values = Values(np.empty((len(keys), 0), np.uint8))
        rows = _store_rows(put, values, quantization)
        default = _default_of(put, values, rows, quantization)
        if default is not None and keys is None:
            raise ValueError("a default row is for absent keys, and there are none; pass keys=")
    key_dtype = None if keys is None else keys.dtype.name
    data = [bytes_of(part) for part in (rows.array, default, keys) if part is not None]
    return Contents(rows, grid, Schema(key_dtype, default is not None, quantization), data)


def _grid_of(put: Put) -> Grid:
    if put.grid is not None:
        grid = put.grid if isinstance(put.grid, Grid) else Grid(put.grid)
    elif isinstance(put.array, Table) and not put.drop_grid:
        grid = put.array.grid or Grid((), outside=put.array.outside)
    elif isinstance(put.array, FileTable) and not put.drop_grid:
        grid = put.array.grid or Grid(())
    else:
        grid = Grid(())
    return grid if put.outside is None else replace(grid, outside=put.outside)


def _quantization_of(put: Put) -> Quantization | None:
    if put.quantize is not None and put.packed is not None:
        raise ValueError("pass quantize= for floats, or packed= for packed rows, but not both")
    own = put.array.quantization if isinstance(put.array, Table) else None
    options = {"quantize": put.quantize, "packed": put.packed, "quantization": own}
    for option, value in options.items():
        if value is not None:
            if value not in (known := tuple(QUANTIZATION.numbers)):
                raise ValueError(f"{option} must be one of {known}, not {value!r}")
            return value
    return None


def _read_rows(put: Put, grid: Grid, quantization: Quantization | None) -> Values | None:
    given = put.array
    if given is None:
        if put.default is not None or quantization:
            raise ValueError("keys alone have no default row, and nothing to quantise")
        return None
    if isinstance(given, Table) and given.quantization and given.dtype != "float32":
        raise ValueError(f"a quantised table is float32; for {given.dtype}, set quantization=None")
    if isinstance(given, Table) and not quantization:
        try:  # Its owner may have replaced the array or the dtype.
            return cast(given.array, TensorMessage(**_type_of(given)))
        except ValueError as error:
            raise ValueError(
                f"{error}; to store the array's own dtype, put it in place of the Table"
            ) from None
    found = read_columns(given.array if isinstance(given, Table | FileTable) else given)
    if isinstance(found, Frame):
        # Records can be neither interpolated nor quantised, so the columns must find one dtype.
        is_matrix = grid.axes or quantization or found.is_matrix()
        found = found.as_matrix() if is_matrix else found.as_records()
    found.whole()
    return found


def _type_of(table: Table) -> dict[str, Any]:
    record = table._record if table.dtype == "record" else None
    return {"dtype": _dtypes.number_of(table.dtype), "record": record}


def _store_rows(put: Put, values: Values, quantization: Quantization | None) -> Tensor:
    table = put.array if isinstance(put.array, Table) else None
    if put.packed:
        _quantized.check_packed(values.array, put.packed)
    elif quantization:
        floats = _quantized.floats_of(values)
        if table and (packed := table._packed_as(quantization)) is not None:
            return to_tensor(_quantized.repack(floats, packed.rows, quantization))
        return to_tensor(_quantized.pack(floats, quantization))
    elif table:
        return Tensor(_type_of(table), to_tensor(values.array).array)
    return to_tensor(values.array)


def _keys_of(put: Put, rows: Values | None, grid: Grid) -> Array | None:
    """The given keys, the table's own, or an index of integers. Checks that no label is lost."""
    given = put.keys
    if given is not None and put.drop_keys:
        raise ValueError("drop_keys does not go with keys")
    if given is None and not put.drop_keys:
        if isinstance(put.array, Table | FileTable):
            given = put.array.keys
        if given is None and rows and not grid.axes:
            given = _labels.keys_in(rows)
    if given is None:
        if rows:
            _labels.check_table(rows, grid)
        return None
    if isinstance(given, str):
        raise ValueError(
            f"keys are integers, not a column's name; put the frame's `set_index({given!r})`, "
            "whose index becomes the keys"
        )
    if rows is None and isinstance(given, set | frozenset):  # No row depends on their order.
        given = list(given)
    with reading("keys"):
        keys = read_indices(given)
        array = keys.whole()
    if array.dtype.kind not in "iu" or array.ndim != 1:
        raise ValueError(f"keys are integers on one axis, not {array.dtype}{list(array.shape)}")
    if rows:
        if rows.array.shape[:1] != array.shape:
            raise ValueError(f"there are {len(array)} keys for rows of {list(rows.array.shape)}")
        if labels := rows.labels.get(0):
            _labels.check_rows(labels, keys, "keys")
    return to_tensor(array).array


def _default_of(
    put: Put, values: Values, rows: Tensor, quantization: Quantization | None
) -> Array | None:
    """As it is stored."""
    given, table = put.default, put.array if isinstance(put.array, Table) else None
    if given is None and table and not put.drop_keys:
        given = table.default
    if given is None:
        return None
    with reading("the default row"):
        default = read(given) if quantization else _cast_default(given, values, rows)
        _labels.check_default(default, values)
        row_shape = rows.array.shape[1:]
        if not quantization:
            return np.ascontiguousarray(_broadcast(to_tensor(default.array).array, row_shape))
        if _quantized.is_packed(default):
            if default.array.shape != row_shape:
                raise ValueError(f"uint8 stands for a packed row, which has {row_shape[0]} bytes")
            return np.ascontiguousarray(default.whole())
        columns = _quantized.columns_of(row_shape[0], quantization)
        floats = _broadcast(_quantized.floats_of(default), (columns,))[None]
        packed = table._packed_as(quantization) if table else None
        if packed and packed.default is not None:
            return _quantized.repack(floats, packed.default[None], quantization)
        return _quantized.pack(floats, quantization)


def _cast_default(given: Any, values: Values, rows: Tensor) -> Values:
    try:
        return cast(given, TensorMessage(**rows.type_fields))
    except ValueError as error:
        if not values.array.dtype.names or isinstance(given, tuple):
            raise
        raise ValueError(f"{error}; pass a tuple with a value for each field, in order") from None


def _broadcast(row: Array, shape: tuple[int, ...]) -> Array:
    try:
        return np.broadcast_to(row, shape)
    except ValueError:
        raise ValueError(f"it has the shape {list(row.shape)}, and a row {list(shape)}") from None
