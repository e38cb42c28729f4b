"""One version of a table in this process, and how it is filled."""

from dataclasses import dataclass, field

import numpy as np

from . import _dtypes
from ._choices import OUTSIDE
from ._core import native
from ._devices import Device, open_device
from ._dtypes import Array, DType
from ._grid import decode_outside
from ._protos import GridMessage, Message, TensorMessage
from ._schemas import Schema
from ._table_data import Parts, PartsBuilder


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class LocalVersion:
    """Its rows are freed with the last reference to it."""

    name: str  # For errors. It may be empty.
    table: Message = field(repr=False)  # A Tensor for the stored rows, with no data.
    grid: Message = field(repr=False)
    schema: Schema
    # These three describe the rows as a gather gives them.
    shape: tuple[int, ...]
    dtype: DType
    dtype_number: int
    device: Device
    handle: "native.Table" = field(repr=False)

    def read(self) -> Array:
        """A copy of its bytes."""
        data = np.empty(self.schema.data_bytes(self.table), np.uint8)
        native.read_table(self.handle, data)
        return data

    def read_parts(self) -> Parts:
        builder = PartsBuilder(self.table, self.schema)
        builder.append(self.read())
        return builder.finish()

    def __reduce__(self) -> tuple[object, ...]:
        # The messages' classes have no module, so they cannot be pickled themselves.
        header = self.table.SerializeToString(), self.grid.SerializeToString()
        return _unpickle, (self.name, *header, self.schema, self.device.name, self.read())


class VersionBuilder:
    """Checks the table and the grid as a put does.

    It starts from zeros, or with `keep_rows` from those of `last`, the table's previous version.
    """

    def __init__(
        self,
        name: str,
        table: Message,
        grid: Message,
        schema: Schema,
        device: Device,
        last: LocalVersion | None = None,
        keep_rows: bool = False,
    ) -> None:
        like = table.dtype, tuple(table.shape), table.record.size_bytes, (0, 0)
        base = last.handle if last else None
        handle = native.make_table(
            name, like, _describe(grid), schema.numbers(), device.gpu, base, keep_rows
        )
        header, rows = (_copy_of(table), _copy_of(grid), schema), schema.decoded(table)
        decoded = tuple(rows.shape), _dtypes.stored_as(rows), rows.dtype
        self._version = LocalVersion(name, *header, *decoded, device, handle)

    def write(self, offset: int, data: bytes | Array) -> None:
        native.write_table(self._version.handle, offset, data)

    def finish(self) -> LocalVersion:
        """Ends the writing. Indexes the keys if they are new, and refuses a duplicate."""
        version = self._version
        del self._version
        native.seal_table(version.name, version.handle)
        return version


def _copy_of(message: Message) -> Message:
    """A part of a reply would keep all of that reply, with its data."""
    return type(message).FromString(message.SerializeToString())


def _unpickle(
    name: str, table: bytes, grid: bytes, schema: Schema, device: str, data: Array
) -> LocalVersion:
    header = TensorMessage.FromString(table), GridMessage.FromString(grid), schema
    builder = VersionBuilder(name, *header, open_device(device))
    builder.write(0, data)
    return builder.finish()


def _describe(grid: Message) -> "native.Grid":
    outside = OUTSIDE.number_of(decode_outside(grid.outside))
    return list(map(_describe_axis, grid.axes)), grid.per_channel, outside, grid.color


def _describe_axis(axis: Message) -> "native.Axis":
    positions = getattr(axis, kind := axis.WhichOneof("positions"))
    is_range = kind.endswith("range")
    numbers = np.array([positions.first, positions.last] if is_range else positions.values)
    shaper = None
    if axis.HasField("shaper"):
        domain = axis.shaper.domain
        shaper = domain.first, domain.last, np.array(axis.shaper.values).tobytes()
    return axis.name, kind.startswith("log_"), is_range, numbers.tobytes(), shaper
