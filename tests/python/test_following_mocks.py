"""Followers of a daemon that is old, behind, late or sends damaged data."""

import threading
import time
import zlib

import grpc
import pytest
from mock_daemon import AWAY, HOLD

import lutd


def info(name, generation, data):
    table = {"dtype": "DATA_TYPE_UINT8", "shape": [len(data)]}
    return {"name": name, "table": table, "generation": generation, "crc32": zlib.crc32(data)}


def event(generation, data, **fields):
    changed = [info("t", generation, data)]
    return {"catalog_id": "c", "generation": generation, "changed": changed, **fields}


def whole(generation, data, name="t"):
    return {"catalog_id": "c", "info": info(name, generation, data), "data": data}


def follow(mock):
    return lutd.Client(mock.address, timeout=30).follow()


def content(table):
    return table.gather(range(table.shape[0])).tobytes()


def test_a_daemon_without_differences_or_heartbeats_is_followed(mock):
    mock.script["WatchTables"] = [[event(1, b"ab"), event(2, b"cd"), HOLD]]
    mock.script["ReadTable"] = [whole(1, b"ab"), whole(2, b"cd")]
    with follow(mock) as tables:
        tables.wait(2)
        assert content(tables["t"]) == b"cd"
    assert mock.requests["ReadTable"][1].held.generation == 1


@pytest.mark.parametrize(
    "damage", [{}, {"crc32": 1}, {"offset": 2}, {"difference_bytes": 2}], ids=str
)
def test_damaged_differences_are_replaced_by_the_whole_table(mock, damage):
    piece = {"data": b"x", "offset": 1, "difference_bytes": 1, "crc32": zlib.crc32(b"x")}
    mock.script["WatchTables"] = [[event(1, b"ab"), event(2, b"ax"), HOLD], [event(2, b"ax"), HOLD]]
    mock.script["ReadTable"] = [whole(1, b"ab"), whole(2, b"ax") | piece | damage, whole(2, b"ax")]
    with follow(mock) as tables:
        tables.wait(2)
        assert content(tables["t"]) == b"ax"
    holds = [request.HasField("held") for request in mock.requests["ReadTable"]]
    assert holds == [False, True] + [False] * len(damage)


@pytest.mark.parametrize("data", [b"ax", b"a", b"abc"])
def test_a_damaged_table_is_an_error(mock, data):
    mock.script["WatchTables"] = [[event(1, b"ab"), HOLD]]
    mock.script["ReadTable"] = [whole(1, b"ab") | {"data": data}]
    with pytest.raises(lutd.DataLossError, match="table 't'"):
        follow(mock)


def test_it_outlasts_a_proxys_errors_and_does_not_go_back_with_a_replica(mock):
    mock.script["WatchTables"] = [
        [event(5, b"e"), grpc.StatusCode.INTERNAL],
        [event(4, b"d"), HOLD],
        [event(6, b"f"), HOLD],
    ]
    mock.script["ReadTable"] = [whole(5, b"e"), AWAY, whole(6, b"f")]
    with follow(mock) as tables:
        tables.wait(6)
        assert content(tables["t"]) == b"f"
    reads = mock.requests["ReadTable"]
    assert [read.at_generation or read.min_generation for read in reads] == [5, 6, 6]


@pytest.mark.parametrize(("has_expired", "last", "reads"), [(False, 3, 3), (True, 4, 5)])
def test_tables_that_were_fetched_apart_are_brought_to_one_generation(
    mock, has_expired, last, reads
):
    def both(generation):
        changed = [info(name, generation, bytes([generation])) for name in "tu"]
        return event(generation, b"", changed=changed)

    def read(request):
        if request.at_generation and has_expired:
            yield grpc.StatusCode.FAILED_PRECONDITION
        newest = {"t": 3, "u": 2}[request.name] if request.min_generation == 1 else 4
        generation = request.at_generation or newest
        yield whole(generation, bytes([generation]), request.name)

    mock.script["WatchTables"] = [[*map(both, range(1, last + 1)), HOLD]]
    mock.script["ReadTable"] = [read]
    with follow(mock) as tables:
        assert tables.generation == last
        assert content(tables["t"]) == content(tables["u"]) == bytes([last])
    assert mock.calls("ReadTable") == reads


def test_a_reply_that_was_held_up_does_not_count_as_fresh(mock):
    release = threading.Event()

    def watch(_):
        yield event(1, b"a", current_at_us=-5_000_000)
        release.wait()
        yield {"catalog_id": "c", "generation": 2, "current_at_us": -4_000_000}
        yield HOLD

    mock.script["WatchTables"] = [watch]
    mock.script["ReadTable"] = [whole(1, b"a")]
    began = time.monotonic()
    with follow(mock) as tables:
        assert tables.staleness >= 5
        release.set()
        tables.wait(2)
        assert 4 <= tables.staleness <= 4 + time.monotonic() - began
