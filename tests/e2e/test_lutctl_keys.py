"""lutctl with keyed tables and quantised rows."""

import json
import shlex
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from programs import NO_DAEMON, errors_of
from safetensors.numpy import save_file

IDS = np.array([8812734411, 2**53 + 1, -17])
ROWS = np.float32([[0.5, 1], [2, 3], [4, 5.5]])
FLOATS = np.random.default_rng(1).normal(size=(3, 8)).astype(np.float32)
# Codes, a scale and a bias, which stand for 1 2 3 128.5 and for 1 9 -2 -1.
PACKED = {
    "int8": bytes([0, 2, 4, 255]) + np.float32([0.5, 1]).tobytes(),
    "int4": bytes([0xB3, 0x10]) + np.float16([1, -2]).tobytes(),
}


@pytest.fixture(autouse=True)
def _files(_in_scratch_folder):
    np.save("ids.npy", IDS)
    np.save("t.npy", ROWS)
    np.save("f.npy", FLOATS)
    lines = [f"{a},{key},{b}\n" for key, (a, b) in zip(IDS, ROWS, strict=True)]
    Path("t.csv").write_text("".join(["a,id,b\n", *lines]))
    Path("ids.txt").write_text("".join(f"{key}\n" for key in IDS))


def ctl(daemon, command):
    return daemon.lutctl(*shlex.split(command))


def refusal(daemon, command):
    return daemon.lutctl_errors(*shlex.split(command))


def result(daemon, command):
    ctl(daemon, f"{command} -o out.npy")
    return np.load("out.npy")


def tables(daemon):
    return {table["name"]: table for table in daemon.report("list")["tables"]}


def contents(daemon, name):
    table = tables(daemon)[name]
    return [table.get(key) for key in ("dtype", "shape", "crc32", "keys", "quantization")]


@pytest.mark.parametrize(
    "source",
    [
        "t.npy --keys ids.npy",
        "t.npy --keys ids.txt",
        "t.npy --keys t.csv --key-column id",
        "t.csv --key-column id",
        "t.csv --key-column 2",
    ],
)
def test_dtype_converts_the_rows_and_not_the_keys(daemon, source):
    assert "t is float16[3, 2] with int64 keys\n" in ctl(daemon, f"put {source} --dtype float16")
    assert ctl(daemon, f"gather t -17 {2**53 + 1}") == "4 5.5\n2 3\n"
    assert ctl(daemon, f"find t {2**53} {2**53 + 1} 17") == "-1\n1\n-1\n"
    assert f"key {2**53} at position 1" in refusal(daemon, f"gather t -17 {2**53}")


def test_keys_past_int64_work_in_every_command(daemon):
    big = 2**64 - 1
    Path("u.csv").write_text(f"id,v\n{big},0.5\n{big - 1},2\n0,4\n")
    Path("i.txt").write_text(f"{big} {big - 1}\n0 {big - 2}\n")
    assert "with uint64 keys" in ctl(daemon, "put u.csv --key-column id")
    assert ctl(daemon, f"gather u {big}") == "0.5\n"
    assert ctl(daemon, "isin u -1") == "0\n"
    assert_array_equal(result(daemon, "find u -i i.txt"), np.int32([[0, 1], [2, -1]]), strict=True)
    assert ctl(daemon, "gather u -i i.txt --mode fill") == "0.5\n2\n4\n0\n"
    assert f"key {big - 2} " in refusal(daemon, "pool u -i i.txt")
    assert ctl(daemon, "pool u -i i.txt --skip-absent --reduce mean") == "1.25\n4\n"

    Path("new.csv").write_text(f"v,id\n7,{big - 1}\n")
    ctl(daemon, "patch u --rows new.csv --key-column id")
    assert ctl(daemon, "get u") == f"{big} 0.5\n{big - 1} 7\n0 4\n"


def test_patch_goes_by_key(daemon):
    ctl(daemon, "put t.npy --keys ids.npy")
    Path("new.txt").write_text("8 9\n")
    Path("i.txt").write_text("-17\n")
    ctl(daemon, "patch t -i i.txt --rows new.txt")
    assert ctl(daemon, "gather t -17") == "8 9\n"
    Path("i.txt").write_text("0\n")
    assert "key 0 " in refusal(daemon, "patch t -i i.txt --rows new.txt")
    assert "differ" in refusal(daemon, "patch t -i i.txt --rows t.csv --key-column t.csv=id")


