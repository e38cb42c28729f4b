"""Hot rows, through the blocking client and the asyncio one."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lutd

ROWS = np.arange(10)


def test_the_range_is_swapped_with_the_data(client):
    first = client.put("t", ROWS, hot=range(2, 5))
    client.update([lutd.Put("t", ROWS, hot=range(10)), lutd.Put("u", ROWS)])

    hot = {name: info.hot for name, info in client.list().tables.items()}
    assert hot == {"t": range(10), "u": range(0)}
    assert client.get("t", at_generation=first).hot == range(2, 5)
    client.put("t", ROWS)
    assert not client.get("t").hot


@pytest.mark.parametrize("hot", [range(0), range(3, 1000), range(1_000_001, 4_000_000)], ids=str)
def test_hot_rows_change_no_result(shared, hot):
    table = np.arange(4_000_000, dtype=np.int32)
    edges = np.add.outer([0, hot.start, hot.stop], [-1, 0, 1]).ravel() % len(table)
    indices = np.concatenate([edges, np.random.default_rng(1).integers(len(table), size=10_000)])
    shared.put("t", table, hot=hot)
    assert_array_equal(shared.gather("t", indices), table[indices], strict=True)


@pytest.mark.parametrize(
    ("hot", "error", "text"),
    [
        (range(11), lutd.InvalidArgumentError, "0:11 are not a range of its 10 rows"),
        (range(5, 2), lutd.InvalidArgumentError, r"not range\(5, 2\)"),
        (range(-3, 0), lutd.InvalidArgumentError, "row numbers"),
        (range(0, 8, 2), lutd.InvalidArgumentError, "rise by 1"),
        (range(2**64), lutd.InvalidArgumentError, "row numbers"),
        ((2, 5), TypeError, "must be a range.* not tuple"),
        (0, TypeError, "not int"),
    ],
)
def test_a_bad_range_changes_nothing(client, hot, error, text):
    with pytest.raises(error, match=text):
        client.update([lutd.Put("a", ROWS), lutd.Put("t", ROWS, hot=hot)])
    assert client.list().generation == 0


def test_the_reports_of_a_split_table(connect, mock):
    sent = {
        "name": "t",
        "placement": "PLACEMENT_SPLIT",
        "hot": {"first": 2, "end": 9},
        "rows_on_chip": {"first": 2, "end": 5},
        "lookups": 3,
        "last_used_unix_ms": 1500,
    }
    mock.script["ListTables"] = [{"tables": [sent]}]
    mock.script["GetStatus"] = [{"counters": {"lookups_split": 7}}]
    with connect(mock.address) as client:
        info = client.list().tables["t"]
        assert client.status().counters.lookups_split == 7
    assert (info.placement, info.hot, info.rows_on_chip) == ("split", range(2, 9), range(2, 5))
    assert (info.lookups, info.last_used.timestamp()) == (3, 1.5)
