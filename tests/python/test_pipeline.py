"""Large batches go through lanes in pieces, on several threads, and give what gRPC does."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from programs import ANY_METRICS_PORT, wait_until

import lutd

RNG = np.random.default_rng(0)
TABLE = np.arange(3000, dtype=np.float32).reshape(1000, 3)
INDICES = RNG.integers(1000, size=6000)
OFFSETS = np.sort(np.append(RNG.integers(len(INDICES), size=400), 0)).astype(np.int16)
POINTS = RNG.random((50, 40, 2), np.float32)


@pytest.fixture(autouse=True)
def _small_pieces(cut_pieces):
    cut_pieces(2000)


@pytest.fixture(scope="module")
def remote(module_daemon):
    with lutd.Client(module_daemon.address, lanes=False) as client:
        client.put("t", TABLE)
        client.put("narrow", TABLE.astype(ml_dtypes.bfloat16))
        client.put("records", np.array([(1, b"ab"), (2, b"cde")], [("n", "<u2"), ("s", "S3")]))
        client.put("plane", TABLE.reshape(20, 50, 3), grid=[lutd.Range(0, 1)] * 2)
        yield client


BATCHES = {
    "gather": [lutd.Gather("t", INDICES.reshape(3, -1, 5))],
    "strided": [lutd.Gather("t", INDICES[::-3])],
    "wide in one piece": [lutd.Gather("t", np.insert(INDICES, 4000, 2**32 + 1), mode="wrap")],
    "bfloat16": [lutd.Gather("narrow", INDICES)],
    "records": [lutd.Gather("records", INDICES % 2)],
    "ragged": [lutd.Pool("t", INDICES, offsets=OFFSETS, weights=INDICES % 3 * 0.5)],
    "one long bag": [lutd.Pool("t", INDICES.reshape(1, -1), reduce="max")],
    "padding": [lutd.Pool("t", INDICES.reshape(-1, 8) % 9, padding_idx=3)],
    "plane": [lutd.Interp("plane", POINTS)],
    "line": [lutd.Interp("t", POINTS), lutd.Interp("t", INDICES)],
    "many": [lutd.Pool("t", INDICES[: 3 * n * n].reshape(-1, 3)) for n in range(26)],
    "mixed": [
        lutd.Gather("t", np.array(7)),
        lutd.Gather("t", INDICES),
        lutd.Gather("t", INDICES[:0]),
        lutd.Interp("plane", POINTS[0, 0]),
    ],
}


@pytest.mark.parametrize("lookups", BATCHES.values(), ids=BATCHES)
def test_it_gives_what_grpc_does(connect, module_daemon, remote, monkeypatch, lookups):
    theirs = remote.lookup(lookups)
    monkeypatch.setattr(lutd._requests, "_SplitRequest", None)  # So nothing else can cut it.
    with connect(module_daemon.address) as client:
        client.gather("t", 0)
        ours = client.lookup(lookups)
    assert (ours.generation, ours.catalog_id) == (theirs.generation, theirs.catalog_id)
    for our, their in zip(ours.arrays, theirs.arrays, strict=True):
        np.testing.assert_array_equal(our, their, strict=True)
        assert our.flags.owndata


def test_it_fills_out_and_nothing_around_it(shared, remote, monkeypatch):
    in_buffer = shared.empty(len(INDICES), np.int64)
    in_buffer[:] = INDICES
    wholes = np.empty((6008, 3), "f4"), shared.empty((6008, 3), "f4")
    monkeypatch.setattr(shared._connection, "run_until", None)
    for whole in wholes:
        for indices, first in ((INDICES, 4), (INDICES[1:], 1), (in_buffer[1:], 4)):
            whole[:] = right = np.full_like(whole, -1)
            out = whole[first : first + len(indices)]
            right[first : first + len(indices)] = TABLE[indices]
            assert shared.gather("t", indices, out=out) is out
            assert np.array_equal(whole, right)
    with pytest.raises(lutd.InvalidArgumentError, match=r"float32\[6000, 3\], but `out` is"):
        shared.gather("t", INDICES, out=wholes[0])


@pytest.mark.parametrize("count", [7, len(INDICES)], ids=["whole", "in pieces"])
@pytest.mark.parametrize(
    "bad", [np.int64(2**31), np.int64(-(2**31)), np.int64(2**32 + 1), np.uint64(2**64 - 1)], ids=str
)
def test_the_first_bad_index_is_named_as_it_was_given(shared, remote, count, bad):
    indices = INDICES[:count].astype(bad.dtype)
    indices[count // 2], indices[-1] = bad, 1000
    with pytest.raises(IndexError, match=f"index {bad} at position {count // 2} "):
        shared.gather("t", indices)


def test_it_makes_do_with_the_lanes_that_it_gets(start):
    daemon = start(ANY_METRICS_PORT, "--max-lanes=2")
    with lutd.Client(daemon.address) as client:
        client.put("t", TABLE)
        client.empty(1)
        for _ in range(2):
            assert np.array_equal(client.gather("t", INDICES), TABLE[INDICES])
    assert daemon.metrics()['lutd_requests_total{method="Lookup"}'] == 0
    daemon.kill()


@pytest.mark.parametrize("ending", ["timeout", "ctrl-c", "close"])
def test_threads_that_wait_for_a_frozen_daemon_end_with_the_call(lane_daemon, ending):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    zeros = np.zeros(200_000, np.uint8)
    with lutd.Client(lane_daemon.address) as client, ThreadPoolExecutor(1) as other:
        lanes = 'lutd_open{kind="lanes"}'  # One is the client's, and three are the threads'.
        wait_until(lambda: client.gather("t", zeros).all() and lane_daemon.metrics()[lanes] == 4)
        is_calling, has_ended = threading.Event(), threading.Event()

        def freeze_and_end():
            assert is_calling.wait(60)
            with lane_daemon.paused():
                if ending == "ctrl-c":
                    os.kill(os.getpid(), signal.SIGINT)
                elif ending == "close":
                    client.close()
                assert has_ended.wait(60)

        def call_for_ever():
            while True:
                is_calling.set()
                client.gather("t", zeros, timeout=0.5 if ending == "timeout" else None)

        freezing = other.submit(freeze_and_end)
        error = {"timeout": TimeoutError, "ctrl-c": KeyboardInterrupt, "close": ValueError}[ending]
        with pytest.raises(error):
            call_for_ever()
        has_ended.set()
        freezing.result()
        if ending != "close":
            assert (client.gather("t", zeros) == 7).all()
    lane_daemon.kill()
