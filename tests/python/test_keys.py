"""Tables with keys in a daemon, by every route. It needs neither pandas nor Hypothesis."""

import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lutd

KEYS = np.int64([8812734411, -1, 17, 0, -(2**63), 2**63 - 1])
ROWS = np.float32([[1, 10], [2, 20], [4, 40], [8, 80], [16, 160], [32, 320]])
ABSENT = 5


@pytest.fixture(autouse=True)
def _tables(shared):
    shared.update(
        [
            lutd.Put("t", ROWS, keys=KEYS),
            lutd.Put("d", ROWS, keys=KEYS, default=[0.5, 5]),
            lutd.Put("set", keys=KEYS),
        ]
    )


def test_many_keys_by_every_route(client_by_route):
    client, rng = client_by_route, np.random.default_rng(0)
    keys = rng.permutation(np.unique(rng.integers(-(2**63), 2**63, 3000)))
    rows = rng.random((len(keys), 3), np.float32)
    client.put("many", rows[:2000], keys=keys[:2000], default=-1)
    numbers = rng.integers(len(keys), size=(100, 30))
    asked, is_there = keys[numbers], numbers < 2000

    expected = np.where(is_there, numbers, -1).astype(np.int32)
    assert_array_equal(client.find("many", asked), expected, strict=True)
    assert_array_equal(client.isin("many", asked), is_there, strict=True)
    gathered = np.where(is_there[..., None], rows[numbers], np.float32(-1))
    assert_array_equal(client.gather("many", asked), gathered, strict=True)
    filled = gathered * is_there[..., None]
    assert_array_equal(client.gather("many", asked, mode="fill"), filled)
    assert_allclose(client.pool("many", asked), gathered.sum(1), atol=1e-4)
    assert_allclose(client.pool("many", asked, skip_absent=True), filled.sum(1), atol=1e-4)

    for find, like in (client.find, expected), (client.isin, is_there):
        for out in np.zeros_like(like), client.empty(like.shape, like.dtype):
            assert find("many", asked, out=out) is out
            assert_array_equal(out, like)


def test_an_absent_key_is_a_key_error_that_names_it(client_by_route):
    asked = np.append(np.full(999, 17), 2**40)
    for call in client_by_route.gather, lambda name, it: client_by_route.pool(name, it[:, None]):
        with pytest.raises(KeyError) as caught:
            call("t", asked)
        error = caught.value
        assert str(error) == f"table 't': key {2**40} at position 999 is not in the table"
        assert isinstance(error, lutd.NoSuchKeyError)
        assert isinstance(error, lutd.OutOfRangeError)
        assert error.reason == "NO_SUCH_KEY"
    assert type(pickle.loads(pickle.dumps(error))) is lutd.NoSuchKeyError


