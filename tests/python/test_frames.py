"""Masks, labels and nulls: NumPy's masked arrays, pandas, Arrow and DLPack."""

import collections
import dataclasses
import decimal
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import lutd

ID = 2**53 + 1  # The first integer that a float64 cannot hold.
FRAME = pd.DataFrame(
    {"id": pd.array([ID, 7], "Int64"), "x": np.float32([0.5, 2]), "s": ["é", "bc"]}
)
RECORDS = np.array([(ID, 0.5, "é"), (7, 2, "bc")], [("id", "i8"), ("x", "f4"), ("s", "U2")])
MATRIX = np.float32([[1, 2], [3, 4]])
VECTORS = np.array([(5, [1, 2]), (6, [3, 4])], [("id", "i8"), ("v", "f4", 2)])


class Speaks:
    """An array of a library that has nothing but one protocol."""

    def __init__(self, source, *methods):
        vars(self).update({name: getattr(source, name) for name in methods})


class Variable:
    """Gives a masked array when it is read, as netCDF's do."""

    def __array__(self, dtype=None, copy=None):
        return np.ma.masked_equal([0, -9999], -9999)

    def __iter__(self):
        return iter(self.__array__())


def dlpack(source):
    return Speaks(source, "__dlpack__", "__dlpack_device__")


@pytest.fixture
def shared(shared):
    shared.put("t", [10.0, 20.0, 30.0], drop_grid=True)
    return shared


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (np.ma.masked_equal([1, 2], -9999), np.int64([1, 2])),
        (np.ma.array(RECORDS), RECORDS),
        ([np.float32([1, 2]), np.float16([3, 4])], MATRIX),
        ([2**53, 0.5], np.float64([2**53, 0.5])),
        ([np.uint64(ID), -1], np.int64([ID, -1])),
        ([[[1], [2]], ([3], [4])], np.int64([[[1], [2]], [[3], [4]]])),
        ([[], []], np.zeros((2, 0))),
        (range(2**63 - 1, 2**63 + 1), np.uint64([2**63 - 1, 2**63])),
        ([pd.Timestamp(ID)], np.array([ID], "M8[ns]")),
        (pd.Series([1, np.nan], dtype="Sparse[float]"), np.float64([1, np.nan])),
        (pa.Table.from_pandas(FRAME.rename_axis("row"), preserve_index=True), RECORDS),
        (pd.Series([ID, 1], dtype="Int64"), np.int64([ID, 1])),
        (pd.Series([ID, 1], dtype="int64[pyarrow]"), np.int64([ID, 1])),
        (pd.Series([ID, 1], dtype=object), np.int64([ID, 1])),
        (pd.Series([ID, 1, ID], dtype="category"), np.int64([ID, 1, ID])),
        (pd.Series([1, np.nan], index=[0, 1]), np.float64([1, np.nan])),
        (pd.Series([True], dtype="boolean"), np.array([True])),
        (pd.Series(list(MATRIX)), MATRIX),
        (pd.Index([5, 3], dtype="UInt8"), np.uint8([5, 3])),
        (pd.DataFrame(MATRIX, columns=["a", "b"]), MATRIX),
        (
            pd.DataFrame({"a": ["x"], "b": ["y"]}),
            np.array([("x", "y")], [("a", "U1"), ("b", "U1")]),
        ),
        (pd.DataFrame({"id": [5, 6], "v": list(MATRIX)}), VECTORS),
        (FRAME, RECORDS),
        (pa.Table.from_pandas(FRAME), RECORDS),
        (pa.RecordBatch.from_pandas(FRAME), RECORDS),
        (pa.Table.from_pandas(FRAME).to_struct_array(), RECORDS),
        (Speaks(pa.Table.from_pandas(FRAME), "__arrow_c_stream__"), RECORDS),
        (Speaks(pa.array([ID]), "__arrow_c_array__"), np.int64([ID])),
        (pa.table({"a": MATRIX[:, 0], "b": MATRIX[:, 1]}), MATRIX),
        (pa.chunked_array([[ID], [], [2]], pa.uint64()), np.uint64([ID, 2])),
        (pa.array([None, True, False])[1:], np.array([True, False])),
        (pa.array([[9, 9], [1, 2], [3, 4]], pa.list_(pa.float32(), 2))[1:], MATRIX),
        (pa.array([[9], [1, 2], [3, 4]], pa.large_list(pa.float32()))[1:], MATRIX),
        (pa.array([], pa.list_(pa.float32(), 2)), MATRIX[:0]),
        (pa.FixedShapeTensorArray.from_numpy_ndarray(MATRIX[..., None]), MATRIX[..., None]),
        (pa.array(["b", "a", "b"]).dictionary_encode(), np.array(["b", "a", "b"])),
        (pa.array(["ab", "c"], pa.string_view()), np.array(["ab", "c"])),
        (pa.RunEndEncodedArray.from_arrays([2, 3], [ID, 1]), np.int64([ID, ID, 1])),
        (pa.array([b"a\0"], pa.binary(2)), np.array([b"a\0"], "V2")),
        (pa.array([ID], pa.timestamp("ns")), np.array([ID], "M8[ns]")),
        (dlpack(MATRIX.T), MATRIX.T),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_table_keeps_every_value(shared, given, expected):
    shared.put("t", given)
    assert_array_equal(shared.get("t").array, expected, strict=True)


