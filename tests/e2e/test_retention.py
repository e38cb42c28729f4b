"""What a lasting store keeps, what it erases, and how much it writes."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from bench.processes import bytes_written
from describe import deleted, generations, listing
from programs import wait_until
from stubs import commit, delete, fails, patch, put, read_table, roll_back, rows_of

FLAGS = ("--backend=host", "--data-dir=data")
MIB = 1 << 20


class Folder:
    flags = FLAGS

    def count_chunks(self):
        with closing(sqlite3.connect("data/lutd.db")) as database:
            return database.execute("SELECT count(*) FROM chunks").fetchone()[0]

    def size(self):
        return sum(file.stat().st_size for file in Path("data").iterdir())


class Schema:
    def __init__(self, database):
        self.flags, self._sql = database.flags, database.sql

    def count_chunks(self):
        return int(self._sql("SELECT count(*) FROM lutd.chunks"))

    def size(self):
        return int(self._sql("SELECT pg_total_relation_size('lutd.chunks')"))


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    return Folder() if request.param == "sqlite" else Schema(request.getfixturevalue("database"))


def noise(size, seed=0):
    return np.frombuffer(random.Random(seed).randbytes(size), np.uint8)


def folder_holds(text):
    return any(text in file.read_bytes() for file in Path("data").iterdir())


def test_a_deleted_table_comes_back_after_a_restart(start, store):
    daemon = start(*store.flags)
    commit(daemon.stub, put("t", [5]))
    commit(daemon.stub, delete("t"))
    daemon.kill()
    daemon = start(*store.flags)
    assert deleted(daemon.stub) == {"t": 2}
    commit(daemon.stub, roll_back("t"))
    assert rows_of(daemon.stub, "t", 0) == 5


def test_an_idle_daemon_lets_a_deleted_table_expire(start, store):
    daemon = start(*store.flags, "--keep-deleted=200ms")
    commit(daemon.stub, put("t", noise(8 * MIB)))
    assert store.size() > 8 * MIB
    commit(daemon.stub, delete("t"))
    wait_until(lambda: store.size() < MIB)
    assert store.count_chunks() == 0
    assert listing(daemon.stub).generation == 2


def test_a_restart_without_the_flags_cuts_nothing(start, store):
    daemon = start(*store.flags, "--keep-versions=9", "--keep-deleted=30d")
    for value in range(8):
        commit(daemon.stub, put("t", [value]))
    daemon.stop()
    daemon = start(*store.flags)
    for value in range(2):
        commit(daemon.stub, put("t", [value]))
    assert generations(daemon.stub, "t") == list(range(10, 1, -1))
    daemon.stop()
    daemon = start(*store.flags, "--keep-versions=2")
    commit(daemon.stub, put("t", [0]))
    assert generations(daemon.stub, "t") == [11, 10]


def test_no_chunk_outlives_its_versions(start, store):
    daemon = start(*store.flags, "--keep-versions=2")
    rows, steps = 17 * MIB // 64, random.Random(1)  # In two nodes.
    knots = {"axes": [{"knots": {"values": np.arange(5000) / 7}}]}
    commit(daemon.stub, put("t", np.arange(5000.0), grid=knots))
    commit(daemon.stub, put("t", noise(17 * MIB).reshape(rows, 64), drop_grid=True))
    for step in range(30):
        indices = steps.sample(range(rows), steps.randint(1, 20))
        commit(daemon.stub, patch("t", indices, noise(len(indices) * 64, step).reshape(-1, 64)))
        if step % 4 == 0:
            commit(daemon.stub, roll_back("t", steps.choice(generations(daemon.stub, "t")[:-1])))
    for value in (1, 2):
        commit(daemon.stub, put("t", [value]))
    wait_until(lambda: store.count_chunks() == 4)  # Each version has a chunk and a node.
    if isinstance(store, Folder):
        wait_until(lambda: store.size() < MIB)


def test_a_put_shares_what_it_leaves_the_same(start, store):
    daemon = start(*store.flags)
    commit(daemon.stub, put("t", noise(MIB)))
    before = store.count_chunks()
    longer = np.append(noise(MIB), np.uint8(1))
    commit(daemon.stub, put("t", longer))
    assert store.count_chunks() == before + 2
    daemon.stop()
    np.testing.assert_equal(read_table(start(*store.flags).stub, "t"), longer)


def test_a_purge_gives_the_room_back_at_once(start, store):
    daemon = start(*store.flags)
    commit(daemon.stub, put("stays", noise(MIB, 1)))
    commit(daemon.stub, put("goes", noise(20 * MIB)))
    commit(daemon.stub, delete("goes", purge=True))
    assert store.size() < 2 * MIB
    with fails("NOT_FOUND"):
        commit(daemon.stub, roll_back("goes"))


@pytest.mark.parametrize(("name", "times"), [("first", 3.5), ("last", 1.5)])
def test_a_purge_writes_little_more_than_it_must(start, name, times):
    daemon = start(*FLAGS)
    for each in ("first", "last"):
        commit(daemon.stub, put(each, noise(8 * MIB)))
    before = bytes_written(daemon.process.pid)
    commit(daemon.stub, delete(name, purge=True))
    assert bytes_written(daemon.process.pid) - before < times * 8 * MIB


@pytest.mark.parametrize("seed", range(3))
def test_a_purge_leaves_no_trace_in_the_folder(start, seed):
    """Tables of all sizes come and go, so that pages are split, merged and reused."""
    daemon = start(*FLAGS, "--keep-versions=2")
    steps = random.Random(seed)
    marks = {f"t{number}": f"<secret {number:02}>".encode() for number in range(40)}
    for _ in range(100):
        changes = []
        for name in steps.sample(sorted(marks), 4):
            text = marks[name] * int(2 ** steps.uniform(1, 12)) + steps.randbytes(4)
            changes.append(put(name, np.frombuffer(steps.randbytes(4) + text, np.uint8)))
        commit(daemon.stub, *changes)
    for name in steps.sample(sorted(marks), len(marks)):
        if steps.random() < 0.5:
            commit(daemon.stub, delete(name))
        assert folder_holds(marks[name])
        commit(daemon.stub, delete(name, purge=True))
        assert not folder_holds(marks[name])


def test_a_change_writes_what_it_changes(start):
    daemon = start(*FLAGS)
    rows = 1 << 18
    knots = {"axes": [{"knots": {"values": np.arange(rows) / 7}}]}  # Over 4 MiB as text.
    for seed in (1, 2):
        commit(daemon.stub, put("t", noise(rows * 128, seed).reshape(rows, 128), grid=knots))

    def cost(change):
        before = bytes_written(daemon.process.pid)
        commit(daemon.stub, change)
        return bytes_written(daemon.process.pid) - before

    for step in range(8):
        assert 0 < cost(patch("t", step * 30_000, noise(128, step))) < MIB // 2
    for generation in (0, 1, 2, 0, 1):
        assert 0 < cost(roll_back("t", generation)) < MIB // 2
    scattered = np.arange(100) * (rows // 100)
    assert cost(patch("t", scattered, noise(12_800).reshape(100, 128))) < 4 * MIB
