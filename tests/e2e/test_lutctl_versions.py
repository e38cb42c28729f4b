"""lutctl's patch, history, rollback and watch."""

import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from bench.processes import running
from programs import BIN


@pytest.fixture(params=[[], ["--data-dir=data"]], ids=["memory", "disk"])
def daemon(request, start):
    daemon = start(*request.param)
    np.save("t.npy", np.arange(6, dtype=np.uint8).reshape(3, 2))
    daemon.lutctl("put", "t.npy")
    return daemon


def patch(daemon, indices, rows, *flags):
    Path("indices.csv").write_text(indices)
    Path("rows.csv").write_text(rows)
    return daemon.try_lutctl("patch", "t", "-i", "indices.csv", "--rows", "rows.csv", *flags)


def contents(daemon):
    daemon.lutctl("get", "t", "-o", "out.npy")
    return np.load("out.npy").tolist()


@pytest.mark.parametrize(
    ("indices", "rows", "expected"),
    [
        ("0\n-1\n", "7,8\n9,10\n", [[7, 8], [2, 3], [9, 10]]),
        ("2,2\n", "7,8\n9,10\n", [[0, 1], [2, 3], [9, 10]]),
        ("1\n", "7,8\n", [[0, 1], [7, 8], [4, 5]]),
    ],
)
def test_patch_from_text(daemon, indices, rows, expected):
    assert patch(daemon, indices, rows).stdout == "generation 2\n"
    assert contents(daemon) == expected


def test_patch_from_arrays_of_another_dtype(daemon):
    np.save("indices.npy", np.array([[2], [0]], np.int16))
    np.save("rows.npy", np.array([[[7, 8]], [[9, 10]]], np.int64))
    daemon.lutctl("patch", "t", "-i", "indices.npy", "--rows", "rows.npy")
    assert contents(daemon) == [[9, 10], [2, 3], [7, 8]]


def test_a_bad_patch_changes_nothing(daemon):
    for arguments, error in (
        (("3\n", "7,8\n"), "index 3 at position 0 is out of range"),
        (("0\n", "7,8,9\n"), "must be uint8[1, 2]"),
        (("0\n1\n2\n", "1,2,3\n4,5,6\n"), "must be uint8[3, 2]"),
        (("0\n", "7,300\n"), "300"),
        (("0\n", "7,1.5\n"), "1.5"),
        (("0\n", "7,8\n", "--if-generation", "t=9"), "ABORTED"),
    ):
        result = patch(daemon, *arguments)
        assert (result.returncode, error in result.stderr) == (1, True), result
    assert daemon.report("list")["generation"] == 1


def test_history_and_rollback(daemon):
    original = contents(daemon)
    for value in (7, 8):
        patch(daemon, "0\n", f"{value},{value}\n")
    assert daemon.lutctl("rollback", "t") == "generation 4\n"
    assert contents(daemon)[0] == [7, 7]
    daemon.lutctl("rollback", "t", 1, "--if-generation", "t=4")
    assert contents(daemon) == original

    versions = json.loads(daemon.lutctl("history", "t", "--json"))["versions"]
    origins = [(5, "rollback"), (4, "rollback"), (3, "patch"), (2, "patch")]
    assert [(each["generation"], each["origin"]) for each in versions[:4]] == origins
    assert versions[1]["crc32"] == versions[3]["crc32"]
    assert datetime.fromisoformat(versions[0]["commit_time"]) <= datetime.now(UTC)
    _, *lines = daemon.lutctl("history", "t").splitlines()
    assert [line.split()[0] for line in lines] == [str(each["generation"]) for each in versions]
    assert "NOT_FOUND" in daemon.try_lutctl("history", "absent").stderr
    for word in ("0", "-1", 2**64):
        assert daemon.try_lutctl("rollback", "t", word).returncode == 2


