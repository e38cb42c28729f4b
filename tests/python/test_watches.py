"""What a watch says, how it goes on after a broken call, and how it ends."""

import asyncio
import gc
import os
import signal
import threading

import grpc
import pytest
from mock_daemon import AWAY, BUSY, HOLD

import lutd


def reply(generation, *changed, deleted=(), catalog_id="c"):
    infos = [{"name": name, "generation": generation} for name in changed]
    return dict(generation=generation, catalog_id=catalog_id, changed=infos, deleted=deleted)


def summary(event):
    return event.generation, list(event.changed), list(event.deleted)


def test_the_present_state_comes_first_and_then_each_transaction(client):
    client.put("a", [1])
    with client.watch() as watch:
        first, listing = next(watch), client.list()
        assert first == lutd.WatchEvent(
            generation=1, catalog_id=listing.catalog_id, changed=listing.tables, deleted=()
        )
        client.update([lutd.Put("b", [[1.0, 2.0]]), lutd.Put("c", [3]), lutd.Delete("a")])
        event = next(watch)
        assert summary(event) == (2, ["b", "c"], ["a"])
        assert (event.changed["b"].dtype, event.changed["b"].shape) == ("float64", (1, 2))


@pytest.mark.parametrize("names", ["ab", ["ab", "never"]])
def test_only_the_named_tables_are_watched(client, names):
    with client.watch(names) as watch:
        assert summary(next(watch)) == (0, [], [])
        client.put("a", [1])
        client.put("ab", [1])
        assert summary(next(watch)) == (2, ["ab"], [])


def test_it_resumes_from_what_it_has_said(connect, mock):
    mock.script["WatchTables"] = [
        [reply(1, "a", "b"), reply(2, "c", deleted=["a"]), AWAY],
        *[BUSY] * 4,
        [reply(3)],  # No difference, and an end without an error.
        [reply(4, "b"), AWAY],
        [reply(0, catalog_id="new"), HOLD],
    ]
    with connect(mock.address, retry_for=0, timeout=0) as client, client.watch() as watch:
        events = [next(watch) for _ in range(4)]

    assert [summary(event) for event in events] == [
        (1, ["a", "b"], []),
        (2, ["c"], ["a"]),
        (4, ["b"], []),
        (0, [], []),
    ]
    assert events[-1].catalog_id == "new"
    assert [(dict(each.known), each.catalog_id) for each in mock.requests["WatchTables"]] == [
        ({}, ""),
        *[({"b": 1, "c": 2}, "c")] * 6,
        ({"b": 4, "c": 2}, "c"),
    ]


def test_before_its_first_reply_it_retries_as_a_read_does(connect, mock):
    mock.script["WatchTables"] = [AWAY, AWAY, [reply(1), HOLD]]
    with connect(mock.address) as client:
        with pytest.raises(lutd.UnavailableError, match="call 1"):
            next(client.watch())
        client.status()
        assert next(client.watch()).generation == 1


def test_any_other_error_ends_it(connect, mock):
    mock.script["WatchTables"] = [[reply(1), AWAY], grpc.StatusCode.UNAUTHENTICATED]
    with connect(mock.address) as client, client.watch() as watch:
        next(watch)
        with pytest.raises(lutd.UnauthenticatedError):
            next(watch)
        assert next(watch, None) is None


class TestEnding:
    @pytest.fixture(autouse=True)
    def _script(self, mock):
        mock.script["WatchTables"] = [[reply(1, "a"), HOLD], [reply(2, "a"), HOLD]]

    def test_leaving_a_loop_ends_the_call_and_another_loop_goes_on(self, mock):
        with lutd.Client(mock.address) as client:
            watch = client.watch()
            for generation in (1, 2):
                for event in watch:
                    assert event.generation == generation
                    break
                assert mock.left.acquire(timeout=30)

    async def test_leaving_an_async_loop_does_so_too(self, mock):
        async with lutd.AsyncClient(mock.address) as client:
            watch = client.watch()
            for generation in (1, 2):
                async for event in watch:
                    assert event.generation == generation
                    break
                assert await asyncio.to_thread(mock.left.acquire, timeout=30)

    @pytest.mark.parametrize("outages", [0, 1])
    def test_dropping_it_ends_the_call(self, mock, request, outages):
        mock.script["WatchTables"][:0] = [[reply(1, "b"), AWAY]] * outages
        gc.disable()
        request.addfinalizer(gc.enable)
        with lutd.Client(mock.address) as client:
            watch = client.watch()
            while "a" not in next(watch).changed:
                pass
            del watch
            for _ in range(outages + 1):
                assert mock.left.acquire(timeout=30)

    @pytest.mark.parametrize("what", ["watch", "client"])
    @pytest.mark.parametrize("then", [HOLD, AWAY])
    def test_another_thread_may_close_it(self, mock, what, then):
        mock.script["WatchTables"] = [[reply(1), then], AWAY]
        with lutd.Client(mock.address) as client, client.watch() as watch:
            next(watch)
            threading.Timer(0.1, (watch if what == "watch" else client).close).start()
            assert list(watch) == []
            assert then == AWAY or mock.left.acquire(timeout=30)

    def test_ctrl_c_interrupts_it(self, mock):
        with lutd.Client(mock.address) as client, client.watch() as watch:
            next(watch)
            before = signal.signal(signal.SIGINT, signal.default_int_handler)
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            with pytest.raises(KeyboardInterrupt):
                next(watch)
            signal.signal(signal.SIGINT, before)
            assert mock.left.acquire(timeout=30)

    async def test_a_cancelled_task_ends_the_call_and_loses_nothing(self, mock):
        async with lutd.AsyncClient(mock.address) as client, client.watch() as watch:
            await anext(watch)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(watch), 0.05)
            assert await asyncio.to_thread(mock.left.acquire, timeout=30)
            assert summary(await anext(watch)) == (2, ["a"], [])
        assert mock.requests["WatchTables"][1].known == {"a": 1}

    async def test_quiet_watches_do_not_keep_an_async_client_from_closing(self, mock):
        async with lutd.AsyncClient(mock.address) as client:
            watches = [client.watch() for _ in range(40)]  # More than an executor's threads.
            await asyncio.gather(*map(anext, watches))
            reads = asyncio.gather(*(anext(watch, None) for watch in watches))
            await asyncio.sleep(0.05)
        assert await reads == [None] * 40
