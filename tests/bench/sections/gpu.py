"""Gathers between tensors on the GPU: PyTorch's own, and lutd's with device buffers.

With the host back end the CPU stands in, so that the same code can be tested without a GPU.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any, Literal

import torch
from numpy.typing import NDArray
from processes import require

import lutd

from .bench import Bench
from .timing import Work
from .workloads import Floats


def device_of(bench: Bench) -> Literal["cuda", "cpu"]:
    return "cuda" if bench.has_gpu else "cpu"


def finish(bench: Bench) -> None:
    if bench.has_gpu:
        torch.cuda.synchronize()


def random_indices(bench: Bench, rows: int, lookups: int) -> Any:
    return torch.randint(rows, (bench.size(lookups),), dtype=torch.int32, device=device_of(bench))


def random_bags(bench: Bench, rows: int) -> tuple[Any, Any]:
    """The indices and the offsets of 2^18 bags, of 1 to 63 rows each."""
    lengths = torch.randint(1, 64, (bench.size(1 << 18),), device=device_of(bench))
    offsets = (lengths.cumsum(0) - lengths).int()
    return offsets.new_empty(int(lengths.sum())).random_(rows), offsets


def on_device(bench: Bench, array: NDArray[Any]) -> Any:
    return torch.from_numpy(array).to(device_of(bench))


def is_close(result: Any, right: Any) -> bool:
    return bool(result.shape == right.shape and torch.allclose(result, right, 1e-5, 1e-4))


def index_select(table: Any, indices: Any) -> Any:
    return table.index_select(0, indices)


def time_gather(
    bench: Bench,
    cell: str,
    contender: str,
    gather: Callable[[Any, Any], Any],
    table: Floats,
    indices: Any,
) -> None:
    """Times PyTorch with no daemon, from an idle GPU until the result is there."""
    bench.daemons.stop()
    rows = torch.from_numpy(table).to(indices.device)

    def call(indices: Any) -> Any:
        result = gather(rows, indices)
        finish(bench)
        return result

    work = Work(call, [(indices, rows[indices])], torch.equal)
    bench.time(cell, contender, work, before=lambda: finish(bench))


class DeviceGathers:
    """Times lutd's gathers from one device buffer to others.

    A check is work on the GPU, which would make the daemon give way to this process. So each timed
    call has a buffer of its own, and `check` reads them all afterwards.
    """

    def __init__(self, bench: Bench, client: lutd.Client, lookups: int, most_calls: int) -> None:
        self._bench, self._client, self._lookups = bench, client, bench.size(lookups)
        self._indices = self._empty(torch.int32)
        self._scratch = self._empty(torch.float32)
        self._outs = [self._empty(torch.float32) for _ in range(most_calls)]
        self._last_busy = ""
        self._unchecked: list[str] = []  # The table whose rows each of the first `_outs` has.

    def use(self, indices: Any) -> None:
        self._indices.copy_(indices)
        finish(self._bench)

    def send_traffic(self, name: str) -> None:
        self._last_busy = name
        self._repeat(name, self._bench.flags.traffic)

    def _repeat(self, name: str, seconds: float) -> None:
        end = time.monotonic() + seconds
        while True:
            self._client.gather(name, self._indices, out=self._scratch)
            if time.monotonic() >= end:
                break

    def time(self, cell: str, contender: str, names: list[str], pause: float = 0) -> None:
        """Makes one call on each of the tables, and counts the kernel's launches meanwhile."""
        launches = self._client.status().counters.kernel_launches
        if self._last_busy:  # The daemon's threads may have slept or moved during that call.
            self._repeat(self._last_busy, self._bench.flags.traffic / 50)
        times = []
        for name in names:
            out = self._outs[len(self._unchecked)]
            self._unchecked.append(name)
            if pause:
                time.sleep(pause)
            start = time.perf_counter()
            self._client.gather(name, self._indices, out=out)
            times.append((time.perf_counter() - start) * 1e6)
        launches = self._client.status().counters.kernel_launches - launches
        measures = {"us": statistics.median(times), "max_us": max(times), "launches": launches}
        self._bench.figures.note(cell, contender, **measures)

    def check(self, tables: dict[str, Floats]) -> None:
        for name, out in zip(self._unchecked, self._outs, strict=False):
            right = index_select(torch.from_numpy(tables[name]).to(out.device), self._indices)
            require(torch.equal(out, right), "a result is wrong")
            out.zero_()
        self._unchecked.clear()
        self._last_busy = ""
        finish(self._bench)

    def _empty(self, dtype: Any) -> Any:
        device = device_of(self._bench)
        buffer = self._client.empty(self._lookups, dtype, device=device)
        return torch.as_tensor(buffer, device=device)
