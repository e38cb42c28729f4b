"""What a table has beside its stored rows, as in lutd/schema.h.

A table's data is its rows, then its default row if it has one, then its keys if it has any.
"""

import math
from typing import Any, NamedTuple, Self, cast

from . import _dtypes
from ._choices import QUANTIZATION
from ._protos import Fields, Message, TensorMessage
from ._quantized import Quantization, columns_of


class Schema(NamedTuple):
    key_dtype: str | None = None
    has_default: bool = False
    quantization: Quantization | None = None

    @classmethod
    def of(cls, message: Message) -> Self:
        quantization = cast(Quantization | None, QUANTIZATION.names.get(message.quantization))
        key_dtype = _dtypes.NAMES[message.key_dtype] if message.key_dtype else None
        return cls(key_dtype, message.has_default, quantization)

    def numbers(self) -> tuple[int, bool, int]:
        """The members as they are on the wire."""
        key_dtype = _dtypes.number_of(self.key_dtype) if self.key_dtype else 0
        return key_dtype, self.has_default, QUANTIZATION.numbers.get(self.quantization or "", 0)

    def encode(self) -> Fields | None:
        return dict(zip(self._fields, self.numbers(), strict=True)) if any(self) else None

    # In these three, `stored` is a Tensor message for the stored rows, without the default one.

    def decoded(self, stored: Message) -> Message:
        """The rows as a gather gives them."""
        if not self.quantization:
            return stored
        shape = stored.shape[0], columns_of(stored.shape[1], self.quantization)
        return TensorMessage(dtype=_dtypes.number_of("float32"), shape=shape)

    def keys_offset(self, stored: Message) -> int:
        rows, *row_shape = stored.shape
        row_bytes = math.prod(row_shape) * _dtypes.stored_as(stored).itemsize
        return int((rows + self.has_default) * row_bytes)

    def data_bytes(self, stored: Message) -> int:
        key_bytes = _dtypes.SIZES.get(self.numbers()[0], 0)
        return int(self.keys_offset(stored) + stored.shape[0] * key_bytes)


def describe_type(info: Message) -> dict[str, Any]:
    """What a `TableInfo` and a `Version` both say of a table's type."""
    schema = Schema.of(info.schema)
    rows = schema.decoded(info.table)
    dtype = _dtypes.NAMES.get(rows.dtype, "unspecified")
    return {"dtype": dtype, "shape": tuple(rows.shape), **schema._asdict()}
