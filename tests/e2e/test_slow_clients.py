"""Clients that stall, trickle or vanish hold nothing for ever, and do not block others."""

import itertools
import socket
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from subprocess import PIPE

import numpy as np
import pytest
from bench.processes import running
from programs import ANY_METRICS_PORT, ANY_PORT, CHANNEL_OPTIONS, wait_until
from stubs import (
    COMMIT,
    commit,
    failure,
    gather,
    lookup,
    put,
    request,
    rows_of,
    service_grpc,
    table,
)

MIB = 1 << 20
LOOKUP = "/lutd.v1.LutService/Lookup"
CALLS, STREAMS = 'lutd_open{kind="calls"}', 'lutd_open{kind="streams"}'
CONNECTIONS, REPLIES = 'lutd_open{kind="connections"}', 'lutd_inflight_bytes{direction="replies"}'
LONG_TIMEOUT, SHORT_TIMEOUT = "--client-timeout=1h", "--client-timeout=1s"


@pytest.fixture
def stalling():
    """Makes streams of requests that stop after the given ones, and never end."""
    over = threading.Event()

    def stall(*requests):
        yield from requests
        over.wait()

    yield stall
    over.set()


def wait_for(daemon, metric, value):
    wait_until(lambda: daemon.metrics()[metric] == value)


def header(name, size):
    return table.UpdateRequest(
        put_table={"name": name, "table": {"dtype": "DATA_TYPE_UINT8", "shape": [size]}}
    )


def test_a_stalled_upload_frees_its_bytes(start, stalling):
    daemon = start(SHORT_TIMEOUT, ANY_METRICS_PORT)
    code, text = failure(daemon.stub.Update, stalling(header("t", MIB)))
    assert (code, text) == ("UNAVAILABLE", "the client was too slow (--client-timeout)")
    wait_for(daemon, "lutd_table_bytes", 0)


def test_a_trickle_does_not_keep_an_upload_alive(start):
    def trickle():
        yield header("t", MIB)
        for _ in range(300):
            time.sleep(0.1)
            yield table.UpdateRequest(data=b"x")

    assert "too slow" in failure(start(SHORT_TIMEOUT).stub.Update, trickle())[1]


def test_a_steady_upload_may_take_longer_than_the_timeout(start):
    def steady():
        yield header("t", 20 * MIB)
        for _ in range(20):
            time.sleep(0.1)
            yield table.UpdateRequest(data=bytes(MIB))
        yield COMMIT

    assert start(SHORT_TIMEOUT).stub.Update(steady()).generation == 1


def test_stalled_calls_make_way_for_others(start, stalling):
    daemon = start(LONG_TIMEOUT, ANY_METRICS_PORT)
    with daemon.connect() as channel:
        update = service_grpc.LutServiceStub(channel).Update
        calls = [update.future(stalling(header(f"s{i}", 1))) for i in range(40)]
        calls += [channel.stream_unary(LOOKUP).future(stalling()) for _ in range(40)]
        wait_until(lambda: daemon.metrics()[CALLS] >= 16)
        commit(daemon.stub, put("t", [7]))
        assert rows_of(daemon.stub, "t", 0) == 7
        assert {call.code().name for call in calls if call.done()} == {"UNAVAILABLE"}
    wait_for(daemon, CALLS, 0)


def test_an_idle_stream_lasts_until_another_needs_its_place(start, stalling):
    daemon = start(SHORT_TIMEOUT, "--max-streams=2", ANY_METRICS_PORT)
    streams = []
    for _ in range(2):
        streams.append(daemon.stub.StreamLookups(stalling(lookup.StreamLookupsRequest())))
        next(streams[-1])
    time.sleep(2.5)
    assert daemon.metrics()[STREAMS] == 2
    assert next(daemon.stub.WatchTables(table.WatchTablesRequest())).generation == 0
    assert failure(next, streams[1])[0] == "UNAVAILABLE"


