"""What is tried again and how often, counted by a mock."""

import itertools
import math
import random
import threading
import time
import zlib

import grpc
import numpy as np
import pytest
from mock_daemon import AWAY, BUSY, FLOATS

import lutd
from lutd import _retries

ROW = [lutd.Gather("t", [0])]
RESULTS = {"results": [FLOATS], "generation": 5, "catalog_id": "c"}
INFO = {"name": "t", "table": FLOATS, "crc32": zlib.crc32(FLOATS["data"])}


@pytest.fixture
def answered(connect, mock):
    """Makes clients that have had an answer."""

    def make(**options):
        client = connect(mock.address, **options)
        client.status()
        mock.requests.clear()
        return client

    return make


def test_pauses_double_up_to_a_limit(monkeypatch):
    assert len({next(_retries.pauses()) for _ in range(10)}) > 1
    monkeypatch.setattr(random, "uniform", max)
    assert list(itertools.islice(_retries.pauses(), 7)) == [0.025, 0.05, 0.1, 0.2, 0.4, 0.5, 0.5]


@pytest.mark.parametrize(
    ("method", "reply", "read"),
    [
        ("Lookup", RESULTS, lambda client: client.gather("t", [0])[0]),
        ("ReadTable", {"info": INFO, "data": FLOATS["data"]}, lambda c: c.get("t").array[0]),
        ("ListTables", {"generation": 7}, lambda client: client.list().generation),
        ("GetStatus", {"generation": 7}, lambda client: client.status().generation),
        ("GetHistory", {"versions": [{"crc32": 7}]}, lambda client: client.history("t")[0].crc32),
    ],
)
def test_a_read_is_tried_again(answered, mock, method, reply, read):
    with answered() as client:
        mock.script[method] = [AWAY, BUSY, reply]
        assert read(client) == 7
    assert mock.calls(method) == 3


def test_a_table_that_breaks_off_is_read_again_from_its_start(connect, mock):
    first, rest = {"info": INFO, "data": FLOATS["data"][:2]}, {"data": FLOATS["data"][2:]}
    mock.script["ReadTable"] = [[first, AWAY], [first, rest]]
    with connect(mock.address) as client:
        assert client.get("t").array.tolist() == [7]


def test_only_the_piece_that_failed_is_sent_again(answered, mock):
    def echo(request):
        yield {**RESULTS, "results": [request.lookups[0].gather.indices]}

    mock.script["Lookup"] = [echo, echo, AWAY, echo]
    indices = np.arange(1 << 20) << 32  # Smaller ones would be narrowed, and echoed so.
    with answered() as client:
        assert np.array_equal(client.gather("t", indices), indices)
    positions = [request.lookups[0].gather.first_position for request in mock.requests["Lookup"]]
    assert positions == [0, 0, 1 << 19, 1 << 19]


@pytest.mark.parametrize("refusal", [AWAY, BUSY])
def test_an_update_is_sent_once(answered, mock, refusal):
    mock.script |= {"Update": [refusal], "GetHistory": [{"versions": [{"table": FLOATS}]}]}
    changes = [
        change
        for condition in ({}, {"if_generation": 1})
        for change in (
            lutd.Put("t", [1], **condition),
            lutd.Patch("t", 0, 1, **condition),
            lutd.Rollback("t", **condition),
            lutd.Delete("t", **condition),
        )
    ]
    with answered() as client:
        for count, change in enumerate(changes, 1):
            with pytest.raises(lutd.UnavailableError):
                client.update([change])
            assert mock.calls("Update") == count


def test_a_daemon_that_serves_is_asked_three_times_more(connect, mock):
    mock.script["Lookup"] = [BUSY]
    with connect(mock.address) as client, pytest.raises(lutd.UnavailableError, match="call 4"):
        client.lookup(ROW)
    assert mock.calls("Lookup") == 4


def test_a_client_retries_only_once_it_has_had_an_answer(connect, mock):
    mock.script["Lookup"] = [AWAY, grpc.StatusCode.NOT_FOUND, AWAY, RESULTS]
    with connect(mock.address) as client:
        with pytest.raises(lutd.UnavailableError, match="call 1"):
            client.lookup(ROW)
        with pytest.raises(lutd.NotFoundError, match="call 2"):
            client.lookup(ROW)
        assert client.lookup(ROW).generation == 5