def test_watch_prints_each_change_and_outlasts_a_restart(start):
    daemon = start()
    Path("t.csv").write_text("1\n")
    daemon.lutctl("put", "t.csv", "u=t.csv")
    command = [BIN / "lutctl", "--server", daemon.address, "watch", "t"]
    with running(*command) as text, running(*command, "--json") as data:
        assert text.stdout.readline() == "generation 1: t is int64[1]\n"
        assert json.loads(data.stdout.readline())["changed"][0]["shape"] == [1]
        daemon.kill()
        daemon = start("--in-memory", listen=[daemon.address])
        assert text.stdout.readline() == "generation 0: t is deleted\n"
        assert json.loads(data.stdout.readline())["deleted"] == ["t"]
        daemon.lutctl("put", "t.csv")
        assert text.stdout.readline() == "generation 1: t is int64[1]\n"


def names(daemon, *flags):
    listing = json.loads(daemon.lutctl("list", "--json", *flags))
    return {entry["name"]: entry["generation"] for entry in listing["tables"]}


def test_a_deleted_table_comes_back(daemon):
    original = contents(daemon)
    daemon.lutctl("rm", "t")
    assert (names(daemon), names(daemon, "--deleted")) == ({}, {"t": 2})
    assert daemon.lutctl("list", "--deleted").splitlines()[1].split()[::5] == ["t", "2"]
    assert "deleted in generation 2" in daemon.lutctl("history", "t")
    (version,) = json.loads(daemon.lutctl("history", "t", "--json"))["versions"]
    assert (version["generation"], version["end_generation"]) == (1, 2)
    daemon.lutctl("rollback", "t")
    assert (contents(daemon), names(daemon, "--deleted")) == (original, {})


def test_rm_says_how_to_undo_it_whatever_the_names(daemon):
    daemon.lutctl("put", "--", "7=t.npy", "-x=t.npy")
    for deleted in ["t"], ["t", "7"], ["-x", "7"]:
        undo = daemon.lutctl("rm", "--", *deleted).partition(": lutctl ")[2]
        assert not set(deleted) & set(names(daemon))
        daemon.lutctl(*undo.split())
        assert sorted(names(daemon)) == ["-x", "7", "t"]


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_purge_is_for_good(daemon, is_deleted):
    if is_deleted:
        daemon.lutctl("rm", "t")
    assert "rollback" not in daemon.lutctl("rm", "--purge", "t")
    assert names(daemon, "--deleted") == {}
    for command in "rollback", "history":
        assert "NOT_FOUND" in daemon.lutctl_errors(command, "t")


def test_several_tables_go_back_to_one_generation_together(daemon):
    Path("new.csv").write_text("9\n")
    daemon.lutctl("put", "u=t.npy")
    original = daemon.lutctl("get", "t")
    daemon.lutctl("put", "t=new.csv", "u=new.csv")
    assert "NOT_FOUND" in daemon.lutctl_errors("rollback", "t", "u", 1)  # There was no 'u' yet.
    assert daemon.lutctl("get", "t") == "9\n"
    assert daemon.lutctl("rollback", "t", "u", 2) == "generation 4\n"
    assert daemon.lutctl("get", "t") == daemon.lutctl("get", "u") == original


def test_a_condition_holds_only_in_its_catalog(daemon, start):
    other = start()
    old = json.loads(other.lutctl("put", "t.npy", "--json"))
    assert old["generation"] == names(daemon)["t"]
    Path("row.csv").write_text("0\n")
    Path("rows.csv").write_text("7,8\n")
    condition = f"--if-generation=t={old['generation']}"
    for change in "put t.npy", "rm t", "rollback t 1", "patch t -i row.csv --rows rows.csv":
        errors = daemon.lutctl_errors(*change.split(), condition, "--if-catalog", old["catalog_id"])
        assert "ABORTED" in errors
    current = json.loads(daemon.lutctl("history", "t", "--json"))["catalog_id"]
    done = json.loads(daemon.lutctl("rm", "t", condition, "--if-catalog", current, "--json"))
    assert (done["catalog_id"], done["generation"]) == (current, 2)


def test_status_shows_the_store(daemon):
    store = str(Path("data").resolve()) if Path("data").exists() else "memory"
    assert daemon.report("status")["store"] == store
    assert ["store", store] in [line.split(None, 1) for line in daemon.lutctl("status").split("\n")]
