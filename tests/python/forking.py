"""Programs that fork, which test_forks.py runs: `forking.py FUNCTION ADDRESS [ARGUMENT]`."""

import asyncio
import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import lutd

TABLE = np.arange(3000, dtype=np.int32).reshape(1000, 3)


def fork(function):
    """Runs it in a child that then exits as programs do, with all of its clean-up."""
    if pid := os.fork():
        return pid
    signal.alarm(60)
    function()
    sys.exit()


def wait(pid):
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 0


class Rows:
    """A data set that makes its client and its buffers before there are workers."""

    def __init__(self, address):
        self.client = lutd.Client(address, timeout=30)
        self.client.put("t", TABLE)
        self.indices = self.client.empty(256, np.int32)
        self.out = self.client.empty((256, 3), np.int32)
        self[0]

    def __len__(self):
        return 200

    def __getitem__(self, number):
        self.indices[:] = number
        return self.client.gather("t", self.indices, out=self.out).copy()

    def check(self, numbers):
        for number in numbers:
            assert (self[number] == TABLE[number]).all()


def workers(address, method):
    rows, context = Rows(address), multiprocessing.get_context(method)
    children = [context.Process(target=rows.check, args=[range(i, 300, 3)]) for i in range(3)]
    for child in children:
        child.start()
    rows.check(range(900, 1000))
    for child in children:
        child.join()
        assert child.exitcode == 0
    rows.check(range(10))


def data_loader(address, method):
    from torch.utils.data import DataLoader

    rows = Rows(address)
    loader = DataLoader(rows, batch_size=8, num_workers=2, multiprocessing_context=method)
    for _ in range(2):
        got = np.concatenate([batch.numpy() for batch in loader])
        assert (got == TABLE[: len(rows), None]).all()
        rows.check(range(10))


def private_buffers(address):
    rows = Rows(address)
    rows.indices[:] = 5
    parent_wrote, signal_child = os.pipe()

    def child():
        os.read(parent_wrote, 1)
        assert "memfd:" not in Path("/proc/self/maps").read_text()
        assert (rows.indices == 5).all()
        assert (rows.client.gather("t", rows.indices, out=rows.out) == TABLE[5]).all()
        own = rows.client.empty(4, np.int32)
        own[:] = rows.indices[:] = 6
        wait(fork(lambda: (own.fill(9), rows.check([8]))))
        assert (rows.client.gather("t", own) == TABLE[6]).all()
        rows.client.close()
        vars(rows).clear()
        gc.collect()

    pid = fork(child)
    rows.check([7])
    os.write(signal_child, b".")
    wait(pid)
    assert (rows.indices == 7).all()
    assert (rows.out == TABLE[7]).all()
    rows.check([1])  # The daemon would refuse buffers that the child had released.


def streams_and_watches(address):
    client = Rows(address).client
    stream, watch = client.stream(), client.watch("t")
    stream.send([lutd.Gather("t", 1)])
    stream.receive()
    next(watch)

    def child():
        with pytest.raises(lutd.FailedPreconditionError, match="open another"):
            stream.send([lutd.Gather("t", 2)])
        generation = client.patch("t", 0, -1)
        assert next(watch).generation == generation
        with client.stream() as own:
            own.send([lutd.Gather("t", 0)])
            assert (own.receive().arrays[0] == -1).all()
        for each in (stream, watch, client):
            each.close()

    wait(fork(child))
    assert next(watch).generation == client.status().generation
    stream.send([lutd.Gather("t", 3)])
    assert (stream.receive().arrays[0] == TABLE[3]).all()


def followers(address):
    client = lutd.Client(address, timeout=30)
    client.put("t", TABLE)
    tables = client.follow("t")
    table, pinned = tables["t"], tables.snapshot()
    swapped, tell_child = os.pipe()

    def child():
        os.read(swapped, 1)
        tables.wait(2)
        assert (table.gather(0) == -1).all()
        assert (pinned["t"].gather(0) == TABLE[0]).all()
        wait(fork(lambda: tables.wait(client.patch("t", 0, -2))))
        tables.wait(3)
        tables.close()

    pid = fork(child)
    client.patch("t", 0, -1)
    os.write(tell_child, b".")
    wait(pid)
    tables.wait(client.patch("t", 1, -3))
    assert table.gather([0, 1])[:, 0].tolist() == [-2, -3]
    globals()["left_open"] = tables


