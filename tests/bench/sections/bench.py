"""What a section is given: the flags, the daemon, and ways to time a contender."""

import argparse
import json
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from processes import output_of, read_address, require, running

from .daemons import Daemon, Daemons
from .figures import Figures
from .timing import Work, microseconds_of

TINY_BATCH = 1024
FEWEST_CALLS = 5


class Bench:
    def __init__(self, flags: argparse.Namespace, folder: Path) -> None:
        self.flags = flags
        self.folder = folder
        self.has_gpu: bool = flags.backend == "cuda"
        self.figures = Figures()
        self.daemons = Daemons(flags.bin / "lutd", flags.backend, flags.others, folder / "lutd.log")

    def close(self) -> None:
        self.daemons.stop()

    def size(self, batch: int) -> int:
        return min(batch, TINY_BATCH) if self.flags.tiny else batch

    def send_traffic(self, work: Work) -> None:
        """Lets the daemon see which tables are in use."""
        microseconds_of(work, self.flags.traffic, fewest=1)

    def time(
        self, cell: str, contender: str, work: Work, before: Callable[[], object] | None = None
    ) -> None:
        """Times calls from this process, after a warm-up."""
        microseconds_of(work, self.flags.seconds / 12, 2, before)
        times = microseconds_of(work, self.flags.seconds / 3, FEWEST_CALLS, before)
        self.figures.note(cell, contender, us=statistics.median(times))

    def load_lutd(
        self, cell: str, contender: str, daemon: Daemon, table: str, *flags: str, **load: Any
    ) -> float:
        """Times the C++ client, through `lutctl bench`. Returns its lookups a second."""
        command = (self.flags.bin / "lutctl", "--server", daemon.address, "bench", "--json")
        report = self._load(cell, contender, *command, table, *flags, **load)
        via = "grpc" if "--no-lanes" in flags else "lane"
        require(report["via"] == via, f"{contender} went via {report['via']}")
        return float(report["lookups_per_second"])

    def load_rival(self, cell: str, contender: str, *words: str, **load: Any) -> None:
        """Times a rival's C++ client, on a table of 64 KiB."""
        self._load(cell, contender, self.flags.bin / "lutd-rival", "load", *words, **load)

    def load_launches(self, cell: str, lookups: int) -> None:
        """Times a kernel launch for each request, with no daemon on the GPU."""
        if self.has_gpu:
            self.daemons.stop()
            words = ("launch", "--block-sizes=32,128,256,1024")
            self.load_rival(cell, "launch and flag", *words, lookups=lookups, length=1 / 3)

    @contextmanager
    def rival(self, *arguments: str) -> Iterator[str]:
        """Runs a rival's server, and gives its address."""
        with running(self.flags.bin / "lutd-rival", "serve", *arguments) as process:
            yield read_address(process)

    def _load(
        self,
        cell: str,
        contender: str,
        *command: object,
        lookups: int,
        clients: int = 1,
        length: float = 1,
    ) -> Any:
        shape = (f"--lookups={self.size(lookups)}", f"--clients={clients}")
        duration = f"--duration={self.flags.seconds * length:f}s"
        report = json.loads(output_of(*command, *shape, duration))
        p50, p99 = (report["latency_us"][key] for key in ("p50", "p99"))
        rate = report["bytes_per_second"] / 1e9
        self.figures.note(cell, contender, us=p50, p99_us=p99, gb_per_second=rate)
        return report