@pytest.mark.parametrize(("retry_for", "least", "most"), [(0, 1, 1), (0.2, 2, 6)])
def test_retry_for_ends_the_tries(answered, mock, retry_for, least, most):
    mock.script["Lookup"] = [AWAY]
    with answered(retry_for=retry_for) as client, pytest.raises(lutd.UnavailableError) as caught:
        client.lookup(ROW)
    assert least <= mock.calls("Lookup") <= most
    assert str(caught.value) == f"call {mock.calls('Lookup')}"


def test_no_try_starts_after_the_timeout(answered, mock, monkeypatch):
    monkeypatch.setattr(_retries, "pauses", lambda: iter([0, 0, 60]))
    mock.script["Lookup"] = [AWAY]
    with answered(retry_for=math.inf) as client, pytest.raises(ConnectionError, match="call 3"):
        client.lookup(ROW, timeout=30)


def test_closing_the_client_ends_the_tries(mock):
    client = lutd.Client(mock.address, retry_for=math.inf)
    client.status()
    mock.script["Lookup"] = [AWAY]
    threading.Timer(0.2, client.close).start()
    with pytest.raises(lutd.Error, match="closed"):
        client.lookup(ROW)


@pytest.mark.parametrize("retry_for", [-1, math.nan])
def test_retry_for_is_checked(retry_for):
    with pytest.raises(ValueError, match="retry_for must be 0 or more"):
        lutd.Client("unix:nobody", retry_for=retry_for)


def test_damaged_data_is_not_read_again(answered, mock):
    mock.script["ReadTable"] = [grpc.StatusCode.DATA_LOSS, {"info": INFO, "data": b"1234"}]
    with answered() as client:
        for text in ("call 1", "fails its CRC-32"):
            with pytest.raises(lutd.DataLossError, match=text):
                client.get("t")
    assert mock.calls("ReadTable") == 2


class TestStreams:
    @staticmethod
    def reply(request):
        return {"id": request.id, "response": {**RESULTS, "generation": request.id}}

    def test_only_unanswered_requests_are_sent_again(self, connect, mock):
        resent = []

        def answer_the_second(requests):
            yield self.reply(list(itertools.islice(requests, 3))[1])
            yield AWAY

        def answer_all(requests):
            for request in requests:
                resent.append(request.id)
                yield self.reply(request)

        mock.script["StreamLookups"] = [answer_the_second, AWAY, answer_all]
        with connect(mock.address) as client, client.stream() as stream:
            for _ in range(3):
                stream.send(ROW)
            assert [stream.receive().generation for _ in range(3)] == [0, 1, 2]
        assert resent == [0, 2]

    def test_an_idle_stream_is_reopened_only_for_a_request(self, connect, mock):
        mock.script["StreamLookups"] = [lambda requests: [self.reply(next(requests)), BUSY]]
        with connect(mock.address) as client, client.stream() as stream:
            for count in range(6):  # More often than a request would be retried.
                stream.send(ROW)
                assert stream.receive().generation == count
            time.sleep(0.2)
        assert mock.calls("StreamLookups") == 6

    @pytest.mark.parametrize(
        ("end", "calls"), [(BUSY, 4), (AWAY, 1), (grpc.StatusCode.UNAUTHENTICATED, 1)]
    )
    def test_it_gives_up_as_a_call_does(self, connect, mock, end, calls):
        mock.script["StreamLookups"] = [lambda requests: next(requests) and [end]]
        with connect(mock.address) as client, client.stream() as stream:
            stream.send(ROW)
            with pytest.raises(lutd.Error, match=f"call {calls}"):
                stream.receive()

    def test_closing_the_client_ends_it(self, answered, mock):
        mock.script["StreamLookups"] = [AWAY]
        with answered(retry_for=math.inf) as client:
            stream = client.stream()
            stream.send(ROW)
        with pytest.raises(lutd.Error, match="closed"):
            stream.receive()
