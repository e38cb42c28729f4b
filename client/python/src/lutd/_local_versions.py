"""One version of a table in this process, and how it is filled."""

from dataclasses import dataclass, field

import numpy as np

from . import _buffers, _dtypes
from ._choices import OUTSIDE
from ._core import native, why_no_lanes
from ._dtypes import Array, DType
from ._errors import FailedPreconditionError, InvalidArgumentError
from ._grid import decode_outside
from ._protos import GridMessage, Message, TensorMessage


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class LocalVersion:
    """Its rows are freed with the last reference to it."""

    name: str  # For errors. It may be empty.
    table: Message = field(repr=False)  # A Tensor with no data.
    grid: Message = field(repr=False)
    shape: tuple[int, ...]
    dtype: DType
    device: str
    handle: "native.Table" = field(repr=False)
    rows: "native.Span" = field(repr=False)

    def read(self) -> Array:
        """Its bytes, with no copy."""
        data = _buffers.bytes_at(self.handle, *self.rows)
        data.flags.writeable = False
        return data

    def __reduce__(self) -> tuple[object, ...]:
        # The messages' classes have no module, so they cannot be pickled themselves.
        header = self.table.SerializeToString(), self.grid.SerializeToString()
        return _unpickle, (self.name, *header, self.device, self.read())


class VersionBuilder:
    """Starts from zeros, or from a copy of `base`. Checks the table and the grid as a put does."""

    def __init__(
        self,
        name: str,
        table: Message,
        grid: Message,
        device: object,
        base: LocalVersion | None = None,
    ) -> None:
        if not native:
            raise FailedPreconditionError(f"local tables need the native core. {why_no_lanes()}")
        device = device_name(device)
        shape, dtype = tuple(table.shape), _dtypes.stored_as(table)
        like = table.dtype, shape, table.record.size_bytes, (0, 0)
        handle, rows = native.make_table(name, like, _describe(grid), base.handle if base else None)
        header = _copy_of(table), _copy_of(grid)
        self._version = LocalVersion(name, *header, shape, dtype, device, handle, rows)

    def write(self, offset: int, data: bytes | Array) -> None:
        native.write_table(self._version.handle, offset, data)

    def finish(self) -> LocalVersion:
        """Ends the writing."""
        version = self._version
        del self._version
        return version


def device_name(device: object) -> str:
    """Takes a name or a `torch.device`."""
    name = str(device)
    if name.partition(":")[0] == "cuda":
        raise FailedPreconditionError("local tables have no GPU kernels; pass device='cpu'")
    if name not in ("cpu", "cpu:0"):
        raise InvalidArgumentError(f"device must be 'cpu', not {device!r}")
    return "cpu"


def _copy_of(message: Message) -> Message:
    """A part of a reply would keep all of that reply, with its data."""
    return type(message).FromString(message.SerializeToString())


def _unpickle(name: str, table: bytes, grid: bytes, device: str, data: Array) -> LocalVersion:
    builder = VersionBuilder(
        name, TensorMessage.FromString(table), GridMessage.FromString(grid), device
    )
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
