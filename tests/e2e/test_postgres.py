"""--store: what replicas do when they race, and when their database misbehaves."""

import gzip
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from bench.processes import output_of
from describe import describe, expected_of, generations, listing
from postgres import PASSWORD, TlsRelay
from programs import ANY_METRICS_PORT, ANY_PORT, BIN, ROOT, errors_of, run, wait_until
from stubs import (
    commit,
    delete,
    fails,
    failure,
    gather,
    patch,
    put,
    put_keyed,
    read_table,
    request,
    roll_back,
    rows_of,
)

LOSS, RETURN = "cannot follow the store", "following the store again"


def await_generation(daemon, generation):
    wait_until(lambda: listing(daemon.stub).generation == generation)


def refusal(*flags, status=1):
    return errors_of("lutd", f"--listen={ANY_PORT}", *flags, status=status)


@pytest.mark.parametrize(
    "name",
    [
        "StoreTest.BringsBackTablesOnBothSidesOfAChunk",
        "StoreTest.BringsBackKeysWithTheirRows",
        "StoreTest.KeepsTheGenerationOfAnEmptyCatalog",
        "StoreTest.APurgeDoesNotWaitForOtherTablesOldVersions",
        "StoreTest.APutSharesNoChunkThatOnlyHasTheSameCrc",
        "HistoryTest.ARollbackBringsBackADeletedTable/lasting",
        "HistoryTest.APurgeLeavesNothingToGoBackTo/lasting",
        "HistoryTest.ADeletedTableExpires/lasting",
        "HistoryTest.OnlyPutsPushOutAPut/lasting",
        "HistoryTest.TablesGoBackTogetherToOneGeneration/lasting",
        "HistoryTest.EveryKeptVersionComesBackAfterRandomChanges/lasting",
        "Model.FaultsOfTheDeviceAndTheStore",
    ],
)
def test_it_passes_the_tests_of_the_store_on_disk(database, name):
    result = run("lutd-unit-test", f"--gtest_filter={name}", env={"LUTD_TEST_STORE": database.url})
    assert result.returncode == 0, result.stdout
    assert int(database.sql("SELECT generation FROM lutd.catalog")) > 1


def test_replicas_that_start_and_write_together_agree(start, database):
    def patch_row(row):
        return commit(replicas[row % 3].stub, patch("t", row, row + 1))

    def claim(replica):
        return commit(replica.stub, put("u", [1], if_generation=0))

    with ThreadPoolExecutor(6) as threads:
        replicas = list(threads.map(lambda _: start(*database.flags), range(3)))
        assert len({listing(replica.stub).catalog_id for replica in replicas}) == 1
        commit(replicas[0].stub, put("t", np.zeros(60, int)))
        assert sorted(threads.map(patch_row, range(60))) == list(range(2, 62))
        errors = [claimed.exception() for claimed in [threads.submit(claim, r) for r in replicas]]
    assert [error.code().name for error in errors if error] == ["ABORTED"] * 2
    for replica in replicas:
        await_generation(replica, 62)
        assert read_table(replica.stub, "t").tolist() == list(range(1, 61))


def test_a_replica_that_lags_builds_on_what_it_has_not_heard_of(start, database, relay):
    first, second = start(*database.flags), start(*relay.flags)
    relay.drops_notifications = True
    for value in (1, 2, 3):
        commit(first.stub, put("t", [value]))
    commit(second.stub, roll_back("t"))
    assert rows_of(second.stub, "t", 0) == 2
    await_generation(second, commit(first.stub, put("t", [5])))  # By polling.


def test_a_table_loads_whole_while_another_replica_drops_it(start, database):
    flags = (*database.flags, "--keep-versions=1")
    first, second = start(*flags), start(*flags)
    for generation in range(1, 13):
        size = 1 if generation % 2 == 0 else 4 << 20
        commit(first.stub, put("t", np.full(size, generation, np.uint8)))
    await_generation(second, 12)
    assert LOSS not in second.log
    wait_until(lambda: database.sql("SELECT count(*) FROM lutd.chunks") == "2")  # With its node.


def test_a_replica_fetches_only_what_differs(start, database, relay):
    writer, follower = start(*database.flags), start(*relay.flags)
    table = np.arange(3 << 20)
    await_generation(follower, commit(writer.stub, put("t", table)))
    assert relay.bytes_passed > table.nbytes
    before = relay.bytes_passed
    await_generation(follower, commit(writer.stub, patch("t", 5, -1)))
    with follower.paused():  # For so long that the version which it holds is dropped.
        for row in range(1, 9):
            commit(writer.stub, patch("t", row * 300_000, -1))
    await_generation(follower, 10)
    table[5] = table[300_000:2_400_001:300_000] = -1
    np.testing.assert_equal(read_table(follower.stub, "t"), table)
    await_generation(follower, commit(writer.stub, roll_back("t", 1)))
    longer = np.arange(len(table) + 10)
    await_generation(follower, commit(writer.stub, put("t", longer)))
    np.testing.assert_equal(read_table(follower.stub, "t"), longer)
    assert relay.bytes_passed - before < 1 << 20


