"""From format 1 to format 2: whole or not at all, and with no replica left serving old tables."""

import gzip
import json
import os
import random
import shutil
import sqlite3
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from describe import describe, expected_of, generations, listing
from programs import ANY_PORT, BIN, ROOT, errors_of, wait_until
from stubs import commit, fails, put, read_table, roll_back, rows_of

FLAGS = ("--backend=host", "--data-dir=data")
COMMAND = (BIN / "lutd", f"--listen={ANY_PORT}")
FIXTURE = ROOT / "tests/fixtures/format1"
DATABASE = Path("data/lutd.db")
DRAFT = Path("data/lutd.db-draft")
MIB = 1 << 20


@pytest.fixture
def old_folder():
    DATABASE.parent.mkdir()
    DATABASE.write_bytes(gzip.decompress((FIXTURE / "lutd.db.gz").read_bytes()))


@pytest.fixture
def old_database(database):
    database.sql(gzip.decompress((FIXTURE / "postgres.sql.gz").read_bytes()).decode())
    return database


def add_old_versions(name, versions):
    """Adds a table of bytes to the folder, as format 1 would."""
    with closing(sqlite3.connect(DATABASE)) as database, database:
        query = "SELECT record FROM versions WHERE name = 'uint8'"
        record = json.loads(database.execute(query).fetchone()[0])
        catalog_id, generation = database.execute("SELECT id, generation FROM catalog").fetchone()
        for data in versions:
            generation += 1
            own = {"name": name, "generation": generation, "shape": [len(data)]}
            text = json.dumps(record | own | {"crc32": zlib.crc32(data)})
            row = (name, generation, zlib.crc32(text.encode()), text)
            database.execute("INSERT INTO versions VALUES (?, ?, ?, ?)", row)
            chunks = [
                (name, generation, at, data[at : at + MIB]) for at in range(0, len(data), MIB)
            ]
            database.executemany("INSERT INTO chunks VALUES (?, ?, ?, ?)", chunks)
        keys = database.execute("SELECT name, generation FROM versions ORDER BY 1, 2").fetchall()
        lines = "".join(f"{a} {b}\n" for a, b in [(catalog_id, generation), *keys])
        update = "UPDATE catalog SET generation = ?, checksum = ?"
        database.execute(update, (generation, zlib.crc32(lines.encode())))


@pytest.mark.usefixtures("old_folder")
def test_a_migration_that_is_killed_starts_again(start):
    versions = [random.Random(seed).randbytes(8 * MIB) for seed in range(6)]
    add_old_versions("large", versions)
    before = DATABASE.read_bytes()
    for size in (1, 8 * MIB):
        DRAFT.unlink(missing_ok=True)
        with subprocess.Popen([*COMMAND, *FLAGS], stderr=subprocess.DEVNULL) as process:
            wait_until(lambda size=size: DRAFT.exists() and DRAFT.stat().st_size >= size)
            process.kill()
        assert DATABASE.read_bytes() == before

    daemon = start(*FLAGS)
    assert "migrating 'data' from format 1 to format 2" in daemon.log
    assert not DRAFT.exists()
    assert generations(daemon.stub, "large") == [14, 13, 12, 11, 10, 9]
    for generation, data in enumerate(versions, 9):
        commit(daemon.stub, roll_back("large", generation))
        assert read_table(daemon.stub, "large").tobytes() == data
    commit(daemon.stub, put("large", [1]))
    assert generations(daemon.stub, "large")[-5:] == [14, 13, 12, 11, 10]


@pytest.mark.usefixtures("old_folder")
def test_a_migration_that_is_short_of_disk_changes_nothing(start):
    before = DATABASE.read_bytes()
    limited = ["prlimit", f"--fsize={MIB // 2}", *COMMAND, *FLAGS]
    result = subprocess.run(limited, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert "and is unchanged" in result.stderr
    assert "the disk is full; free as much room" in result.stderr
    assert DATABASE.read_bytes() == before
    assert not DRAFT.exists()
    assert describe(start(*FLAGS).stub) == expected_of(FIXTURE)


@pytest.mark.usefixtures("old_folder")
@pytest.mark.parametrize(
    "damage", [(b"second", b"secund"), (b'"generation": 10', b'"generation": 11')]
)
def test_damage_in_format_1_is_neither_hidden_nor_lost(start, damage):
    add_old_versions("t", [b"the first version", b"the second version"])
    DATABASE.write_bytes(DATABASE.read_bytes().replace(*damage))
    assert "table 't': its" in errors_of("lutd", f"--listen={ANY_PORT}", *FLAGS)
    daemon = start(*FLAGS, "--recover")
    assert read_table(daemon.stub, "t").tobytes() == b"the first version"
    with fails("DATA_LOSS"):
        commit(daemon.stub, roll_back("t", 10))
    for value in range(9):
        commit(daemon.stub, put("t", [value]))
    assert b"nd version" in DATABASE.read_bytes()


def test_replicas_that_start_together_migrate_once(start, old_database):
    with ThreadPoolExecutor(3) as threads:
        replicas = list(threads.map(lambda _: start(*old_database.flags), range(3)))
    assert sum("migrating" in replica.log for replica in replicas) == 1
    for replica in replicas:
        assert describe(replica.stub) == expected_of(FIXTURE)
        assert replica.stop() == 0
    old_database.sql(old_database.dump())  # A backup of the result can be restored.


def test_a_replica_that_dies_while_it_migrates_changes_nothing(start, old_database, relay):
    query = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'INSERT INTO chunks%'"
    with (
        relay.frozen(at_next_chunk=True),
        subprocess.Popen([*COMMAND, *relay.flags], stderr=subprocess.DEVNULL) as process,
    ):
        wait_until(lambda: old_database.sql(query) == "1")
        process.kill()
    assert old_database.sql("SELECT format, id FROM lutd.catalog") == "1|55b85334bcf2a44f"
    assert describe(start(*old_database.flags).stub) == expected_of(FIXTURE)


def test_the_statements_of_a_format_1_replica_tell_it_to_exit(start, old_database):
    """Such a replica begins each poll and each commit with these two statements.

    If the first gives a newer format, it only warns. If it gives format 1 and another id than the
    replica's, it exits. One that is starting has no id yet, and fails if the second does.
    """
    first = "SET search_path = lutd; SELECT format, id, generation FROM catalog"
    second = (
        "SET search_path = lutd; SELECT generation, token FROM commits WHERE generation IN (0, 8)"
    )
    _, catalog_id, _ = old_database.sql(first).split("|")
    assert old_database.sql(second).startswith("8|")

    assert listing(start(*old_database.flags).stub).catalog_id == catalog_id
    its_format, its_id, _ = old_database.sql(first).split("|")
    assert its_format == "1"
    assert its_id != catalog_id
    with pytest.raises(subprocess.CalledProcessError):
        old_database.sql(second)
    assert "format version 2, which is newer than this release's 1" in old_database.log


@pytest.mark.skipif("LUTD_FORMAT1_DAEMON" not in os.environ, reason="needs a released lutd")
def test_a_released_replica_exits_at_the_migration(start, database):
    program = shutil.which(os.environ["LUTD_FORMAT1_DAEMON"])
    old = start(*database.flags, program=program)
    commit(old.stub, put("t", np.arange(3)))
    new = start(*database.flags)
    assert old.process.wait(timeout=30) == 1
    assert rows_of(new.stub, "t", 2) == 2
    for flags in ([], ["--recover"]):
        assert "upgrade lutd" in errors_of(program, f"--listen={ANY_PORT}", *database.flags, *flags)
    assert commit(new.stub, put("t", [1])) == 2
