"""What a request for lookups says, and what it gives."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

from numpy.typing import DTypeLike

from ._buffers import DeviceArray
from ._dtypes import Array
from ._generations import Generation
from ._grid import Outside
from ._readers import AnyArray

Input: TypeAlias = AnyArray | DeviceArray
Mode: TypeAlias = Literal["raise", "wrap", "clip", "fill"]
Reduce: TypeAlias = Literal["sum", "mean", "max"]
Method: TypeAlias = Literal["linear", "nearest", "tetrahedral"]


@dataclass(frozen=True, eq=False)
class Gather:
    """`Client.gather`, as one lookup of a request."""

    name: str
    indices: Input
    _: KW_ONLY
    mode: Mode = "raise"
    out: Any = None


@dataclass(frozen=True, eq=False)
class Pool:
    """`Client.pool`, as one lookup of a request."""

    name: str
    indices: Input
    _: KW_ONLY
    offsets: AnyArray | None = None
    weights: Input | None = None
    reduce: Reduce = "sum"
    skip_negative: bool = False
    padding_idx: int | None = None
    include_last_offset: bool = False
    out: Any = None


@dataclass(frozen=True, eq=False)
class Interp:
    """`Client.interp`, as one lookup of a request."""

    name: str
    points: Input
    _: KW_ONLY
    method: Method = "linear"
    dtype: DTypeLike | None = None
    outside: Outside | None = None
    scale_points: bool | None = None
    scale_result: bool | None = None
    out: Any = None


Lookup: TypeAlias = Gather | Pool | Interp


@dataclass(frozen=True, kw_only=True, eq=False)
class Results:
    """An array for each lookup of a request, and the one generation that they all read."""

    arrays: tuple[Array, ...]
    generation: Generation
    catalog_id: str