def test_a_replica_takes_keys_with_their_rows(start, database):
    writer, follower = start(*database.flags), start(*database.flags)
    rows, keys = np.arange(20_000), np.arange(20_000) * 1001

    def rows_after(*steps):
        await_generation(follower, commit(writer.stub, *steps))
        return rows_of(follower.stub, "t", [1001, 2002, 5]).tolist()

    assert rows_after(*put_keyed("t", rows, keys, default=-1)) == [1, 2, -1]
    assert rows_after(patch("t", 2002, 9)) == [1, 9, -1]
    keys[1] = 5
    assert rows_after(*put_keyed("t", rows, keys, default=-1)) == [-1, 2, 1]
    assert rows_after(roll_back("t")) == [1, 9, -1]


def test_a_purge_reaches_the_earlier_generations_of_every_replica(start, database):
    writer, follower = start(*database.flags, "--keep-versions=1"), start(*database.flags)
    purged, kept = ("live", "deleted", "put_again"), ("only_deleted", "swapped")
    await_generation(follower, commit(writer.stub, *(put(name, [1]) for name in purged + kept)))
    await_generation(follower, commit(writer.stub, delete("deleted")))
    with follower.paused():
        commit(writer.stub, *(delete(name, purge=True) for name in purged))
        last = commit(writer.stub, put("put_again", [2]), put("swapped", [2]), delete(kept[0]))
    await_generation(follower, last)
    assert rows_of(follower.stub, "put_again", 0) == 2

    def outcome(name):
        call = follower.stub.Lookup.future(request(gather(name, 0), at_generation=1))
        return call.code().name

    outcomes = [outcome(name) for name in purged + kept]
    if "FAILED_PRECONDITION" in outcomes:
        pytest.skip("this machine is so slow that generation 1 has expired")
    assert outcomes == ["NOT_FOUND"] * 3 + ["OK"] * 2


def test_a_replica_without_the_flag_cuts_no_history(start, database):
    plain, keeper = start(*database.flags), start(*database.flags, "--keep-versions=8")
    for value in range(8):
        commit((keeper, plain)[value % 2].stub, put("t", [value]))
    assert len(generations(plain.stub, "t")) == 8


def test_a_replica_that_lags_drops_no_grid(start, database, relay):
    first, second = start(*database.flags), start(*relay.flags)
    relay.drops_notifications = True
    commit(first.stub, put("t", [1.0, 2.0], grid={"axes": [{"range": {"last": 100}}]}))
    with fails("FAILED_PRECONDITION", "drop_grid"):
        commit(second.stub, put("t", [2.0, 4.0]))
    commit(second.stub, put("t", [2.0, 4.0], drop_grid=True))


def test_an_update_waits_for_another_replica_s_long_one(start, database):
    replica = start(*database.flags)
    hold = "SELECT FROM lutd.catalog FOR UPDATE; SELECT pg_sleep(1.5)"
    with ThreadPoolExecutor(1) as thread:
        thread.submit(database.sql, hold)
        sleeping = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        wait_until(lambda: database.sql(sleeping) == "1")
        assert commit(replica.stub, put("t", [1])) == 1
    assert LOSS not in replica.log


def test_a_database_that_hangs_holds_up_neither_lookups_nor_an_exit(start, database, relay):
    healthy, leaving = start(*database.flags), start(*relay.flags)
    cut_off = start(*relay.flags, ANY_METRICS_PORT)
    await_generation(cut_off, commit(healthy.stub, put("t", [1])))
    with relay.frozen(), ThreadPoolExecutor(1) as thread:
        commit(healthy.stub, put("t", [2]))
        update = thread.submit(failure, commit, cut_off.stub, put("t", [3]), timeout=10)
        time.sleep(0.6)  # Each is now waiting for an answer.
        leaving.process.terminate()
        assert leaving.process.wait(timeout=3) == 0
        while not update.done():
            assert rows_of(cut_off.stub, "t", 0, timeout=2) == 1
            time.sleep(0.05)
        reason = ("UNAVAILABLE", "PostgreSQL is out of reach: it has not answered for 5 s")
        assert update.result() == failure(commit, cut_off.stub, put("t", [3]), timeout=1) == reason
        wait_until(lambda: LOSS in cut_off.log)
        assert cut_off.metrics()["lutd_store_followed"] == 0
    wait_until(lambda: RETURN in cut_off.log)
    assert cut_off.metrics()["lutd_store_followed"] == 1
    assert rows_of(cut_off.stub, "t", 0) == 2
    assert commit(cut_off.stub, put("t", [3])) == 3
    assert (cut_off.log.count(LOSS), cut_off.log.count(RETURN)) == (1, 1)


