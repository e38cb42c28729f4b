"""lutctl export and import, and what `get` says that a file loses."""

import json
import os
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
from programs import BIN
from stubs import COMMIT, commit, put, table

GRID = {"axes": [{"knots": {"values": [0.1, 1 / 3]}}], "outside": "OUTSIDE_NAN"}
BFLOAT16 = {"dtype": "DATA_TYPE_BFLOAT16", "shape": [2], "data": b"\x80\x3f\x20\xc0"}


@pytest.fixture
def source(start):
    daemon = start()
    curve = {"name": "curve", "table": BFLOAT16, "grid": GRID, "hot": {"end": 1}}
    commit(daemon.stub, table.UpdateRequest(put_table=curve), put("plain", np.arange(400_000)))
    return daemon


def stored(daemon):
    """All that the daemon gives of each table, but for generations."""
    tables = {}
    for entry in daemon.report("list")["tables"]:
        pieces = list(daemon.stub.ReadTable(table.ReadTableRequest(name=entry["name"])))
        first, data = pieces[0], b"".join(piece.data for piece in pieces)
        tables[entry["name"]] = first.info.table, first.grid, first.info.hot, data
    return tables


def test_all_tables_move_in_one_transaction(source, daemon):
    commit(daemon.stub, put("plain", [1.0]), put("mine", [2]))
    assert source.lutctl("export", "all.lutd").startswith("generation 1\ncurve is bfloat16[2]")
    assert daemon.lutctl("import", "all.lutd").splitlines() == [
        "generation 2",
        "curve is bfloat16[2]; grid: 0.1 to 0.3333333333333333 in 2 knots; outside: nan; "
        "hot rows: 0:1",
        "plain is int64[400000]; no grid; outside: raise; replaced float64[1]",
    ]
    after = stored(daemon)
    del after["mine"]
    assert after == stored(source)


def test_either_end_picks_tables_by_name(source, daemon):
    source.lutctl("export", "one.lutd", "plain", "plain")
    source.lutctl("export", "all.lutd")
    for arguments, name in (["one.lutd"], "plain"), (["all.lutd", "curve"], "curve"):
        report = json.loads(daemon.lutctl("import", "--json", *arguments))
        assert [entry["name"] for entry in report["tables"]] == [name]
    assert "no table named 'x'" in source.lutctl_errors("export", "x.lutd", "plain", "x")
    assert "no table named 'x'" in daemon.lutctl_errors("import", "all.lutd", "plain", "x")
    assert not Path("x.lutd").exists()
    assert daemon.report("list")["generation"] == 2


def test_an_empty_catalog_moves_too(daemon):
    daemon.lutctl("export", "none.lutd")
    assert daemon.lutctl("import", "none.lutd") == "generation 0\n"


def test_tables_go_through_a_pipe(source, daemon):
    command = [BIN / "lutctl", "--server", source.address, "export", "/dev/stdout"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as export:
        assert daemon.try_lutctl("import", "/dev/stdin", stdin=export.stdout).returncode == 0
    assert stored(daemon) == stored(source)


def test_an_import_drops_a_grid_only_if_told(source, daemon):
    source.lutctl("export", "all.lutd")
    commit(daemon.stub, put("plain", [1.0, 2.0], grid=GRID))
    assert "--drop-grid" in daemon.lutctl_errors("import", "all.lutd")
    assert list(stored(daemon)) == ["plain"]
    daemon.lutctl("import", "all.lutd", "--drop-grid")
    assert stored(daemon) == stored(source)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-10], "it is cut short"),
        (lambda data: data[: len(data) // 2], "it is cut short"),
        (lambda data: data[:-99] + b"?" + data[-98:], "does not match its CRC-32"),
        (lambda data: data[:8] + b"\2" + data[9:], "it has format 2"),
        (lambda data: b"1\n2\n", "not a file from `lutctl export`"),
    ],
)
def test_a_damaged_file_changes_nothing(source, daemon, spoil, message):
    source.lutctl("export", "all.lutd")
    Path("all.lutd").write_bytes(spoil(Path("all.lutd").read_bytes()))
    errors = daemon.lutctl_errors("import", "all.lutd")
    assert "'all.lutd'" in errors
    assert message in errors
    assert daemon.report("list")["generation"] == 0


def test_a_file_made_by_the_documented_layout_is_read(daemon):
    header = {"name": "t", "table": {"dtype": "DATA_TYPE_UINT8", "shape": [2]}}
    steps = [{"put_table": header | {"crc32": zlib.crc32(b"\5\6")}}, {"data": b"\5\6"}]
    data, crc = b"\x89LUTD\r\n\x1a" + struct.pack("<I", 1), 0
    for step in *(table.UpdateRequest(**step) for step in steps), COMMIT:
        record = struct.pack("<I", step.ByteSize()) + step.SerializeToString()
        crc = zlib.crc32(record, crc)
        data += record + struct.pack("<I", crc)
    Path("t.lutd").write_bytes(data)
    daemon.lutctl("import", "t.lutd")
    assert daemon.lutctl("get", "t") == "5\n6\n"


def test_tables_that_do_not_fit_are_refused_whole(source, start):
    source.lutctl("export", "all.lutd")
    small = start("--max-table-bytes=1MiB")
    assert "RESOURCE_EXHAUSTED" in small.lutctl_errors("import", "all.lutd")
    assert stored(small) == {}


@pytest.mark.parametrize("command", ["export kept.npy", "get plain -o kept.npy"])
def test_a_write_that_fails_leaves_the_old_file(source, command):
    Path("out").mkdir()
    Path("out/kept.npy").write_text("keep me")
    limited = ["bash", "-c", 'trap "" XFSZ; ulimit -f 1024; exec "$@"', "-", BIN / "lutctl"]
    words = [*limited, "--server", source.address, *command.split()]
    result = subprocess.run(words, cwd="out", capture_output=True, text=True, timeout=60)
    assert (result.returncode, "File too large" in result.stderr) == (1, True), result
    assert os.listdir("out") == ["kept.npy"]
    assert Path("out/kept.npy").read_text() == "keep me"


@pytest.mark.parametrize(
    ("name", "path", "lost"),
    [
        ("curve", "t.npy", "its grid or its dtype (bfloat16) or its hot rows"),
        ("curve", "t.safetensors", "its grid or its hot rows"),
        ("box", "t.csv", "its `outside` or its dtype (uint8) or its shape"),
        ("plain", "t.csv", None),
    ],
)
def test_get_says_what_a_put_of_its_file_would_lose(source, name, path, lost):
    commit(source.stub, put("box", np.zeros((2, 2, 2), "u1"), grid={"outside": "OUTSIDE_CLAMP"}))
    result = source.try_lutctl("get", name, "-o", path)
    assert (result.returncode, result.stdout.split()[:2]) == (0, [name, "is"])
    assert f"but not {lost}; `lutctl export`" in result.stderr if lost else not result.stderr
