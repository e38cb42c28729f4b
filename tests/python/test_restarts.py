"""One client, across a kill -9 of its daemon and a new one at the same address."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import lutd

ADDRESS = "unix:lutd.sock"  # Unlike a port, nobody else can take it in between.


class Supervisor:
    def __init__(self, start, *flags):
        self._start = lambda: start(*flags, listen=[ADDRESS])
        self.daemon = self._start()

    def restart(self):
        self.daemon = self._start()

    def restart_during(self, function):
        with ThreadPoolExecutor(1) as thread:
            restarted = thread.submit(self.restart)
            result = function()
        restarted.result()
        return result


@pytest.fixture
def durable(start):
    return Supervisor(start, "--data-dir=data")


def test_a_lookup_waits_for_the_daemon_and_an_update_does_not(connect, durable):
    with connect(ADDRESS, retry_for=60) as client:
        client.put("t", [1, 2])
        client.patch("t", 0, 3)
        history = client.history("t")
        durable.daemon.kill()
        with pytest.raises(lutd.UnavailableError):
            client.put("t", [9])

        assert durable.restart_during(lambda: client.gather("t", [0, 1])).tolist() == [3, 2]
        assert client.history("t") == history
        assert (client.rollback("t"), client.gather("t", 0)) == (3, 1)


@pytest.mark.parametrize("busy", [True, False])
def test_a_stream_goes_on(connect, durable, busy):
    with connect(ADDRESS, retry_for=60) as client, client.stream() as stream:
        client.put("t", [10, 11, 12])
        with durable.daemon.paused():
            if busy:
                stream.send([lutd.Gather("t", 0)])
            durable.daemon.process.kill()
        durable.daemon.kill()
        durable.restart()
        stream.send([lutd.Gather("t", 1)])

        rows = [stream.receive().arrays[0] for _ in range(1 + busy)]
        assert rows == ([10, 11] if busy else [11])


@pytest.mark.parametrize("signal", ["kill", "terminate"])
def test_a_watch_says_only_what_it_missed(connect, durable, signal):
    with connect(ADDRESS) as client, client.watch() as watch:
        client.update(lutd.Put(name, [1]) for name in "abc")
        first = next(watch)
        getattr(durable.daemon.process, signal)()
        durable.daemon.stop()
        durable.restart()
        with lutd.Client(ADDRESS) as other:
            other.update([lutd.Put("a", [2]), lutd.Delete("b")])

        event = next(watch)
        assert (event.generation, list(event.changed), event.deleted) == (2, ["a"], ("b",))
        assert event.catalog_id == first.catalog_id


def test_a_watch_learns_that_tables_in_memory_are_gone(connect, start):
    in_memory = Supervisor(start, "--in-memory")
    with connect(ADDRESS) as client, client.watch() as watch:
        client.put("t", [1])
        first = next(watch)
        in_memory.daemon.kill()

        event = in_memory.restart_during(lambda: next(watch))
        assert (event.generation, event.changed, event.deleted) == (0, {}, ("t",))
        assert event.catalog_id != first.catalog_id
