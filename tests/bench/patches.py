#!/usr/bin/env python3
"""Times small changes to large tables in the default store, and counts the bytes written."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from processes import bytes_written, read_address, require, running

import lutd

NAME = "bench-patches"
COLUMNS = 64  # Of 4 bytes.


def measure(client: lutd.Client, pid: int, table_bytes: int, repeats: int) -> None:
    random = np.random.default_rng(1)
    table = random.integers(1 << 32, size=(table_bytes // (4 * COLUMNS), COLUMNS), dtype=np.uint32)

    def report(what: str, change: Callable[[], object], times: int = repeats) -> None:
        milliseconds, written = [], []
        for _ in range(times):
            before, start = bytes_written(pid), time.perf_counter()
            change()
            milliseconds.append((time.perf_counter() - start) * 1000)
            written.append(bytes_written(pid) - before)
        figures = (milliseconds[0], statistics.median(milliseconds), max(milliseconds))
        cells = "".join(f"{figure:11.1f}" for figure in figures)
        print(f"{table_bytes / 1e6:8g}  {what:18}{cells}{max(written) / 1024:14,.0f}", flush=True)

    def patch(count: int) -> None:
        indices = random.choice(len(table), min(count, len(table)), replace=False)
        table[indices] += 1
        client.patch(NAME, indices, table[indices])

    report("put", lambda: client.put(NAME, table), times=1)
    report("patch of 1 row", lambda: patch(1))
    # Each rollback undoes the one before, so an even number leaves the table as it was.
    report("rollback", lambda: client.rollback(NAME), times=repeats + repeats % 2)
    report("patch of 1000 rows", lambda: patch(1000), times=3)
    require(np.array_equal(client.get(NAME).array, table), "the table has wrong rows")
    report("purge", lambda: client.delete(NAME, purge=True), times=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of the programs")
    parser.add_argument("--backend", default="cuda")
    parser.add_argument("--folder", default=".", help="on the disk to use")
    parser.add_argument("--megabytes", type=int, nargs="+", default=[10, 100, 1000])
    parser.add_argument("--repeats", type=int, default=20)
    flags = parser.parse_args()
    command = (flags.bin / "lutd", f"--backend={flags.backend}", "--listen=127.0.0.1:0")
    with (
        tempfile.TemporaryDirectory(prefix="lutd-patches-", dir=flags.folder) as folder,
        running(*command, f"--data-dir={folder}") as daemon,
        lutd.Client(read_address(daemon)) as client,
    ):
        times = "".join(f"{heading:>11}" for heading in ("first ms", "median ms", "most ms"))
        print(f"{'MB':>8}  {'change':18}{times}{'most KiB':>14}")
        for megabytes in flags.megabytes:
            measure(client, daemon.pid, megabytes * 10**6, flags.repeats)


if __name__ == "__main__":
    main()
