"""ReadTable's differences and WatchTables' heartbeats, through stock stubs."""

import time
import zlib

import numpy as np
import pytest
from programs import wait_until
from stubs import commit, delete, patch, put, roll_back, table

CHUNK = 16_000
TABLE = np.arange(100 * CHUNK // 4 + 5, dtype=np.int32)  # Its last chunk has 20 bytes.


class Copy:
    """A client's copy of 't'."""

    def __init__(self, stub):
        self.held, self.data = None, bytearray()
        assert self.update(stub) is None

    def update(self, stub, **fields):
        """Gives the bytes of the differences, or None if the whole table came."""
        pieces = list(stub.ReadTable(table.ReadTableRequest(name="t", held=self.held, **fields)))
        first, info, crc32 = pieces[0], pieces[0].info, 0
        self.held = dict(catalog_id=first.catalog_id, generation=info.generation, crc32=info.crc32)
        if is_whole := not first.HasField("difference_bytes"):
            self.data = bytearray().join(piece.data for piece in pieces)
        else:
            assert sum(len(piece.data) for piece in pieces) == first.difference_bytes
            for piece in pieces:
                assert piece.crc32 == (crc32 := zlib.crc32(piece.data, crc32))
                self.data[piece.offset : piece.offset + len(piece.data)] = piece.data
        assert zlib.crc32(self.data) == info.crc32
        return None if is_whole else first.difference_bytes


def generation_of(daemon):
    return daemon.stub.ListTables(table.ListTablesRequest()).generation


def set_rows(stub, rows, value):
    return commit(stub, patch("t", rows, np.full(len(rows), value, np.int32)))


@pytest.mark.parametrize("store", ["--data-dir=tables", "--in-memory"])
def test_a_read_costs_what_has_changed(start, store):
    stub = start(store).stub
    commit(stub, put("t", TABLE))
    copy, slow = Copy(stub), Copy(stub)
    assert copy.update(stub) == 0
    patched = set_rows(stub, [5], -1)
    set_rows(stub, [6, 300_000, -1], -2)
    assert copy.update(stub, at_generation=patched) == CHUNK
    assert copy.update(stub) == 2 * CHUNK + 20
    set_rows(stub, [100_000], -3)
    assert copy.update(stub) == CHUNK
    commit(stub, roll_back("t"))
    assert copy.update(stub) == CHUNK
    assert slow.update(stub) == 3 * CHUNK + 20
    assert slow.update(stub, at_generation=patched) is None  # It holds a later version.
    commit(stub, put("t", TABLE))
    assert copy.update(stub) == (None if store == "--in-memory" else 2 * CHUNK + 20)


def test_the_whole_table_comes_if_the_differences_are_unknown_or_large(start):
    stub = start("--in-memory").stub
    commit(stub, put("t", TABLE))
    copy = Copy(stub)
    for wrong in {"catalog_id": "other"}, {"crc32": 1}, {"generation": 99}:
        set_rows(stub, [0], copy.held["generation"])
        copy.held |= wrong
        assert copy.update(stub) is None
    set_rows(stub, np.arange(51) * CHUNK // 4, -1)
    assert copy.update(stub) is None
    commit(stub, delete("t"))
    commit(stub, roll_back("t"))
    assert copy.update(stub) is None
    commit(
        stub, put("t", TABLE[-(3 * CHUNK + 20) // 4 :])
    )  # Four chunks, and so four patches back.
    copy = Copy(stub)
    for patches, expected in (4, 20), (5, None):
        for value in range(patches):
            set_rows(stub, [-1], value)
        assert copy.update(stub) == expected


def test_a_table_of_another_shape_comes_whole(start):
    daemon = start("--data-dir=tables")
    commit(daemon.stub, put("t", TABLE))
    copy = Copy(daemon.stub)
    commit(daemon.stub, put("t", TABLE.reshape(-1, 5)))
    assert copy.update(daemon.stub) is None


def test_a_replica_sends_differences_but_not_from_a_version_that_it_skipped(start, database):
    writer, replica = start(*database.flags), start(*database.flags)
    commit(writer.stub, put("t", TABLE))
    copy = Copy(writer.stub)
    wait_until(lambda: generation_of(replica) == 1)
    set_rows(writer.stub, [5], -1)
    wait_until(lambda: generation_of(replica) == 2)
    assert copy.update(replica.stub) == CHUNK
    with replica.paused():
        set_rows(writer.stub, [300_000], -1)
        assert copy.update(writer.stub) == CHUNK
        commit(writer.stub, roll_back("t"))
    wait_until(lambda: generation_of(replica) == 4)
    assert copy.update(replica.stub) is None


def test_heartbeats_come_only_to_a_watch_that_asks(daemon):
    began = time.monotonic()
    plain = daemon.stub.WatchTables(table.WatchTablesRequest(names=["t"]))
    beating = daemon.stub.WatchTables(table.WatchTablesRequest(names=["t"], heartbeats=True))
    assert (next(plain).generation, next(beating).generation) == (0, 0)
    reply = next(beating)
    assert 1 <= reply.current_at_us / 1e6 <= time.monotonic() - began
    other = commit(daemon.stub, put("other", [1]))
    while reply.generation != other:
        reply = next(beating)
        assert not reply.changed
    generation = commit(daemon.stub, put("t", [1]))
    reply = next(plain)
    assert (reply.generation, reply.current_at_us) == (generation, 0)


def test_a_replica_without_its_database_does_not_claim_to_be_current(start, relay):
    replica = start(*relay.flags)
    began = time.monotonic()
    watch = replica.stub.WatchTables(table.WatchTablesRequest(heartbeats=True))
    next(watch)
    with relay.frozen():
        lost_after = time.monotonic() - began
        assert all(next(watch).current_at_us / 1e6 <= lost_after for _ in range(2))
    watch = replica.stub.WatchTables(table.WatchTablesRequest(heartbeats=True))
    assert any(reply.current_at_us > 0 for reply in watch)
