"""Gathers with int64 indices in batches of every size, against numpy.take."""

import dataclasses

from . import workloads
from .bench import Bench

TABLE = "768KiB"
BATCHES = [1 << power for power in range(6, 25)]


def measure(bench: Bench) -> None:
    client = bench.daemons.loaded().client
    bench.send_traffic(workloads.gathers(client, TABLE, 1024))
    for lookups in BATCHES:
        work = workloads.gathers(client, TABLE, bench.size(lookups))
        take = dataclasses.replace(work, call=workloads.TABLES[TABLE].take)
        bench.time(f"gathers/{lookups}", "lutd", work)
        bench.time(f"gathers/{lookups}", "numpy.take", take)
