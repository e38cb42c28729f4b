"""Tables that are looked up in this process, with no call to the daemon."""

import functools
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from . import _dtypes
from ._contents import Put, contents_of
from ._devices import open_device
from ._files import FileTable
from ._frameworks import device_of
from ._grid import Axes, Grid, Outside, decode_grid, encode_grid
from ._local_lookups import Check, look_up
from ._local_versions import LocalVersion, VersionBuilder
from ._lookups import Find, Gather, Interp, IsIn, Lookup, Method, Mode, Pool, Reduce
from ._plain_local_lookups import plain_find, plain_gather
from ._protos import GridMessage, TensorMessage
from ._quantized import Quantization
from ._readers import AnyArray, Keys
from ._reports import Table
from ._rows import check_subscript

if TYPE_CHECKING:
    from .torch._handles import Handle


class BaseTable(ABC):
    """The daemon's operations, with its options, results and errors. Threads may share a table.

    A result is of its input's kind: PyTorch's, CuPy's, JAX's, and otherwise NumPy's. Only in the
    last are bfloat16 and float8 widened to float32. With `out`, a lookup fills that and returns it.

    On a GPU, a lookup is queued on its framework's current stream. The mode "raise" then waits for
    that stream. "assert" does not, and a bad index fails on the device. On the CPU, both raise.
    """

    # Without this, a loop would make a call for each row, and could mix versions of the table.
    __iter__ = None

    @abstractmethod
    def _version(self) -> LocalVersion:
        """The one that a call reads throughout."""

    def _for_graph(self, version: LocalVersion) -> LocalVersion:
        """What a graph that is being captured reads in its place."""
        return version

    @property
    def shape(self) -> tuple[int, ...]:
        return self._version().shape

    @property
    def dtype(self) -> str:
        """The daemon's name for it, such as "float32", "bfloat16" or "record"."""
        return _dtypes.NAMES[self._version().dtype_number]

    @property
    def key_dtype(self) -> str | None:
        return self._version().schema.key_dtype

    @property
    def has_default(self) -> bool:
        return self._version().schema.has_default

    @property
    def quantization(self) -> Quantization | None:
        """A quantised table has the `dtype` and the `shape` of its floats."""
        return self._version().schema.quantization

    @property
    def grid(self) -> Grid | None:
        return decode_grid(self._version().grid)

    @property
    def device(self) -> str:
        return self._version().device.name

    def gather(self, indices: AnyArray, *, mode: Mode | Check = "raise", out: Any = None) -> Any:
        """As `Client.gather`."""
        return self._gather(indices, mode, out, refuse_negative=False)

    def _gather(
        self, indices: AnyArray, mode: Mode | Check, out: Any, refuse_negative: bool
    ) -> Any:
        if out is None and (rows := self._plain_gather(indices, mode, refuse_negative)) is not None:
            return rows
        if mode == "assert":
            return self._look_up(Gather("", indices, out=out), mode, refuse_negative)
        return self._look_up(Gather("", indices, mode=mode, out=out), "raise", refuse_negative)

    def _plain_gather(self, indices: Any, mode: str, refuse_negative: bool) -> Any:
        return plain_gather(self._version(), indices, mode, refuse_negative)

    def _look_up(self, lookup: Lookup, check: Check, refuse_negative: bool = False) -> Any:
        return look_up([(self._version(), lookup)], check, self._for_graph, refuse_negative)[0]

    def pool(
        self,
        indices: AnyArray,
        *,
        offsets: AnyArray | None = None,
        weights: AnyArray | None = None,
        reduce: Reduce = "sum",
        skip_negative: bool = False,
        skip_absent: bool = False,
        padding_idx: int | None = None,
        include_last_offset: bool = False,
        mode: Check = "raise",
        out: Any = None,
    ) -> Any:
        """As `Client.pool`."""
        pool = Pool(
            self._version().name,
            indices,
            offsets=offsets,
            weights=weights,
            reduce=reduce,
            skip_negative=skip_negative,
            skip_absent=skip_absent,
            padding_idx=padding_idx,
            include_last_offset=include_last_offset,
            out=out,
        )
        return self._look_up(pool, mode)

    def interp(
        self,
        points: AnyArray,
        *,
        method: Method = "linear",
        dtype: DTypeLike | None = None,
        outside: Outside | None = None,
        scale_points: bool | None = None,
        scale_result: bool | None = None,
        mode: Check = "raise",
        out: Any = None,
    ) -> Any:
        """As `Client.interp`."""
        interp = Interp(
            "",
            points,
            method=method,
            dtype=dtype,
            outside=outside,
            scale_points=scale_points,
            scale_result=scale_result,
            out=out,
        )
        return self._look_up(interp, mode)

    def find(self, keys: AnyArray, *, out: Any = None) -> Any:
        """As `Client.find`. On a GPU it never waits, since no key is an error."""
        return self._find(keys, False, out)

    def isin(self, keys: AnyArray, *, out: Any = None) -> Any:
        """As `Client.isin`. It never waits either."""
        return self._find(keys, True, out)

    def _find(self, keys: AnyArray, presence: bool, out: Any = None) -> Any:
        if out is None and (found := self._plain_find(keys, presence)) is not None:
            return found
        return self._look_up((IsIn if presence else Find)("", keys, out=out), "assert")

    def _plain_find(self, keys: Any, presence: bool) -> Any:
        return plain_find(self._version(), keys, presence)

    def __getitem__(self, indices: AnyArray) -> Any:
        """`table[indices]` is `table.gather(indices)`."""
        check_subscript(indices)
        return self.gather(indices)

    # For `lutd.torch`, whose `_handles` says why these are members.

    @functools.cached_property
    def _torch_handle(self) -> "Handle":
        from .torch._handles import Handle

        return Handle(self)

    def _refresh_torch_handle(self) -> None:
        self._torch_handle.refresh(self._version())

    def __getstate__(self) -> dict[str, Any]:
        """A copy is another table, and gets a handle of its own."""
        return {name: value for name, value in vars(self).items() if name != "_torch_handle"}


class LocalTable(BaseTable):
    """A copy of an array, which needs no daemon.

    It takes what `Client.put` does. `device` is by default the array's, or without one the keys'.
    """

    def __init__(
        self,
        array: AnyArray | Table | FileTable | None = None,
        *,
        keys: Keys | None = None,
        default: AnyArray | None = None,
        quantize: Quantization | None = None,
        packed: Quantization | None = None,
        drop_keys: bool = False,
        grid: Grid | Axes | None = None,
        outside: Outside | None = None,
        device: object = None,
    ) -> None:
        if device is None:
            device = device_of(keys if array is None else array)
        place = open_device(device)
        put = Put(
            "",
            array,
            keys=keys,
            default=default,
            quantize=quantize,
            packed=packed,
            drop_keys=drop_keys,
            grid=grid,
            outside=outside,
        )
        rows, grid, schema, data = contents_of(put)
        table = TensorMessage(**rows.type_fields, shape=rows.array.shape)
        builder = VersionBuilder("", table, GridMessage(**encode_grid(grid)), schema, place)
        offset = 0
        for part in data:
            builder.write(offset, part)
            offset += len(part)
        self._only_version = builder.finish()

    def _version(self) -> LocalVersion:
        return self._only_version

    def __repr__(self) -> str:
        schema = self._version().schema._asdict().items()
        rest = "".join(f"{name}={value!r}, " for name, value in schema if value)
        return f"LocalTable(shape={self.shape}, dtype={self.dtype!r}, {rest}device={self.device!r})"