def test_rows_do_not_go_to_other_keys_than_their_labels(daemon):
    Path("frame.csv").write_text(",a,b\n881,1,4\n17,2,5\n42,3,6\n")
    np.save("same.npy", np.uint16([881, 17, 42]))
    Path("sorted.txt").write_text("17\n42\n881\n")
    Path("other.txt").write_text("5\n6\n7\n")
    assert "contradict --keys" in refusal(daemon, "put t=frame.csv --keys sorted.txt")
    assert daemon.try_lutctl("put", "t=frame.csv", "--keys", "same.npy").returncode == 0
    assert "contradict -i" in refusal(daemon, "patch t -i sorted.txt --rows frame.csv")
    ctl(daemon, "patch t -i same.npy --rows frame.csv")
    assert ctl(daemon, "gather t 17") == "2 5\n"
    ctl(daemon, "patch t -i sorted.txt --rows frame.csv --columns frame.csv=2-")
    assert ctl(daemon, "gather t 17") == "1 4\n"
    assert daemon.try_lutctl("put", "t=frame.csv", "--keys", "other.txt").returncode == 0
    assert ctl(daemon, "gather t 6") == "2 5\n"


def test_the_advice_names_the_column_that_has_the_labels(daemon):
    Path("saved_twice.csv").write_text(",Unnamed: 0,a\n0,881,1\n1,17,2\n2,42,3\n")
    Path("sorted.txt").write_text("17\n42\n881\n")
    assert "say --key-column 2" in refusal(daemon, "put t=saved_twice.csv --keys sorted.txt")
    ctl(daemon, "put t=saved_twice.csv --key-column 2")
    assert ctl(daemon, "gather t 17") == "2\n"


def test_a_list_of_keys_may_be_its_labels_or_its_values(daemon):
    Path("k.csv").write_text(",age\n8812734411,31\n17,58\n")
    for flag, keys in ("--key-column 1", "8812734411\n17\n"), ("--columns 2-", "31\n58\n"):
        assert flag in refusal(daemon, "put --keys k.csv")
        ctl(daemon, f"put --keys k.csv {flag}")
        assert ctl(daemon, "get k") == keys
        assert flag in refusal(daemon, "isin k -i k.csv")
        assert ctl(daemon, f"isin k -i k.csv {flag}") == "1\n1\n"
    Path("k.csv").write_text(",id\n0,31\n1,5\n")
    assert ctl(daemon, "isin k -i k.csv") == "1\n0\n"


def test_an_exponent_may_be_a_row_number_but_not_a_key(daemon):
    np.save("n.npy", np.arange(11))
    Path("i.txt").write_text("1e+01\n")
    ctl(daemon, "put plain=n.npy keyed=n.npy --keys keyed=n.npy")
    assert ctl(daemon, "gather plain -i i.txt") == "10\n"
    for command in ["gather", "pool", "find", "isin", "patch --rows i.txt"]:
        assert "may have been rounded" in refusal(daemon, f"{command} keyed -i i.txt")


@pytest.mark.parametrize(
    "source", ["--keys ids.txt", "--keys ids=ids.npy", "ids=t.csv --columns id --key-column id"]
)
def test_a_table_may_be_keys_alone(daemon, source):
    assert "ids is int64[3] keys alone" in ctl(daemon, f"put {source}")
    assert_array_equal(result(daemon, "isin ids -17 17"), np.array([True, False]), strict=True)
    assert ctl(daemon, "get ids") == Path("ids.txt").read_text()
    assert "keys alone" in refusal(daemon, "bench ids")


def test_a_file_without_keys_empties_a_table(daemon):
    for text, flags in ("", ""), ("# Nobody\n \n", ""), ("id\n", "--header yes --key-column id"):
        ctl(daemon, "put --keys banned=ids.txt")
        Path("none.txt").write_text(text)
        assert "banned is int64[0] keys alone" in ctl(daemon, f"put --keys banned=none.txt {flags}")
        assert ctl(daemon, "isin banned -17") == "0\n"
    errors = refusal(daemon, "put --keys banned=none.txt")
    assert "no numbers" in errors
    assert "--header yes" in errors
    assert "no numbers" in refusal(daemon, "put --keys banned=ids.txt --header 9")


@pytest.mark.parametrize(
    ("row", "expected"),
    [("-1", "-1 -1"), ("-1,nan", "-1 nan"), ("d.txt", "7 8"), ("d.npy", "9 10")],
)
def test_the_default_row(daemon, row, expected):
    Path("d.txt").write_text("7 8\n")
    np.save("d.npy", [9, 10])
    ctl(daemon, f"put t.csv --key-column id --default {row}")
    assert ctl(daemon, "gather t 5 -17") == f"{expected}\n4 5.5\n"


