"""Over gRPC: one C++ client against sixteen, and Python against a bare echo."""

import operator
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
from processes import read_address, running

import lutd

from . import workloads
from .bench import Bench
from .daemons import Daemon
from .timing import Work

TABLE = "768KiB"
HUGE = 1 << 24
# How Protobuf starts the echo's message: field 1, with 4,096 bytes.
PAYLOAD_HEADER = b"\x0a\x80\x20"


def measure(bench: Bench) -> None:
    daemon = bench.daemons.loaded()
    from_python(bench, daemon)
    words = (daemon, "64KiB", "--no-lanes")
    rate = bench.load_lutd("grpc/262144x16", "lutd", *words, lookups=1 << 18, clients=16, length=2)
    bench.figures.note(f"grpc/{HUGE}", "shared among 16", us=bench.size(HUGE) / rate * 1e6)
    bench.load_lutd(f"grpc/{HUGE}", "lutd", *words, lookups=HUGE, length=2)


@contextmanager
def echo_server(bench: Bench, model: str) -> Iterator[str]:
    """Runs grpcio's server, or a faster one in C++, and gives its address."""
    if model == "grpcio":
        with running(sys.executable, Path(__file__).parents[1] / "python_echo.py") as process:
            yield read_address(process)
    else:
        with bench.rival("echo", f"--model={model}") as address:
            yield address


def from_python(bench: Bench, daemon: Daemon) -> None:
    """Both send 4 KiB each way."""
    with lutd.Client(daemon.address, lanes=False) as client:
        work = workloads.gathers(client, TABLE, 1024, np.int32)
        messages = [PAYLOAD_HEADER + indices.tobytes() for indices, _ in work.cases]
        # They take turns, since the time of a call drifts as the system moves its threads.
        for _ in range(3):
            bench.time("grpc/python", "lutd", work)
            for model in ("grpcio", "queues", "polled"):
                with (
                    echo_server(bench, model) as address,
                    grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel,
                ):
                    cases = [(each, each) for each in messages]
                    echo = Work(channel.unary_unary("/lutd.bench.Mirror/Echo"), cases, operator.eq)
                    bench.time("grpc/python", f"echo, {model}", echo)
