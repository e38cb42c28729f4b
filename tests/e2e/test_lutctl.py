"""lutctl, with files that NumPy writes and reads."""

import os
import pty
import subprocess
import zlib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from programs import NO_DAEMON, errors_of, run
from stubs import commit, table

PAIRS = np.array([[0, 0.5], [1, -1.25], [2, 1e20]], np.float32)
POINT = np.dtype([("at", "<f4", (2,)), ("größe", ">u2"), ("tag", "S3")], align=True)


@pytest.fixture
def daemon(daemon):
    """At generation 1, with PAIRS as 't'."""
    np.save("t.npy", PAIRS)
    output = daemon.lutctl("put", "t.npy")
    assert output == "generation 1\nt is float32[3, 2]; no grid; outside: raise\n"
    return daemon


@pytest.mark.parametrize(
    "values",
    [
        *(np.arange(24).reshape(4, 3, 2).astype(code) for code in "?bhiqBHIQefdFD"),
        np.asfortranarray(np.arange(24).reshape(4, 3, 2)),
        np.arange(4).astype(">c8"),
        np.array(["a", "βγ", "", "d"]),
        np.arange(4).astype("datetime64[s]"),
        np.array([((i, -i), i, b"ab") for i in range(4)], POINT),
        np.zeros((4, 0)),
    ],
    ids=lambda values: f"{values.dtype.str}{values.shape}",
)
def test_tables_come_back_as_they_went(daemon, values):
    np.save("in.npy", values)
    indices = np.array([[3, 0], [-1, 2]], np.int8)
    np.save("indices.npy", indices)
    daemon.lutctl("put", "u=in.npy")
    daemon.lutctl("get", "u", "-o", "all.npy")
    daemon.lutctl("gather", "u", "-i", "indices.npy", "-o", "rows.npy")
    if not values.dtype.names:
        values = values.astype(values.dtype.newbyteorder("<"))
    assert_array_equal(np.load("all.npy"), values, strict=True)
    assert_array_equal(np.load("rows.npy"), values[indices], strict=True)


def test_widens_bfloat16_for_numpy(daemon):
    data = b"\x80\x3f\x20\xc0"
    header = {"name": "u", "table": {"dtype": "DATA_TYPE_BFLOAT16", "shape": [2], "data": data}}
    commit(daemon.stub, table.UpdateRequest(put_table=header))
    assert "not its dtype (bfloat16)" in daemon.try_lutctl("get", "u", "-o", "u.npy").stderr
    assert_array_equal(np.load("u.npy"), np.array([1, -2.5], np.float32), strict=True)


@pytest.mark.parametrize(
    ("arguments", "output"),
    [
        ("1 -1", "1 -1.25\n2 1e+20\n"),
        ("-3", "0 0.5\n"),
        ("4 --mode wrap", "1 -1.25\n"),
        ("--mode clip -7 18446744073709551615", None),
        ("--mode clip 18446744073709551615", "2 1e+20\n"),
        ("--mode fill -1 1", "0 0\n1 -1.25\n"),
    ],
)
def test_prints_rows(daemon, arguments, output):
    result = daemon.try_lutctl("gather", "t", *arguments.split())
    assert (result.returncode, result.stdout) == ((0, output) if output else (2, ""))


def test_splits_what_one_message_cannot_hold(daemon):
    random = np.random.default_rng(1)
    values = random.integers(0, 2**31, (70_000, 256), dtype=np.int32)
    indices = random.integers(0, len(values), (2, 35_000))
    np.save("big.npy", values)
    np.save("indices.npy", indices)
    daemon.lutctl("put", "big.npy")
    daemon.lutctl("gather", "big", "-i", "indices.npy", "-o", "rows.npy")
    assert np.array_equal(np.load("rows.npy"), values[indices])


def test_draws_progress_only_for_long_transfers_at_a_terminal(daemon):
    def drawn(*arguments):
        screen, terminal = pty.openpty()
        result = daemon.try_lutctl(*arguments, stdout=subprocess.PIPE, stderr=terminal)
        assert result.returncode == 0
        os.write(terminal, b"$")
        text = b""
        while not text.endswith(b"$"):
            text += os.read(screen, 4096)
        os.close(terminal)
        os.close(screen)
        return text.decode().removesuffix("$")

    np.save("big.npy", np.zeros((64, 2**20), np.uint8))
    for text in drawn("put", "big.npy"), drawn("get", "big", "-o", "back.npy"):
        assert " of 64 MiB" in text
        assert text.endswith("\r\x1b[K")
    assert drawn("put", "t.npy") == ""
    assert daemon.try_lutctl("put", "big.npy").stderr == ""


def test_one_put_is_one_transaction(daemon):
    output = daemon.lutctl("put", "a=t.npy", "b=t.npy", "--if-generation", "a=0")
    assert output.startswith("generation 2\n")
    errors = daemon.lutctl_errors("put", "c=t.npy", "t.npy", "--if-generation", "t=2")
    assert "ABORTED: table 't' is at generation 1" in errors
    assert daemon.lutctl("rm", "a", "t").startswith("generation 3\n")
    assert [entry["name"] for entry in daemon.report("list")["tables"]] == ["b"]