def test_keys_are_compared_by_value(client_by_route):
    client = client_by_route
    assert client.find("t", np.uint64([2**64 - 1, 2**63, 2**63 - 1])).tolist() == [-1, -1, 5]
    assert client.find("t", np.int8([-1, 17])).tolist() == [1, 2]
    assert client.find("t", np.uint8([255])).tolist() == [-1]
    assert client.find("t", 17).tolist() == 2
    assert client.find("t", []).dtype == np.int32
    # So many go over gRPC as 32 bits if they can.
    assert (client.find("t", np.full(9000, -1)) == 1).all()
    assert (client.find("t", np.full(9000, 2**32 + 17)) == -1).all()

    client.put("u", [1, 2, 3], keys=[2**64 - 1, 2**53 + 1, 0])  # NumPy would make floats of these.
    assert client.gather("u", [2**53 + 1, 2**64 - 1]).tolist() == [2, 1]
    assert client.isin("u", [-1, 2**53]).tolist() == [False, False]


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ([-1, 2**63], "neither int64 nor uint64"),
        ([2**64, 1], f"{2**64} takes over 64 bits"),
        ([-(2**63) - 1, 1], "takes over 64 bits"),
        ([17.0, 0.0], "integers"),
        ([True, False], "integers"),
        ([17, None], "masked or null"),
    ],
)
def test_what_is_no_key_is_refused(shared, keys, text):
    for call in (
        lambda: shared.put("bad", [1, 2], keys=keys),
        lambda: shared.find("t", keys),
        lambda: shared.gather("d", keys),
        lambda: shared.patch("t", keys, 0),
    ):
        with pytest.raises(lutd.InvalidArgumentError, match=text):
            call()


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"array": [1, 2, 3], "keys": [7, 9, 7]}, "key 7"),
        ({"array": [1, 2], "keys": [7]}, r"1 keys for rows of \[2\]"),
        ({"array": [1, 2], "keys": [[7, 8]]}, "one axis"),
        ({"array": [1, 2], "default": 0}, "pass keys="),
        ({"array": [1, 2], "keys": [7, 8], "default": 0.5}, "default row: int64 cannot hold 0.5"),
        ({"array": ROWS, "keys": KEYS, "default": [1, 2, 3]}, r"shape \[3\], and a row \[2\]"),
        ({"array": [1, 2], "keys": [7, 8], "drop_keys": True}, "drop_keys"),
        ({"array": [1, 2], "keys": [7, 8], "grid": [[0, 1]]}, "grid"),
        ({"array": [1, 2], "keys": {7, 8}}, "keys: a set has no order"),
        ({"keys": [7], "default": 0}, "keys alone"),
        ({}, "rows, keys or both"),
    ],
)
def test_a_bad_put_is_refused(shared, options, text):
    with pytest.raises(lutd.InvalidArgumentError, match=f"table 'bad': .*{text}"):
        shared.put("bad", **options)


def test_a_dicts_keys_are_a_list_and_a_set_is_only_keys_alone(shared):
    ages = {2**63: 31, 17: 58}
    shared.put("ages", ages.values(), keys=ages.keys())
    assert shared.gather("ages", ages.keys()).tolist() == [31, 58]
    assert shared.find("ages", ages.keys()).tolist() == [0, 1]
    for keys in {17, -5}, frozenset([17]), set():
        shared.put("blocked", keys=keys)
        local = lutd.LocalTable(keys=keys)
        expected = [False, 17 in keys]
        assert shared.isin("blocked", ages.keys()).tolist() == expected
        assert local.isin(ages.keys()).tolist() == expected
    for call in lambda: shared.isin("ages", {17}), lambda: local.find({17}):
        with pytest.raises(lutd.InvalidArgumentError, match="a set has no order"):
            call()


def test_options_that_do_not_suit_the_table_are_refused(shared):
    shared.put("plain", ROWS)
    for call in (
        lambda: shared.find("plain", [0]),
        lambda: shared.pool("plain", [[0]], skip_absent=True),
        lambda: shared.gather("t", [0], mode="wrap"),
        lambda: shared.gather("t", [0], mode="clip"),
        lambda: shared.interp("t", [0.5]),
    ):
        with pytest.raises(lutd.InvalidArgumentError, match="keys"):
            call()


def test_leaving_indices_out_keeps_negative_keys(client_by_route):
    def pool(bags, name="t", **options):
        return client_by_route.pool(name, bags, **options)[:, 0].tolist()

    bags = [[-1, 17, 0], [0, 0, 0], [-(2**63), -1, 0]]
    assert pool(bags) == [14, 24, 26]
    assert pool(bags, padding_idx=0) == [6, 0, 18]
    assert pool(bags, padding_idx=-1) == [12, 24, 24]  # A key, and not the last row.
    assert pool(bags, padding_idx=-99) == [14, 24, 26]
    assert pool(bags, padding_idx=0, skip_negative=True) == [4, 0, 0]
    assert pool(bags, padding_idx=0, weights=[[2, 1, 9]] * 3) == [8, 0, 34]
    assert pool(bags, weights=[[True, False, True]] * 3, reduce="mean") == [5, 8, 12]
    assert pool(bags, padding_idx=0, weights=[[3, 1, 9]] * 3, reduce="mean") == [2.5, 0, 12.5]
    assert pool([[-1, None], [], [None, 17, -1]]) == [2, 0, 6]
    assert pool([[17, None]]) == [4]  # The -1 that stands for None is not the key -1.

    client_by_route.put("u", ROWS[:2], keys=[2**64 - 1, 2**63])
    assert pool([[2**64 - 1, 2**63, 7]], "u", padding_idx=7) == [3]
    assert pool([[2**64 - 1, 2**63]], "u", padding_idx=2**63) == [1]


