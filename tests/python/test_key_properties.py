"""Tables with keys behave as a dict does, and take their keys from pandas' indexes."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lutd

DTYPES = st.sampled_from(["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", ">i8"]).map(np.dtype)


def integers_of(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    ends = [low, high, high // 2 + 1]
    return st.integers(max(low, -3), 3) | st.sampled_from(ends) | st.integers(low, high)


@settings(max_examples=80, deadline=None)
@given(st.data(), DTYPES, DTYPES, st.none() | st.just(0.5))
def test_lookups_agree_with_a_dict(shared, data, key_dtype, asked_dtype, default):
    values = st.integers(0, 99).map(float)
    model = data.draw(st.dictionaries(integers_of(key_dtype), values, max_size=30))
    keys, rows = np.array(list(model), key_dtype), np.array(list(model.values()))
    # Keys that do not fit the other dtype wrap round, and must then not be found.
    asked = keys.astype(asked_dtype).tolist() + data.draw(st.lists(integers_of(asked_dtype)))
    array, padding = np.array(asked, asked_dtype), data.draw(st.sampled_from([*asked, 0]))
    shared.put("t", rows, keys=keys, default=default)
    local = lutd.LocalTable(rows, keys=keys, default=default)

    numbers = {key: number for number, key in enumerate(model)}
    total = sum(model.get(key, 0) for key in asked if key != padding)
    for call in (
        lambda method, *inputs, **options: getattr(shared, method)("t", *inputs, **options),
        lambda method, *inputs, **options: getattr(local, method)(*inputs, **options),
    ):
        assert call("find", array).tolist() == [numbers.get(key, -1) for key in asked]
        assert call("isin", array).tolist() == [key in model for key in asked]
        assert call("gather", array, mode="fill").tolist() == [model.get(it, 0) for it in asked]
        assert call("pool", array[None], skip_absent=True, padding_idx=padding).tolist() == [total]
        if default is None and (absent := [key for key in asked if key not in model]):
            with pytest.raises(KeyError, match=f"key {absent[0]} at"):
                call("gather", array)
        else:
            assert call("gather", array).tolist() == [model.get(key, default) for key in asked]


FRAME = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]}, index=[2**53 + 1, -4])


@pytest.mark.parametrize(
    "table",
    [
        FRAME["a"],
        FRAME["a"].set_axis(FRAME.index.astype("Int64")),
        FRAME,
        FRAME.assign(name=["x", "y"]),
        pa.Table.from_pandas(FRAME),
    ],
    ids=["Series", "nullable", "matrix", "records", "Arrow"],
)
def test_an_index_of_integers_becomes_the_keys(shared, table):
    shared.put("t", table)
    assert shared.get("t").keys.tolist() == FRAME.index.tolist()
    assert lutd.LocalTable(table).find([-4, 0]).tolist() == [1, -1]


def test_so_does_a_range_that_arrow_keeps_as_metadata():
    table = pa.Table.from_pandas(FRAME.reset_index(drop=True)[1:])
    assert lutd.LocalTable(table.to_reader()).find([0, 1]).tolist() == [-1, 0]


def test_so_does_an_index_of_pythons_own_ints(shared):
    shared.put("t", pd.Series([5, 6], index=pd.Index([7, 3], dtype=object)))
    assert shared["t"][[3, 7]].tolist() == [6, 5]


def test_the_row_numbers_do_not_and_neither_does_a_grids_axis(shared):
    shared.put("t", pd.Series([5, 6], index=[1, 0]))
    assert shared["t"][[0, 1]].tolist() == [6, 5]
    with pytest.raises(lutd.FailedPreconditionError, match="drop_keys"):
        shared.put("t", pd.Series([5, 6]))
    with pytest.raises(lutd.InvalidArgumentError, match="would be lost"):
        shared.put("t", FRAME, drop_keys=True)
    assert lutd.LocalTable(pd.Series([5, 6], index=[0, 1])).key_dtype is None
    assert lutd.LocalTable(pd.Series([5, 6], index=[3, 9]), grid=[[3, 9]]).key_dtype is None


def test_a_frames_refusals_say_what_works():
    frame = pd.DataFrame({"id": [7, 9], "age": [31, 58], "score": [0.5, 2]})
    with pytest.raises(lutd.InvalidArgumentError, match=r"set_index\('id'\)"):
        lutd.LocalTable(frame, keys="id")
    for default in 0, {"age": 0, "score": 0}:
        with pytest.raises(lutd.InvalidArgumentError, match=r"'age', 'score'.*pass a tuple"):
            lutd.LocalTable(frame.set_index("id"), default=default)
    table = lutd.LocalTable(frame.set_index("id"), default=(-1, 0))
    assert table[[9, 0]].tolist() == [(58, 2), (-1, 0)]


def test_keys_and_the_default_row_must_line_up_with_the_labels(shared):
    frame = FRAME.assign(id=[7, 8])
    assert lutd.LocalTable(frame["a"], keys=frame["id"])[8] == 2
    assert lutd.LocalTable(frame["a"], keys=frame.index)[-4] == 2
    assert lutd.LocalTable(FRAME, default=FRAME.mean())[0].tolist() == [1.5, 3.5]
    for keys in frame["id"][::-1], frame.index[::-1]:
        with pytest.raises(lutd.InvalidArgumentError, match="does not match the keys"):
            lutd.LocalTable(frame["a"], keys=keys)
    with pytest.raises(lutd.InvalidArgumentError, match="align it"):
        lutd.LocalTable(FRAME, default=FRAME.mean()[::-1])

    shared.put("t", FRAME["a"])
    shared.patch("t", FRAME.index[1:], FRAME["b"].iloc[1:])
    assert shared["t"][FRAME.index].tolist() == [1, 4]
