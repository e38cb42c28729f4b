"""`lutd.load` reads a file as lutctl does."""

import gc
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from programs import run
from safetensors.numpy import save_file

import lutd

CORNERS = "".join(f"{r} {g} {b}\n" for b, g, r in np.ndindex(2, 2, 2))
TEXTS = {
    "look.cube": (f"LUT_3D_SIZE 2\nDOMAIN_MAX 1 2 4\n{CORNERS}", {}),
    "curves.cube": ("LUT_1D_SIZE 2\n0 0 0\n1 2 3\n", {}),
    "shaped.cube": (f"LUT_1D_SIZE 3\nLUT_3D_SIZE 2\n0 0 0\n.7 .8 .9\n1 1 1\n{CORNERS}", {}),
    "map.csv": ("é,y,z\n0,1,5\n0,3,6\n2,1,7\n2,3,8\n", {"axes": 2, "dtype": "bfloat16"}),
    "commas.txt": ("note\na;b\n1,5;2\n3;4\n", {"header": 2, "delimiter": ";", "decimal": ","}),
    "picked.csv": ("a,b\n1,2\n3,4\n", {"columns": "b"}),
    "keyed.csv": (f"x,id\n0.5,{2**64 - 1}\n2,17\n", {"key_column": "id"}),
    "keys.csv": ("id\n-5\n17\n", {"key_column": "1"}),
    "numbered.csv": ("id,x,y\n-5,1,2\n17,3,4\n", {"key_column": 1, "columns": 3}),
}


@pytest.mark.parametrize("name", TEXTS)
def test_it_puts_what_lutctl_does(shared, module_daemon, name):
    text, options = TEXTS[name]
    Path(name).write_text(text)
    flags = [f"--{option.replace('_', '-')}={value}" for option, value in options.items()]
    put = run("lutctl", "--server", module_daemon.address, "put", f"their-{name}={name}", *flags)
    assert put.returncode == 0, put.stderr

    loaded = lutd.load(Path(name), **options)
    shared.put(name, loaded)
    ours, theirs = shared.get(name), shared.get(f"their-{name}")
    assert (loaded.name, loaded.grid) == (Path(name).stem, theirs.grid)
    for field in ("dtype", "shape", "crc32", "grid", "outside", "key_dtype"):
        assert getattr(ours, field) == getattr(theirs, field)


def test_a_column_is_a_heading_or_a_number_from_1():
    Path("t.csv").write_text("id,x,y\n17,1,2\n")
    assert lutd.load("t.csv", columns=[np.int64(2), "y"]).array.tolist() == [[1, 2]]
    for column in 0, 1.0, True:
        with pytest.raises(lutd.InvalidArgumentError, match=r"key.column"):
            lutd.load("t.csv", key_column=column)


def test_a_put_may_leave_the_grid_out(shared):
    Path("look.cube").write_text(TEXTS["look.cube"][0])
    shared.put("bare", lutd.load("look.cube"), drop_grid=True)
    assert shared.get("bare").grid is None


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6.0).reshape(2, 3).T,
        np.array([(1, b"ab")], [("n", "<u2"), ("s", "S3")]),
        np.zeros((0, 4), np.int8),
    ],
    ids=["transposed", "structs", "empty"],
)
def test_an_array_outlasts_its_table(array):
    np.save("t.npy", array)
    loaded = lutd.load("t.npy").array
    gc.collect()
    assert_array_equal(loaded, array, strict=True)
    assert loaded.flags.writeable


@pytest.mark.parametrize("name", ["two.npz", "two.safetensors"])
def test_a_file_of_several_tensors(name):
    arrays = {"a": np.int32([1, 2]), "b": np.float32([[3]])}
    np.savez_compressed("two.npz", **arrays)
    save_file(arrays, "two.safetensors")
    loaded = {key: table.array.tolist() for key, table in lutd.load_all(name).items()}
    assert loaded == {"a": [1, 2], "b": [[3]]}
    assert lutd.load(name, "b", dtype="bfloat16").array.dtype == ml_dtypes.bfloat16
    with pytest.raises(lutd.InvalidArgumentError, match="load_all"):
        lutd.load(name)


def test_errors_and_warnings():
    Path("t.csv").write_text("1e-30\n2.5\n")
    with pytest.warns(UserWarning, match="zero") as caught:
        assert lutd.load("t.csv", dtype=np.float16).array.tolist() == [0, 2.5]
    assert caught[0].filename == __file__
    with pytest.raises(lutd.NotFoundError, match=r"absent\.npy"):
        lutd.load("absent.npy")
    for options in ({"dtype": "uint8"}, {"axes": -1}, {"header": -1}, {"delimiter": "ab"}):
        with pytest.raises(lutd.InvalidArgumentError):
            lutd.load("t.csv", **options)
