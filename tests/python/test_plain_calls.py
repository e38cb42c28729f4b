"""The native core makes a whole call by itself if it can, and gives what gRPC does."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from programs import ANY_METRICS_PORT, ANY_PORT, wait_until

import lutd

TABLE = np.arange(3000, dtype=np.float32).reshape(1000, 3)
BAGS = np.array([[1, 2], [3, -1]])
RECORDS = np.array([(1, b"ab"), (2, b"cde")], [("n", "<u2"), ("s", "S3")])


@pytest.fixture(scope="module")
def remote(module_daemon):
    with lutd.Client(module_daemon.address, lanes=False) as client:
        client.put("t", TABLE)
        client.put("narrow", TABLE.astype(ml_dtypes.bfloat16))
        client.put("records", RECORDS)
        client.put("flags", [False, True])
        yield client


@pytest.fixture
def local(module_daemon, remote):
    with lutd.Client(module_daemon.address) as client:
        client.gather("t", 0)  # The first call opens the session.
        yield client


@pytest.fixture
def plain(local, monkeypatch):
    """A client that has no steps to fall back on."""
    monkeypatch.setattr(local._connection, "run_until", None)
    return local


PLAIN = {
    **{
        f"{np.dtype(code)} {code}": lambda c, code=code: c.gather("t", np.array([5, 127], code))
        for code in "bhilqBHILQ"
    },
    "no axes": lambda c: c.gather("t", np.array(-1)),
    "no indices": lambda c: c.gather("t", np.zeros((2, 0), int)),
    "wrap": lambda c: c.gather("t", BAGS * 999, mode="wrap"),
    "subscript": lambda c: c["t"][BAGS],
    "bfloat16": lambda c: c.gather("narrow", BAGS),
    "bfloat16 out": lambda c: c.gather("narrow", BAGS, out=np.empty((2, 2, 3), "f4")),
    "records": lambda c: c.gather("records", np.array([1, 0])),
    "booleans": lambda c: c.gather("flags", np.array([1, 0])),
    "out": lambda c: c.gather("t", BAGS, out=np.empty((2, 2, 3), "f4")),
    "a result as out": lambda c: c.gather("t", BAGS, out=c.gather("t", BAGS * 2)),
    "large result": lambda c: c.gather("t", np.arange(60_000, dtype="u2") % 1000),
    "huge result": lambda c: c.gather("t", np.ones(1_000_000, "u1")),
    "mean": lambda c: c.pool("t", BAGS, reduce="mean", skip_negative=True),
    "ragged": lambda c: c.pool(
        "t", np.arange(4), offsets=np.array([0, 1]), weights=np.float16([1, 2, 3, 4])
    ),
    "interp": lambda c: c.interp("t", np.float32([0.5, 1e4]), outside="nan", dtype="float64"),
    "nearest": lambda c: c.interp("t", np.array([0.75]), method="nearest"),
    "scaled": lambda c: c.interp("t", np.uint8([51]), scale_points=True, scale_result=False),
}

IN_STEPS = {
    "big-endian": lambda c: c.gather("t", BAGS.astype(">i4")),
    "transposed": lambda c: c.gather("t", BAGS.T),
    "masked": lambda c: c.pool("t", np.ma.masked_equal(abs(BAGS), 2)),
    "padding": lambda c: c.pool("t", abs(BAGS), padding_idx=2),
    "integer weights": lambda c: c.pool("t", abs(BAGS), weights=BAGS),
    "weighted mean": lambda c: c.pool("t", abs(BAGS), weights=BAGS * 0.5, reduce="mean"),
    "no bags": lambda c: c.pool("t", np.zeros(0, int)),
}

REFUSED = {
    "index": lambda c: c.gather("t", BAGS * 999),
    "table": lambda c: c.gather("absent", BAGS),
    "floats": lambda c: c.gather("t", BAGS * 0.5),
    "mode": lambda c: c.gather("t", BAGS, mode=["wrap"]),
    "name": lambda c: c.gather(b"t", BAGS),
    "bags": lambda c: c.pool("t", np.arange(3)),
    "out": lambda c: c.gather("t", BAGS, out=np.empty((2, 2, 3), "i4")),
    "small out": lambda c: c.gather("t", BAGS, out=c.empty(1, "f4")),
    "catalog": lambda c: c.lookup(
        [lutd.Gather("t", BAGS)], at_generation=lutd.Generation(c.status().generation, "other")
    ),
}


@pytest.mark.parametrize("call", PLAIN.values(), ids=PLAIN)
def test_it_takes_arrays_as_they_are(plain, remote, call):
    result = call(plain)
    np.testing.assert_array_equal(result, call(remote), strict=True)
    assert result.flags.writeable


@pytest.mark.parametrize("call", IN_STEPS.values(), ids=IN_STEPS)
def test_it_leaves_alone_what_needs_converting(local, remote, call):
    np.testing.assert_array_equal(call(local), call(remote), strict=True)


@pytest.mark.parametrize("call", REFUSED.values(), ids=REFUSED)
def test_its_errors_are_those_of_grpc(local, remote, call):
    with pytest.raises((lutd.Error, TypeError)) as expected:
        call(remote)
    with pytest.raises(expected.type) as raised:
        call(local)
    assert str(raised.value) == str(expected.value)


def test_it_takes_tensors(plain, torch):
    out = torch.empty(2, 2, 3)
    assert plain.gather("t", torch.from_numpy(BAGS), out=out) is out
    assert np.array_equal(out, TABLE[BAGS])


def test_many_lookups_read_one_generation_and_see_the_next(plain, remote):
    lookups = [lutd.Gather("own", BAGS), lutd.Pool("t", abs(BAGS)), lutd.Interp("t", BAGS + 1.5)]
    for offset in (0, 1):
        generation = remote.put("own", TABLE + offset)
        ours, theirs = plain.lookup(iter(lookups)), remote.lookup(lookups)
        assert (ours.generation, ours.generation.catalog_id) == (generation, theirs.catalog_id)
        for our, their in zip(ours.arrays, theirs.arrays, strict=True):
            np.testing.assert_array_equal(our, their, strict=True)


def test_it_keeps_no_reference(plain):
    indices, out = BAGS.copy(), np.empty((2, 2, 3), np.float32)
    before = sys.getrefcount(indices), sys.getrefcount(out)
    plain.gather("t", indices, out=out)
    with pytest.raises(KeyError):
        plain.gather("absent", indices, out=out)
    assert (sys.getrefcount(indices), sys.getrefcount(out)) == before


def test_a_large_result_takes_a_second_try_only_once(start):
    daemon = start(ANY_METRICS_PORT, listen=["unix:lutd.sock", ANY_PORT])
    with lutd.Client(daemon.address) as client:
        client.put("wide", np.ones((2, 100_000), np.float32))
        client.empty(1)
        for _ in range(5):
            assert client.gather("wide", np.array([1])).all()
    wait_until(lambda: daemon.metrics()['lutd_open{kind="lanes"}'] == 0)
    assert daemon.metrics()['lutd_requests_total{method="Lane"}'] == 7  # With one probe.


def test_a_program_may_end_while_its_daemon_threads_call(module_daemon, remote):
    program = (
        "import sys, threading, numpy, lutd\n"
        "client, started = lutd.Client(sys.argv[1]), threading.Semaphore(0)\n"
        "client.empty(1)\n"
        "def call():\n"
        "    while True:\n"
        "        client.gather('t', numpy.arange(9))\n"
        "        started.release()\n"
        "for _ in range(4):\n"
        "    threading.Thread(target=call, daemon=True).start()\n"
        "for _ in range(100):\n"
        "    started.acquire()"
    )
    subprocess.run([sys.executable, "-c", program, module_daemon.address], check=True)