def test_list_json(daemon):
    status = daemon.report("status")
    entry = {
        "name": "t",
        "dtype": "float32",
        "shape": [3, 2],
        "size_bytes": 24,
        "generation": 1,
        "crc32": zlib.crc32(PAIRS),
        "placement": "per-sm",
        "copies": status["sms"],
        "sms_per_copy": 1,
        "grid_axes": 0,
        "outside": "raise",
        "hot": {"first": 0, "end": 0},
        "rows_on_chip": {"first": 0, "end": 3},
        "lookups": 0,
        "last_used": None,
    }
    expected = {"catalog_id": status["catalog_id"], "generation": 1, "tables": [entry]}
    assert daemon.report("list") == expected


def test_list_shows_each_tables_use(daemon):
    np.save("u.npy", np.zeros(3))
    daemon.lutctl("put", "u.npy", "unused=u.npy")
    before = datetime.now(UTC) - timedelta(milliseconds=1)
    daemon.lutctl("gather", "u", 0, 1, 2)
    daemon.lutctl("put", "u.npy")
    daemon.lutctl("gather", "u", 0)
    tables = {table["name"]: table for table in daemon.report("list")["tables"]}
    assert (tables["u"]["lookups"], tables["unused"]["lookups"]) == (4, 0)
    assert before <= datetime.fromisoformat(tables["u"]["last_used"]) <= datetime.now(UTC)
    lines = {line.split()[0]: line.split()[-2:] for line in daemon.lutctl("list").splitlines()}
    assert (lines["u"], lines["unused"]) == (["4", tables["u"]["last_used"]], ["0", "-"])


@pytest.mark.parametrize(
    ("flags", "medium"),
    [(["--backend=host"], "cluster"), (["--placement=per-sm"], "device-memory")],
)
def test_list_and_status_prove_residency(start, flags, medium):
    daemon = start(*flags)
    placements = {"per-sm": 1000, medium: 400_000 if medium == "cluster" else 16_000_000}
    counts = {"per-sm": 0, "cluster": 0, "device-memory": 0}
    for count, (placement, size) in enumerate(placements.items(), 1):
        np.save("u.npy", np.zeros(size, np.uint8))
        daemon.lutctl("put", "u.npy")
        assert daemon.lutctl("list").splitlines()[1].split()[5] == placement
        daemon.lutctl("gather", "u", *range(count))
        counts[placement] = count
    counters = daemon.report("status")["counters"]
    assert {place: counters[f"lookups_{place.replace('-', '_')}"] for place in counts} == counts
    assert counters["kernel_launches"] == (2 if medium == "cluster" else 1)
    assert "lookups from one SM         1\n" in daemon.lutctl("status")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gather t 0 3", "OUT_OF_RANGE: table 't': index 3 at position 1 is out of range for 3"),
        ("gather t -i t.npy", "INVALID_ARGUMENT: table 't': indices must be integers"),
        ("gather u 0 -o kept.npy", "NOT_FOUND: no table named 'u'"),
        ("get u -o kept.npy", "NOT_FOUND: no table named 'u'"),
        ("get t -o nowhere/t.npy", "'nowhere/t.npy': No such file"),
        ("rm t u", "NOT_FOUND: no table named 'u'"),
        ("put a=t.npy b=absent.npy", "'absent.npy': No such file"),
        ("put a=t.npy kept.npy", "'kept.npy': it is not a .npy file"),
        ("put a=.", "'.': Is a directory"),
        ("put ä=t.npy", r"'\xc3\xa4' is not a table name"),
    ],
)
def test_a_failure_says_why_and_changes_nothing(daemon, arguments, message):
    Path("kept.npy").write_text("keep me")
    assert message in daemon.lutctl_errors(*arguments.split())
    assert daemon.report("list")["generation"] == 1
    assert Path("kept.npy").read_text() == "keep me"


def test_a_full_output_is_a_failure(daemon):
    with open("/dev/full", "w") as full:
        result = daemon.try_lutctl("get", "t", stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert "standard output" in result.stderr


def test_names_a_daemon_that_is_not_there():
    assert "UNAVAILABLE: lutd at 'unix:absent.sock'" in errors_of("lutctl", NO_DAEMON, "list")


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "frobnicate",
        "put",
        "put t.npy --if-generation t",
        "put t.npy --if-generation u=1",
        "gather t",
        "gather t 1.5",
        "gather t 0 -i t.npy",
        "gather t 0 --mode nearest",
        "get t -o t.xlsx",
        "gather t 0 -o rows.cube",
        "put t.csv --dtype float",
        "put t.csv --axes 7",
        "put t.npy --axes 1",
        "put t.safetensors#a --if-generation t=1",
        "put t.npy --outside wrap",
        "put t.csv --axes 0 --log 1",
        "put t.npy --if-catalog c",
        "put t.npy --if-generation t=1 --if-catalog=",
        "rollback",
        "rollback t 7 --if-generation 7=1",
        "export",
        "import",
        "interp t -i t.npy --scale-points --no-scale-points",
        "pool t",
        "pool t -i t.npy --reduce min",
        "interp t",
        "interp t -i t.npy --method cubic",
        "interp t -i t.npy --dtype bool",
    ],
)
def test_wrong_usage(arguments):
    assert "--help" in errors_of("lutctl", NO_DAEMON, *arguments.split(), status=2)


@pytest.mark.parametrize(
    "command",
    [
        "put",
        "get",
        "gather",
        "pool",
        "interp",
        "patch",
        "rollback",
        "rm",
        "export",
        "import",
        "history",
        "list",
        "status",
        "bench",
    ],
)
def test_help_has_an_example_that_parses(command):
    example = run("lutctl", command, "--help").stdout.partition("Example:")[2].split()
    assert example[:2] == ["lutctl", command]
    assert run("lutctl", NO_DAEMON, *example[1:]).returncode == 1