@pytest.mark.parametrize(("kind", "steps"), [("int8", 255), ("int4", 15)])
def test_quantize_errs_by_half_a_step(daemon, kind, steps):
    put = ctl(daemon, f"put f.npy --keys ids.npy --quantize {kind} --default 0.25")
    assert f"f is float32[3, 8] in {kind} with int64 keys and a default row" in put
    rows = result(daemon, "gather f -i ids.txt")
    assert (abs(rows - FLOATS).max(axis=1) <= 0.52 * np.ptp(FLOATS, axis=1) / steps).all()
    assert_array_equal(result(daemon, "gather f 5"), np.full((1, 8), 0.25, np.float32), strict=True)

    # Text is floats, though a packed row of int4 has 8 numbers too.
    Path("i.txt").write_text("-17\n")
    Path("new.txt").write_text("0 1 2 3 4 5 6 15\n")
    ctl(daemon, "patch f -i i.txt --rows new.txt")
    assert_allclose(result(daemon, "gather f -17"), [[0, 1, 2, 3, 4, 5, 6, 15]], atol=0.01)

    bench = json.loads(ctl(daemon, "bench f --duration 20ms --lookups 8 --json"))
    assert (bench["row_bytes"], bench["requests"] > 0) == (32, True)


@pytest.mark.parametrize(("kind", "floats"), [("int8", "1 2 3 128.5\n"), ("int4", "1 9 -2 -1\n")])
def test_packed_rows_are_not_taken_for_plain_bytes(daemon, kind, floats):
    np.save("p.npy", np.frombuffer(PACKED[kind], np.uint8)[None])
    ctl(daemon, f"put p.npy --packed {kind}")
    assert ctl(daemon, "gather p 0") == ctl(daemon, "get p") == floats
    assert f"--packed {kind}" in refusal(daemon, "put p.npy")
    assert ctl(daemon, "gather p 0") == floats
    ctl(daemon, "rm p")
    assert "p is uint8[1, " in ctl(daemon, "put p.npy")


def test_a_checkpoint_may_hold_keys_and_default_rows(daemon):
    save_file({"emb": FLOATS, "ids": IDS, "unk": FLOATS[0], "bias": ROWS[0]}, "m.safetensors")
    put = "put m.safetensors --dtype float16"
    parts = "--keys emb=m.safetensors#ids --default emb=./m.safetensors#unk"
    errors = refusal(daemon, f"{put} {parts} --quantize int8")
    assert "table 'bias': --quantize takes a matrix" in errors
    assert "NAME=" in errors
    assert not tables(daemon)

    ctl(daemon, f"{put} {parts} --quantize int8 --quantize bias=none")
    listed = tables(daemon)
    assert list(listed) == ["bias", "emb"]
    assert not {"keys", "quantization"} & set(listed["bias"])
    assert_allclose(result(daemon, f"gather emb 5 {IDS[0]}"), FLOATS[[0, 0]], atol=0.01)


def test_tables_may_share_keys_from_standard_input(daemon):
    put = daemon.try_lutctl("put", "t.npy", "f.npy", "--keys", "-", input="5 6 7\n")
    assert put.returncode == 0, put
    assert ctl(daemon, "find t 7") == ctl(daemon, "find f 7") == "2\n"


@pytest.mark.parametrize(
    ("put", "get"),
    [
        ("t=t.npy --keys ids.npy", "-o 'a b.csv'"),
        ("t=t.npy --keys ids.npy --default 7,8", "-o a.txt --default d.txt"),
        ("t=ids.npy --keys ids.npy --default 7", "-o a.npy --keys k.txt --default d.npy"),
        ("t=f.npy --keys ids.npy --dtype bfloat16", "-o a.npy --keys k.safetensors"),
        ("t=f.npy --quantize int8", "-o a.safetensors"),
        (
            "t=f.npy --keys ids.npy --default 7 --quantize int4",
            "-o a.npy --keys k.npy --default d.npy",
        ),
        ("--keys t=ids.npy", "-o a.npy"),
    ],
)
def test_get_gives_a_put_that_makes_the_same_table(daemon, put, get):
    ctl(daemon, f"put {put}")
    before = contents(daemon, "t")
    written = daemon.try_lutctl("get", "t", *shlex.split(get))
    ctl(daemon, "rm t")
    ctl(daemon, written.stdout.partition("to put it again: lutctl ")[2])
    assert contents(daemon, "t") == before


