"""Followers of a real daemon."""

import asyncio
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from programs import ANY_METRICS_PORT, wait_until

import lutd

ROWS = np.arange(12, dtype=np.float32).reshape(6, 2)


@pytest.fixture
def daemon(start):
    return start("--in-memory", ANY_METRICS_PORT)


@pytest.fixture
def client(daemon):
    with lutd.Client(daemon.address, timeout=30) as client:
        client.update([lutd.Put("a", ROWS), lutd.Put("b", [1]), lutd.Put("other", [0])])
        yield client


def follower_threads():
    return {thread for thread in threading.enumerate() if thread.name == "lutd-follow"}


def test_a_follower_gives_what_the_daemon_gives(client):
    large = np.random.default_rng(1).integers(1 << 30, size=(300_000, 2))
    client.put("large", large)
    client.put("empty", np.zeros((0, 3)))
    client.put("a", ROWS, grid=[lutd.Range(10, 20)])
    tables = client.follow("a", "large", "empty")
    assert (list(tables), len(tables), "b" in tables) == (["a", "empty", "large"], 3, False)
    assert tables["empty"].shape == (0, 3)
    assert_array_equal(tables["a"].pool([[0, 1], [2, 5]]), client.pool("a", [[0, 1], [2, 5]]))
    tables.wait(client.update([lutd.Patch("a", 1, -1), lutd.Patch("large", [7, -1], 0)]))
    large[[7, -1]] = 0
    assert_array_equal(tables["large"].gather(np.arange(len(large))), large, strict=True)
    lookups = [lutd.Gather("large", [6, 7]), lutd.Pool("a", [[1, 2]]), lutd.Interp("a", [11.0])]
    ours, theirs = tables.lookup(lookups), client.lookup(lookups)
    assert (ours.generation, ours.catalog_id) == (theirs.generation, theirs.catalog_id)
    for array, expected in zip(ours.arrays, theirs.arrays, strict=True):
        assert_array_equal(array, expected, strict=True)


def test_a_snapshot_and_its_tables_stay_until_it_is_refreshed(client):
    tables = client.follow("a", "b")
    live, pinned = tables["b"], tables.snapshot()
    held, old = pinned["b"], weakref.ref(live._version())
    tables.wait(generation := client.put("b", [2, 3]))
    assert (live.gather(0), held.gather(0), pinned.generation) == (2, 1, 1)
    pinned.refresh()
    assert (held.gather(1), held.shape, pinned.generation) == (3, (2,), generation)
    assert pinned.generation.catalog_id == generation.catalog_id
    wait_until(lambda: old() is None)


def test_what_cannot_be_followed_is_refused(client):
    before = follower_threads()
    with pytest.raises(lutd.NotFoundError, match="no table named 'absent'"):
        client.follow("a", "absent")
    with pytest.raises(lutd.InvalidArgumentError):
        client.follow("a b")
    with pytest.raises(TypeError, match="not list"):
        client.follow(["a"])
    with pytest.raises(lutd.Error, match="device"):
        client.follow("a", device="tpu")
    with pytest.raises(lutd.UnavailableError):
        lutd.Client("unix:absent.sock").follow()
    wait_until(lambda: follower_threads() <= before)


def test_tables_come_and_go(client):
    named, everything = client.follow("b"), client.follow()
    table = named["b"]
    for tables in named, everything:
        tables.wait(client.update([lutd.Delete("b", purge=True), lutd.Put("c", [5])]))
        assert list(tables) == ([] if tables is named else ["a", "c", "other"])
        named.wait(tables.generation)
        with pytest.raises(lutd.NotFoundError, match="no table named 'b'"):
            table.gather(0)
        named.wait(client.put("b", [7]))
        assert table.gather(0) == 7


def test_a_wait_ends_for_a_change_to_another_table_which_is_not_fetched(client, daemon):
    tables = client.follow("a", "b")
    tables.wait(client.put("other", [1]))
    tables.wait(generation := client.put("b", [2]))
    with pytest.raises(lutd.DeadlineExceededError, match="generation 4 did not arrive"):
        tables.wait(generation + 1, timeout=0.01)
    reads = 'lutd_requests_total{method="ReadTable"}'
    wait_until(lambda: daemon.metrics()[reads] == 3)


