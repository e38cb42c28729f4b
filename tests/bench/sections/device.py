"""Device buffers: 100 tables against one, and first calls on cold tables against index_select."""

import numpy as np

import lutd

from . import workloads
from .bench import Bench
from .gpu import DeviceGathers, index_select, random_indices, time_gather

LOOKUPS = 1 << 26
TABLE_KIB = (192, 768)
TABLES = 100
CALLS = 7  # For each figure.


def measure(bench: Bench) -> None:
    bench.daemons.stop()
    indices = {kib: random_indices(bench, kib * 256, LOOKUPS) for kib in TABLE_KIB}
    for kib in TABLE_KIB:
        table = workloads.RANDOM.random(kib * 256, np.float32)
        time_gather(bench, f"device/{kib}KiB", "index_select", index_select, table, indices[kib])

    client = bench.daemons.empty().client
    gathers = DeviceGathers(bench, client, LOOKUPS, most_calls=3 * CALLS)
    for kib in TABLE_KIB:
        cell = f"device/{kib}KiB"
        count = 2 + CALLS if bench.flags.tiny else TABLES
        names = [f"t{kib}-{number}" for number in range(count)]
        tables = {name: workloads.RANDOM.random(kib * 256, np.float32) for name in names}
        # The busy table and the cold ones lie anywhere in the catalog.
        first, busy, *cold = (names[0], *map(str, workloads.RANDOM.permutation(names[1:])))
        gathers.use(indices[kib])

        client.put(first, tables[first])
        gathers.send_traffic(first)
        gathers.time(cell, "one table", [first] * CALLS)

        workloads.put_all(client, {name: tables[name] for name in names[1:]})
        gathers.send_traffic(busy)
        gathers.time(cell, "100 tables", [busy] * CALLS)
        gathers.time(cell, "100 tables, cold", cold[:CALLS])

        gathers.check(tables)
        client.update([lutd.Delete(name, purge=True) for name in names])
