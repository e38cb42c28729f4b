"""Counts the kernel's launches and loads under steady mixed traffic, which should cause none."""

import time

from . import workloads
from .bench import Bench
from .timing import Work, microseconds_of


def measure(bench: Bench) -> None:
    client = bench.daemons.loaded().client
    workloads.put_all(client, workloads.EMBEDDINGS)
    workloads.put_cube(client)
    mix = [
        workloads.gathers(client, "64KiB", 32),
        workloads.gathers(client, "768KiB", 1024),
        workloads.gathers(client, "768KiB", bench.size(1 << 20)),
        workloads.pools(client, 64),
        workloads.interps(client, bench.size(1 << 16)),
    ]
    # In the first period, the tables may move to where this traffic wants them.
    for period, length in (("settling", 2), ("settled", 3)):
        before = client.status().counters
        requests = send(mix, length * bench.flags.traffic)
        after = client.status().counters
        launches = after.kernel_launches - before.kernel_launches
        loads = after.on_chip_loads - before.on_chip_loads
        bench.figures.note("steady", period, requests=requests, launches=launches, loads=loads)


def send(mix: list[Work], seconds: float) -> int:
    """Returns the number of requests."""
    requests, end = 0, time.monotonic() + seconds
    while requests == 0 or time.monotonic() < end:
        requests += sum(len(microseconds_of(work, 0, len(work.cases))) for work in mix)
    return requests