@pytest.mark.parametrize(
    ("given", "text"),
    [
        ([ID, 0.5], f"{ID} would change in float64"),
        ([np.int64([ID]), np.float32([0.5])], f"{ID} would change"),
        (collections.deque([ID, 0.5]), f"{ID} would change"),
        ([np.array(["3000"], "M8[D]"), np.array([1], "M8[ns]")], "3000-01-01 would change"),
        (pd.Series([FRAME["x"], FRAME["x"][::-1]]).to_frame(), "different indexes"),
        ([pd.Timestamp(0, tz="UTC")], "no zone"),
        ([FRAME[["id", "id"]], FRAME[["id", "id"]].set_axis(["a", "b"], axis=1)], "different"),
        (pa.Table.from_pandas(FRAME.set_index("s")), "not the row numbers"),
        (pa.Table.from_pandas(FRAME.set_index(["id", "s"])), "not the row numbers"),
        (pa.Table.from_pandas(FRAME.set_index("x")).to_reader(), "not the row numbers"),
        ([[1, "a"]], "mixes text and numbers"),
        ([np.array([1]), np.array(["a"])], "no dtype holds"),
        ([[1], 2], "mixes lists and single values"),
        ([[[1], [2, 3]], [[4], [5]]], "lengths 1 and 2"),
        ([pd.Series({"a": 1, "b": 2}), pd.Series({"b": 3, "a": 4})], "different indexes"),
        (np.ma.array(RECORDS, mask=[(0, 0, 0), (0, 1, 0)]), "position 1 is masked"),
        (pd.Series([1.0, 2.0], index=[1.0, 0.0]), r"index \[1.0, 0.0\] is not the row numbers"),
        (pd.Series([1.0], index=["a"]), "not the row numbers"),
        (pd.Series([1.0], index=pd.MultiIndex.from_tuples([(0, 0)])), "not the row numbers"),
        (pd.Series([1.0], index=pd.to_datetime([0])), "not the row numbers"),
        (pd.Series([1.0], index=pd.to_timedelta([0])), "not the row numbers"),
        (pa.Table.from_pandas(FRAME.set_axis(["a", "b"])), "not the row numbers"),
        (FRAME.assign(s=["a", None]), "column 's': .*position 1 is masked or null"),
        (FRAME.set_axis(["a", "a", "b"], axis=1), "column 'a': .*name of its own"),
        (FRAME.assign(s=[{}, {}]), "column 's': .*objects"),
        (pd.DataFrame(), "no columns"),
        (pd.Series(["a", 1]), "mixes text and numbers"),
        (pd.Series([b"a\0"]), "ends in NUL"),
        (pa.array([b"a\0"]), "ends in NUL"),
        (pd.Series(pd.to_datetime([0], utc=True)), "no zone"),
        (pa.array([0], pa.timestamp("s", "UTC")), "no zone"),
        (pa.table({"price": [decimal.Decimal("0.1")]}), "column 'price': .*decimal"),
        (pa.array([[1], None]), "list at position 1 is null"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_table_that_would_lose_something_is_refused(shared, given, text):
    with pytest.raises(lutd.InvalidArgumentError, match=f"table 't': .*{text}"):
        shared.put("t", given)


USES = {
    "table": lambda client, given: client.put("t", given),
    "row of a table": lambda client, given: client.put("t", [given]),
    "Table": lambda client, given: client.put(
        "t", dataclasses.replace(client.get("t"), array=given)
    ),
    "knots": lambda client, given: client.put("t", [1.0, 2.0], grid=[given]),
    "shaper": lambda client, given: lutd.Shaper(lutd.Range(0, 1), given),
    "indices": lambda client, given: client.gather("t", given),
    "offsets": lambda client, given: client.pool("t", [0, 1], offsets=given),
    "weights": lambda client, given: client.pool("t", [0, 1], offsets=[0], weights=given),
    "points": lambda client, given: client.interp("t", given),
    "patch's indices": lambda client, given: client.patch("t", given, 0),
    "patch's rows": lambda client, given: client.patch("t", [0, 1], given),
}


@pytest.mark.parametrize("use", USES)
def test_a_missing_value_is_never_read(shared, use):
    for given in (
        np.ma.masked_equal([0, 1], 1),
        [0, np.ma.masked],
        [0, None],
        Variable(),
        pd.Series([0, None], dtype="Int64"),
        pd.Series([0, None], dtype="Float64"),
        pd.Series([0, None], dtype="category"),
        pd.Series([0, None], dtype="int8[pyarrow]"),
        pa.array([0, None]),
        pa.chunked_array([[0], [None]], pa.float64()),
        pa.DictionaryArray.from_arrays([0, 1], [0, None]),
    ):
        with pytest.raises(lutd.InvalidArgumentError, match="position 1 is masked or null"):
            USES[use](shared, given)


@pytest.mark.parametrize("make", [pd.Series, pa.array, lambda items: dlpack(np.array(items))])
def test_every_input_may_come_from_every_library(shared, make):
    shared.put("t", make([10.0, 20.0, 30.0]), grid=[make([0, 2, 4])])
    shared.patch("t", make([2]), make([40]))
    assert shared["t"][make([2, 0])].tolist() == [40, 10]
    pooled = shared.pool("t", make([0, 1, 2]), offsets=make([0, 1]), weights=make([1, 2, 3]))
    assert pooled.tolist() == [10, 160]
    assert shared.interp("t", make([1, 3])).tolist() == [15, 30]


def test_indices_and_points_keep_their_order_whatever_their_labels(shared):
    given = pd.Series([2, 0], index=[7, 3])
    assert shared.gather("t", given).tolist() == shared.interp("t", given).tolist() == [30, 10]
    assert shared.gather("t", [given, given[::-1]]).tolist() == [[30, 10], [10, 30]]
    assert shared.gather("t", pd.DataFrame({"a": np.uint64([2]), "b": [-3]})).tolist() == [[30, 10]]


def test_labels_may_become_the_grid(shared):
    pivot = pd.DataFrame({0.5: [1, 2], 1.5: [3.0, 4.5]}, index=[30, 10])
    for grid in (pivot.axes, [lutd.Range(30, 10), lutd.Range(0.5, 1.5)]):
        shared.put("t", pivot, grid=grid)
        assert shared.interp("t", [[10, 1.5], [20, 0.5]]).tolist() == [4.5, 1.5]
    for grid, text in (
        ([[10, 30], pivot.columns], "not axis 0"),
        ([lutd.Range(10, 30), pivot.columns], "not axis 0"),
        ([pivot.index, [1.5, 0.5]], "not axis 1"),
    ):
        with pytest.raises(lutd.InvalidArgumentError, match=text):
            shared.put("t", pivot, grid=grid)
    shared.put("t", pd.Series([1.0, 2.0], np.float32([0.1, 0.2])), grid=[[0.1, 0.2]])
    assert shared.interp("t", 0.2) == 2


def test_a_table_is_not_turned_or_flipped_on_its_grid(shared):
    pivot = pd.DataFrame(MATRIX).rename_axis(index="x", columns="y")
    shared.put("t", pivot, grid=pivot.axes)
    for table, grid, text in (
        (pivot.T, pivot.axes, "'y' is axis 0 of the table"),
        (pivot, {"x": [1, 0], "y": [0, 1]}, "not axis 0"),
        ([row[::-1] for _, row in pivot.iterrows()], pivot.axes, "not axis 1"),
        (dataclasses.replace(shared.get("t"), array=pivot[[1, 0]]), None, "not axis 1"),
    ):
        with pytest.raises(lutd.InvalidArgumentError, match=text):
            shared.put("t", table, grid=grid)


def test_an_axis_keeps_its_own_name():
    grid = lutd.Grid([lutd.Log(pd.Series([1, 2], name="x")), pd.Index([0, 1], name="y")])
    assert grid.names == ("x", "y")
    assert dataclasses.replace(grid, axes={"y": [0, 1], "x": [1, 2]}).names == ("y", "x")
    assert dataclasses.replace(lutd.Grid(grid.axes[1:] * 2), axes=[[0, 1]], shapers=None).names == (
        "",
    )


def test_a_patch_matches_fields_by_name_and_rounds_nothing(shared):
    shared.put("t", np.zeros_like(RECORDS))
    shared.patch("t", [0], FRAME[["s", "x", "id"]][:1])
    shared.patch("t", [1], pa.table({"x": [2], "s": ["bc"], "id": [7]}))
    assert_array_equal(shared.get("t").array, RECORDS, strict=True)
    shared.patch("t", [1, 0], list(FRAME[["s", "x", "id"]].itertuples(index=False)))
    assert_array_equal(shared.get("t").array, RECORDS[::-1], strict=True)
    for rows, text in (
        (FRAME[["id", "x"]], "must have the fields"),
        (FRAME.assign(x=0.1), r"cannot hold 0\.1"),
        (list(np.ma.array(RECORDS, mask=[(0, 0, 0), (0, 1, 0)])), "masked"),
    ):
        with pytest.raises(lutd.InvalidArgumentError, match=text):
            shared.patch("t", [0, 1], rows)

    shared.put("t", MATRIX)
    shared.patch("t", [0, 1], [MATRIX[1], [0.1, 1]])
    assert_array_equal(shared.get("t").array, np.float32([[3, 4], [0.1, 1]]))
    for rows in (
        pd.DataFrame([[0.1, 1]]),
        pa.array([0.1, 1]),
        dlpack(np.array([0.1, 1])),
        [np.array([0.1, 1])],
        [2**24 + 1, 0.5],
    ):
        with pytest.raises(lutd.InvalidArgumentError, match="float32 cannot hold"):
            shared.patch("t", [0], rows)


def test_the_labels_of_a_patch_must_match_its_indices(shared):
    changes = pd.DataFrame({"row": [0, 1], "value": [1.0, 2.0]}, index=[2, 1])
    shared.patch("t", changes.index, changes["value"])
    assert shared.get("t").array.tolist() == [10, 2, 1]
    shared.patch("t", changes["row"], changes["value"])
    assert shared.get("t").array.tolist() == [1, 2, 1]
    for indices in ([1, 2], changes["row"].sort_index()):
        with pytest.raises(lutd.InvalidArgumentError, match="does not match the indices"):
            shared.patch("t", indices, changes["value"])

    shared.put("t", np.zeros((3, 2)))  # NumPy would spread the Series over the columns.
    with pytest.raises(lutd.InvalidArgumentError, match="does not match the indices"):
        shared.patch("t", changes.index, changes["value"])


def test_knots_are_not_rounded():
    for make in (lambda: lutd.Grid([[0, ID]]), lambda: lutd.Range(0, ID)):
        with pytest.raises(lutd.InvalidArgumentError, match=f"{ID} would change"):
            make()
    for knots in (["1", "2"], np.array([1, 2], "M8[ns]"), [[1, 2]], [0, 2**70 + 1]):
        with pytest.raises(lutd.InvalidArgumentError, match="list of numbers"):
            lutd.Grid([knots])
    given = [range(2), iter([0, 1]), {0: 0, 1: 0}.keys(), [0, decimal.Decimal(1)]]
    assert lutd.Grid(given).axes == ((0, 1),) * 4


@pytest.mark.parametrize("name", ["float32", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("is_versioned", [False, True])
def test_dlpack_keeps_a_dtype_that_numpy_lacks(shared, torch, name, is_versioned):
    tensor = torch.tensor([[1.5, -3], [0.25, 2]]).to(getattr(torch, name)).T
    given = dlpack(tensor)
    if not is_versioned:
        given.__dlpack__ = lambda stream=None: tensor.__dlpack__()
    shared.put("t", given)
    table = shared.get("t")
    assert (table.dtype, table.array.tolist()) == (name.removesuffix("fn"), tensor.float().tolist())


def test_an_array_on_another_device_is_asked_for_a_copy_on_the_host(shared):
    given = dlpack(MATRIX)
    given.__dlpack_device__ = lambda: (2, 0)
    given.__dlpack__ = lambda dl_device, **options: {(1, 0): MATRIX}[dl_device].__dlpack__()
    shared.put("t", given)
    assert_array_equal(shared.get("t").array, MATRIX)

    given.__dlpack__ = lambda stream=None: pytest.fail("it would give GPU memory")
    with pytest.raises(lutd.InvalidArgumentError, match="through DLPack"):
        shared.put("t", given)


def test_arrow_data_is_not_guessed_at_without_pyarrow(shared, monkeypatch):
    given = Speaks(pa.array([ID, None]), "__arrow_c_array__", "__array__")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(lutd.InvalidArgumentError, match="needs pyarrow"):
        shared.put("t", given)
