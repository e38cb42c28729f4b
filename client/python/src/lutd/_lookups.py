"""What a request for lookups says, and what it gives."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeAlias

from numpy.typing import ArrayLike, DTypeLike

from ._dtypes import Array

Mode: TypeAlias = Literal["raise", "wrap", "clip", "fill"]
Reduce: TypeAlias = Literal["sum", "mean", "max"]
Method: TypeAlias = Literal["linear", "nearest", "tetrahedral"]


@dataclass(frozen=True, eq=False)
class Gather:
    """`Client.gather`, as one lookup of a request."""

    name: str
    indices: ArrayLike
    _: KW_ONLY
    mode: Mode = "raise"


@dataclass(frozen=True, eq=False)
class Pool:
    """`Client.pool`, as one lookup of a request."""

    name: str
    indices: ArrayLike
    _: KW_ONLY
    offsets: ArrayLike | None = None
    weights: ArrayLike | None = None
    reduce: Reduce = "sum"
    skip_negative: bool = False


@dataclass(frozen=True, eq=False)
class Interp:
    """`Client.interp`, as one lookup of a request."""

    name: str
    points: ArrayLike
    _: KW_ONLY
    method: Method = "linear"
    dtype: DTypeLike | None = None
    scale_points: bool = False
    scale_result: bool = False


Lookup: TypeAlias = Gather | Pool | Interp


@dataclass(frozen=True, kw_only=True, eq=False)
class Results:
    """An array for each lookup of a request, and the one generation that they all read."""

    arrays: tuple[Array, ...]
    generation: int
    catalog_id: str