def test_a_replica_leaves_a_primary_that_has_become_read_only(start, database):
    replica = start(*database.flags, ANY_METRICS_PORT)
    commit(replica.stub, put("t", [1]))
    with database.set_to("default_transaction_read_only", "on"):
        wait_until(lambda: "session is read-only" in replica.log)
        assert replica.metrics()["lutd_store_followed"] == 0
        assert failure(commit, replica.stub, put("t", [2]))[0] == "UNAVAILABLE"
        assert rows_of(replica.stub, "t", 0) == 1
    wait_until(lambda: RETURN in replica.log)
    assert commit(replica.stub, put("t", [2])) == 2


def test_a_missing_standby_is_reported_and_holds_nobody_up(start, database):
    writer, other = (start(*database.flags, ANY_METRICS_PORT) for _ in range(2))
    commit(writer.stub, put("t", [1]))
    with database.set_to("synchronous_standby_names", "absent"):
        time.sleep(0.2)  # The checkpointer tells the sessions.
        assert "it is unknown whether" in failure(commit, writer.stub, put("t", [2]), timeout=20)[1]
        for replica in (other, writer):
            wait_until(lambda replica=replica: "synchronous standby" in replica.log)
            assert replica.metrics()["lutd_store_followed"] == 0
            reason = "UNAVAILABLE", "PostgreSQL is waiting for a synchronous standby"
            assert failure(commit, replica.stub, put("t", [3]), timeout=20) == reason
            assert generations(replica.stub, "t") == [1]
    await_generation(other, 2)
    assert commit(other.stub, put("t", [3])) == 3


def test_large_tls_records_are_read_to_their_end(start, database, ours):
    """The end of some reply overflows libpq's first buffer, and stays behind in OpenSSL's."""
    tables = {f"t{size}": np.ones(size, np.uint8) for size in range(32_300, 32_800, 100)}
    commit(start(*database.flags).stub, *(put(name, rows) for name, rows in tables.items()))
    with closing(TlsRelay(database, ours)) as relay:
        assert len(listing(start(*relay.flags).stub).tables) == len(tables)


def test_a_commit_whose_reply_is_lost_says_so(start, relay):
    replica = start(*relay.flags)
    relay.loses_next_commit = True
    code, message = failure(commit, replica.stub, put("t", [1]))
    assert code == "UNAVAILABLE"
    assert message.startswith("it is unknown whether generation 1 was committed")
    await_generation(replica, 1)


@pytest.mark.parametrize("new_commits", [0, 2])
def test_a_restored_backup_ends_the_replica_and_gets_a_new_id(start, database, new_commits):
    old = start(*database.flags)
    commit(old.stub, put("t", [1]))
    backup = database.dump()
    commit(old.stub, put("t", [2]))
    catalog_id = listing(old.stub).catalog_id
    with old.paused():
        # It may have stopped within a transaction, which would hold up the restore.
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        database.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
        database.sql(backup)
        unaware = start(*database.flags)
        for name in "tu"[:new_commits]:  # The same generations, with other tables.
            commit(unaware.stub, put(name, [9]))
    assert (old.process.wait(timeout=30), unaware.process.wait(timeout=30)) == (1, 1)
    assert "the database has lost generation 2" in old.log
    assert "the database now has another catalog id" in unaware.log
    new = start(*database.flags)
    assert listing(new.stub).catalog_id != catalog_id
    assert rows_of(new.stub, "t", 0) == (9 if new_commits else 1)


def test_a_full_replica_serves_what_it_has_until_the_tables_fit(start, database):
    large, small = start(*database.flags), start(*database.flags, "--max-table-bytes=1000")
    await_generation(small, commit(large.stub, put("t", [1])))
    commit(large.stub, put("t", [2]), put("wide", np.zeros(1000)))
    wait_until(lambda: "table 'wide': no room for 8000 bytes" in small.log)
    assert rows_of(small.stub, "t", 0) == 1
    assert failure(small.stub.Lookup, request(gather("t", 0), min_generation=2))[0] == "UNAVAILABLE"
    code, message = failure(commit, small.stub, put("t", [3]))
    assert (code, message.split(":")[0]) == ("UNAVAILABLE", "this replica cannot follow its store")

    await_generation(small, commit(large.stub, delete("wide")))
    code, message = failure(small.stub.Lookup, request(gather("t", 0), at_generation=2))
    assert code == "FAILED_PRECONDITION"
    assert message.split(";")[0] == "this replica skipped generation 2"


