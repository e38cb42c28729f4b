"""lutctl with each format of file, and its pool and interp."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from programs import DATA
from safetensors.numpy import save_file

CUBES = DATA / "cube"
ROWS = np.array([[1, 10], [2, 20], [4, 40]], np.float32)
DRAG = "speed,angle,drag\n30,5,6.0\n10,0,1.0\n30,0,4.0\n10,5,1.5\n"


def tables(daemon):
    return {
        entry["name"]: (entry["dtype"], entry["shape"], entry["grid_axes"])
        for entry in daemon.report("list")["tables"]
    }


@pytest.fixture
def daemon(daemon):
    """With ROWS as 't'."""
    save_file({"t": ROWS, "ids": np.array([2, 0])}, "m.safetensors")
    daemon.lutctl("put", "m.safetensors#t")
    return daemon


def test_takes_names_and_tensors_from_safetensors(daemon):
    assert list(tables(daemon)) == ["t"]
    daemon.lutctl("put", "m.safetensors", "u=m.safetensors#ids", "--if-generation", "ids=0")
    ids = ("int64", [2], 0)
    assert tables(daemon) == {"ids": ids, "t": ("float32", [3, 2], 0), "u": ids}
    assert daemon.lutctl("gather", "t", "-i", "m.safetensors#ids") == "4 40\n1 10\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("put u=m.safetensors", "it has 2 tensors; pick one, as in 'm.safetensors#ids'"),
        ("put m.safetensors#x", "no tensor named 'x', only 'ids', 't'"),
        ("put m.safetensors --if-generation x=0", "does not change 'x'"),
        ("put a#1.csv --dtype uint8", "'a#1.csv': line 2: '2.5' in column 1 does not fit uint8"),
        ("gather t -i a#1.csv", "line 2: '2.5' in column 1 does not fit int64"),
        ("get t -o t.cube", "this is float32[3, 2] with 0 grid axes"),
    ],
)
def test_says_what_is_wrong_with_a_file(daemon, arguments, message):
    Path("a#1.csv").write_text("1\n2.5\n")
    assert message in daemon.lutctl_errors(*arguments.split())


def test_a_warning_is_no_failure(daemon):
    Path("u.CSV").write_text("a;b\r\n1,5;\r\n2;3\r\n", encoding="utf-16")
    result = daemon.try_lutctl("put", "u.CSV", "--dtype", "float16")
    assert result.returncode == 0
    assert result.stderr == "lutctl: warning: 'u.CSV': line 2: empty cells became NaN (1 in all)\n"
    assert daemon.lutctl("get", "u") == "1.5 nan\n2 3\n"
    assert tables(daemon)["u"] == ("float16", [2, 2], 0)


@pytest.mark.parametrize(("extension", "delimiter"), [("csv", ","), ("TSV", "\t"), ("txt", " ")])
def test_exchanges_text_with_numpy(daemon, extension, delimiter):
    np.savetxt(f"in.{extension}", [[2, 0], [1, -1]], delimiter=delimiter)
    daemon.lutctl("gather", "t", "-i", f"in.{extension}", "-o", f"out.{extension}")
    assert_array_equal(np.loadtxt(f"out.{extension}", delimiter=delimiter), ROWS[[2, 0, 1, -1]])


def test_writes_safetensors(daemon):
    daemon.lutctl("get", "t", "-o", "t.safetensors")
    written = Path("t.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", written)[0]
    entry = {"dtype": "F32", "shape": [3, 2], "data_offsets": [0, 24]}
    assert (json.loads(written[8:start]), written[start:]) == ({"t": entry}, ROWS.tobytes())


@pytest.mark.parametrize(
    ("files", "flags", "output"),
    [
        ({"input": "0,1\n2,2"}, "", "3 30\n8 80\n"),
        ({"input": "2\n0"}, "", "4 40\n1 10\n"),
        ({"input": "0 2 1"}, "--reduce max", "4 40\n"),
        ({"input": "0,1\n2,-1"}, "--reduce mean --skip-negative", "1.5 15\n4 40\n"),
        ({"input": "0,1", "weights": "3,2"}, "", "7 70\n"),
        ({"input": "0 1 2", "offsets": "0 2 2", "weights": "1\n1\n.5"}, "", "3 30\n0 0\n2 20\n"),
    ],
)
def test_pool(daemon, files, flags, output):
    for name, text in files.items():
        Path(f"{name}.txt").write_text(text)
    options = [f"--{name}={name}.txt" for name in files]
    assert daemon.lutctl("pool", "t", *options, *flags.split()) == output


def test_interp_between_row_numbers(daemon):
    Path("x.txt").write_text("0.25\n1.5\n9\n")
    assert "OUT_OF_RANGE" in daemon.lutctl_errors("interp", "t", "-i", "x.txt")
    daemon.lutctl("put", "m.safetensors#t", "--outside=clamp")
    assert daemon.lutctl("interp", "t", "-i", "x.txt") == "1.25 12.5\n3 30\n4 40\n"
    assert daemon.lutctl("interp", "t", "-i", "x.txt", "--method=nearest") == "1 10\n2 20\n4 40\n"


def test_an_npy_file_keeps_its_dtype_under_any_name(daemon):
    np.save("ramp.npy", [0.0, 255.0])
    with open("points.bin", "wb") as file:
        np.save(file, np.uint8([0, 255]))
    daemon.lutctl("put", "ramp.npy")
    assert daemon.lutctl("interp", "ramp", "-i", "points.bin", "--scale-points") == "0\n255\n"


def test_interp_on_a_grid_from_text(daemon):
    Path("drag.csv").write_text(DRAG)
    daemon.lutctl("put", "drag.csv", "u=m.safetensors#t", "--axes", "2")
    assert tables(daemon)["drag"] == ("float64", [2, 2], 2)
    result = daemon.try_lutctl("interp", "drag", "-i", "/dev/stdin", input="20,2.5\n30,0\n")
    assert result.stdout == "3.125\n4\n"

    result = daemon.try_lutctl("get", "drag", "-o", "drag.npy")
    assert result.returncode == 0
    assert "'drag.npy' holds the table's values, but not its grid" in result.stderr
    assert_array_equal(np.load("drag.npy"), [[1, 1.5], [4, 6]])


def test_grades_a_picture(daemon):
    Path("negative.cube").write_text("LUT_1D_SIZE 2\n1 1 1\n0 0 0\n")
    photo = np.random.default_rng(1).integers(0, 256, (5, 7, 3), np.uint8)
    np.save("photo.npy", photo)
    daemon.lutctl("put", "negative.cube")
    flags = ["--scale-points", "--dtype=uint8", "--scale-result"]
    daemon.lutctl("interp", "negative", "-i", "photo.npy", *flags, "-o", "graded.npy")
    assert_array_equal(np.load("graded.npy"), 255 - photo, strict=True)


@pytest.mark.skipif(not CUBES.exists(), reason=f"{CUBES} is absent")
@pytest.mark.parametrize("cube", sorted(CUBES.glob("*.cube")), ids=lambda cube: cube.stem)
def test_published_cubes_match_opencolorio(daemon, cube):
    assert daemon.try_lutctl("put", f"look={cube}").returncode == 0
    daemon.lutctl("get", "look", "-o", "copy.cube")
    daemon.lutctl("put", "copy.cube")
    references = list(CUBES.glob(f"{cube.stem}.*.npy"))
    assert references
    for reference in references:
        method = reference.suffixes[0].lstrip(".")
        expected = np.load(reference)
        scale = np.maximum(1, abs(expected))
        for name in "look", "copy":
            points = CUBES / "points.npy"
            daemon.lutctl("interp", name, "-i", points, "--method", method, "-o", "out.npy")
            assert_allclose(np.load("out.npy") / scale, expected / scale, 0, 1e-5, strict=True)


def test_a_dash_is_standard_input(daemon):
    assert daemon.try_lutctl("gather", "t", "-i", "-", input="2\n0\n").stdout == "4 40\n1 10\n"
    assert daemon.try_lutctl("pool", "t", "-i", "-", input="2,1\n").stdout == "6 60\n"
    assert daemon.try_lutctl("interp", "t", "-i", "-", input="0.5\n").stdout == "1.5 15\n"
    np.save("u.npy", np.int8([5, 6]))
    with open("u.npy", "rb") as file:
        assert "u is int8[2]" in daemon.try_lutctl("put", "u=-", stdin=file).stdout
    assert "NAME=-" in daemon.lutctl_errors("put", "-", status=2)
    assert "only one" in daemon.lutctl_errors("pool", "t", "-i", "-", "--weights", "-", status=2)


def test_standard_input_is_taken_for_what_it_holds(daemon):
    cube = 'TITLE "negative"\nLUT_1D_SIZE 2\n1 1 1\n0 0 0\n'
    assert "color grid" in daemon.try_lutctl("put", "look=-", input=cube).stdout
    Path("which.txt").write_text("0\n1\n")
    np.save("line.npy", np.float32([[0, 1, 2, 0]]))
    for command, message in [
        ("patch t -i which.txt --rows -", "must be float32[2, 2]"),
        ("put u=- --columns 2-", "only a text file's columns"),
    ]:
        with open("line.npy", "rb") as file:
            assert message in daemon.lutctl_errors(*command.split(), stdin=file)


def test_prints_the_fields_of_a_struct(daemon):
    inner = [("on", "?"), ("z", "c8")]
    fields = [("id", ">u8"), ("at", "f4", (2,)), ("tag", "S4"), ("name", ">U4"), ("inner", inner)]
    rows = [(2**64 - 1, (0.1, -2), b"a b", "größ", (True, 1j)), (7, (0, 1), b"", "\x1b'", (0, 2))]
    np.save("s.npy", np.array(rows, np.dtype(fields, align=True)))
    daemon.lutctl("put", "s.npy")
    assert daemon.lutctl("gather", "s", "0", "1").splitlines() == [
        "18446744073709551615 0.1 -2 'a b' 'größ' 1 0+1j",
        r"7 0 1 '' '\x1b\'' 0 2+0j",
    ]
