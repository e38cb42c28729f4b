"""Where a table's entries lie, for interpolation between them."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Literal, SupportsFloat, TypeAlias, cast

from ._choices import OUTSIDE
from ._errors import InvalidArgumentError
from ._protos import Fields, Message


@dataclass(frozen=True)
class Range:
    """Evenly spaced positions, from that of the first entry to that of the last."""

    first: float
    last: float


@dataclass(frozen=True, init=False)
class Shaper:
    """A curve that a coordinate goes through first. Its values are evenly spaced over `domain`."""

    domain: Range
    values: tuple[float, ...]

    def __init__(self, domain: Range, values: Iterable[SupportsFloat]) -> None:
        try:
            vars(self).update(domain=domain, values=tuple(map(float, values)))
        except (TypeError, ValueError):
            raise InvalidArgumentError(f"expected a sequence of numbers, not {values!r}") from None


Axes: TypeAlias = Iterable[Range | Iterable[SupportsFloat]]
Outside: TypeAlias = Literal["raise", "clamp", "nan", "extrapolate"]


@dataclass(frozen=True, init=False)
class Grid:
    """The positions along a table's first 1 to 3 axes: each a `Range`, or knots that rise.

    `shapers` has a `Shaper` or None for each axis. With `per_channel` the table has the shape
    [rows, len(axes)] instead, and each column is a curve along its own axis. With no axes, the
    positions are the row numbers.

    `outside` is what an interp does with a point outside the grid. `color` says that the points are
    colours, as in a .cube file: unless all axes span 0 to 1, integer ones then need `scale_points`.
    """

    axes: tuple[Range | tuple[float, ...], ...]
    shapers: tuple[Shaper | None, ...]
    per_channel: bool
    outside: Outside
    color: bool

    def __init__(
        self,
        axes: Axes,
        *,
        shapers: Iterable[Shaper | None] | None = None,
        per_channel: bool = False,
        outside: Outside = "raise",
        color: bool = False,
    ) -> None:
        OUTSIDE.number_of(outside)
        try:
            axes = tuple(
                axis if isinstance(axis, Range) else tuple(map(float, axis)) for axis in axes
            )
        except (TypeError, ValueError):
            raise InvalidArgumentError(
                "a grid is a list with a Range or a list of knots for each axis, even for one"
            ) from None
        shapers = (None,) * len(axes) if shapers is None else tuple(shapers)
        if len(shapers) != len(axes):
            raise InvalidArgumentError(f"the grid has {len(axes)} axes but {len(shapers)} shapers")
        vars(self).update(
            axes=axes, shapers=shapers, per_channel=per_channel, outside=outside, color=color
        )


def encode_grid(grid: Grid) -> Fields:
    axes: list[Fields] = [
        {"range": asdict(axis)} if isinstance(axis, Range) else {"knots": {"values": axis}}
        for axis in grid.axes
    ]
    for axis, shaper in zip(axes, grid.shapers, strict=True):
        if shaper:
            axis["shaper"] = {"domain": asdict(shaper.domain), "values": shaper.values}
    outside = OUTSIDE.number_of(grid.outside)
    return {"axes": axes, "per_channel": grid.per_channel, "outside": outside, "color": grid.color}


def decode_outside(number: int) -> Outside:
    return cast(Outside, OUTSIDE.names.get(number, "raise"))


def decode_grid(grid: Message) -> Grid | None:
    """None if it says no more than `TableInfo.outside` does."""
    if not grid.axes and not grid.color:
        return None

    def positions(axis: Message) -> Range | Iterable[float]:
        if axis.HasField("range"):
            return Range(axis.range.first, axis.range.last)
        return tuple(axis.knots.values)

    def shaper(axis: Message) -> Shaper | None:
        if not axis.HasField("shaper"):
            return None
        return Shaper(Range(axis.shaper.domain.first, axis.shaper.domain.last), axis.shaper.values)

    return Grid(
        map(positions, grid.axes),
        shapers=map(shaper, grid.axes),
        per_channel=grid.per_channel,
        outside=decode_outside(grid.outside),
        color=grid.color,
    )