def test_staleness_grows_while_the_daemon_is_frozen(client, daemon):
    tables = client.follow("b")
    with daemon.paused():
        frozen_at = time.monotonic()
        with pytest.raises(lutd.DeadlineExceededError):
            client.follow("b", timeout=0.2)
        assert time.monotonic() - frozen_at <= tables.staleness
        assert (tables["b"].gather(0), tables.error) == (1, None)
    wait_until(lambda: tables.staleness < time.monotonic() - frozen_at - 0.1)


def test_the_last_generation_serves_until_a_new_catalog_has_the_tables(client, daemon, start):
    named, everything = client.follow("a", "b"), client.follow()
    old = named.generation
    daemon.kill()
    start("--in-memory", listen=[daemon.address])

    def has_seen_it(tables, missing):
        with pytest.raises(lutd.DeadlineExceededError) as caught:
            tables.wait(99, timeout=0)
        return f"new catalog has no table {missing!r}" in str(caught.value)

    wait_until(lambda: has_seen_it(everything, "a"))
    everything.wait(client.put("a", [8]))
    wait_until(lambda: has_seen_it(named, "b"))
    assert (list(everything), named["b"].gather(0), named["a"].shape) == (["a"], 1, ROWS.shape)
    named.wait(client.put("b", [9]))
    assert (named["a"].gather(0), named["b"].gather(0), named.error) == (8, 9, None)
    with pytest.raises(lutd.FailedPreconditionError, match="has been replaced"):
        named.wait(old)


def test_a_follower_goes_on_when_replicas_die(start, database):
    replicas = [start(*database.flags) for _ in range(3)]
    writer, table = lutd.Client(replicas[0].address, timeout=30), np.zeros(50_000, np.int32)
    generation = writer.update([lutd.Put("a", table), lutd.Put("b", table)])
    client = lutd.Client("ipv4:" + ",".join(each.address for each in replicas), timeout=30)
    client.get("a", min_generation=generation)
    tables = client.follow("a", "b")
    for step in range(1, 30):
        if step % 10 == 0:
            replicas.pop().kill()
        tables.wait(writer.update(lutd.Patch(name, step * 1000, step) for name in "ab"))
        table[step * 1000] = step
        assert all((tables[name].gather(np.arange(len(table))) == table).all() for name in "ab")


def test_a_revoked_token_ends_following_but_not_lookups(start):
    Path("tokens").write_text("update the-first-secret-token\n")
    daemon = start("--in-memory", "--tokens=tokens")
    client = lutd.Client(daemon.address, token="the-first-secret-token", timeout=30)
    generation = client.put("t", [1])
    tables = client.follow()
    Path("tokens").write_text("update the-second-secret-token\n")
    daemon.process.send_signal(signal.SIGHUP)
    with pytest.raises(lutd.UnauthenticatedError):
        tables.wait(generation + 1)
    assert isinstance(tables.error, lutd.UnauthenticatedError)
    assert tables["t"].gather(0) == 1


def test_a_lack_of_memory_is_not_silent(client, monkeypatch):
    def fail(*_):
        raise MemoryError

    tables = client.follow("b")
    monkeypatch.setattr(lutd._table_copies, "VersionBuilder", fail)
    with pytest.raises(lutd.ResourceExhaustedError, match="no memory"):
        tables.wait(client.put("b", [2]))
    assert tables["b"].gather(0) == 1


@pytest.mark.parametrize("how", ["closed", "dropped", "client closed"])
def test_a_follower_ends_its_thread_and_its_call(client, daemon, how):
    before = follower_threads()
    table = client.follow("b")["b"]
    gc.collect()
    table._tables.wait(client.put("b", [2]))  # The table has kept its follower.
    if how == "dropped":
        del table
    else:
        (client if how == "client closed" else table._tables).close()
        with pytest.raises(lutd.Error, match="is closed"):
            table._tables.wait(99)
        assert table.gather(0) == 2
    wait_until(lambda: follower_threads() <= before)
    wait_until(lambda: daemon.metrics()['lutd_open{kind="streams"}'] == 0)


def test_a_pickled_follower_follows_anew(client):
    tables = client.follow("b")
    copy, table = pickle.loads(pickle.dumps((tables, tables["b"])))
    tables.close()
    copy.wait(client.put("b", [2]))
    assert table.gather(0) == 2
    with pytest.raises(TypeError, match="snapshot"):
        pickle.dumps(tables.snapshot()["b"])


