"""--data-dir: what is there after a crash, a full disk or damage."""

import gzip
import itertools
import random
import resource
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import grpc
import numpy as np
import pytest
from bench.processes import output_of
from describe import deleted, describe, expected_of, listing
from programs import ANY_PORT, BIN, ROOT, errors_of, run, wait_until
from stubs import commit, delete, fails, failure, patch, put, read_table, roll_back, rows_of

FLAGS = ("--backend=host", "--data-dir=data")
DATABASE = Path("data/lutd.db")
JOURNAL = Path("data/lutd.db-journal")


def tables_of(daemon):
    return {each.name: read_table(daemon.stub, each.name) for each in listing(daemon.stub).tables}


def refusal(*flags):
    return errors_of("lutd", *FLAGS, f"--listen={ANY_PORT}", *flags)


def large_at(generation):
    return np.arange(generation * 7919 % 400_000 + 1, dtype=np.int32) + generation


def transaction(generation):
    """Changes of every kind, whose outcome `tables_at` gives for any generation."""
    steps = [put("large", large_at(generation)), put(f"turn{generation % 2}", [generation])]
    if generation == 1:
        return [*steps, put("log", np.zeros(1 << 14, np.int32))]
    steps.append(patch("log", generation, np.int32(generation)))
    steps.append(delete(f"turn{1 - generation % 2}", purge=generation % 3 == 0))
    if generation <= 3:
        return [*steps, put("flip", [generation % 2])]
    return [*steps, roll_back("flip")]


def tables_at(generation):
    log = np.arange(1 << 14)
    log[(log < 2) | (log > generation)] = 0
    turn = {f"turn{generation % 2}": [generation]}
    return {"large": large_at(generation), "log": log, "flip": [generation % 2], **turn}


@pytest.mark.timeout(600)
def test_200_kills_in_the_middle_of_transactions(start):
    moments = random.Random(1)
    daemon = start(*FLAGS)
    catalog_id = listing(daemon.stub).catalog_id
    for acknowledged in (1, 2, 3):
        commit(daemon.stub, *transaction(acknowledged))

    def write(stub):
        nonlocal acknowledged
        try:
            for generation in itertools.count(acknowledged + 1):
                acknowledged = commit(stub, *transaction(generation))
        except grpc.RpcError as error:
            codes.add(error.code().name)

    codes, mid_commit = set(), 0
    for _ in range(200):
        writer = threading.Thread(target=write, args=[daemon.stub])
        writer.start()
        time.sleep(moments.uniform(0, 0.06))
        daemon.process.kill()
        writer.join()
        daemon.stop()
        # SQLite wipes the journal's header to commit.
        mid_commit += JOURNAL.exists() and any(JOURNAL.read_bytes()[:28])

        daemon = start(*FLAGS)
        now = listing(daemon.stub)
        assert now.catalog_id == catalog_id
        assert now.generation in (acknowledged, acknowledged + 1)
        acknowledged = now.generation
        np.testing.assert_equal(tables_of(daemon), tables_at(acknowledged))
    print(f"{acknowledged} transactions; {mid_commit} kills left one half written")
    assert codes == {"UNAVAILABLE"}
    assert acknowledged > 20
    assert mid_commit > 0


def test_a_transaction_is_synced_before_it_is_acknowledged(start):
    if not shutil.which("strace") or subprocess.run(["strace", "-qo/dev/null", "true"]).returncode:
        pytest.skip("strace cannot run here")
    calls = "trace=pwrite64,fsync,fdatasync"
    daemon = start(*FLAGS, under=("strace", "-Dfyqo", "trace", "-e", calls))
    commit(daemon.stub, put("t", [1]))
    trace = Path("trace").read_text().splitlines()
    daemon.kill()
    for file in ("lutd.db>", "lutd.db-journal>"):
        *_, before, last = (line for line in trace if file in line)
        assert "pwrite64(" in before
        assert "sync(" in last


