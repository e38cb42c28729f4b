"""A put of the Table that `get` gave, and what a put may drop."""

import pickle
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import lutd
from lutd._protos import ReadTableRequest, UpdateRequest

CURVE = np.array([0, 1, 2, 100], ml_dtypes.bfloat16)
GRID = lutd.Grid(
    [[0, 1, 2, 4]], shapers=[lutd.Shaper(lutd.Range(0, 1), [0, 4])], outside="nan", color=True
)
DTYPES = [
    *(ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2),
    *("?", "i1", "u8", "f2", "f4", "f8", "c8", "S3", ">M8[s]", "V5"),
    np.dtype("u1,>f8", align=True),
]


def stored(daemon, name):
    """The type, the grid, the hot rows and the bytes, as the daemon sends them."""
    read = daemon.channel.unary_stream(
        "/lutd.v1.LutService/ReadTable",
        ReadTableRequest.SerializeToString,
        lutd._protos._CLASSES["lutd.v1.ReadTableResponse"].FromString,
    )
    first, *rest = read(ReadTableRequest(name=name))
    return first.info.table, first.grid, first.info.hot, [each.data for each in (first, *rest)]


@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: str(np.dtype(dtype)))
def test_a_copy_has_the_same_bits(shared, module_daemon, dtype):
    """Each pair of bytes occurs, so the narrow floats have all of their NaNs."""
    pairs = np.tile(np.arange(1 << 16, dtype=np.uint16), np.dtype(dtype).itemsize)
    shared.put("bits", pairs.view(np.uint8).view(dtype).reshape(-1, 2), hot=range(3, 9))
    shared.put("copy", pickle.loads(pickle.dumps(shared.get("bits"))))
    assert stored(module_daemon, "copy") == stored(module_daemon, "bits")


@pytest.mark.parametrize("description", ["", "no literal", "'<f4'", '[ ("x" , "<i4") ]'])
def test_a_copy_has_a_records_description_as_it_was(shared, module_daemon, description):
    record = {"size_bytes": 4, "description": description}
    table = {"dtype": "DATA_TYPE_RECORD", "shape": [1], "data": b"1234", "record": record}
    update = module_daemon.channel.stream_unary(
        "/lutd.v1.LutService/Update", UpdateRequest.SerializeToString
    )
    update(iter([UpdateRequest(put_table={"name": "r", "table": table}), UpdateRequest(commit={})]))
    shared.put("copy", shared.get("r"))
    assert stored(module_daemon, "copy") == stored(module_daemon, "r")


@pytest.mark.parametrize(
    ("grid", "outside"), [(GRID, GRID.outside), (None, "nan"), (None, "raise")]
)
def test_a_copy_has_the_grid_and_the_hot_rows(client, grid, outside):
    client.put("t", CURVE, grid=grid, outside=outside, hot=range(1, 3))
    client.update([lutd.Put("copy", client.get("t"))])

    copy = client.get("copy")
    assert (copy.dtype, copy.grid, copy.hot) == ("bfloat16", grid, range(1, 3))
    assert copy.outside == client.list().tables["copy"].outside == outside
    assert (copy.array.dtype, copy.array.tolist()) == (np.float32, [0, 1, 2, 100])


def test_options_override_the_tables_own(client):
    client.put("t", CURVE, grid=GRID, hot=range(2))
    table = client.get("t")
    for options, grid, hot in (
        ({"outside": "clamp"}, replace(GRID, outside="clamp"), range(2)),
        ({"grid": [lutd.Range(0, 3)]}, lutd.Grid([lutd.Range(0, 3)]), range(2)),
        ({"hot": range(0)}, GRID, range(0)),
        ({"drop_grid": True}, None, range(2)),
    ):
        client.put("t", table, **options)
        now = client.get("t")
        assert (now.dtype, now.grid, now.hot) == ("bfloat16", grid, hot)


def test_a_new_array_takes_the_tables_dtype_or_is_refused(client):
    client.put("t", CURVE, grid=GRID)
    table = client.get("t")
    client.put("t", replace(table, array=2 * table.array))
    now = client.get("t")
    assert (now.dtype, now.grid, now.array.tolist()) == ("bfloat16", GRID, [0, 2, 4, 200])

    finer = table.array + np.float32(0.001)
    with pytest.raises(lutd.InvalidArgumentError, match=r"'t': bfloat16 cannot hold 0\.001.*dtype"):
        client.put("t", replace(table, array=finer))
    assert client.status().generation == now.generation
    client.put("t", replace(table, array=finer, dtype="float32"))
    assert np.array_equal(client.get("t").array, finer)


def test_a_value_that_is_refused_has_its_position_in_the_whole(shared):
    shared.put("long", np.zeros(200_000, ml_dtypes.bfloat16))
    table = shared.get("long")
    table.array[150_001] = 257
    with pytest.raises(lutd.InvalidArgumentError, match=r"257\.0, at position 150001 "):
        shared.put("long", table)


def test_a_put_drops_a_grid_only_if_it_says_so(client):
    client.put("m", [0.0, 100.0], grid=[lutd.Range(0, 100)])
    doubled = 2 * client.get("m").array
    for change in (lutd.Put("m", doubled), lutd.Put("m", doubled, outside="clamp")):
        with pytest.raises(lutd.FailedPreconditionError, match=r"drop.grid"):
            client.update([change])
    with pytest.raises(lutd.InvalidArgumentError):
        client.put("m", doubled, grid=[lutd.Range(0, 1)], drop_grid=True)
    assert client.interp("m", 50) == 50

    client.put("m", replace(client.get("m"), array=doubled))
    assert client.interp("m", 50) == 100
    client.put("m", doubled, drop_grid=True)
    assert client.get("m").grid is None
