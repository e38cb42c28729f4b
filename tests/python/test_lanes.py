"""Lookups and buffers on lanes."""

import gc
import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from programs import ANY_METRICS_PORT, Daemon, cpu_ticks, wait_until

import lutd

TABLE = np.arange(3000, dtype=np.float32).reshape(1000, 3)
TOKEN = "reader-0123456789abcdef"
SHARED_BYTES = 'lutd_shared_bytes{memory="host"}'


@pytest.fixture
def start_local(start):
    return partial(start, ANY_METRICS_PORT, listen=["unix:lutd.sock"])


@pytest.fixture
def daemon(start_local):
    daemon = start_local()
    with lutd.Client(daemon.address) as remote:
        remote.put("t", TABLE)
    return daemon


def requests(daemon, method):
    return daemon.metrics()[f'lutd_requests_total{{method="{method}"}}']


def test_every_kind_of_lookup_takes_a_lane_and_gives_what_grpc_does(client, daemon):
    records = np.array([(1, b"ab"), (2, b"cde")], [("n", "<u2"), ("s", "S3")])
    client.put("records", records)
    lookups = [
        lutd.Gather("t", [[5, -1], [0, 7]]),
        lutd.Gather("t", np.array([], np.uint8)),
        lutd.Gather("t", np.arange(2000, dtype=">i2")[::-3], mode="wrap"),
        lutd.Gather("records", 1),
        lutd.Pool("t", [1, 2, -1, 3], offsets=[0, 1], weights=[1, 0.5, 9, 2], skip_negative=True),
        lutd.Pool("t", [[1, 2], [3, 4]], reduce="max"),
        lutd.Interp("t", [0.5, 998.25], dtype=np.float64),
        lutd.Interp("t", [-1, 1000], outside="nan"),
        lutd.Interp("t", np.uint8([51]), scale_points=True, scale_result=False, dtype=np.uint8),
        lutd.Interp("t", np.uint8([0]), scale_points=False, scale_result=True, dtype=np.uint8),
    ]
    local = client.lookup(lookups)
    wait_until(lambda: requests(daemon, "Lane") == 1)
    assert requests(daemon, "Lookup") == 0

    with lutd.Client(daemon.address, lanes=False) as other:
        remote = other.lookup(lookups)
    assert (local.generation, local.catalog_id) == (remote.generation, remote.catalog_id)
    for ours, theirs in zip(local.arrays, remote.arrays, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_results_own_their_memory(connect, daemon):
    with connect(daemon.address) as client:
        results = [client.gather("t", [index]) for index in range(3)]
    daemon.kill()
    results[0][:] = -1
    assert np.array_equal(np.concatenate(results[1:]), TABLE[1:3])


def test_a_large_batch_goes_in_pieces_and_names_a_bad_index(client, daemon):
    indices = np.random.default_rng(0).integers(1000, size=2_000_000)
    assert np.array_equal(client.gather("t", indices), TABLE[indices])
    indices[1_900_001] = 1000
    with pytest.raises(IndexError, match="index 1000 at position 1900001 "):
        client.gather("t", indices)
    assert requests(daemon, "Lookup") == 0


@pytest.mark.parametrize("transport", ["lane", "grpc"])
def test_out_takes_the_result_and_nothing_else(connect, daemon, transport):
    with connect(daemon.address, lanes=transport == "lane") as client:
        indices, whole = client.empty(100, np.int16), client.empty((100, 3), np.float32)
        assert not indices.any()
        indices[:] = np.arange(100) * 7
        for part in np.s_[:, 8:16, 8:13, 1:, 0:0]:
            whole[:] = 0
            out = whole[part]
            assert client.gather("t", indices[part], out=out) is out
            right = np.zeros_like(whole)
            right[part] = TABLE[indices[part]]
            assert np.array_equal(whole, right)

        plain = np.empty((1, 3), np.float32)
        assert np.array_equal(client.pool("t", [[1, 2]], out=plain), [TABLE[1] + TABLE[2]])
        assert np.array_equal(client.interp("t", [0.5], out=plain), [[1.5, 2.5, 3.5]])


def test_buffers_are_not_copied(client, daemon):
    indices, out = client.empty(3_000_000, np.int32), client.empty((3_000_000, 3), np.float32)
    indices[:] = np.arange(len(indices)) % 1000
    before = daemon.metrics()[SHARED_BYTES]
    client.gather("t", indices, out=out)
    assert np.array_equal(out, TABLE[indices])
    wait_until(lambda: requests(daemon, "Lane") == 1)
    assert daemon.metrics()[SHARED_BYTES] <= before + (1 << 20)


def test_an_out_that_does_not_fit_is_refused(client):
    read_only = np.zeros((2, 3), np.float32)
    read_only.flags.writeable = False
    both = client.empty((2, 3), np.float32)
    for indices, out in (
        ([1, 2], client.empty((3, 3), np.float32)),
        ([1, 2], client.empty((2, 3), np.int32)),
        ([1, 2], client.empty((2, 6), np.float32)[:, ::2]),
        ([1, 2], read_only),
        ([1, 2], [[0.0] * 3] * 2),
        (both.view(np.int32)[0, :2], both),
    ):
        with pytest.raises(lutd.InvalidArgumentError, match="`out`"):
            client.gather("t", indices, out=out)
    assert not both.any()


def test_empty_refuses_what_it_cannot_make(client):
    for arguments, message in (
        ((-1,), "shape"),
        ((1, "bfloat17"), "dtype"),
        ((1, object), "bject"),
    ):
        with pytest.raises(lutd.InvalidArgumentError, match=message):
            client.empty(*arguments)
    with pytest.raises(lutd.InvalidArgumentError, match="ask for integers"):
        client.empty(1, "bfloat16", device="cuda")
    with pytest.raises(lutd.InvalidArgumentError, match="little-endian"):
        client.empty(1, ">i4", device="cuda")
    with pytest.raises(lutd.InvalidArgumentError, match="'cpu' or 'cuda'"):
        client.empty(1, device="tpu")
    with pytest.raises(lutd.ResourceExhaustedError, match="--max-shared-bytes"):
        client.empty(1 << 40, np.uint8)
    assert client.empty((0, 5)).shape == (0, 5)


def test_a_buffer_lasts_as_long_as_any_view_of_it(client, daemon):
    view = client.empty(1 << 20, np.int32)[8:12]
    gc.collect()
    view[:] = 3
    assert np.array_equal(client.gather("t", view), TABLE[[3] * 4])
    before = daemon.metrics()[SHARED_BYTES]
    del view
    gc.collect()
    wait_until(lambda: daemon.metrics()[SHARED_BYTES] == before - (4 << 20))


def test_threads_share_a_client_and_grpc_takes_what_has_no_lane(start_local):
    daemon = start_local("--max-lanes=3")
    with lutd.Client(daemon.address) as client, ThreadPoolExecutor(8) as threads:
        client.put("t", TABLE)
        batches = np.random.default_rng(0).integers(1000, size=(400, 2000))
        assert np.array_equal(list(threads.map(client["t"].__getitem__, batches)), TABLE[batches])
        assert daemon.metrics()['lutd_open{kind="lanes"}'] <= 3
    assert requests(daemon, "Lane") > 0
    assert requests(daemon, "Lookup") > 0


def test_a_daemon_without_lanes_serves_by_grpc(connect, start_local):
    daemon = start_local("--max-lanes=0")
    with connect(daemon.address) as client:
        client.put("t", TABLE)
        out = client.empty((1, 3), np.float32)
        assert np.array_equal(client.gather("t", [4], out=out), TABLE[[4]])
        with pytest.raises(lutd.FailedPreconditionError, match="a daemon with lanes"):
            client.empty(1, device="cuda")
    assert requests(daemon, "Lookup") == 1


@pytest.mark.parametrize("listen", ["unix:lutd.sock", "127.0.0.1:0"])
def test_a_lane_needs_the_token_that_grpc_does(connect, start_local, listen):
    Path("tokens").write_text(f"update {TOKEN}x\nlookup {TOKEN}\n")
    Path("tokens").chmod(0o600)
    daemon = start_local("--tokens=tokens", listen=[listen])
    with connect(daemon.address, token=f"{TOKEN}x") as client:
        client.put("t", TABLE)
    for token in (None, TOKEN[:-1]):
        with connect(daemon.address, token=token) as client:
            for call in (lambda: client.gather("t", [0]), lambda: client.empty(1)):
                with pytest.raises(lutd.UnauthenticatedError):
                    call()
    assert daemon.metrics()[SHARED_BYTES] == 0
    with connect(daemon.address, token=TOKEN) as client:
        assert np.array_equal(client.gather("t", [1]), TABLE[[1]])
    wait_until(lambda: requests(daemon, "Lane") == 1)


def test_a_late_reply_is_not_taken_for_the_next(client, daemon):
    client.gather("t", [0])
    with daemon.paused():
        with pytest.raises(lutd.DeadlineExceededError):
            client.gather("t", [1], timeout=0.1)
        with pytest.raises(lutd.DeadlineExceededError):
            client.empty(1, timeout=0.1)
    assert np.array_equal(client.gather("t", [2]), TABLE[[2]])
    out = client.empty((100_000, 3), np.float32)
    assert np.array_equal(client.gather("t", [3] * 100_000, out=out), TABLE[[3] * 100_000])


def test_a_client_and_its_buffers_outlast_a_restart(connect, start_local):
    daemon = start_local("--data-dir=tables")
    with connect(daemon.address) as client:
        client.put("t", TABLE)
        indices, out = client.empty(4, np.int64), client.empty((4, 3), np.float32)
        for index, end in enumerate((Daemon.kill, Daemon.stop)):
            indices[:] = index + 1
            client.gather("t", [0])
            end(daemon)
            daemon = start_local("--data-dir=tables")
            assert np.array_equal(client.gather("t", indices, out=out), TABLE[indices])
        wait_until(lambda: client.gather("t", [0]).any() and requests(daemon, "Lane") > 0)


def test_a_closed_client_opens_no_lane(connect, daemon):
    with connect(daemon.address) as client:
        client.gather("t", [0])
    for call in (lambda: client.gather("t", [0]), lambda: client.empty(1)):
        with pytest.raises(ValueError, match="the client is closed") as raised:
            call()
        assert isinstance(raised.value, lutd.Error)
    wait_until(lambda: daemon.metrics()[SHARED_BYTES] == 0)


def test_neither_end_spins_while_idle(start_local):
    daemon = start_local("--backend=host")
    with lutd.Client(daemon.address) as client:
        client.put("t", TABLE)
        client.gather("t", [0])
        time.sleep(0.2)
        pids = (daemon.process.pid, os.getpid())
        before = sum(map(cpu_ticks, pids))
        time.sleep(2)
        assert sum(map(cpu_ticks, pids)) - before < 0.3 * os.sysconf("SC_CLK_TCK")
