"""A lane with and without copies, from C++ and Python, against a launch and numpy.take."""

import dataclasses
import functools

import numpy as np

import lutd

from . import workloads
from .bench import Bench
from .timing import Work

TABLE = "64KiB"
HUGE = 1 << 24
BATCHES = (32, 1024, HUGE)


def measure(bench: Bench) -> None:
    for lookups in BATCHES:
        bench.load_launches(f"lanes/{lookups}", lookups)
    daemon = bench.daemons.loaded()
    bench.send_traffic(workloads.gathers(daemon.client, TABLE, 1024))
    for lookups in BATCHES:
        cell = f"lanes/{lookups}"
        bench.load_lutd(cell, "C++, in place", daemon, TABLE, "--zero-copy", lookups=lookups)
        bench.load_lutd(cell, "C++", daemon, TABLE, lookups=lookups)
        work = workloads.gathers(daemon.client, TABLE, bench.size(lookups), np.uint32)
        bench.time(cell, "Python, in place", in_place(daemon.client, work))
        bench.time(cell, "Python", work)
        bench.time(cell, "numpy.take, out=", in_numpy(work))

    client = bench.daemons.empty(backend="host").client
    workloads.put_all(client, workloads.TABLES)
    work = workloads.gathers(client, TABLE, bench.size(HUGE), np.uint32)
    bench.time(f"lanes/{HUGE}", "host back end, in place", in_place(client, work))


def in_place(client: lutd.Client, work: Work) -> Work:
    cases = []
    for indices, rows in work.cases[:2]:
        shared = client.empty(len(indices), indices.dtype)
        shared[:] = indices
        cases.append((shared, rows))
    out = client.empty(len(rows), rows.dtype)
    return Work(functools.partial(client.gather, TABLE, out=out), cases)


def in_numpy(work: Work) -> Work:
    """NumPy is fastest with indices of its own type, and with `out` only if it may not raise."""
    out = np.empty_like(work.cases[0][1])
    take = functools.partial(workloads.TABLES[TABLE].take, out=out, mode="clip")
    cases = [(indices.astype(np.intp), rows) for indices, rows in work.cases]
    return dataclasses.replace(work, call=take, cases=cases)
