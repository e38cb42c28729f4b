"""Batches too large for one message, and swaps in the middle of them."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lutd

MIB = 1 << 20
TIGHT = ("--max-inflight-bytes=16MiB", "--max-read-bytes=4MiB")


@pytest.fixture
def client(connect, start):
    """A client of a daemon whose limits on one request are the lowest possible."""
    with connect(start(*TIGHT).address, lanes=False) as client:
        yield client


def test_a_table_and_a_reply_may_pass_the_size_of_a_message(client):
    table = np.arange(68 * MIB // 4, dtype=np.uint32).reshape(68, -1)
    client.put("t", table)
    indices = np.arange(68)[::-1].reshape(4, 17)
    assert np.array_equal(client.gather("t", indices), table[indices])
    assert np.array_equal(client.get("t").array, table)


def test_a_request_may_hold_more_lookups_than_a_message(client):
    client.put("t", np.arange(1100))
    assert client.lookup(lutd.Gather("t", i) for i in range(1100)).arrays == tuple(range(1100))


def test_a_pool_is_cut_to_what_a_request_may_read(client):
    client.put("t", np.arange(8, dtype=np.float32).repeat(1024).reshape(8, 1024))
    bags = np.random.default_rng(0).integers(8, size=(100, 50))
    assert_array_equal(client.pool("t", bags)[:, -1], bags.sum(axis=1))
    with pytest.raises(lutd.ResourceExhaustedError):
        client.pool("t", bags.reshape(1, -1))


def test_a_bad_index_has_its_position_in_the_whole(client):
    client.put("t", [1.0])
    indices = np.zeros(MIB, np.int64)
    indices[1_000_003] = 5
    for lookup in (
        lutd.Gather("t", indices.reshape(-1, 4)),
        lutd.Pool("t", indices.reshape(-1, 16)),
        lutd.Pool("t", indices, offsets=np.arange(0, MIB, 100)),
    ):
        with pytest.raises(IndexError, match="index 5 at position 1000003 "):
            client.lookup([lookup])


@pytest.mark.parametrize("lanes", [False, True])
@pytest.mark.parametrize(
    ("shape", "grid", "points_per_row"),
    [
        ((2,), lutd.Grid([[0, 1]]), 3),
        ((2, 3), lutd.Grid([[0, 1]]), 3),
        ((2, 2, 2), lutd.Grid([[0, 1]] * 3), 1),
        ((2, 2, 2, 3), lutd.Grid([[0, 1]] * 3), 1),
        ((2, 3), lutd.Grid([[0, 1]] * 3, per_channel=True), 1),
    ],
)
def test_a_point_outside_has_its_position_in_the_whole(
    start, cut_pieces, lanes, shape, grid, points_per_row
):
    points = np.zeros((100, 3))
    points[77, 0] = 5
    with lutd.Client(start().address, lanes=lanes) as client:
        client.put("t", np.zeros(shape), grid=grid)
        for piece_bytes in (MIB, 500):
            cut_pieces(piece_bytes)
            with pytest.raises(lutd.OutOfRangeError, match=rf"position {77 * points_per_row}\b"):
                client.interp("t", points)


@pytest.mark.parametrize("count", [4, MIB], ids=["whole", "split"])
def test_what_is_malformed_is_so_at_any_size(shared, count):
    shared.put("t", np.zeros((2, 2)), grid=[[0, 1], [0, 1]])
    zeros = np.zeros(count, np.int64)
    for lookup in (
        *(lutd.Pool("t", zeros, offsets=bad) for bad in ([1], [0, 2, 1], [0, count + 1], [0.0])),
        lutd.Pool("t", zeros),
        lutd.Pool("t", zeros, offsets=[[0]]),
        lutd.Pool("t", zeros, offsets=[0], weights=np.ones(count + 1)),
        lutd.Interp("t", zeros.reshape(-1, 4)),
        lutd.Interp("t", zeros.reshape(-1, 1)),
    ):
        with pytest.raises(lutd.InvalidArgumentError):
            shared.lookup([lookup])


class TestSwapsBetweenPieces:
    """Each table is 1 MiB of one repeated number, and the daemon can hold three."""

    @pytest.fixture(autouse=True)
    def _connect(self, start, monkeypatch):
        self.monkeypatch = monkeypatch
        address = start("--max-table-bytes=3584KiB").address
        with lutd.Client(address, lanes=False) as self.reader, lutd.Client(address) as self.writer:
            self.swap("t", 1)
            yield

    def swap(self, name, *numbers):
        for number in numbers:
            self.writer.put(name, np.full(MIB, number, np.uint8))

    def read(self, interfere, before_calls=(2,), **options):
        """Returns the distinct values and the generation. Call 0 is the probe."""
        encode, calls = lutd._connection.encode_request, itertools.count()

        def interfere_and_encode(request):
            if next(calls) in before_calls:
                interfere()
            return encode(request)

        self.monkeypatch.setattr(lutd._connection, "encode_request", interfere_and_encode)
        results = self.reader.lookup([lutd.Gather("t", np.arange(MIB))], **options)
        return np.unique(results.arrays[0]).tolist(), results.generation

    def test_it_stays_on_the_generation_where_it_began(self):
        assert self.read(lambda: self.swap("t", 2)) == ([1], 1)

    def test_it_starts_again_if_that_expires(self):
        assert self.read(lambda: self.swap("t", 2, 3, 4)) == ([4], 4)

    def test_it_moves_on_if_only_other_tables_changed(self):
        # Every piece finds its generation gone, so starting again would get nowhere.
        values, generation = self.read(lambda: self.swap("other", 2, 3, 4), range(1, 40, 2))
        assert values == [1]
        assert generation == self.writer.status().generation >= 7

    def test_it_gives_up_in_the_end(self):
        with pytest.raises(ConnectionError, match="swapped faster"):
            self.read(lambda: self.swap("t", 2, 3, 4), range(100))

    def test_it_never_leaves_a_generation_that_was_asked_for(self):
        with pytest.raises(lutd.FailedPreconditionError):
            self.read(lambda: self.swap("other", 2, 3, 4), at_generation=1)
