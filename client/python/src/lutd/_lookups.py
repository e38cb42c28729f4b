"""What a request for lookups says, and what it gives."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

from numpy.typing import DTypeLike

from . import _dtypes
from ._buffers import DeviceArray
from ._core import native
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
    skip_absent: bool = False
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


@dataclass(frozen=True, eq=False)
class Find:
    """`Client.find`, as one lookup of a request."""

    name: str
    keys: Input
    _: KW_ONLY
    out: Any = None


@dataclass(frozen=True, eq=False)
class IsIn:
    """`Client.isin`, as one lookup of a request."""

    name: str
    keys: Input
    _: KW_ONLY
    out: Any = None


Lookup: TypeAlias = Gather | Pool | Interp | Find | IsIn


def not_a_lookup(given: object) -> TypeError:
    return TypeError(
        f"a lookup is a Gather, a Pool, an Interp, a Find or an IsIn, not {type(given).__name__}"
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class Results:
    """An array for each lookup of a request, and the one generation that they all read."""

    arrays: tuple[Array, ...]
    generation: Generation
    catalog_id: str


def plain_forms(lookups: list[Lookup]) -> "list[native.Lookup]":
    """The lookups for a plain call, or none if any needs Python's steps."""
    forms: list[native.Lookup] = []
    for it in lookups:
        if type(it) is Gather:
            forms.append((0, it.name, it.indices, it.mode))
        elif type(it) is Pool and it.padding_idx is None and not it.include_last_offset:
            skips = it.skip_negative, it.skip_absent
            forms.append((1, it.name, it.indices, it.offsets, it.weights, it.reduce, *skips))
        elif type(it) is Interp:
            dtype = None if it.dtype is None else _dtypes.number_of(it.dtype)
            scales = it.scale_points, it.scale_result
            forms.append((2, it.name, it.points, it.method, dtype, it.outside, *scales))
        elif type(it) is Find or type(it) is IsIn:
            forms.append((3, it.name, it.keys, type(it) is IsIn))
        else:
            return []
        if it.out is not None and len(lookups) > 1:
            return []
    return forms
