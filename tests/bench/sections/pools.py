"""One request that pools bags in 26 tables, against embedding_bag on the CPU."""

from typing import Any

import torch

from . import workloads
from .bench import Bench
from .timing import Work


def measure(bench: Bench) -> None:
    client = bench.daemons.loaded().client
    workloads.put_all(client, workloads.EMBEDDINGS)
    threads = torch.get_num_threads()
    bench.figures.note("pools", "PyTorch", threads=threads)
    bench.send_traffic(workloads.pools(client, 64))
    for bags in (64, 2048):
        cell, work = f"pools/{bags}", workloads.pools(client, bench.size(bags))
        bench.time(cell, "lutd", work)
        bench.time(cell, "PyTorch", in_pytorch(work))
        # Sharing out a small batch can cost more than it saves.
        torch.set_num_threads(1)
        try:
            bench.time(cell, "PyTorch, one thread", in_pytorch(work))
        finally:
            torch.set_num_threads(threads)


def in_pytorch(work: Work) -> Work:
    tables = {name: torch.from_numpy(table) for name, table in workloads.EMBEDDINGS.items()}
    cases = [
        ([(torch.from_numpy(pool.indices), tables[pool.name]) for pool in request], sums)
        for request, sums in work.cases
    ]

    def pool_all(pairs: list[tuple[Any, Any]]) -> list[Any]:
        return [torch.nn.functional.embedding_bag(bags, table, mode="sum") for bags, table in pairs]

    def is_right(results: list[Any], sums: list[Any]) -> bool:
        return work.is_right([each.numpy() for each in results], sums)

    return Work(pool_all, cases, is_right)