async def test_an_asyncio_client_follows_too(client, daemon):
    async with lutd.AsyncClient(daemon.address, timeout=30) as other:
        with await other.follow("b") as tables:
            await asyncio.to_thread(tables.wait, await other.put("b", [2]))
            assert tables["b"].gather(0) == 2
        before = follower_threads()
        with daemon.paused(), pytest.raises(TimeoutError):
            await asyncio.wait_for(other.follow("b"), 0.05)
        wait_until(lambda: follower_threads() <= before)


@pytest.mark.parametrize("support", [{}, {"GRPC_ENABLE_FORK_SUPPORT": "1"}], ids=["default", "on"])
def test_forked_children_go_on_following_and_nobody_waits_at_exit(daemon, support):
    program = Path(__file__).with_name("forking.py")
    command = [sys.executable, program, "followers", daemon.address]
    subprocess.run(command, env=os.environ | support, check=True, timeout=100)


def test_many_swaps_tear_no_result_and_keep_no_old_version(daemon, monkeypatch):
    """Row i of "a" is always minus row i of "b". The follower is slower than the swaps."""
    alive, most_alive = weakref.WeakSet(), [0]

    class SlowBuilder(lutd._table_copies.VersionBuilder):
        def finish(self):
            time.sleep(0.002)
            alive.add(version := super().finish())
            most_alive[0] = max(most_alive[0], len(alive))
            return version

    monkeypatch.setattr(lutd._table_copies, "VersionBuilder", SlowBuilder)
    client = lutd.Client(daemon.address, timeout=30)
    random, model = np.random.default_rng(20), np.zeros(40_000, np.int32)
    client.update([lutd.Put("a", model), lutd.Put("b", model)])
    tables, indices, done = client.follow(), np.arange(len(model)), threading.Event()
    generations = []

    def read():
        while not done.wait(0.001):
            results = tables.lookup([lutd.Gather("a", indices), lutd.Gather("b", indices)])
            assert not (results.arrays[0] + results.arrays[1]).any()
            generations.append(results.generation)

    with ThreadPoolExecutor() as pool:
        reader, deadline, step = pool.submit(read), time.monotonic() + 60, 0
        try:
            while (step := step + 1) < 300 or len(set(generations)) < 10:  # It makes progress.
                assert time.monotonic() < deadline
                if random.random() < 0.2:
                    model = random.integers(1000, size=len(model), dtype=np.int32)
                    changes = lutd.Put("a", model), lutd.Put("b", -model)
                else:
                    model[rows := random.integers(len(model), size=2)] = step
                    changes = lutd.Patch("a", rows, step), lutd.Patch("b", rows, -step)
                generation = client.update(changes)
        finally:
            done.set()
        reader.result()
    tables.wait(generation)
    assert_array_equal(tables["a"].gather(indices), model)
    assert generations == sorted(generations)
    assert most_alive[0] <= 8  # Of each table: the reader's, the shown, the fetched and the new.
    wait_until(lambda: len(alive) == 2)


def test_a_follower_may_be_closed_under_any_lock(client):
    """The collector may run a finaliser on any thread, at any moment."""
    before, tables = follower_threads(), client.follow("b")
    (call,) = tables._thread._calls._calls
    held, closed = threading.Event(), threading.Event()

    def hold_the_calls_lock():
        with call._state.condition:
            held.set()
            return closed.wait(30)

    with ThreadPoolExecutor() as threads, lutd._forks.LOCK:
        holder = threads.submit(hold_the_calls_lock)
        held.wait()
        tables.close()
        closed.set()
    assert holder.result()
    wait_until(lambda: follower_threads() <= before)


def test_followers_leave_calls_for_the_others(start):
    daemon, names = start("--in-memory", "--max-calls=4"), [f"t{i}" for i in range(12)]
    with lutd.Client(daemon.address, timeout=60, lanes=False) as client:
        client.update([lutd.Put(name, [0]) for name in names])
        with ThreadPoolExecutor() as threads:
            followers = list(threads.map(lambda _: client.follow(*names), range(3)))
        generation = client.update([lutd.Put(name, np.ones(1 << 17, int)) for name in names])
        with lutd.Client(daemon.address, retry_for=0, lanes=False) as other:
            while min(tables.generation for tables in followers) < generation:
                assert other.gather("t0", 0) == 1
                assert not any(tables.error for tables in followers)
        assert all(table.gather(-1) == 1 for tables in followers for table in tables.values())
