"""Stores an axis that falls as one that rises, without moving the table's entries.

The daemon takes only positions that rise. Reversing the table would change what every row number
means to a gather, a patch and `hot`. So the positions are negated instead, and the axis gets a
*mirror*: a shaper that negates each coordinate. Every client then interpolates it rightly.
"""

import math
from collections.abc import Sequence

import numpy as np

LARGEST = 2.0**1020  # Of a position. Beyond it, the width of a mirror could overflow.

# A shaper takes a coordinate that is this near to 0, as a share of its reach, for 0.
_BLUR = 2.0**-49
# Where a mirror rounds, a cell must be this share of its reach to keep an interp's accuracy.
_LEAST_CELL = 2.0**-20


def mirror_for(first: float, last: float) -> tuple[float, ...]:
    """The evenly spaced coordinates that the mirror of an axis negates, from lowest to highest.

    They are 0 and powers of two, so the shaper's arithmetic is exact if no position is negative.
    """
    reach = _reach(first, last)
    return (-reach,) * (last < 0) + (0.0,) + (reach,) * (first > 0)


def check_knots(knots: Sequence[float]) -> None:
    """Raises ValueError unless they fall throughout, by more than a mirror would blur."""
    reach, lows, cells = _reach(knots[0], knots[-1]), np.array(knots[1:]), -np.diff(knots)
    if not (cells > 0).all():
        at = int(np.argmin(cells > 0))
        raise ValueError(
            f"knots must rise or fall throughout, but knot {at + 1} is {knots[at + 1]} "
            f"after {knots[at]}"
        )
    blurred = (-reach / 4 < lows) & (lows < reach * _BLUR) & (cells < reach * _LEAST_CELL)
    if blurred.any():
        at = int(np.argmax(blurred))
        raise ValueError(
            f"the knots {knots[at]} and {knots[at + 1]} are too close for an axis that falls from "
            f"{knots[0]} to {knots[-1]}; reverse the knots and the table with `numpy.flip`"
        )


def as_mirrored(knots: Sequence[float]) -> tuple[float, ...]:
    """The knots as the mirror rounds them, so that a coordinate on one gives its entry alone."""
    reach, array = _reach(knots[0], knots[-1]), np.array(knots)
    if knots[-1] < 0:
        array = (array + reach) - reach
    return tuple(np.where(abs(array) < reach * _BLUR, 0, array).tolist())


def _reach(first: float, last: float) -> float:
    """A power of two that covers the axis. It is 1 only for 1 to 0, which takes pixels."""
    if (first, last) == (1, 0):
        return 1.0
    exponent = math.frexp(max(first, -last))[1]
    return math.ldexp(1, exponent or 1)
