"""What a gather sends by gRPC, with and without the steps."""

import ml_dtypes
import numpy as np
import pytest
from mock_daemon import BUSY, FLOATS
from numpy.testing import assert_array_equal

import lutd
from lutd._dtypes import DTYPES

REPLY = {"results": [FLOATS], "generation": 3, "catalog_id": "c"}
MANY = 10_000


@pytest.fixture
def client(mock):
    mock.script["Lookup"] = [REPLY]
    with lutd.Client(mock.address, lanes=False) as client:
        yield client


@pytest.mark.parametrize(
    "indices",
    [np.array(1), np.zeros((2, 0), "u1"), np.arange(6).reshape(2, 3).T, np.arange(2 * MANY)[::-2]],
)
def test_a_plain_call_sends_what_the_steps_do(client, mock, monkeypatch, indices):
    client.lookup([lutd.Gather("t", np.ma.array(indices), mode="wrap")], min_generation=2)
    monkeypatch.setattr(client._connection, "run_until", None)
    results = client.lookup([lutd.Gather("t", indices, mode="wrap")], min_generation=2)
    in_steps, plain = mock.requests["Lookup"]
    assert plain == in_steps
    assert (results.arrays, results.generation, results.catalog_id) == (([7],), 3, "c")
    assert results.arrays[0].flags.writeable


def test_big_endian_indices_are_converted(client, mock):
    for dtype in ("<i2", ">i2"):
        client.lookup([lutd.Gather("t", np.arange(3, dtype=dtype))], at_generation=0)
    little, big = mock.requests["Lookup"]
    assert little == big


def test_each_plain_call_gives_its_own_generation(client, mock):
    reads = [(3, "c"), (3, "c"), (4, "c"), (4, "d"), (4, "c")]
    mock.script["Lookup"] = [{**REPLY, "generation": n, "catalog_id": c} for n, c in reads]
    for read in reads:
        generation = client.lookup([lutd.Gather("t", np.array([0]))]).generation
        assert (generation, generation.catalog_id) == read


def test_a_client_that_has_found_no_lane_makes_plain_calls(mock, monkeypatch):
    mock.script["Lookup"] = [REPLY]
    monkeypatch.setattr(lutd._lanes, "_SHORTEST_PAUSE_SECONDS", 600)
    with lutd.Client(mock.address) as client:
        client.gather("t", np.array([0]))
        monkeypatch.setattr(client._connection, "run_until", None)
        assert client.gather("t", np.array([0])) == [7]


def test_a_plain_call_counts_as_the_first_try(client, mock):
    mock.script["Lookup"] = [BUSY]
    with pytest.raises(lutd.UnavailableError):
        client.gather("t", np.array([0]))
    assert mock.calls("Lookup") == 4


def test_a_plain_call_widens_narrow_floats_and_refuses_a_short_result(client, mock):
    narrow = {"dtype": "DATA_TYPE_BFLOAT16", "data": np.array(7, ml_dtypes.bfloat16).tobytes()}
    mock.script["Lookup"] = [{"results": [each]} for each in (narrow, {**FLOATS, "shape": [2]})]
    assert_array_equal(client.gather("t", np.array(0)), np.float32(7), strict=True)
    with pytest.raises(lutd.DataLossError):
        client.gather("t", np.array([0, 0]))


@pytest.mark.parametrize(
    ("dtype", "last", "itemsize"),
    [
        ("i8", 2**31 - 1, 4),
        ("i8", -(2**31), 4),
        ("u8", 2**31 - 1, 4),
        ("i8", 2**31, 8),
        ("i8", -(2**31) - 1, 8),
        ("u8", 2**64 - 1, 8),
    ],
)
def test_indices_are_narrowed_only_if_none_changes(client, mock, dtype, last, itemsize):
    indices = np.arange(MANY, dtype=dtype).reshape(-1, 2)
    indices[-1, -1] = last
    client.gather("t", indices)
    client.pool("t", indices)
    gather, pool = (request.lookups[0] for request in mock.requests["Lookup"])
    for sent in (gather.gather.indices, pool.pool.indices):
        assert DTYPES[sent.dtype].itemsize == itemsize
        assert np.ndarray(sent.shape, DTYPES[sent.dtype], sent.data).tolist() == indices.tolist()


def test_points_keep_their_dtype_since_it_may_scale_them(client, mock):
    client.interp("t", np.arange(MANY), scale_points=True)
    assert DTYPES[mock.requests["Lookup"][0].lookups[0].interp.points.dtype] == np.int64