@pytest.fixture(params=["a small file system", "a limit on the size of files"])
def small_disk(request, start):
    """A daemon that can store 6 MiB, and the path of its folder."""
    if "limit" in request.param:
        daemon = start(*FLAGS)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (6 << 20, 6 << 20))
        return daemon, Path("data")
    Path("data").mkdir()
    mount = ("unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=6m none data && exec "$@"', "-")
    if not shutil.which("unshare") or subprocess.run([*mount, "true"]).returncode:
        pytest.skip("no mount namespace of our own")
    daemon = start(*FLAGS, under=mount)
    return daemon, Path(f"/proc/{daemon.process.pid}/cwd/data")


def test_a_full_disk_refuses_whole_transactions_and_loses_none(start, small_disk):
    daemon, folder = small_disk
    expected, refused = {}, 0
    for step, size in enumerate([1 << 20] * 4 + [1 << 16] * 40 + [1 << 12] * 60):
        pair = {f"{side}{step}": np.full(size, step, np.uint8) for side in "ab"}
        try:
            generation = commit(daemon.stub, *itertools.starmap(put, pair.items()))
            expected |= pair
        except grpc.RpcError as error:
            assert error.code().name == "RESOURCE_EXHAUSTED"  # noqa: PT017
            assert "the disk is full" in error.details()  # noqa: PT017
            assert "rm --purge" in error.details()  # noqa: PT017
            refused += 1
    assert refused > 3
    assert listing(daemon.stub).generation == generation == len(expected) // 2
    np.testing.assert_equal(tables_of(daemon), expected)
    assert "the disk is full" in daemon.log

    commit(daemon.stub, delete("a0", purge=True))
    expected["c"] = expected.pop("a0")[: 1 << 19]
    commit(daemon.stub, put("c", expected["c"]))
    with daemon.paused():
        shutil.copytree(folder, "copy")
    np.testing.assert_equal(tables_of(start("--data-dir=copy")), expected)


def test_a_swap_on_a_full_disk_first_erases_what_was_pushed_out(small_disk):
    daemon, _ = small_disk
    for value in range(12):
        commit(daemon.stub, put("t", np.full(950_000, value, np.uint8)))
    assert rows_of(daemon.stub, "t", 0) == 11


def test_a_second_daemon_is_refused_and_the_first_goes_on(start):
    first = start(*FLAGS)
    assert "'data': it is in use by another lutd" in refusal()
    assert commit(first.stub, put("t", [1])) == 1


def test_a_newer_format_is_refused_and_left_alone(start):
    start(*FLAGS).stop()
    with closing(sqlite3.connect(DATABASE)) as database:
        database.executescript("PRAGMA user_version = 3; PRAGMA journal_mode = WAL")
    before = DATABASE.read_bytes()
    for flags in ([], ["--recover"]):
        assert "format version 3, which is newer" in refusal(*flags)
    assert DATABASE.read_bytes() == before


@pytest.mark.parametrize("contents", [b"", b"not a database" * 100])
def test_a_file_that_is_not_ours_is_not_taken_for_an_empty_catalog(contents):
    DATABASE.parent.mkdir()
    DATABASE.write_bytes(contents)
    assert "damaged" in refusal()
    assert DATABASE.read_bytes() == contents


def test_a_damaged_table_is_refused_until_the_operator_recovers(start):
    daemon = start(*FLAGS)
    for text in (b"the first version", b"the second version"):
        commit(daemon.stub, put("t", np.frombuffer(text, np.uint8)))
    catalog_id = listing(daemon.stub).catalog_id
    daemon.stop()
    DATABASE.write_bytes(DATABASE.read_bytes().replace(b"second", b"secund"))
    assert "table 't': its data is damaged" in refusal()

    daemon = start(*FLAGS, "--recover")
    assert read_table(daemon.stub, "t").tobytes() == b"the first version"
    assert "table 't' was damaged, and is back at generation 1" in daemon.log
    assert listing(daemon.stub).catalog_id != catalog_id
    assert failure(commit, daemon.stub, roll_back("t", 2))[0] == "DATA_LOSS"

    for value in range(9):
        commit(daemon.stub, put("t", [value]))
    assert b"the secund version" in DATABASE.read_bytes()
    commit(daemon.stub, delete("t", purge=True))
    assert b"the secund version" not in DATABASE.read_bytes()


def test_a_damaged_page_stops_neither_recovery_nor_later_commits(start):
    daemon = start(*FLAGS)
    commit(daemon.stub, put("first", np.zeros(1 << 20, np.uint8)))
    for letter in b"ab":
        commit(daemon.stub, put("t", np.full(100_000, letter, np.uint8)))
    daemon.stop()
    file = bytearray(DATABASE.read_bytes())
    page = file.index(b"b" * 4092) // 4096 * 4096
    file[page : page + 4096] = bytes(4096)
    # The second page tells each later one's place in its chain. Now nothing leads to the next.
    file[4096 + 5 * (page // 4096 - 1)] = 0
    DATABASE.write_bytes(file)
    assert "--recover" in refusal()

    daemon = start(*FLAGS, "--recover")
    assert rows_of(daemon.stub, "t", 0) == ord("a")
    commit(daemon.stub, delete("first", purge=True))
    with fails("DATA_LOSS", "one chunk stays in the database"):
        commit(daemon.stub, delete("t", purge=True))
    wait_until(lambda: b"a" * 100 not in DATABASE.read_bytes())
    commit(daemon.stub, put("t", np.arange(100_000)))
    assert rows_of(daemon.stub, "t", 7) == 7


def test_a_deleted_table_s_damaged_history_blocks_nothing(start):
    daemon = start(*FLAGS)
    commit(daemon.stub, put("t", [1]), put("u", [2]))
    commit(daemon.stub, delete("t"), delete("u"))
    daemon.stop()
    with closing(sqlite3.connect(DATABASE)) as database, database:
        database.execute("UPDATE tables SET history = '{' WHERE name = 't'")
    daemon = start(*FLAGS, "--keep-deleted=0")
    wait_until(lambda: list(deleted(daemon.stub)) == ["t"])  # It is set aside, and does not expire.
    assert failure(commit, daemon.stub, roll_back("t"))[0] == "DATA_LOSS"
    commit(daemon.stub, delete("t", purge=True))
    commit(daemon.stub, put("t", [3]))


def test_no_condition_from_before_a_restore_is_met(start):
    daemon = start(*FLAGS)
    commit(daemon.stub, put("t", [1]))
    backup = DATABASE.read_bytes()
    lost = [commit(daemon.stub, put("t", [2]))]
    old_id = listing(daemon.stub).catalog_id
    for _ in range(2):
        daemon.stop()
        DATABASE.write_bytes(backup)
        daemon = start(*FLAGS, "--recover")
        with fails("ABORTED", old_id):
            commit(daemon.stub, put("t", [4], if_generation=1, if_catalog_id=old_id))
        written = commit(daemon.stub, put("t", [3], if_generation=1))
        for generation in lost:
            with fails("ABORTED"):
                commit(daemon.stub, put("t", [4], if_generation=generation))
        lost.append(written)
    assert 10**9 < lost[1] < lost[2] < 2**53


def test_a_rollback_to_a_generation_that_a_restore_lost_is_refused(start):
    daemon = start(*FLAGS)
    commit(daemon.stub, put("t", [1]))
    last_kept = commit(daemon.stub, put("other", [1]))
    backup = DATABASE.read_bytes()
    lost = commit(daemon.stub, put("t", [2]))
    daemon.stop()
    DATABASE.write_bytes(backup)
    start(*FLAGS, "--recover").stop()
    daemon = start(*FLAGS)
    recovered = listing(daemon.stub).generation
    for kept in (last_kept, recovered):
        commit(daemon.stub, put("t", [3]))
        with fails("NOT_FOUND", "generation 3 is lost: the store was recovered at generation 2"):
            commit(daemon.stub, roll_back("t", lost))
        commit(daemon.stub, roll_back("t", kept))
        assert rows_of(daemon.stub, "t", 0) == 1


def test_tables_that_no_longer_fit_are_not_dropped(start):
    daemon = start(*FLAGS)
    commit(daemon.stub, put("t", np.zeros(1000)))
    daemon.stop()
    assert "table 't': no room for 8000 bytes" in refusal("--max-table-bytes=100")
    assert list(tables_of(start(*FLAGS))) == ["t"]


def test_odd_paths(start):
    assert commit(start("--data-dir=file:a?mode=memory/b c/").stub, put("t", [1])) == 1
    assert Path("file:a?mode=memory/b c/lutd.db").exists()
    Path("data").write_text("a file")
    assert "Not a directory" in refusal()
    assert run("lutd", "--data-dir", "").returncode == 2


def test_a_backup_taken_while_the_daemon_runs_opens(start):
    daemon = start(*FLAGS)
    commit(daemon.stub, put("t", [1, 2]))
    Path("backup").mkdir()
    with closing(sqlite3.connect(DATABASE)) as database:
        database.execute("VACUUM INTO 'backup/lutd.db'")
    assert rows_of(start("--data-dir=backup", "--recover").stub, "t", 1) == 2


def test_updates_of_any_size_wait_once_for_a_backup(start):
    """With a wait for each update, or for each filling of the cache, the deadline would pass."""
    daemon = start(*FLAGS)
    commit(daemon.stub, put("t", [1, 2]))
    with closing(sqlite3.connect(DATABASE)) as database, ThreadPoolExecutor(5) as threads:
        database.executescript("BEGIN; SELECT count(*) FROM chunks")
        tables = [np.arange(3_000_000), *[[3]] * 4]
        errors = threads.map(
            lambda rows: failure(commit, daemon.stub, put("t", rows), timeout=20), tables
        )
        assert set(errors) == {
            ("UNAVAILABLE", "another program, such as a backup, keeps the database locked")
        }
    time.sleep(0.2)
    assert commit(daemon.stub, put("t", [4])) == 2


@pytest.mark.parametrize(
    "fixture", sorted(ROOT.glob("tests/fixtures/format*")), ids=lambda path: path.name
)
def test_every_released_format_opens_whole(start, fixture):
    """Never change a fixture. A new format gets a new folder."""
    DATABASE.parent.mkdir()
    DATABASE.write_bytes(gzip.decompress((fixture / "lutd.db.gz").read_bytes()))
    for _ in range(2):  # The first start may migrate it.
        daemon = start(*FLAGS)
        assert describe(daemon.stub) == expected_of(fixture)
        daemon.stop()
    daemon = start(*FLAGS)
    commit(daemon.stub, roll_back("versions", 2))
    assert read_table(daemon.stub, "versions").tolist() == [1, 2, 3]


def test_stored_keys_and_codes_give_their_rows(start):
    DATABASE.parent.mkdir()
    packed = ROOT / "tests/fixtures/format2-keys/lutd.db.gz"
    DATABASE.write_bytes(gzip.decompress(packed.read_bytes()))
    stub = start(*FLAGS).stub
    users = rows_of(stub, "users", np.uint64([8812734411, 2**64 - 1, 0, 1]))
    assert users.tolist() == [[5, 6], [1, 2], [30, 40], [-1, -2]]
    assert rows_of(stub, "int8", [9, -5, 0]).tolist() == [[-2, 508, 0], [0, 255, 7], [0, 1, 255]]
    assert rows_of(stub, "int4", [0]).tolist() == [[0, 15, 3, 8]]


def test_the_benchmark_of_patches_runs():
    flags = [f"--bin={BIN}", "--backend=host", "--megabytes=1", "--repeats=2"]
    output = output_of(sys.executable, ROOT / "tests/bench/patches.py", *flags)
    assert "patch of 1 row" in output
