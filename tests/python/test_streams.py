import asyncio

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lutd

TABLE = np.arange(100) * 3


@pytest.fixture
def stream(client):
    client.put("t", TABLE)
    with client.stream() as stream:
        yield stream


def test_replies_come_in_the_order_of_their_requests(stream):
    # Large and small by turns, and more in all than flow control lets through unread.
    batches = [np.full(200_000 if i % 2 else 1, i) for i in range(40)]
    for indices in batches:
        stream.send([lutd.Gather("t", indices)])
    for indices in batches:
        assert_array_equal(stream.receive().arrays[0], TABLE[indices])
    with pytest.raises(RuntimeError, match="no request"):
        stream.receive()


def test_an_error_fails_only_its_own_request(stream):
    stream.send([lutd.Gather("t", 100)])
    stream.send([lutd.Gather("t", 0)], min_generation=2)
    with pytest.raises(lutd.ResourceExhaustedError):
        stream.send([lutd.Gather("t", np.zeros(64 << 20, np.uint8))])
    stream.send([lutd.Gather("t", 2)])

    with pytest.raises(IndexError):
        stream.receive()
    with pytest.raises(ConnectionError):
        stream.receive()
    assert stream.receive().arrays == (6,)


def test_a_reply_outlasts_a_timeout(stream, daemon):
    with daemon.paused():
        stream.send([lutd.Gather("t", 2)])
        with pytest.raises(TimeoutError):
            stream.receive(timeout=0.05)
    assert stream.receive().arrays == (6,)


@pytest.mark.parametrize("retry_for", [0, 0.1])
def test_a_daemon_that_stays_away_ends_the_stream(connect, daemon, retry_for):
    with connect(daemon.address, retry_for=retry_for) as client, client.stream() as stream:
        client.put("t", TABLE)
        with daemon.paused():
            stream.send([lutd.Gather("t", 2)])
            daemon.process.kill()
        daemon.stop()

        with pytest.raises(ConnectionError):
            stream.receive()
        with pytest.raises(ConnectionError):
            stream.send([lutd.Gather("t", 2)])


def test_a_closed_stream_takes_no_request(stream):
    stream.close()
    with pytest.raises(lutd.Error, match="closed"):
        stream.send([lutd.Gather("t", 2)])


async def test_a_reply_outlasts_a_cancelled_task(daemon):
    async with lutd.AsyncClient(daemon.address) as client, client.stream() as stream:
        await client.put("t", TABLE)
        with daemon.paused():
            stream.send([lutd.Gather("t", 2)])
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(stream.receive(), 0.05)
        assert (await stream.receive()).arrays == (6,)
