"""A lookup that was given up runs on in the daemon. Its rows must reach no later call's."""

import asyncio
import signal
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from programs import wait_until

import lutd

COUNT = 1 << 16  # Few enough to go as one request.
OLD, NEW = np.zeros(COUNT, np.int32), np.ones(COUNT, np.int32)


@pytest.fixture
def daemon(lane_daemon):
    return lane_daemon


@pytest.fixture
def elsewhere(start):
    """A client of another daemon, which answers while the first is paused."""
    with lutd.Client(start().address, lanes=False) as client:
        client.put("t", np.int32([7, 1]))
        yield client


def assert_guarded(out, elsewhere):
    with pytest.raises(lutd.DeadlineExceededError, match="may still write to `out`"):
        elsewhere.gather("t", NEW[:4], out=out[8:12], timeout=0.05)


def assert_no_late_write(out, elsewhere, daemon, lanes):
    elsewhere.gather("t", NEW, out=out)
    wait_until(lambda: daemon.metrics()['lutd_open{kind="lanes"}'] == lanes)
    assert np.array_equal(out, NEW)


def warm_buffer(client):
    """A buffer, with an idle lane that can write to it while the daemon is paused."""
    out = client.empty(COUNT, np.int32)
    client.gather("t", NEW, out=out)
    return out


def is_waiting(thread):
    """Whether it is inside the native core, having let go of the GIL."""
    frame = sys._current_frames()[thread.ident]
    return "native.look_up(" in traceback.extract_stack(frame)[-1].line


def test_after_a_timeout(client, daemon, elsewhere):
    out = warm_buffer(client)
    with daemon.paused():
        with pytest.raises(TimeoutError):
            client.gather("t", OLD[8:], out=out[8:], timeout=0.05)
        assert_guarded(out, elsewhere)
        elsewhere.gather("t", NEW[:8], out=out[:8])
    assert_no_late_write(out, elsewhere, daemon, lanes=1)


def test_the_daemon_drops_the_rest_of_a_lookup_that_timed_out(client, daemon):
    client.put("ones", np.float32([1]))
    bag, out = client.empty((1, 200_000_000), np.uint8), client.empty(1, np.float32)
    with pytest.raises(TimeoutError):
        client.pool("ones", bag, out=out, timeout=0.05)
    client.pool("ones", [[0]], out=out)  # It waits for the other.
    assert client.status().counters.lookups_per_sm < bag.size


def test_the_same_client_uses_the_buffer_again_in_place(client, daemon):
    out = warm_buffer(client)
    for _ in range(10):
        with daemon.paused(), pytest.raises(TimeoutError):
            client.gather("t", OLD, out=out, timeout=0.01)
        client.gather("t", NEW, out=out)
        wait_until(lambda: daemon.metrics()['lutd_open{kind="lanes"}'] == 2)
        assert np.array_equal(out, NEW)
    assert daemon.metrics()['lutd_requests_total{method="Lookup"}'] == 0


def test_after_ctrl_c(daemon, elsewhere):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    with lutd.Client(daemon.address) as client:
        out = warm_buffer(client)

        def interrupt():
            wait_until(lambda: is_waiting(threading.main_thread()))
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        with daemon.paused(), ThreadPoolExecutor(1) as thread:
            thread.submit(interrupt)
            with pytest.raises(KeyboardInterrupt):
                client.gather("t", OLD, out=out)
            assert_guarded(out, elsewhere)
        assert_no_late_write(out, elsewhere, daemon, lanes=1)


def test_after_the_client_is_closed(daemon, elsewhere):
    client = lutd.Client(daemon.address)
    out = warm_buffer(client)
    with daemon.paused(), ThreadPoolExecutor(1) as thread:
        caller = thread.submit(threading.current_thread).result()
        call = thread.submit(client.gather, "t", OLD, out=out)
        wait_until(lambda: is_waiting(caller))
        client.close()
        with pytest.raises(ValueError, match="closed"):
            call.result()
        assert_guarded(out, elsewhere)
    assert_no_late_write(out, elsewhere, daemon, lanes=0)


async def test_after_a_cancellation(daemon, elsewhere):
    async with lutd.AsyncClient(daemon.address) as client:
        out = await client.empty(COUNT, np.int32)
        await client.gather("t", NEW, out=out)
        with daemon.paused():
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(client.gather("t", OLD, out=out), 0.05)
            assert_guarded(out, elsewhere)
        assert_no_late_write(out, elsewhere, daemon, lanes=1)


def test_a_task_that_is_cancelled_while_its_lane_opens_sends_nothing(daemon):
    client = lutd.AsyncClient(daemon.address)
    out = asyncio.run(client.empty(COUNT, np.int32))

    async def give_up():
        with daemon.paused(), pytest.raises(TimeoutError):
            await asyncio.wait_for(client.gather("t", OLD, out=out), 0.05)

    asyncio.run(give_up())  # This waits for the thread that opens the lane.
    asyncio.run(client.close())
    wait_until(lambda: daemon.metrics()['lutd_open{kind="lanes"}'] == 0)
    assert daemon.metrics()['lutd_requests_total{method="Lane"}'] == 0
    assert not out.any()


def test_such_a_buffer_is_no_input_until_a_lookup_has_filled_it(client, daemon):
    out = warm_buffer(client)
    with daemon.paused(), pytest.raises(TimeoutError):
        client.gather("t", OLD, out=out, timeout=0.05)
    out[:] = 1
    with pytest.raises(lutd.FailedPreconditionError, match="repeat that lookup"):
        client.gather("t", out)
    assert np.array_equal(client.gather("t", client.gather("t", NEW, out=out)), NEW)
