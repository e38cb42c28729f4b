"""Small calls on a lane: C++ against a kernel launch, and Python against C++."""

from . import workloads
from .bench import Bench


def measure(bench: Bench) -> None:
    bench.load_launches("calls/32", 32)
    daemon = bench.daemons.loaded()
    bench.send_traffic(workloads.gathers(daemon.client, "64KiB", 32))
    bench.load_lutd("calls/32", "C++", daemon, "64KiB", lookups=32)
    bench.load_lutd("calls/32", "C++, in place", daemon, "64KiB", "--zero-copy", lookups=32)

    work = workloads.gathers(daemon.client, "768KiB", 1024)
    bench.send_traffic(work)
    bench.time("calls/1024", "Python", work)
    bench.load_lutd("calls/1024", "C++", daemon, "768KiB", lookups=1024)
