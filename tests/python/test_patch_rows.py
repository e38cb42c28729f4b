"""How a patch's rows take the table's dtype and shape."""

import math

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lutd

NARROW = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
STRUCT = np.dtype([("n", "u1"), ("xy", ">f4", 2), ("tag", [("text", "U2")])], align=True)


@pytest.mark.parametrize(
    ("indices", "rows"),
    [
        (1, [7, 8]),
        (1, np.array([[7, 8]])),
        ([0, 2], 7),
        ([0, 2], [7, 8]),
        ([[0], [2]], [[[5, 6]], [[7, 8]]]),
        (np.uint8([1, 1]), np.asfortranarray([[5, 6], [7, 8]], ">i2")),
        ([], np.zeros((0, 2))),
    ],
)
def test_rows_are_broadcast_as_numpy_does(shared, indices, rows):
    table = np.zeros((3, 2), np.float32)
    shared.put("t", table)
    shared.patch("t", indices, rows)
    table[indices] = rows
    assert_array_equal(shared.get("t").array, table, strict=True)


@pytest.mark.parametrize(
    ("dtype", "rows"),
    [
        ("u1", [255, 2.0]),
        ("u8", [2**64 - 1, 1]),
        ("?", [1, 0]),
        ("f2", [0.1, math.nan]),
        ("f4", [0.1, -math.inf]),
        ("f4", np.float64([0.5, math.nan])),
        ("f4", np.array([1.5, -3], ml_dtypes.bfloat16)),
        ("c8", [0.1j, 2]),
        (ml_dtypes.bfloat16, [1, 256]),
        (ml_dtypes.float8_e5m2, np.array([1.5, -3], ml_dtypes.bfloat16)),
        ("U3", ["abc", "é"]),
        ("S3", ["abc", "d"]),
        ("V2", [b"ab", b"cd"]),
        ("M8[s]", ["2020-01-02", "NaT"]),
        (STRUCT, [(1, [0.1, 2], ("ab",)), (2, [3, 4], ("c",))]),
        (STRUCT, np.ones(2, STRUCT)),
        ([("a", "u1"), ("b", "f4")], np.array([(1, 2), (3, 4)], [("a", "i8"), ("b", "i8")])),
    ],
)
def test_rows_take_the_tables_dtype(shared, dtype, rows):
    shared.update([lutd.Put("t", np.zeros(2, dtype)), lutd.Put("want", np.array(rows, dtype))])
    shared.patch("t", [0, 1], rows)
    got, want = shared.get("t"), shared.get("want")
    assert (got.dtype, repr(got.array)) == (want.dtype, repr(want.array))


@pytest.mark.parametrize(
    ("dtype", "rows", "text"),
    [
        ("u1", [0, 1.5], "uint8 cannot hold 1.5, at position 1"),
        ("u1", [300, 0], "uint8 cannot hold 300, at position 0"),
        ("u1", np.int8(-1), "cannot hold -1"),
        ("i8", 2**63, "cannot hold 9223372036854775808"),
        ("i4", math.nan, "cannot hold nan"),
        ("?", 2, "bool cannot hold 2"),
        ("f4", 2**24 + 1, "cannot hold 16777217"),
        ("f8", 2**53 + 1, "cannot hold 9007199254740993"),
        ("f4", 1e39, r"cannot hold 1e\+39"),
        ("f4", 1e-50, "cannot hold 1e-50"),
        ("f4", 1 + 2j, r"cannot hold \(1\+2j\)"),
        ("f4", np.float64([0.5, 0.1]), "cannot hold 0.1, .* convert them first"),
        ("f4", "1", "must be numbers"),
        ("f4", None, "objects"),
        (ml_dtypes.bfloat16, np.float32(1.001), "bfloat16 cannot hold 1.00"),
        (ml_dtypes.bfloat16, 257, "cannot hold 257"),
        (ml_dtypes.float8_e4m3fn, 500.0, "cannot hold 500"),
        (ml_dtypes.float8_e4m3fn, math.inf, "cannot hold inf"),
        ("U2", "abc", "cannot hold abc"),
        ("U2", 1, "must be <U2, not int64"),
        ("V2", b"abc", "must be .V2"),
        ("M8[D]", "2020-01-02T03", "cannot hold 2020-01-02T03"),
        (STRUCT, (300, [0, 0], ("a",)), "uint8 cannot hold 300"),
        (STRUCT, (1, [0, 0], ("abc",)), "cannot hold abc"),
        (STRUCT, [(1, 2, ("a",))] * 2, r"'xy' must have the shape \(2,\)"),
        (STRUCT, np.zeros(2), "must have the fields"),
    ],
)
def test_a_value_that_would_change_is_refused(shared, dtype, rows, text):
    shared.put("t", np.zeros(2, dtype))
    with pytest.raises(lutd.InvalidArgumentError, match=f"table 't': .*{text}"):
        shared.patch("t", [0, 1], rows)


def every_value(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(256**size).astype(f"u{size}").view(dtype)


@pytest.mark.parametrize("dtype", NARROW)
def test_gathered_narrow_floats_go_back_bit_for_bit(shared, dtype):
    table = every_value(dtype)
    indices = np.arange(len(table))
    shared.update([lutd.Put("source", table), lutd.Put("t", np.zeros_like(table))])
    for rows in (shared.gather("source", indices), table):
        shared.patch("t", indices, rows)
        assert shared.history("t")[0].crc32 == shared.history("source")[0].crc32


@pytest.mark.parametrize("dtype", NARROW)
def test_python_floats_round_to_narrow_ones_as_in_ml_dtypes(shared, dtype):
    values = every_value(dtype).astype(np.float32)
    values = np.unique(values[np.isfinite(values) & (values > 0)])
    between = np.concatenate([values[:-1] + np.diff(values) * part for part in (0.25, 0.5, 0.75)])
    shared.put("t", np.zeros(len(between), dtype))
    shared.patch("t", np.arange(len(between)), (-between).tolist())
    assert_array_equal(shared.get("t").array, -between.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("dtype", NARROW)
def test_python_floats_are_rounded_only_once(shared, dtype):
    """By way of float32, each of these would become a tie, and go to the wrong side."""
    step = float(ml_dtypes.finfo(dtype).eps)
    shared.put("t", np.zeros(2, dtype))
    shared.patch("t", [0, 1], [1 + step / 2 + 2**-40, -(1 + 3 * step / 2 - 2**-40)])
    assert shared.get("t").array.tolist() == [1 + step, -(1 + step)]


def test_rows_may_be_a_torch_tensor(shared, torch):
    shared.put("t", torch.zeros(2, dtype=torch.bfloat16))
    shared.patch("t", torch.tensor([1]), torch.tensor([1.5], dtype=torch.bfloat16))
    assert shared.get("t").array.tolist() == [0, 1.5]
