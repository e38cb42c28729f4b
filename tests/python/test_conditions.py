"""A generation counts only in the catalog in which it was read."""

import copy
import json
import pickle
import shutil

import pytest

import lutd

ADDRESS = "unix:lutd.sock"
CHANGES = [
    lambda condition: lutd.Put("t", [7], if_generation=condition),
    lambda condition: lutd.Patch("t", 0, 7, if_generation=condition),
    lambda condition: lutd.Rollback("t", if_generation=condition),
    lambda condition: lutd.Delete("t", if_generation=condition),
]


@pytest.fixture
def new_catalog(start):
    """Starts a new daemon, in which another client brings "t" to generation 2 again."""
    daemons = []

    def replace():
        while daemons:
            daemons.pop().stop()
        daemons.append(start("--in-memory", listen=[ADDRESS]))
        with lutd.Client(ADDRESS) as other:
            other.put("t", [1])
            other.put("t", [2])

    replace()
    return replace


def assert_refused(client, condition):
    for change in CHANGES:
        with pytest.raises(lutd.AbortedError, match="catalog"):
            client.update([change(condition)])


def generations_from(client):
    with client.watch() as watch, client.stream() as stream:
        event = next(watch)
        stream.send([lutd.Gather("t", 0)])
        streamed = stream.receive()
    listing, history = client.list(), client.history("t")
    reports = (client.get("t"), client.status(), client.lookup([lutd.Gather("t", 0)]), streamed)
    reports += (listing, listing.tables["t"], event, event.changed["t"], history[0])
    return [history[1].end_generation, *(report.generation for report in reports)]


def test_a_condition_from_an_old_catalog_is_never_met(connect, new_catalog):
    with connect(ADDRESS) as client:
        old = generations_from(client)
        new_catalog()
        new = generations_from(client)
        assert old == new == [2] * 10
        with connect(ADDRESS) as stranger:
            for condition in (*old, pickle.loads(pickle.dumps(old[0])), copy.deepcopy(old[0])):
                assert_refused(client, condition)
                assert_refused(stranger, condition)

        assert client.put("t", [3], if_generation=new[0]).catalog_id == client.status().catalog_id
        assert client.put("u", [3], if_generation=lutd.Generation(0, old[0].catalog_id)) == 4


def test_a_plain_number_belongs_to_the_catalog_that_gave_it(connect, new_catalog):
    with connect(ADDRESS) as client:
        number = json.loads(json.dumps(client.get("t").generation))
        new_catalog()
        client.get("t")
        assert_refused(client, number)

        mended = lutd.Generation(number, client.status().catalog_id)
        beyond_the_old = int(client.put("t", [3], if_generation=mended))
        assert client.put("t", [4], if_generation=beyond_the_old) == 4


def test_trying_again_or_in_a_copy_does_not_get_round_it(new_catalog):
    with lutd.Client(ADDRESS) as client:
        client.status()
        with lutd.Client(ADDRESS) as other:
            number = int(other.put("t", [3]))
        new_catalog()
        with lutd.Client(ADDRESS) as other:
            assert other.put("t", [4]) == number

        for _ in range(2):  # A patch reads from the new catalog on its way.
            with pytest.raises(lutd.AbortedError):
                client.patch("t", 0, 7, if_generation=number)
        with pickle.loads(pickle.dumps(client)) as unpickled:
            assert_refused(unpickled, number)


def test_an_old_generation_names_no_version_of_the_new_catalog(connect, new_catalog):
    with connect(ADDRESS) as client:
        old = client.history("t")[-1].generation
        new_catalog()
        client.status()
        with client.stream() as stream:
            stream.send([lutd.Gather("t", 0)], at_generation=old)
            for call in (
                stream.receive,
                lambda: client.get("t", at_generation=old),
                lambda: client.lookup([lutd.Gather("t", 0)], at_generation=old),
                lambda: client.rollback("t", old),
            ):
                with pytest.raises(lutd.FailedPreconditionError, match=old.catalog_id):
                    call()
        assert client.rollback("t", int(old)) == 3


def test_a_condition_does_not_outlast_a_restore(connect, start):
    def run(*flags):
        return start("--data-dir=tables", *flags, listen=[ADDRESS])

    with connect(ADDRESS) as client:
        daemon = run()
        client.put("t", [1])
        daemon.stop()
        shutil.copytree("tables", "backup")
        daemon = run()
        client.status()
        lost = client.put("t", [2])
        daemon.stop()
        shutil.rmtree("tables")
        shutil.move("backup", "tables")
        run("--recover")

        assert client.get("t").array.tolist() == [1]
        client.put("t", [3])
        assert_refused(client, lost)
        assert client.gather("t", 0) == 3
