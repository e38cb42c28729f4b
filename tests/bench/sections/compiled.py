"""The largest gather with device buffers, against torch.compile and index_select."""

import torch
from torch_bench import fusable_gather

from .bench import Bench
from .gpu import DeviceGathers, index_select, random_indices, time_gather
from .workloads import TABLES

TABLE = "768KiB"
LOOKUPS = 1 << 28
CELL = f"device/{LOOKUPS}"
CALLS = 7


def measure(bench: Bench) -> None:
    bench.daemons.stop()
    indices = random_indices(bench, len(TABLES[TABLE]), LOOKUPS)
    time_gather(bench, CELL, "index_select", index_select, TABLES[TABLE], indices)
    for contender, flags, pause in (("lutd", (), 0), ("lutd, woken", ("--park-after=2ms",), 0.01)):
        gathers = DeviceGathers(bench, bench.daemons.loaded(*flags).client, LOOKUPS, CALLS)
        gathers.use(indices)
        gathers.send_traffic(TABLE)
        gathers.time(CELL, contender, [TABLE] * CALLS, pause)
        gathers.check(TABLES)
        del gathers  # Its buffers go before their daemon does.
    if bench.has_gpu:
        compiled = torch.compile(fusable_gather, dynamic=False)
        time_gather(bench, CELL, "torch.compile", compiled, TABLES[TABLE], indices)
