"""Lookups by key and in quantised rows, against what PyTorch and pandas offer.

Keys are random int64. Right results follow from how the queries were drawn, and not from a search.
"""

import functools
import statistics
import time
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from processes import require
from torch.nn.functional import embedding_bag

import lutd

from .bench import Bench
from .gpu import device_of, is_close, on_device, random_bags
from .stream_timers import time_device, warm_up
from .timing import Case, Work
from .workloads import RANDOM, VECTORS

Integers = NDArray[np.int64]

SIZES = (16_000, 256_000)
LARGE_SIZE = 10_000_000
PRESENT = 0.9  # The share of the queries that are keys of the table.
PUTS = 3


def measure(bench: Bench) -> None:
    bench.daemons.stop()
    for size in SIZES:
        time_local_keys(bench, size)
    time_pools(bench, "int4")
    time_pools(bench, "int8")

    client = bench.daemons.loaded().client
    time_small_calls(bench, client)
    for size in SIZES:
        keys = random_keys(bench.size(size))
        client.put("keyed", keys=keys)
        time_finds(bench, client, size, keys)
    time_finds(bench, client, LARGE_SIZE, time_puts(bench, client))
    client.delete("keyed", purge=True)


def random_keys(count: int) -> Integers:
    """Among ten million, the odds that two are equal are about 1 in 400,000."""
    return RANDOM.integers(-(1 << 63), 1 << 63, count)


def draw(keys: Integers, count: int, present: float = PRESENT) -> tuple[Integers, Integers]:
    """Queries, and the row of each or -1."""
    rows = np.where(RANDOM.random(count) < present, RANDOM.integers(len(keys), size=count), -1)
    return np.where(rows >= 0, keys[rows], random_keys(count)), rows


# Local tables, with no daemon on the GPU.


def time_on_device(
    bench: Bench,
    cell: str,
    case: Case,
    contenders: dict[str, Callable[[Any], Any]],
    is_right: Callable[[Any, Any], bool] = torch.equal,
) -> None:
    for name, call in contenders.items():
        work = Work(call, [case], is_right)
        warm_up(bench, work)
        time_device(bench, f"keys/{cell}", name, work)


def remap_by_search(sorted_keys: Any, values: Any, queries: Any) -> Any:
    places = torch.searchsorted(sorted_keys, queries).clamp(max=len(sorted_keys) - 1)
    return torch.where(sorted_keys[places] == queries, values[places], -1)


def time_local_keys(bench: Bench, size: int) -> None:
    keys = random_keys(bench.size(size))
    values = RANDOM.integers(1 << 31, size=len(keys), dtype=np.int32)
    queries, rows = (on_device(bench, each) for each in draw(keys, bench.size(1 << 24)))
    order = np.argsort(keys)
    sorted_keys, sorted_values = on_device(bench, keys[order]), on_device(bench, values[order])

    table = lutd.LocalTable(values, keys=keys, default=-1, device=device_of(bench))
    search = torch.compile(remap_by_search, dynamic=False) if bench.has_gpu else remap_by_search
    remaps: dict[str, Callable[[Any], Any]] = {
        "lutd": table.gather,
        "lutd, assert": functools.partial(table.gather, mode="assert"),
        "searchsorted": functools.partial(search, sorted_keys, sorted_values),
    }
    remapped = torch.where(rows >= 0, on_device(bench, values)[rows], -1)
    time_on_device(bench, f"remap/{size}", (queries, remapped), remaps)

    tests: dict[str, Callable[[Any], Any]] = {
        "lutd": lutd.LocalTable(keys=keys, device=device_of(bench)).isin,
        "torch.isin": lambda queries: torch.isin(queries, sorted_keys),
    }
    time_on_device(bench, f"isin/{size}", (queries, rows >= 0), tests)


def time_pools(bench: Bench, kind: Literal["int8", "int4"]) -> None:
    """PyTorch packs the rows. The float32 table has the values that it unpacks from them."""
    prefix = {"int8": "embedding_bag_byte", "int4": "embedding_bag_4bit"}[kind]
    packed = getattr(torch.ops.quantized, f"{prefix}_prepack")(torch.from_numpy(VECTORS))
    floats = getattr(torch.ops.quantized, f"{prefix}_unpack")(packed)
    packed, floats = packed.to(device_of(bench)), floats.to(device_of(bench))
    indices, offsets = random_bags(bench, len(floats))

    pools: dict[str, Callable[[Any], Any]] = {}
    for name, table in (
        ("lutd", lutd.LocalTable(packed, packed=kind)),
        ("float32", lutd.LocalTable(floats)),
    ):
        pools[name] = functools.partial(table.pool, offsets=offsets)
        pools[f"{name}, assert"] = functools.partial(table.pool, offsets=offsets, mode="assert")
    pools["embedding_bag"] = lambda indices: embedding_bag(indices, floats, offsets, mode="sum")
    if kind == "int8":
        pool_bytes = torch.ops.quantized.embedding_bag_byte_rowwise_offsets
        pools["PyTorch"] = lambda indices: pool_bytes(packed, indices, offsets)
    time_on_device(bench, kind, (indices, pools["embedding_bag"](indices)), pools, is_close)


# NumPy's arrays, through the daemon.


def time_small_calls(bench: Bench, client: lutd.Client) -> None:
    keys = random_keys(SIZES[0])
    values = RANDOM.random(len(keys), np.float32)
    client.update([lutd.Put("keyed", values, keys=keys), lutd.Put("numbered", values)])
    draws = [draw(keys, 1024, present=1) for _ in range(16)]
    for contender, name, cases in (
        ("by key", "keyed", [(queries, values[rows]) for queries, rows in draws]),
        ("by row", "numbered", [(rows, values[rows]) for _, rows in draws]),
    ):
        work = Work(functools.partial(client.gather, name), cases)
        bench.send_traffic(work)
        bench.time("keys/call", contender, work)
    client.delete("numbered", purge=True)


def time_finds(bench: Bench, client: lutd.Client, size: int, keys: Integers) -> None:
    """The table "keyed" has those keys. pandas builds its hash table during the warm-up."""
    cases = [draw(keys, bench.size(1 << 20)) for _ in range(3)]
    work = Work(functools.partial(client.find, "keyed"), cases)
    bench.send_traffic(work)
    bench.time(f"keys/find/{size}", "lutd", work)
    bench.time(f"keys/find/{size}", "pandas", Work(pd.Index(keys).get_indexer, cases))


def time_puts(bench: Bench, client: lutd.Client) -> Integers:
    """Each put has new keys, and so needs a new index. Returns the last, which "keyed" keeps."""
    values = RANDOM.random(bench.size(LARGE_SIZE), np.float32)
    for contender, name in (("no keys", "numbered"), ("keys", "keyed")):
        times, has_keys = [], name == "keyed"
        for _ in range(PUTS):
            keys = random_keys(len(values))
            values += 1
            start = time.perf_counter()
            client.put(name, values, keys=keys if has_keys else None)
            times.append((time.perf_counter() - start) * 1e6)
            queries, rows = draw(keys, 1024, present=1)
            found = client.gather(name, queries if has_keys else rows)
            require(np.array_equal(found, values[rows]), "a result is wrong")
        bench.figures.note("keys/put", contender, us=statistics.median(times), max_us=max(times))
    client.delete("numbered", purge=True)
    return keys