def while_threads_call(address):
    rows, done, failures = Rows(address), threading.Event(), []
    threading.excepthook = failures.append

    def call():
        while not done.is_set():
            assert (rows.client.gather("t", [4]) == TABLE[4]).all()
            rows.client.status()
            rows.client.empty(1)

    def child():
        rows.check(range(5))
        rows.client.patch("t", 0, TABLE[0])

    threads = [threading.Thread(target=call, daemon=True) for _ in range(2)]
    for thread in threads:
        thread.start()
    for _ in range(5):
        wait(fork(child))
    done.set()
    for thread in threads:
        thread.join()
    assert not failures


def beside_a_call(address, kind):
    """Every fork meets a call of that kind, and neither process may notice."""
    client = lutd.Client(address, timeout=30, retry_for=0)
    client.put("t", TABLE)
    client.put("large", large := np.arange(1 << 21, dtype=np.int32))
    stream = client.stream() if kind == "stream" else None
    watch = client.watch("t")  # Its call begins at the first read.
    async_client = lutd.AsyncClient(address, timeout=30, retry_for=0)
    done, called = threading.Event(), threading.Semaphore(0)

    def on_stream():
        stream.send([lutd.Gather("t", 1)])
        return (stream.receive().arrays[0] == TABLE[1]).all()

    calls = {
        "stream": on_stream,
        "watch": lambda: client.put("t", TABLE) == next(watch).generation,
        "get": lambda: (client.get("large").array == large).all(),
        "put": lambda: client.put("large", large),
        "gather": lambda: (client.gather("large", large) == large).all(),
        "asyncio": lambda: (asyncio.run(async_client.gather("large", large)) == large).all(),
    }

    def call():
        while not done.is_set():
            assert calls[kind]()
            called.release()

    with ThreadPoolExecutor() as threads:
        caller = threads.submit(call)
        try:
            for _ in range(5):
                assert called.acquire(timeout=30), caller.result()
                time.sleep(0.002)
                wait(fork(lambda: os._exit(not (client.gather("t", 2) == TABLE[2]).all())))
        finally:
            done.set()
        caller.result()


def during_a_get(address):
    """A fork lets it finish, though its first reply tells the client of a new generation."""
    client = lutd.Client(address, timeout=30)
    lutd.Client(address).put("large", large := np.arange(1 << 24, dtype=np.int32))
    with ThreadPoolExecutor() as threads:
        table = threads.submit(client.get, "large")
        while not table.done():
            wait(fork(lambda: os._exit(client.status().generation != 1)))
    assert (table.result().array == large).all()


def exit_with_calls_open(address):
    """Python may end the stream's thread just as it begins its next read."""

    def child():
        client = Rows(address).client
        stream, watch = client.stream(), client.watch("t")
        globals()["left_open"] = stream, watch
        next(watch)
        stream.send([lutd.Gather("t", 1)])
        stream.receive()

    for _ in range(15):
        wait(fork(child))


def with_asyncio(address):
    client = lutd.AsyncClient(address, timeout=30)

    async def use():
        await client.put("t", TABLE)
        assert (await client.gather("t", [4]) == TABLE[4]).all()

    asyncio.run(use())
    wait(fork(lambda: asyncio.run(use())))
    asyncio.run(use())


def without_fork_support(address):
    rows = Rows(address)

    def child():
        with pytest.raises(lutd.FailedPreconditionError, match="GRPC_ENABLE_FORK_SUPPORT"):
            rows.check([1])
        os._exit(0)

    wait(fork(child))
    rows.check([2])


def device_buffers(address):
    """Needs a GPU."""
    client = Rows(address).client
    kept = [client.empty(4, np.int32, device="cuda")]
    with pytest.raises(TypeError, match="cannot be copied"):
        pickle.dumps(kept[0])

    def child():
        with pytest.raises(lutd.InvalidArgumentError, match="in that process"):
            client.gather("t", kept[0])
        with pytest.raises(lutd.FailedPreconditionError, match="spawn"):
            _ = kept[0].__cuda_array_interface__
        with pytest.raises(lutd.FailedPreconditionError, match="spawn"):
            client.empty(4, device="cuda")
        kept.clear()
        gc.collect()

    wait(fork(child))
    assert (client.gather("t", kept[0]) == TABLE[0]).all()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
