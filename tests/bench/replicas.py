#!/usr/bin/env python3
"""Times how long a swap takes to reach every replica, all of them on this machine."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from processes import read_address, require, running

import lutd

NAME = "bench-replicas"
PAUSE_SECONDS = 0.05  # So that each swap finds the replicas idle.


def arrival(watch: lutd.Watch) -> float:
    require(NAME in next(watch).changed, "something else changes the table")
    return time.time()


def measure(clients: list[lutd.Client], table_bytes: int, swaps: int) -> dict[str, list[float]]:
    """Seconds, for each swap. The replicas take turns at committing."""
    random = np.random.default_rng(1)
    watches = [client.watch(NAME) for client in clients]
    for watch in watches:
        next(watch)
    spans: dict[str, list[float]] = {}
    with ThreadPoolExecutor(len(clients)) as threads:
        for swap in range(swaps):
            writer = clients[swap % len(clients)]
            table = random.integers(256, size=table_bytes, dtype=np.uint8)
            arrivals = threads.map(arrival, watches)
            time.sleep(PAUSE_SECONDS)
            start = time.time()
            writer.put(NAME, table)
            reply = time.time()
            last = max(arrivals)
            commit = writer.history(NAME)[0].commit_time.timestamp()
            for name, seconds in (
                ("from the commit to the last replica", last - commit),
                ("from the put's start to its reply", reply - start),
                ("from the put's start to the last replica", last - start),
            ):
                spans.setdefault(name, []).append(seconds)
    clients[0].delete(NAME, purge=True)
    return spans


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of the programs")
    parser.add_argument("--store", required=True, help="the URL of a database to spare")
    parser.add_argument("--backend", default="cuda", help="each replica then needs its own GPU")
    parser.add_argument("--replicas", type=int, default=3)
    parser.add_argument("--table-bytes", type=int, default=1 << 20)
    parser.add_argument("--swaps", type=int, default=200)
    flags = parser.parse_args()
    command = (flags.bin / "lutd", f"--backend={flags.backend}", f"--store={flags.store}")
    with ExitStack() as stack:
        clients = []
        for device in range(flags.replicas):
            replica = running(*command, f"--device={device}", "--listen=127.0.0.1:0")
            address = read_address(stack.enter_context(replica))
            clients.append(stack.enter_context(lutd.Client(address)))
        for name, seconds in measure(clients, flags.table_bytes, flags.swaps).items():
            p50, p90, p99 = np.percentile(seconds, [50, 90, 99]) * 1000
            print(f"{name}, ms: p50 {p50:.1f}, p90 {p90:.1f}, p99 {p99:.1f}")


if __name__ == "__main__":
    main()