def test_an_error_counts_the_indices_that_were_left_out(client_by_route):
    bags = np.tile([0, -1], (500, 1))
    bags[-1, 1] = ABSENT
    with pytest.raises(KeyError, match="key 5 at position 999 "):
        client_by_route.pool("t", bags, padding_idx=0)


def test_skip_absent_leaves_a_key_out_of_a_mean(client_by_route):
    bags, weights = [[17, ABSENT, -1], [ABSENT, ABSENT, ABSENT]], [[1.0, 4, 3]] * 2
    for name in "t", "d":
        options = {"reduce": "mean", "skip_absent": True}
        assert client_by_route.pool(name, bags, **options)[:, 0].tolist() == [3, 0]
        weighted = client_by_route.pool(name, bags, weights=weights, **options)
        assert weighted[:, 0].tolist() == [2.5, 0]


def test_batches_and_streams(client_by_route):
    lookups = [
        lutd.Find("set", np.int64([17, ABSENT])),
        lutd.IsIn("set", np.int64([17, ABSENT])),
        lutd.Gather("d", np.int64([ABSENT])),
        lutd.Pool("t", np.int64([[-1, ABSENT]]), skip_absent=True),
    ]
    expected = [[2, -1], [True, False], [[0.5, 5]], [[2, 20]]]
    for _ in range(2):  # The first opens the lane, and the second is a plain call.
        assert [each.tolist() for each in client_by_route.lookup(lookups).arrays] == expected
    with client_by_route.stream() as stream:
        stream.send([lutd.Pool("t", [[0, -1, ABSENT]], padding_idx=0)])
        stream.send(lookups)
        with pytest.raises(lutd.NoSuchKeyError, match="key 5 at position 2 "):
            stream.receive()
        assert [each.tolist() for each in stream.receive().arrays] == expected
        with pytest.raises(lutd.InvalidArgumentError, match="weighted mean"):
            stream.send([lutd.Pool("t", [[0]], weights=[[1]], reduce="mean", skip_absent=True)])


@pytest.mark.parametrize("lanes", [False, True])
def test_lookups_by_key_are_plain_calls(module_daemon, monkeypatch, lanes):
    with lutd.Client(module_daemon.address, lanes=lanes) as client:
        client.find("t", KEYS)
        monkeypatch.setattr(lutd._client, "look_up", None)
        assert client.find("t", KEYS).tolist() == [0, 1, 2, 3, 4, 5]
        assert client.isin("t", KEYS).all()
        assert_array_equal(client["t"][KEYS], ROWS)
        if lanes:
            assert client.isin("t", KEYS, out=np.zeros(6, bool)).all()
            assert client.pool("t", KEYS[None], skip_absent=True).tolist() == [[63, 630]]


def test_a_patch_replaces_rows_by_key(shared):
    shared.patch("d", [-1, 17], [[7], [9]])
    assert shared["d"][[-1, 17, 2**63 - 1, ABSENT]][:, 1].tolist() == [7, 9, 320, 5]
    with pytest.raises(lutd.NoSuchKeyError, match="key 5 at position 1"):
        shared.patch("d", [0, ABSENT], 0)
    assert shared["d"][0].tolist() == [8, 80]
    with pytest.raises(lutd.InvalidArgumentError, match="no values to replace"):
        shared.patch("set", [17], [[5]])


