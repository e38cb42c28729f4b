"""Well-behaved clients on slow links, simulated by a relay that limits each connection's rate."""

import contextlib
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from programs import ANY_METRICS_PORT, CHANNEL_OPTIONS, wait_until
from stubs import commit, gather, lookup, put, request, rows_of, service_grpc

MIB = 1 << 20
PIECE = 1 << 16


def pump(source, sink, rate, limit):
    with contextlib.suppress(OSError):
        while limit > 0 and (data := source.recv(PIECE)):
            sink.sendall(data)
            limit -= len(data)
            time.sleep(len(data) / rate)


@pytest.fixture
def link():
    """Gives a stub whose connection moves `rate` bytes a second, and sends `limit` in all."""
    with contextlib.ExitStack() as stack:

        def connect(daemon, rate, limit=1 << 40):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            address = f"127.0.0.1:{listener.getsockname()[1]}"
            channel = grpc.insecure_channel(address, CHANNEL_OPTIONS)
            ready = grpc.channel_ready_future(stack.enter_context(channel))
            near = stack.enter_context(listener.accept()[0])
            far = stack.enter_context(socket.socket())
            far.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, PIECE)
            far.connect(("127.0.0.1", int(daemon.address.split(":")[1])))
            for direction in ((near, far, rate, limit), (far, near, rate, 1 << 40)):
                stack.callback(direction[0].shutdown, socket.SHUT_RD)
                threading.Thread(target=pump, args=direction, daemon=True).start()
            ready.result()
            return service_grpc.LutServiceStub(channel)

        yield connect


def test_one_message_may_take_longer_than_the_timeout(start, link):
    daemon = start("--client-timeout=2s")
    commit(daemon.stub, put("t", np.ones((1, 8), np.uint8)))
    assert rows_of(link(daemon, 4 * MIB), "t", np.zeros(3 * MIB // 2, np.int64)).all()


def test_many_slow_requests_all_succeed_and_hold_up_no_small_one(start, link):
    daemon = start(ANY_METRICS_PORT)
    commit(daemon.stub, put("t", np.ones(1, np.uint8)))
    stubs = [link(daemon, 2 * MIB) for _ in range(20)]
    with ThreadPoolExecutor(len(stubs)) as pool:
        slow = [pool.submit(rows_of, stub, "t", np.zeros(MIB, np.int64)) for stub in stubs]
        wait_until(lambda: daemon.metrics()['lutd_open{kind="calls"}'] == len(stubs))
        assert rows_of(daemon.stub, "t", 0) == 1
        assert not any(each.done() for each in slow)
        assert all(each.result().all() for each in slow)


def test_slow_uploads_take_turns(start, link):
    daemon = start("--max-uploads=2")
    stubs = [link(daemon, MIB) for _ in range(3)]
    with ThreadPoolExecutor(len(stubs)) as pool:
        done = pool.map(lambda stub: commit(stub, put("t", np.ones(2 * MIB, np.uint8))), stubs)
        assert sorted(done) == [1, 2, 3]


def test_requests_that_stop_halfway_are_shed_before_grpcs_quota_strikes(start, link):
    daemon = start("--client-timeout=1h", ANY_METRICS_PORT)
    commit(daemon.stub, put("t", np.ones(1, np.uint8)))
    indices = np.zeros(7 * MIB, np.int64)
    message = lookup.StreamLookupsRequest(request=request(gather("t", indices)))
    calls = [
        link(daemon, 256 * MIB, limit=50 * MIB).StreamLookups(iter([message])) for _ in range(16)
    ]
    wait_until(lambda: sum(call.done() for call in calls) >= 6)
    assert {call.code().name for call in calls if call.done()} == {"UNAVAILABLE"}
    assert rows_of(daemon.stub, "t", indices).all()
