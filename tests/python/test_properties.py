"""Random tables and lookups against NumPy, whole and cut into tiny pieces."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal

import lutd

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)

INTEGERS = hnp.integer_dtypes() | hnp.unsigned_integer_dtypes()
SCALARS = hnp.scalar_dtypes() | hnp.byte_string_dtypes() | hnp.unicode_string_dtypes()
DTYPES = SCALARS | hnp.array_dtypes(SCALARS, max_size=3, allow_subarrays=True)
ANY_SHAPE = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4)
FIVE_ROWS = hnp.array_shapes(min_dims=0, max_dims=2, max_side=4).map(lambda row: (5, *row))
LAYOUTS = st.sampled_from(
    [np.asarray, np.asfortranarray, lambda array: np.repeat(array[::-1], 2, axis=0)[::-2]]
)
# Sums of these are exact in every float dtype, whatever their order.
SMALL = st.integers(-8, 8)


@pytest.fixture(scope="module", params=[4 << 20, 40], ids=["whole", "split"])
def client(request, shared):
    size = min(request.param, 1 << 20)
    lutd._native.set_tuning(size, 1, size, size, size, 3, 0)
    with mock.patch("lutd._requests._PIECE_BYTES", request.param):
        yield shared
    lutd._native.set_tuning()


@st.composite
def tables(draw, min_rows=0):
    shape = (draw(st.integers(min_rows, 9)), *draw(ANY_SHAPE)[:2])
    return draw(LAYOUTS)(draw(hnp.arrays(DTYPES, shape)))


def assert_same_bits(actual, expected):
    if expected.dtype.kind in "iufc":
        expected = expected.astype(expected.dtype.newbyteorder("<"))
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()
    assert actual.flags.owndata


@seeded
@given(table=tables())
def test_a_table_comes_back_as_it_was(shared, table):
    shared.put("t", table, drop_grid=True)
    assert_same_bits(shared.get("t").array, table)


@seeded
@given(
    table=tables(min_rows=1),
    indices=hnp.arrays(INTEGERS, ANY_SHAPE) | hnp.arrays(">i8", ANY_SHAPE, elements=SMALL),
    mode=st.sampled_from(["raise", "wrap", "clip", "fill"]),
)
def test_gather_is_take(client, table, indices, mode):
    client.put("t", table, drop_grid=True)
    rows, flat = len(table), indices.ravel().tolist()  # Python's integers cannot overflow.
    bad = [position for position, index in enumerate(flat) if not -rows <= index < rows]
    if mode == "raise" and bad:
        with pytest.raises(IndexError, match=f"index {flat[bad[0]]} at position {bad[0]} "):
            client.gather("t", indices, mode=mode)
        return

    chosen = [min(max(index, 0), rows - 1) if mode == "clip" else index % rows for index in flat]
    expected = np.take(table, np.array(chosen, int), axis=0)
    if mode == "fill":
        expected[[not 0 <= index < rows for index in flat]] = np.zeros((), table.dtype)
    expected = expected.reshape(indices.shape + table.shape[1:])
    assert_same_bits(client.gather("t", indices, mode=mode), expected)


@seeded
@given(
    data=st.data(),
    table=hnp.arrays(hnp.floating_dtypes(), FIVE_ROWS, elements=SMALL),
    reduce=st.sampled_from(["sum", "mean", "max"]),
    padded=st.booleans(),
    ragged=st.booleans(),
)
def test_pool_reduces_each_bag(client, data, table, reduce, padded, ragged):
    lengths = data.draw(st.lists(st.integers(0, 6), max_size=8))
    length = max(lengths, default=0)
    lengths = lengths if ragged else [length] * len(lengths)
    shape = sum(lengths) if ragged else (len(lengths), length)
    indices = data.draw(hnp.arrays(hnp.integer_dtypes(), shape, elements=st.integers(-padded, 4)))
    weights = None
    if reduce == "sum":
        weights = data.draw(st.none() | hnp.arrays(hnp.floating_dtypes(), shape, elements=SMALL))
    starts = np.cumsum([0, *lengths])

    expected = np.zeros((len(lengths), *table.shape[1:]))
    factors = np.ones(shape) if weights is None else weights
    for bag in range(len(lengths)):
        members = [i for i in range(starts[bag], starts[bag + 1]) if indices.flat[i] >= 0]
        if rows := [table[indices.flat[i]].astype(float) * factors.flat[i] for i in members]:
            expected[bag] = getattr(np, reduce)(rows, axis=0)

    client.put("t", table, drop_grid=True)
    offsets = starts[:-1] if ragged else None
    pooled = client.pool(
        "t", indices, offsets=offsets, weights=weights, reduce=reduce, skip_negative=padded
    )
    assert (pooled.dtype.name, pooled.shape) == (table.dtype.name, expected.shape)
    assert_allclose(pooled, expected, rtol=np.finfo(table.dtype).eps if reduce == "mean" else 0)


@seeded
@given(
    data=st.data(),
    knots=st.lists(st.integers(-40, 40), min_size=1, max_size=8, unique=True).map(sorted),
    points=hnp.arrays(hnp.floating_dtypes() | hnp.integer_dtypes(), ANY_SHAPE),
)
def test_interp_on_one_axis_is_numpys(client, data, knots, points):
    values = data.draw(hnp.arrays(float, len(knots), elements=st.floats(-100, 100)))
    client.put("t", values, grid=[knots], outside="clamp")
    with np.errstate(invalid="ignore"):  # Some of the NaNs signal.
        expected = np.where(np.isnan(points), np.nan, np.interp(points, knots, values))

    result = client.interp("t", points)
    assert result.shape == points.shape
    assert_allclose(result, expected, rtol=0, atol=1e-12)


@seeded
@given(data=st.data(), axes=st.integers(2, 3), outer=ANY_SHAPE, per_channel=st.booleans())
def test_interp_at_a_grids_own_positions_is_indexing(client, data, axes, outer, per_channel):
    shape = (5, axes) if per_channel else (5,) * axes + (2,)
    table = data.draw(hnp.arrays(np.float32, shape, elements=SMALL))
    points = data.draw(hnp.arrays(INTEGERS, (*outer, axes), elements=st.integers(0, 4)))
    client.put("t", table, grid=lutd.Grid([lutd.Range(0, 4)] * axes, per_channel=per_channel))

    where = (points, np.arange(axes)) if per_channel else tuple(np.moveaxis(points, -1, 0))
    assert_array_equal(client.interp("t", points), table[where], strict=True)
