"""The ways to time a call that queues its work on PyTorch's stream."""

import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from processes import require

from .bench import Bench
from .gpu import device_of, finish
from .timing import Work, microseconds_of

WARM_UP_CALLS = 12  # A large batch tries its kernels during the first few.
DEVICE_CALLS = 25
FLUSH_BYTES = 512 << 20
FLUSHES = 4  # One may end before the host has made its call.

Timer = Callable[[Bench, str, str, Work], None]


def warm_up(bench: Bench, work: Work) -> None:
    microseconds_of(work, 0, WARM_UP_CALLS, before=lambda: finish(bench))


def time_host(bench: Bench, cell: str, contender: str, work: Work) -> None:
    """From an idle GPU until the call returns."""
    bench.time(cell, contender, work, before=lambda: finish(bench))


def time_to_result(bench: Bench, cell: str, contender: str, work: Work) -> None:
    """From an idle GPU until the result is there."""

    def call(given: Any) -> Any:
        result = work.call(given)
        finish(bench)
        return result

    time_host(bench, cell, contender, replace(work, call=call))


def time_step(bench: Bench, cell: str, contender: str, work: Work) -> None:
    """The same, with a matrix product before the call."""
    side = 16 if bench.flags.tiny else 2048
    matrix = torch.rand(side, side, dtype=torch.bfloat16, device=device_of(bench))

    def call(given: Any) -> Any:
        matrix @ matrix
        return work.call(given)

    time_to_result(bench, cell, contender, replace(work, call=call))


def time_device(bench: Bench, cell: str, contender: str, work: Work) -> None:
    """The GPU's own time, with a cold L2. The host makes the call while the GPU flushes that."""
    if not bench.has_gpu:
        time_host(bench, cell, contender, work)
        return
    flushed = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    [(given, right)], times = work.cases, []
    for _ in range(DEVICE_CALLS):
        for _ in range(FLUSHES):
            flushed.zero_()
        start.record()
        result = work.call(given)
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3)
        require(work.is_right(result, right), "a result is wrong")
    bench.figures.note(cell, contender, us=statistics.median(times))
