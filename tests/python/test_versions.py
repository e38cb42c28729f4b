"""Patches, history and rollbacks."""

import zlib
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import lutd

TABLE = np.arange(6, dtype=np.float32).reshape(3, 2)


def test_a_patch_replaces_rows_and_keeps_the_rest(client):
    client.put("t", TABLE, grid=[lutd.Range(0, 1)], hot=range(2))
    assert client.patch("t", [0, -1], [[10, 11], [12, 13]], if_generation=1) == 2

    table = client.get("t")
    assert table.array.tolist() == [[10, 11], [2, 3], [12, 13]]
    assert (table.dtype, table.hot) == ("float32", range(2))
    assert table.grid == lutd.Grid([lutd.Range(0, 1)])


def test_a_refused_patch_changes_nothing(client):
    client.put("t", TABLE)
    with pytest.raises(IndexError, match="index 3"):
        client.patch("t", [0, 3], 9)
    with pytest.raises(ValueError, match="integers"):
        client.patch("t", [0.5], 9)
    with pytest.raises(ValueError, match=r"table 't': .*\(3,\) into shape \(1,2\)"):
        client.patch("t", [0], [7, 8, 9])
    with pytest.raises(lutd.AbortedError):
        client.patch("t", [0], 9, if_generation=2)
    with pytest.raises(KeyError, match="nope"):
        client.patch("nope", [0], 9)
    assert client.status().generation == 1


def test_a_patch_too_large_for_a_message_says_what_to_do(shared):
    shared.put("t", np.zeros((2, 1 << 20), np.uint8))
    with pytest.raises(lutd.ResourceExhaustedError, match="put the whole table"):
        shared.patch("t", [1] * 64, 7)
    shared.patch("t", [1] * 63, 7)
    assert shared.gather("t", [0, 1])[:, -1].tolist() == [0, 7]


def test_history_describes_the_versions_that_are_kept(connect, start):
    with connect(start("--keep-versions=2").address) as client:
        client.put("t", TABLE)
        client.patch("t", 0, 9)
        client.patch("t", [0, 1, 2], 0)
        client.rollback("t", 1)
        history = client.history("t")

    assert [(each.generation, each.origin, each.crc32) for each in history] == [
        (4, "rollback", zlib.crc32(TABLE)),
        (3, "patch", zlib.crc32(bytes(24))),
        (1, "put", zlib.crc32(TABLE)),
    ]
    for version in history:
        assert (type(version), version.dtype, version.shape) == (lutd.Version, "float32", (3, 2))
        assert abs(datetime.now(UTC) - version.commit_time) < timedelta(minutes=5)


def test_a_rollback_copies_an_earlier_version(client):
    for number in (10, 20, 30):
        client.put("t", [number])
    assert (client.rollback("t"), client.gather("t", 0)) == (4, 20)
    assert (client.rollback("t", 1, if_generation=4), client.gather("t", 0)) == (5, 10)
    with pytest.raises(lutd.AbortedError):
        client.rollback("t", if_generation=4)
    with pytest.raises(lutd.NotFoundError):
        client.rollback("t", 99)


def test_a_rollback_brings_back_a_deleted_table(client):
    client.put("t", [0])
    client.put("t", TABLE, grid=[lutd.Range(0, 1)], hot=range(2))
    deletion = client.delete("t")

    assert client.list().tables == {}
    info = client.list(deleted=True).tables["t"]
    assert (info.generation, info.shape) == (deletion, TABLE.shape)
    spans = [(version.generation, version.end_generation) for version in client.history("t")]
    assert spans == [(2, deletion), (1, 2)]
    with pytest.raises(lutd.NotFoundError):
        client.patch("t", 0, 1)

    client.rollback("t")
    table = client.get("t")
    assert np.array_equal(table.array, TABLE)
    assert (table.grid, table.hot) == (lutd.Grid([lutd.Range(0, 1)]), range(2))
    assert client.history("t")[0].end_generation == 0
    assert client.list(deleted=True).tables == {}


def test_a_purge_leaves_nothing_to_bring_back(client):
    client.update(lutd.Put(name, [1]) for name in "abc")
    client.delete("a", purge=True)
    client.update([lutd.Delete("b", purge=True), lutd.Delete("c")])
    assert list(client.list(deleted=True).tables) == ["c"]
    client.delete("c", purge=True)

    for name in "abc":
        for call in (client.history, client.rollback):
            with pytest.raises(lutd.NotFoundError):
                call(name)


def test_several_tables_go_back_to_one_generation(client):
    client.put("users", [1])
    client.put("items", [2])
    moment = client.put("other", [3])
    client.patch("users", 0, 4)
    client.delete("items")
    with pytest.raises(lutd.NotFoundError):
        client.rollback(["users", "nope"], moment)
    with pytest.raises(lutd.InvalidArgumentError, match="a Rollback for each"):
        client.rollback(["users", "items"], moment, if_generation=4)

    assert client.rollback(["users", "items"], moment) == 6
    assert [client.gather(name, 0) for name in ("users", "items")] == [1, 2]


def test_one_transaction_holds_changes_of_all_kinds(client):
    client.update(lutd.Put(name, [1, 2]) for name in "abc")
    client.put("b", [3, 4])
    changes = [lutd.Patch("a", 0, 5), lutd.Rollback("b"), lutd.Delete("c"), lutd.Put("d", [6])]

    assert client.update(changes) == 3
    tables = {name: client.get(name).array.tolist() for name in client.list().tables}
    assert tables == {"a": [5, 2], "b": [1, 2], "d": [6]}
