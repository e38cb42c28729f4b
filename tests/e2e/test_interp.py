"""Interpolation at knots and beyond the grid, through stock stubs, against NumPy and SciPy."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from programs import DATA
from scipy.interpolate import RegularGridInterpolator
from stubs import commit, fails, lookup, put, request, to_array, to_tensor

CASES = DATA.parent / "cases"


@pytest.fixture
def stub(daemon):
    return daemon.stub


def ranges(*ends):
    return {"axes": [{"range": {"first": first, "last": last}} for first, last in ends]}


def interp(stub, points, **fields):
    message = lookup.Lookup(table="t", interp={"points": to_tensor(points), **fields})
    return to_array(stub.Lookup(request(message)).results[0])


def test_the_knots_of_any_range_give_their_entries(stub):
    rng = np.random.default_rng(1)
    for _ in range(100):
        length = rng.integers(2, 3000)
        first = rng.choice([0, -1, 1, -50, 50]) * rng.random()
        ends = np.array([first, first + rng.uniform(0.5, 3)]) * 10.0 ** rng.integers(-12, 12)
        table = rng.choice([np.inf, -np.inf, np.nan, 1e30, 1, 2, 3], length)
        commit(stub, put("t", table, grid=ranges(ends)))
        for dtype in np.float32, np.float64:
            assert_array_equal(interp(stub, np.linspace(*ends, length, dtype=dtype)), table)


def test_entries_that_are_not_finite_spread_as_in_numpy(stub):
    table = np.array([1, 2, np.inf, 4, -np.inf, np.inf, np.inf, 5, np.nan, 6])
    knots = np.cumsum(np.arange(10.0))
    commit(stub, put("t", table, grid={"axes": [{"knots": {"values": knots}}]}))
    points = np.arange(0, 45.25, 0.25)
    assert_array_equal(interp(stub, points), np.interp(points, knots, table))


@pytest.mark.parametrize("method", ["linear", "nearest"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_nan_and_extrapolate_are_scipys(stub, rank, method):
    rng = np.random.default_rng(rank)
    table, points = rng.random((4, 5, 6)[:rank]), rng.uniform(-3, 4, (500, rank))
    commit(stub, put("t", table, grid=ranges(*[(-1, 2)] * rank)))
    axes = [np.linspace(-1, 2, length) for length in table.shape]
    for outside, fill in ("OUTSIDE_NAN", np.nan), ("OUTSIDE_EXTRAPOLATE", None):
        expected = RegularGridInterpolator(axes, table, method, bounds_error=False, fill_value=fill)
        result = interp(stub, points, method=f"INTERP_METHOD_{method.upper()}", outside=outside)
        assert_allclose(result.ravel(), expected(points), rtol=0, atol=1e-11)


def test_a_point_outside_is_an_error_by_default(stub):
    commit(stub, put("t", [1.0, 2.0], grid=ranges((300, 900))))
    with fails(
        "OUT_OF_RANGE", "point 25 at position 101 is outside the grid: axis 0 goes from 300"
    ):
        interp(stub, [300.0, 25.0], first_position=100)


@pytest.mark.skipif(not CASES.exists(), reason=f"{CASES} is absent")
@pytest.mark.parametrize(
    ("name", "axes", "points", "values"),
    [
        ("interp_inf_beside_knot", 1, "2\n4\n", "2\n4\n"),
        ("interp_2d_nan_corner", 2, "2,2\n1,1.5\n", "1\n0.5\n"),
    ],
)
def test_tables_with_holes_from_files(daemon, name, axes, points, values):
    Path("points.txt").write_text(points)
    daemon.lutctl("put", CASES / f"{name}.csv", f"--axes={axes}")
    assert daemon.lutctl("interp", name, "-i", "points.txt") == values
