"""Followers' tables on the caller's stream, against PyTorch's own lookups on the same tensors.

PyTorch is timed with no daemon, and lutd beside one with default flags on the same GPU.
"""

import functools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from processes import require
from torch.nn.functional import embedding_bag, grid_sample

import lutd
import lutd.torch

from . import workloads
from .bench import Bench
from .gpu import device_of, is_close, on_device, random_bags, random_indices
from .stream_timers import (
    WARM_UP_CALLS,
    Timer,
    time_device,
    time_host,
    time_step,
    time_to_result,
    warm_up,
)
from .timing import Work

SWAPS = 40


@dataclass(frozen=True)
class Cell:
    name: str
    time: Timer
    given: Any  # The argument of every contender.
    baseline_name: str
    baseline: Callable[[Any], Any]  # It also gives the right result.
    tables: tuple[str, ...]
    contenders: Callable[[lutd.Follower], dict[str, Callable[[Any], Any]]]
    is_right: Callable[[Any, Any], bool] = torch.equal


def measure(bench: Bench) -> None:
    bench.daemons.stop()
    cells = [
        *(step(bench, power, dtype) for power in (16, 24) for dtype in ("int32", "int64")),
        small_call(bench),
        ragged_bags(bench),
        *(frame(bench, kind) for kind in ("smooth", "random")),
        *(small_pools(bench, bags) for bags in (64, 2048)),
    ]

    def time_contender(cell: Cell, name: str, call: Callable[[Any], Any]) -> None:
        work = Work(call, [(cell.given, cell.baseline(cell.given))], cell.is_right)
        warm_up(bench, work)
        cell.time(bench, f"local/{cell.name}", name, work)

    for cell in cells:
        time_contender(cell, cell.baseline_name, cell.baseline)

    client = bench.daemons.loaded().client
    workloads.put_all(client, {"vectors": workloads.VECTORS, **workloads.EMBEDDINGS})
    workloads.put_cube(client)
    for cell in cells:
        # A follower of its own, so that no cell inherits the kernel that another has chosen.
        with client.follow(*cell.tables, device=device_of(bench)) as tables:
            for name, call in cell.contenders(tables).items():
                time_contender(cell, name, call)
    time_swaps(bench, client)


def time_swaps(bench: Bench, client: lutd.Client) -> None:
    """From a put's reply until a follower has the result of a lookup in the new table."""
    rows = workloads.RANDOM.random(bench.size(1 << 18), np.float32)
    indices = random_indices(bench, len(rows), 1024)
    client.put("swapped", rows)
    times = []
    with client.follow("swapped", device=device_of(bench)) as tables:
        table = tables["swapped"]
        for _ in range(WARM_UP_CALLS + SWAPS):
            rows += 1
            generation = client.put("swapped", rows)
            start = time.perf_counter()
            tables.wait(generation)
            result = table.gather(indices)
            times.append((time.perf_counter() - start) * 1e6)
            right = rows[indices.cpu().numpy()]
            require(np.array_equal(result.cpu().numpy(), right), "a result is wrong")
    del times[:WARM_UP_CALLS]
    bench.figures.note("local/swap", "lutd", us=statistics.median(times), max_us=max(times))


# The cells.


def gathers(bench: Bench, name: str, timer: Timer, indices: Any) -> Cell:
    def contenders(tables: lutd.Follower) -> dict[str, Callable[[Any], Any]]:
        table = tables["768KiB"]
        return {
            "lutd": functools.partial(table.gather, mode="assert"),
            "lutd, raise": table.gather,
            "lutd.torch": functools.partial(lutd.torch.gather, table),
        }

    baseline = functools.partial(on_device(bench, workloads.TABLES["768KiB"]).index_select, 0)
    return Cell(name, timer, indices, "index_select", baseline, ("768KiB",), contenders)


def step(bench: Bench, power: int, dtype: str) -> Cell:
    indices = random_indices(bench, len(workloads.TABLES["768KiB"]), 1 << power)
    return gathers(bench, f"2^{power}/{dtype}", time_step, indices.to(getattr(torch, dtype)))


def small_call(bench: Bench) -> Cell:
    indices = random_indices(bench, len(workloads.TABLES["768KiB"]), 1024)
    return gathers(bench, "call", time_host, indices)


def ragged_bags(bench: Bench) -> Cell:
    rows = on_device(bench, workloads.VECTORS)
    indices, offsets = random_bags(bench, len(rows))

    def baseline(indices: Any) -> Any:
        return embedding_bag(indices, rows, offsets, mode="sum")

    def contenders(tables: lutd.Follower) -> dict[str, Callable[[Any], Any]]:
        return {"lutd": functools.partial(tables["vectors"].pool, offsets=offsets, mode="assert")}

    names = ("vectors",)
    return Cell(
        "ragged", time_device, indices, "embedding_bag", baseline, names, contenders, is_close
    )


def frame(bench: Bench, kind: str) -> Cell:
    """Each contender has the frame in its own form, and gives its result in its own layout."""
    size = (9, 16) if bench.flags.tiny else (2160, 3840)
    ramps = (torch.linspace(-1, 1, each, device=device_of(bench)) for each in size)
    y, x = torch.meshgrid(*ramps, indexing="ij")
    points = torch.stack([x, y, x * y], -1)
    if kind == "smooth":
        points += 0.02 * torch.randn_like(points)
    else:
        points.uniform_(-1, 1)
    cube = on_device(bench, workloads.CUBE).permute(3, 2, 1, 0)[None].contiguous()
    grid, colours = points[None, None], (points + 1) / 2

    def baseline(_: Any) -> Any:
        planes = grid_sample(cube, grid, align_corners=True, padding_mode="border")
        return planes[0, :, 0].permute(1, 2, 0)

    def contenders(tables: lutd.Follower) -> dict[str, Callable[[Any], Any]]:
        return {"lutd": functools.partial(tables["cube"].interp, outside="clamp")}

    return Cell(
        kind, time_device, colours, "grid_sample", baseline, ("cube",), contenders, is_close
    )


def small_pools(bench: Bench, bags: int) -> Cell:
    shape = bench.size(bags), workloads.BAG_LENGTH
    tables = {name: on_device(bench, rows) for name, rows in workloads.EMBEDDINGS.items()}
    pools = [
        lutd.Pool(name, torch.randint(len(rows), shape, dtype=torch.int32, device=rows.device))
        for name, rows in tables.items()
    ]
    offsets = torch.arange(shape[0], dtype=torch.int32, device=device_of(bench)) * shape[1]
    flat = [(torch.flatten(pool.indices), tables[pool.name], offsets) for pool in pools]

    def baseline(_: Any) -> list[Any]:
        return [embedding_bag(*each, mode="sum") for each in flat]

    def contenders(tables: lutd.Follower) -> dict[str, Callable[[Any], Any]]:
        return {"lutd": lambda pools: tables.lookup(pools, mode="assert").arrays}

    def is_right(results: Any, sums: Any) -> bool:
        return bool(torch.equal(torch.stack(results), torch.stack(sums)))

    name, names = f"pools/{bags}", tuple(tables)
    return Cell(name, time_to_result, pools, "embedding_bag", baseline, names, contenders, is_right)
