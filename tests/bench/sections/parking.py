"""--park-after: a lookup that wakes the kernel, and products beside a parked or resident one."""

from . import workloads
from .bench import Bench
from .neighbour import Neighbour


def measure(bench: Bench) -> None:
    bench.daemons.stop()
    neighbour = Neighbour(bench)
    neighbour.time_alone()

    daemon = bench.daemons.loaded("--park-after=1ms")
    bench.send_traffic(workloads.gathers(daemon.client, "64KiB", 1024))
    words = ("64KiB", "--zero-copy", "--rate=100")
    bench.load_lutd("woken/1024", "C++, in place", daemon, *words, lookups=1024)
    neighbour.time("parked daemon")

    if bench.has_gpu:
        client = bench.daemons.loaded("--park-after=never").client
        bench.send_traffic(workloads.gathers(client, "64KiB", 1024))
        neighbour.time("resident daemon")
    neighbour.time_alone()
