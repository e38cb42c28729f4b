"""Another process's matrix products, alone and beside an idle daemon with default flags."""

import statistics
import time

import torch

from . import workloads
from .bench import FEWEST_CALLS, Bench
from .gpu import device_of, finish
from .timing import Work, microseconds_of

MATRIX_SIDE = 8192
PRODUCTS = 20


class Neighbour:
    """Multiplies bfloat16 matrices in this process, which is not the daemon's."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        side = 16 if bench.flags.tiny else MATRIX_SIDE
        self._matrix = torch.rand(side, side, dtype=torch.bfloat16, device=device_of(bench))
        self.multiply()  # The first product loads the libraries.

    def multiply(self, products: int = PRODUCTS) -> None:
        for _ in range(products):
            self._matrix @ self._matrix
        finish(self._bench)

    def time(self, contender: str) -> None:
        """There is no warm-up, so the first time includes the daemon's delay in giving way."""
        time.sleep(self._bench.flags.seconds / 2)  # The card's clock depends on what it just did.
        work = Work(self.multiply, [(PRODUCTS, None)], lambda *_: True)
        times = microseconds_of(work, self._bench.flags.seconds, FEWEST_CALLS)
        self._bench.figures.note(
            "products", contender, us=statistics.median(times), first_us=times[0]
        )

    def time_alone(self) -> None:
        self._bench.daemons.stop()
        self.time("alone")


def measure(bench: Bench) -> None:
    bench.daemons.stop()
    neighbour = Neighbour(bench)
    neighbour.time_alone()  # Both before and after, since the card slows as it warms.
    work = workloads.gathers(bench.daemons.loaded().client, "768KiB", 1024)
    bench.send_traffic(work)
    neighbour.time("default daemon")
    bench.time("woken/1024", "Python, after a product", work, before=lambda: neighbour.multiply(1))
    neighbour.time_alone()
