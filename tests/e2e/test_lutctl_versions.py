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
    assert [(each["generation"], each["origin"]) for each in versions] == origins
    assert versions[1]["crc32"] == versions[3]["crc32"]
    assert datetime.fromisoformat(versions[0]["commit_time"]) <= datetime.now(UTC)
    _, *lines = daemon.lutctl("history", "t").splitlines()
    assert [line.split()[0] for line in lines] == list("5432")
    assert "is kept, only of 2, 3, 4, 5" in daemon.try_lutctl("rollback", "t", 1).stderr
    assert "NOT_FOUND" in daemon.try_lutctl("history", "absent").stderr
    for word in ("0", "-1", "x"):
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
        daemon = start(listen=[daemon.address])
        assert text.stdout.readline() == "generation 0: t is deleted\n"
        assert json.loads(data.stdout.readline())["deleted"] == ["t"]
        daemon.lutctl("put", "t.csv")
        assert text.stdout.readline() == "generation 1: t is int64[1]\n"