def test_a_deadline_ends_a_call_and_an_update_that_passes_it_is_not_committed(start, stalling):
    daemon = start(LONG_TIMEOUT, ANY_METRICS_PORT)
    steps = stalling(put("t", [1]), COMMIT)
    assert failure(daemon.stub.Update, steps, timeout=0.3)[0] == "DEADLINE_EXCEEDED"
    wait_for(daemon, CALLS, 0)
    assert daemon.metrics()["lutd_generation"] == 0


FREEZING_CLIENT = f"""
import grpc, os, signal, sys
options = [*{CHANNEL_OPTIONS!r}, ("grpc.http2.lookahead_bytes", 1 << 26)]
channel = grpc.insecure_channel(sys.argv[1], options)
call, message = channel.unary_unary({LOOKUP!r}), sys.stdin.buffer.read()
call(message)
calls = [call.future(message) for _ in range(8)]
channel.unary_unary("/lutd.v1.LutService/GetStatus")(b"")
os.kill(os.getpid(), signal.SIGSTOP)
"""


@contextmanager
def frozen_client(daemon):
    """It asks for large replies, with windows wider than its socket's buffers, and stops."""
    commit(daemon.stub, put("wide", np.ones((1, MIB), np.uint8)))
    with running(sys.executable, "-c", FREEZING_CLIENT, daemon.address, stdin=PIPE) as client:
        client.stdin.buffer.write(request(gather("wide", [0] * 30)).SerializeToString())
        client.stdin.close()
        wait_until(lambda: daemon.metrics()[CALLS] > 1 and daemon.metrics()[REPLIES] > 60 * MIB)
        yield


both_sockets = pytest.mark.parametrize("address", [ANY_PORT, "unix:lutd.sock"])


@both_sockets
def test_a_frozen_client_is_cut_off(start, address):
    daemon = start(SHORT_TIMEOUT, ANY_METRICS_PORT, listen=[address])
    with frozen_client(daemon):
        wait_for(daemon, CALLS, 0)
        wait_for(daemon, REPLIES, 0)
        wait_for(daemon, CONNECTIONS, 1)


@both_sockets
def test_a_frozen_client_makes_way_for_large_replies(start, address):
    daemon = start(LONG_TIMEOUT, "--max-inflight-bytes=128MiB", ANY_METRICS_PORT, listen=[address])
    with frozen_client(daemon):
        assert rows_of(daemon.stub, "wide", [0] * 60).all()


@both_sockets
def test_a_frozen_client_does_not_hold_up_a_stop(start, address):
    daemon = start(LONG_TIMEOUT, "--drain-timeout=200ms", ANY_METRICS_PORT, listen=[address])
    with frozen_client(daemon):
        assert daemon.stop() == 0


def test_a_watcher_that_does_not_read_costs_no_queue_and_catches_up(start):
    daemon = start()
    watch = daemon.stub.WatchTables(table.WatchTablesRequest())
    for value in range(300):
        commit(daemon.stub, put("a", [value]), put("b", [value]))
    for event in itertools.takewhile(lambda event: event.generation < 300, watch):
        assert len({each.generation for each in event.changed}) <= 1
        assert len(event.changed) in (0, 2)


def open_socket(daemon, source="127.0.0.1"):
    host, port = daemon.address.split(":")
    return socket.create_connection((host, int(port)), timeout=30, source_address=(source, 0))


def test_a_connection_that_says_nothing_is_closed(start):
    daemon = start(SHORT_TIMEOUT, ANY_METRICS_PORT)
    with open_socket(daemon):
        wait_for(daemon, CONNECTIONS, 1)
        wait_for(daemon, CONNECTIONS, 0)


def test_connections_are_bounded_and_one_host_cannot_take_them_all(start):
    daemon = start(LONG_TIMEOUT, "--max-connections=4", ANY_METRICS_PORT)
    with ExitStack() as stack:
        for _ in range(10):
            stack.enter_context(open_socket(daemon, source="127.0.0.2"))
        wait_for(daemon, "lutd_connections_refused_total", 6)
        assert commit(daemon.stub, put("t", [1])) == 1
        assert daemon.metrics()[CONNECTIONS] == 4