def test_get_says_what_it_leaves_out(daemon):
    ctl(daemon, "put f.npy --keys ids.npy --default 0 --quantize int8")
    written = daemon.try_lutctl("get", "f", "-o", "a.npy")
    assert "put it again" not in written.stdout
    for part in ["--keys FILE", "--default FILE", "--packed int8"]:
        assert part in written.stderr
    whole = daemon.try_lutctl(*shlex.split("get f -o a.npy --keys k.npy --default d.npy"))
    assert "--packed int8" in whole.stdout
    assert not whole.stderr
    assert "default row" in daemon.try_lutctl("get", "f").stderr
    np.save("none.npy", ROWS[:0])
    np.save("no_ids.npy", IDS[:0])
    ctl(daemon, "put none.npy --keys no_ids.npy")
    empty = daemon.try_lutctl("get", "none", "-o", "a.csv")
    assert empty.stdout == "none is float32[0, 2] with int64 keys\n"
    ctl(daemon, "put t.npy")
    assert "has no keys" in refusal(daemon, "get t -o a.npy --keys k.npy")


def test_reports_show_the_schema(daemon):
    put = ctl(daemon, "put f.npy --keys ids.npy --default 0 --quantize int4 --json")
    history = json.loads(ctl(daemon, "history f --json"))
    for entry in [*json.loads(put)["tables"], *history["versions"], tables(daemon)["f"]]:
        assert entry["keys"] == {"dtype": "int64", "has_default": True}
        assert entry["quantization"] == {"type": "int4", "columns": 8}
        assert entry["size_bytes"] == 4 * 8 + 3 * 8
    for command in ["list", "history f"]:
        assert "float32[3, 8] in int4 with int64 keys and a default row" in ctl(daemon, command)


def test_keys_are_dropped_only_on_request(daemon):
    ctl(daemon, "put t.npy")
    ctl(daemon, "export plain.lutd")
    ctl(daemon, "put t.npy --keys ids.npy --default 1 --quantize int8 --drop-keys")
    keyed = contents(daemon, "t")
    ctl(daemon, "export keyed.lutd")
    for command in ["put t.npy", "import plain.lutd"]:
        assert "--drop-keys" in refusal(daemon, command)
        assert "replaced float32[3, 2] in int8 with" in ctl(daemon, f"{command} --drop-keys")
        assert "keys" not in tables(daemon)["t"]
        ctl(daemon, "import keyed.lutd")
        assert contents(daemon, "t") == keyed


def test_bad_input_is_explained(daemon):
    np.save("twice.npy", [5, 41, 41])
    np.save("floats.npy", IDS.astype(float))
    np.save("narrow.npy", ROWS.astype(ml_dtypes.float8_e4m3fn))
    Path("twice.txt").write_text("41\n5\n041\n")
    Path("headed.txt").write_text("0\n5\n6\n7\n")
    for arguments, message in {
        "t.npy --keys twice.npy": "41",
        "t.npy --keys twice.txt": "line 3: '041' in column 1 is a duplicate key: line 1 has '41'",
        "t.npy --keys floats.npy": "float64[3], which may have lost digits",
        "t.npy --keys headed.txt": "3 rows, and 'headed.txt' has 4 keys; if the first is a heading",
        "t.npy --keys t.csv": "3 columns; name that of the keys with --key-column",
        "t.csv --keys ids.npy --key-column id": "both --keys and --key-column",
        "t.csv": "--key-column 2",
        "banned --keys ids.txt": "--keys NAME=FILE",
        "t.npy --default 0": "needs --keys or --key-column",
        "t.npy --keys ids.npy --default 1,2,3": "a row is float32[2], and '1,2,3' is float32[3]",
        "ids.npy --keys ids.npy --default nan": "does not fit int64",
        "narrow.npy --dtype float8_e4m3fn --quantize int8": "a matrix of floats",
        "t.npy --packed int8": "a matrix of uint8",
        "t.npy --packed int8 --quantize int8": "both",
    }.items():
        assert message in refusal(daemon, f"put {arguments}"), arguments
    assert not tables(daemon)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("put t.npy --quantize int2", "'int2' is not int8, int4 or none"),
        ("put t.npy --packed none", "'none' is not int8 or int4"),
        ("put t.npy --keys u=ids.npy", "--keys: this command does not change 'u'"),
        ("put t.npy --keys ids.npy --keys ids.txt", "only one file"),
        ("put t.npy --key-column id", "--key-column is for text files"),
        ("put t=- --keys -", "only one file can be -"),
        ("put --keys ids.npy --dtype int8", "keys alone have none"),
        ("get t -o a.npy --keys ./a.npy", "a file of their own"),
        ("patch t --rows t.csv", "--key-column"),
        ("find t", "KEY... or -i FILE"),
        ("isin t 8.81273E+09", "not a 64-bit integer"),
    ],
)
def test_wrong_usage_is_explained(command, message):
    assert message in errors_of("lutctl", NO_DAEMON, *command.split(), status=2)
