"""Where a table's entries lie, for interpolation between them."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, SupportsFloat, TypeAlias, cast

import numpy as np

from . import _dtypes
from ._arrow import speaks_arrow
from ._choices import OUTSIDE
from ._errors import InvalidArgumentError
from ._protos import Fields, Message
from ._readers import read
from ._tensors import reading
from ._values import exactly

MAX_AXES = 6


@dataclass(frozen=True)
class Range:
    """Evenly spaced positions, from that of the first entry to that of the last."""

    first: float
    last: float

    def __post_init__(self) -> None:
        _to_floats([self.first, self.last], "a Range")


@dataclass(frozen=True, init=False)
class Shaper:
    """A curve that a coordinate goes through first. Its values are evenly spaced over `domain`."""

    domain: Range
    values: tuple[float, ...]

    def __init__(self, domain: Range, values: Iterable[SupportsFloat]) -> None:
        vars(self).update(domain=domain, values=_to_floats(values, "a shaper's values"))


@dataclass(frozen=True, init=False)
class Log:
    """An axis that is interpolated in the logarithm. A `Range` on it is as `numpy.geomspace`."""

    positions: Range | tuple[float, ...]

    def __init__(self, positions: Range | Iterable[SupportsFloat]) -> None:
        vars(self).update(name=name_of(positions))  # Only for `Grid`, which keeps the names.
        if not isinstance(positions, Range):
            positions = _to_floats(positions, "the knots of a Log")
        vars(self).update(positions=positions)


Positions: TypeAlias = Range | Log | tuple[float, ...]
GivenAxis: TypeAlias = Range | Log | Iterable[SupportsFloat]
Axes: TypeAlias = Iterable[GivenAxis] | Mapping[str, GivenAxis]
Outside: TypeAlias = Literal["raise", "clamp", "nan", "extrapolate"]


@dataclass(frozen=True, init=False)
class Grid:
    """The positions along a table's first 1 to 6 axes: each a `Range`, knots, or a `Log` of either.

    An interp matches the columns of a DataFrame to the axes by their `names`. These are the keys
    if `axes` is a dict, and otherwise by default the names of pandas' indexes and Series.

    `shapers` has a `Shaper` or None for each axis. With `per_channel` the table has the shape
    [rows, len(axes)] instead, and each column is a curve along its own axis. With no axes, the
    positions are the row numbers.

    `outside` is what an interp does with a point outside the grid. `color` says that the points are
    colours, as in a .cube file: unless all axes span 0 to 1, integer ones then need `scale_points`.
    """

    axes: tuple[Positions, ...]
    shapers: tuple[Shaper | None, ...]
    per_channel: bool
    outside: Outside
    color: bool
    names: tuple[str, ...]

    def __init__(
        self,
        axes: Axes,
        *,
        shapers: Iterable[Shaper | None] | None = None,
        per_channel: bool = False,
        outside: Outside = "raise",
        color: bool = False,
        names: Iterable[str] | None = None,
    ) -> None:
        OUTSIDE.number_of(outside)
        if isinstance(axes, Mapping):
            names, axes = axes.keys(), axes.values()
        given: list[Any] = list(axes) if isinstance(axes, Iterable) else [None]
        if not all(isinstance(axis, Range | Log) or _is_sequence(axis) for axis in given):
            raise InvalidArgumentError(
                "a grid is a list with a Range or a list of knots for each axis, even for one"
            )
        axes = tuple(
            axis
            if isinstance(axis, Range | Log)
            else _to_floats(axis, f"the knots of axis {number}")
            for number, axis in enumerate(given)
        )
        shapers = (None,) * len(axes) if shapers is None else tuple(shapers)
        if len(shapers) != len(axes):
            raise InvalidArgumentError(f"the grid has {len(axes)} axes but {len(shapers)} shapers")
        names = () if names is None else tuple(names)
        if all(name == "" for name in names):
            names = tuple(map(name_of, given))
        if len(names) != len(axes) or not all(isinstance(name, str) for name in names):
            raise InvalidArgumentError(f"the grid needs {len(axes)} strings as names, not {names}")
        vars(self).update(axes=axes, shapers=shapers, names=names)
        vars(self).update(per_channel=per_channel, outside=outside, color=color)


def name_of(axis: object) -> str:
    """The name of a Series or an index, or else an empty string."""
    return name if isinstance(name := getattr(axis, "name", None), str) else ""


def _is_sequence(given: Any) -> bool:
    is_array = hasattr(given, "__dlpack__") or speaks_arrow(given)
    return (is_array or isinstance(given, Iterable)) and getattr(given, "ndim", 1) != 0


def _to_floats(given: Any, what: str) -> tuple[float, ...]:
    with reading(what):
        array = read(given).whole()
        if array.dtype.kind == "O" and array.ndim == 0 and isinstance(given, Iterable):
            array = read(list(given)).whole()  # Such as a generator.
        if array.dtype.kind == "O" and all(map(_is_decimal, array.flat)):
            array = array.astype(np.float64)
        if array.ndim != 1 or array.dtype.kind == "c" or not _dtypes.is_number(array.dtype):
            raise ValueError(f"expected a list of numbers, not {array.dtype}{list(array.shape)}")
        return tuple(exactly(array, np.dtype(np.float64)).tolist())


def _is_decimal(item: object) -> bool:
    """Whether it is a number, such as a Fraction, that loses no more than a float's literal."""
    return isinstance(item, SupportsFloat) and (
        not isinstance(item, numbers.Integral) or float(item) == item
    )


def _encode_axis(axis: Positions, shaper: Shaper | None, name: str) -> Fields:
    prefix, axis = ("log_", axis.positions) if isinstance(axis, Log) else ("", axis)
    fields: Fields = {"name": name}
    if isinstance(axis, Range):
        fields[prefix + "range"] = asdict(axis)
    else:
        fields[prefix + "knots"] = {"values": axis}
    if shaper:
        fields["shaper"] = {"domain": asdict(shaper.domain), "values": shaper.values}
    return fields


def encode_grid(grid: Grid) -> Fields:
    axes = list(map(_encode_axis, grid.axes, grid.shapers, grid.names))
    outside = OUTSIDE.number_of(grid.outside)
    return {"axes": axes, "per_channel": grid.per_channel, "outside": outside, "color": grid.color}


def decode_outside(number: int) -> Outside:
    return cast(Outside, OUTSIDE.names.get(number, "raise"))


def _decode_positions(axis: Message) -> Positions:
    field = getattr(axis, kind := axis.WhichOneof("positions"))
    positions = Range(field.first, field.last) if kind.endswith("range") else tuple(field.values)
    return Log(positions) if kind.startswith("log_") else positions


def _decode_shaper(axis: Message) -> Shaper | None:
    if not axis.HasField("shaper"):
        return None
    return Shaper(
        Range(axis.shaper.domain.first, axis.shaper.domain.last), list(axis.shaper.values)
    )


def decode_grid(grid: Message) -> Grid | None:
    """None if it says no more than `TableInfo.outside` does."""
    if not grid.axes and not grid.color:
        return None

    return Grid(
        map(_decode_positions, grid.axes),
        shapers=map(_decode_shaper, grid.axes),
        per_channel=grid.per_channel,
        outside=decode_outside(grid.outside),
        color=grid.color,
        names=[axis.name for axis in grid.axes],
    )