def test_keys_swap_with_their_rows_and_are_not_dropped_unnoticed(shared):
    shared.put("t", ROWS[:1], keys=np.uint8([ABSENT]))
    assert shared.find("t", [ABSENT, 17]).tolist() == [0, -1]
    with pytest.raises(lutd.FailedPreconditionError, match="drop_keys"):
        shared.put("t", shared.get("t").array)
    shared.put("t", shared.get("d"), drop_keys=True)
    assert_array_equal(shared["t"][-1], ROWS[-1])
    assert [each.key_dtype for each in shared.history("t")[:3]] == [None, "uint8", "int64"]
    shared.rollback("t")
    assert shared.find("t", ABSENT) == 0


def test_a_table_is_read_back_with_its_keys_and_default(shared):
    table, alone = shared.get("d"), shared.get("set")
    assert_array_equal(table.array, ROWS, strict=True)
    assert_array_equal(table.keys, KEYS, strict=True)
    assert_array_equal(table.default, np.float32([0.5, 5]), strict=True)
    assert_array_equal(alone.keys, KEYS)
    assert (alone.shape, alone.default) == ((6, 0), None)
    for info in table, shared.list().tables["d"], shared.history("d")[0]:
        assert (info.shape, info.key_dtype, info.has_default) == ((6, 2), "int64", True)

    shared.put("copy", dataclasses.replace(table, array=2 * table.array), default=3)
    assert shared["copy"][[17, ABSENT]].tolist() == [[8, 80], [3, 3]]


@pytest.mark.parametrize(
    ("rows", "default"),
    [
        (None, None),
        (np.arange(200_001, dtype=np.uint8), 7),  # The keys are not aligned, and span pieces.
        (np.ones((3, 2), "bfloat16"), 0.1),
        (np.array([(1, "a")], "i2,U3"), (0, "abc")),
        (np.empty((0, 2)), np.nan),
    ],
    ids=["keys alone", "bytes", "bfloat16", "records", "empty"],
)
def test_a_table_that_was_read_back_is_put_unchanged(shared, rows, default):
    keys = np.arange(4 if rows is None else len(rows)) * -3
    shared.put("original", rows, keys=keys, default=default)
    shared.put("copy", table := shared.get("original"))
    copy = shared.get("copy")
    assert_array_equal(copy.keys, keys)
    assert (copy.crc32, copy.dtype, copy.shape) == (table.crc32, table.dtype, table.shape)
    assert copy.has_default == (default is not None)


def test_a_follower_takes_keys_and_fetches_only_a_patchs_difference(shared, monkeypatch):
    keys = np.arange(50_000) * -7
    shared.put("big", keys * 2.0, keys=keys, default=1)
    with shared.follow("big") as tables:
        pinned, sizes, write = tables.snapshot(), [], lutd._native.write_table
        monkeypatch.setattr(
            lutd._native, "write_table", lambda *it: sizes.append(len(it[2])) or write(*it)
        )
        tables.wait(shared.patch("big", [-7, keys[-1]], 3))
        assert 0 < sum(sizes) < keys.nbytes / 10
        assert tables["big"][[-7, -14, keys[-1], 1]].tolist() == [3, -28, 3, 1]

        tables.wait(shared.put("big", keys * 2.0, keys=keys + 1, default=1))
        lookups = [lutd.Find("big", [-7, -6]), lutd.IsIn("big", [-7, -6])]
        assert [it.tolist() for it in tables.lookup(lookups).arrays] == [[-1, 1], [False, True]]
        assert pinned["big"].find([-7, -6]).tolist() == [1, -1]

        tables.wait(shared.put("big", keys * 2.0, drop_keys=True))
        assert (tables["big"].key_dtype, tables["big"][1]) == (None, -14)
