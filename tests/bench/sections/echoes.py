"""C++ over gRPC, against bare echoes, a server that launches a kernel for each call, and Redis."""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from processes import read_line, running

from .bench import Bench

LOADS = {
    "echoes/1024": {"lookups": 1024, "clients": 1},
    "echoes/262144x16": {"lookups": 1 << 18, "clients": 16},
}


def measure(bench: Bench) -> None:
    if not bench.flags.redis:
        print("clients.py: there is no redis-server, so it is left out", file=sys.stderr)
    for cell, load in LOADS.items():
        bench.load_lutd(cell, "lutd", bench.daemons.loaded(), "64KiB", "--no-lanes", **load)
    bench.daemons.stop()
    for cell, load in LOADS.items():
        for model in ("sync", "callback", "queues", "polled"):
            # Threads that never sleep must leave cores to the clients.
            threads = max(load["clients"] // 2, 1) if model == "polled" else load["clients"]
            with bench.rival("echo", f"--model={model}", f"--threads={threads}") as address:
                bench.load_rival(cell, f"echo, {model}", "echo", address, **load)
        if bench.has_gpu:
            with bench.rival("launch", f"--lookups={bench.size(load['lookups'])}") as address:
                bench.load_rival(cell, "a launch for each", "launch", address, **load)
        if bench.flags.redis:
            with redis(bench) as address:
                bench.load_rival(cell, "Redis MGET", "redis", address, **load)


@contextmanager
def redis(bench: Bench) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ("--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", bench.folder)
    with running(bench.flags.redis, *options) as process:
        while "Ready to accept" not in read_line(process):
            pass
        yield f"127.0.0.1:{port}"
