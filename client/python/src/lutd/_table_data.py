"""Takes a table's data apart, into its rows, its default row and its keys."""

from typing import NamedTuple

from . import _dtypes
from ._dtypes import Array
from ._protos import Message, TensorMessage
from ._schemas import Schema
from ._tensors import ArrayBuilder


class Parts(NamedTuple):
    rows: Array
    default: Array | None
    keys: Array | None


class PartsBuilder:
    """It is filled from the data, piece by piece. Quantised rows stay packed."""

    def __init__(self, stored: Message, schema: Schema) -> None:
        self._schema = schema
        count, *row_shape = stored.shape
        self._rows = ArrayBuilder(stored, (count + schema.has_default, *row_shape))
        keys = TensorMessage(dtype=_dtypes.number_of(schema.key_dtype or "uint8"))
        self._keys = ArrayBuilder(keys, (count if schema.key_dtype else 0,))
        self._bytes_to_keys = self._rows.wire_bytes

    def append(self, data: bytes | Array) -> None:
        split = min(len(data), self._bytes_to_keys)
        self._rows.append(data[:split])
        self._keys.append(data[split:])
        self._bytes_to_keys -= split

    def finish(self) -> Parts:
        rows, keys, default = self._rows.finish(), self._keys.finish(), None
        if self._schema.has_default:
            rows, default = rows[:-1], rows[-1, ...]
        return Parts(rows, default, keys if self._schema.key_dtype else None)
