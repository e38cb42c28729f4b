"""Times calls from Python, and checks every result."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from processes import require

Case = tuple[Any, Any]  # An argument, and the right result.


@dataclass(frozen=True)
class Work:
    """A call, and its cases. They take turns, so that no input stays in the nearest caches."""

    call: Callable[[Any], Any]
    cases: Sequence[Case]
    is_right: Callable[[Any, Any], bool] = np.array_equal


def microseconds_of(
    work: Work, seconds: float, fewest: int, before: Callable[[], object] | None = None
) -> list[float]:
    """Repeats the work for that long, and gives the time of each call.

    That includes freeing the result, but neither its check nor `before`, which precedes each call.
    """
    call, clock = work.call, time.perf_counter
    cases = itertools.cycle(work.cases)
    times: list[float] = []
    end = clock() + seconds
    while len(times) < fewest or clock() < end:
        argument, right = next(cases)
        if before:
            before()
        called = clock()
        result = call(argument)
        returned = clock()
        require(work.is_right(result, right), "a result is wrong")
        checked = clock()
        del result
        times.append((clock() - checked + returned - called) * 1e6)
    return times
