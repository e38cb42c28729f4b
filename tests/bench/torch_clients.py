"""The part of clients.py that needs PyTorch: device buffers, and a neighbour on the GPU."""

import functools
import time
from typing import TYPE_CHECKING, Any

import torch
from processes import require
from torch_bench import fusable_gather

import lutd

if TYPE_CHECKING:
    from clients import Bench

ROWS = (768 << 10) // 4
CELL = (1 << 28, 1)
MATRIX = 8192


@functools.cache
def compiled_gather() -> Any:
    return torch.compile(fusable_gather, dynamic=False)


def measure(bench: "Bench") -> None:
    """Each call is timed from an idle GPU until its result is there."""
    table = torch.rand(ROWS, device="cuda")
    indices = torch.randint(ROWS, CELL[:1], dtype=torch.int32, device="cuda")
    matrix = torch.rand(MATRIX, MATRIX, dtype=torch.bfloat16, device="cuda")
    right = table.index_select(0, indices)

    def multiply(contender: str) -> None:
        def products() -> None:
            for _ in range(20):
                matrix @ matrix
            torch.cuda.synchronize()

        time.sleep(0.2)  # The card's clock depends on what it has just done.
        bench.time("20 products", (MATRIX, 1), contender, products)

    def look_up(contender: str, pause: float = 0) -> None:
        with lutd.Client(bench.unix) as client:
            client.put("t", table)
            shared, out = (
                torch.as_tensor(client.empty(CELL[0], dtype, device="cuda"), device="cuda")
                for dtype in (torch.int32, torch.float32)
            )
            shared.copy_(indices)
            call = functools.partial(client.gather, "t", shared, out=out)
            bench.time("device", CELL, contender, call)
            if pause:
                bench.time("device", CELL, f"{contender}, woken", call, pause)
            require(torch.equal(out, right), "a reply has the wrong rows")

    for contender, gather in (
        ("PyTorch, eager", lambda table, indices: table.index_select(0, indices)),
        ("PyTorch, compiled", compiled_gather()),
    ):
        call = functools.partial(finish, gather, table, indices)
        bench.time("device", CELL, contender, call)
    # As often before as after, since the card slows as it warms.
    multiply("alone")
    with bench.daemon("--park-after=2ms"):
        look_up("lutd, parking", pause=0.01)
        multiply("beside a parked daemon")
        multiply("beside a parked daemon")
    multiply("alone")
    with bench.daemon():
        look_up("lutd")
        multiply("beside a resident daemon")


def finish(function: Any, *arguments: object) -> None:
    function(*arguments)
    torch.cuda.synchronize()
