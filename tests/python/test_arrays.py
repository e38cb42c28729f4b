"""The arrays that people have, there and back."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from programs import DATA

import lutd
from lutd._protos import UpdateRequest

NARROW = [("bfloat16", np.uint16), ("float8_e4m3fn", np.uint8), ("float8_e5m2", np.uint8)]
NO_TABLES = ("numpy_object", "npyio_scalar")
REAL_FILES = sorted(path for path in DATA.glob("npy/*.npy") if path.stem not in NO_TABLES)
RECORDS = [
    np.array(["a", "größe"]),
    np.array([b"ab", b"c"]),
    np.array(["2024-02-29", "NaT"], "datetime64[ms]"),
    np.array([(1, [2, 3]), (4, [5, 6])], [("n", ">i2"), ("größe", "<f4", (2,))]),
    np.array([(1, (2, "x"))], np.dtype([("a", "u1"), ("b", [("c", "f8"), ("d", "S3")])], True)),
]


@pytest.mark.parametrize("records", RECORDS, ids=lambda records: str(records.dtype))
def test_records_mean_the_same_to_lutctl(shared, module_daemon, records):
    shared.put("ours", records)
    module_daemon.lutctl("get", "ours", "-o", "records.npy")
    module_daemon.lutctl("put", "theirs=records.npy")

    assert_array_equal(np.load("records.npy"), records, strict=True)
    assert_array_equal(shared.get("theirs").array, records, strict=True)
    assert_array_equal(shared["ours"][[-1, 0]], records[[-1, 0]], strict=True)


def test_the_padding_of_a_struct_is_sent_as_it_is(shared):
    raw = np.arange(160, dtype=np.uint8).reshape(10, 16)
    shared.put("t", raw.view(np.dtype("u1,f8", align=True))[::2])
    assert shared.get("t").array.tobytes() == raw[::2].tobytes()


@pytest.mark.parametrize(
    "description", ["", "'|O'", "[('a', 'O')]", "'<U9'", "'2i4'", "exit()", "'bfloat16'"]
)
def test_a_record_with_a_false_description_is_plain_bytes(shared, module_daemon, description):
    row = b"12" if "bfloat16" in description else b"12345678"  # So that the size fits.
    record = {"size_bytes": len(row), "description": description}
    data = {"dtype": "DATA_TYPE_RECORD", "shape": [1], "data": row, "record": record}
    put = UpdateRequest(put_table={"name": "t", "table": data})
    update = module_daemon.channel.stream_unary(
        "/lutd.v1.LutService/Update", UpdateRequest.SerializeToString
    )
    update(iter([put, UpdateRequest(commit={})]))

    assert_array_equal(shared["t"][[0]], np.array([row], f"V{len(row)}"), strict=True)


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([{}], "objects"),
        (np.zeros(1, [("a", "O")]), "objects"),
        (np.zeros(1, "i4,f4")[["f1", "f0"]], "out of order"),
        (np.zeros(1, ml_dtypes.float8_e4m3), "no dtype"),
        (np.zeros(1, ml_dtypes.int4), "no dtype"),
        (1.5, "scalar"),
    ],
)
def test_what_cannot_be_a_table_is_refused(shared, values, text):
    with pytest.raises(lutd.InvalidArgumentError, match=text):
        shared.put("t", values)


def test_lists_may_be_empty_or_hold_huge_indices(shared):
    shared.put("t", [[1, 2], [3, 4]])
    assert shared.gather("t", []).shape == (0, 2)
    assert shared.gather("t", [2**64 - 1], mode="clip").tolist() == [[3, 4]]
    assert shared.gather("t", [2**63 + 1, 0], mode="wrap").tolist() == [[3, 4], [1, 2]]
    with pytest.raises(ValueError, match="neither int64 nor uint64"):
        shared.put("t", [2**63 + 1, -1])


def test_a_list_has_no_scale(shared):
    shared.put("t", [0.0, 1.0])
    with pytest.raises(ValueError, match="needs an array"):
        shared.interp("t", [128, 255], scale_points=True)


@pytest.mark.parametrize("grid", [lutd.Range(0, 1), [0, 1]])
def test_a_bare_axis_is_told_from_a_grid(shared, grid):
    with pytest.raises(ValueError, match="for each axis"):
        shared.put("t", [0.0, 1.0], grid=grid)


@pytest.mark.parametrize(("name", "bits"), NARROW)
def test_every_narrow_float_widens_exactly(shared, name, bits):
    values = np.arange(np.iinfo(bits).max + 1).astype(bits).view(getattr(ml_dtypes, name))
    shared.put("t", values)
    expected = values.astype(np.float32)

    assert shared.list().tables["t"].dtype == name.removesuffix("fn")
    for widened in (shared.get("t").array, shared["t"][np.arange(values.size)]):
        assert_array_equal(widened, expected, strict=True)
        assert_array_equal(np.signbit(widened), np.signbit(expected))


@pytest.mark.parametrize("name", ["float32", "float16", *(name for name, _ in NARROW)])
def test_pytorch_tensors_keep_their_dtype(shared, torch, name):
    weights = torch.nn.Parameter(torch.linspace(-3, 3, 12).view(3, 4)).to(getattr(torch, name)).T
    shared.put("t", weights)

    assert shared.list().tables["t"].dtype == name.removesuffix("fn")
    assert shared["t"][torch.tensor([3, 0])].tolist() == weights.float()[[3, 0]].tolist()


def test_weights_and_points_may_be_pytorch_tensors(shared, torch):
    shared.put("t", [2.0, 4.0])
    half = torch.tensor([[0.5]], dtype=torch.bfloat16)
    assert shared.pool("t", [[1]], weights=half).tolist() == [2]
    assert shared.interp("t", half).tolist() == [[3]]


def test_pytorch_views_are_resolved_and_sparse_tensors_refused(shared, torch):
    shared.put("t", torch.tensor([1 + 2j]).conj())
    assert shared["t"][0] == 1 - 2j
    with pytest.raises(lutd.InvalidArgumentError, match=r"(?i)sparse"):
        shared.put("t", torch.eye(2).to_sparse())


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
@pytest.mark.parametrize("path", REAL_FILES, ids=lambda path: path.stem)
def test_real_files_give_the_same_table_as_with_lutctl(shared, module_daemon, path):
    shared.put("ours", np.load(path))
    module_daemon.lutctl("put", f"theirs={path}")
    ours, theirs = shared.get("ours"), shared.get("theirs")

    assert (ours.dtype, ours.shape, ours.crc32) == (theirs.dtype, theirs.shape, theirs.crc32)
    assert ours.array.dtype == theirs.array.dtype