def test_a_replica_exits_if_only_a_restart_lets_the_new_tables_fit(start, database, relay):
    limit, quarter = "--max-table-bytes=100000", np.zeros(25_000, np.uint8)
    writer, late = start(*database.flags, limit), start(*relay.flags, limit)
    await_generation(late, commit(writer.stub, *(put(name, quarter) for name in "abc")))
    with relay.frozen():
        for name in "ab":
            commit(writer.stub, put(name, quarter))
    assert late.process.wait(timeout=30) == 1
    assert "generation 3 fits --max-table-bytes, but not beside generation 1" in late.log
    assert listing(start(*database.flags, limit).stub).generation == 3


def test_a_writer_that_freezes_within_a_chunk_is_ended(start, database, relay):
    healthy, frozen = start(*database.flags), start(*relay.flags)
    with relay.frozen(at_next_chunk=True):
        assert failure(commit, frozen.stub, put("t", np.zeros(1 << 17)))[0] == "UNAVAILABLE"
        stuck = "state = 'active' AND wait_event = 'ClientRead'"
        assert database.sql(f"SELECT count(*) FROM pg_stat_activity WHERE {stuck}") == "1"
        assert commit(healthy.stub, put("u", [1]), timeout=60) == 1


def test_a_schema_may_be_made_in_advance(start, database):
    database.sql("CREATE SCHEMA lutd")
    assert commit(start(*database.flags).stub, put("t", [1])) == 1


def test_damage_and_a_newer_format_are_refused(start, database):
    replica = start(*database.flags)
    for value in (1, 2):
        commit(replica.stub, put("t", [value]))
    catalog_id = listing(replica.stub).catalog_id
    replica.stop()
    database.sql("UPDATE lutd.chunks SET data = set_byte(data, 0, 7) WHERE id = 3")
    assert "table 't': its data is damaged" in refusal(*database.flags)
    replica = start(*database.flags, "--recover")
    assert rows_of(replica.stub, "t", 0) == 1
    assert listing(replica.stub).catalog_id != catalog_id

    database.sql("DELETE FROM lutd.tables")
    assert "the list of tables is damaged" in refusal(*database.flags)
    database.sql("UPDATE lutd.catalog SET format = 3")
    assert "format version 3, which is newer" in refusal(*database.flags)
    assert replica.process.wait(timeout=30) == 1
    assert "format version 3" in replica.log


def test_recover_refuses_a_database_with_no_catalog(database):
    assert "it holds no catalog" in refusal(*database.flags, "--recover")
    assert database.sql("SELECT count(*) FROM pg_namespace WHERE nspname = 'lutd'") == "0"


def test_the_process_list_shows_no_password(start, database):
    head, tail = database.url.split(f":{PASSWORD}")
    for flags in (["--store", database.url], [f"--store={head}{tail}?password={PASSWORD}"]):
        arguments = Path(f"/proc/{start(*flags).process.pid}/cmdline").read_text()
        assert tail in arguments
        assert PASSWORD not in arguments


def test_no_error_shows_the_password(start, database):
    head, tail = database.url.split(PASSWORD)
    for password in ("sesame%zz", "open@sesame", "sesame/open", "sesame?open"):
        errors = refusal(f"--store={head}{password}{tail}", status=2)
        assert "--store: the URL is not like" in errors
        assert "sesame" not in errors
    assert "sesame" not in refusal("--store=host=127.0.0.1 password=sesame", status=2)
    assert "sesame" not in refusal(f"--store={head}sesame{tail}", "--data-dir=data", status=2)
    for mistake in ("--stor=", "", "--listen=", "--device="):
        assert "sesame" not in refusal(f"{mistake}{head}sesame{tail}", status=2)
    errors = refusal(f"--store={head}sesame{tail}")
    assert "password authentication failed" in errors
    assert "sesame" not in errors
    assert PASSWORD not in start(*database.flags).log
    start("--backend=host", f"--store={head[:-1]}{tail}", env={"PGPASSWORD": PASSWORD})


@pytest.mark.parametrize(
    "fixture", sorted(ROOT.glob("tests/fixtures/*/postgres.sql.gz")), ids=lambda at: at.parent.name
)
def test_every_released_format_opens_whole(start, database, fixture):
    """Never change a fixture. A new format gets a new folder."""
    database.sql(gzip.decompress(fixture.read_bytes()).decode())
    replica = start(*database.flags)
    assert describe(replica.stub) == expected_of(fixture.parent)
    commit(replica.stub, roll_back("versions", 2))
    assert read_table(replica.stub, "versions").tolist() == [1, 2, 3]


def test_the_benchmark_runs(database):
    flags = [f"--bin={BIN}", "--backend=host", f"--store={database.url}", "--swaps=3"]
    output = output_of(sys.executable, ROOT / "tests/bench/replicas.py", *flags)
    assert "from the commit to the last replica" in output
