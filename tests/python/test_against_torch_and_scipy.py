"""pool against PyTorch and interp against SciPy, wherever the table is placed.

To run it on a GPU, set LUTD_BIN to the programs' folder and LUTD_FLAGS to "--backend=cuda". With
`-o addopts=` it needs only the lutd package, pytest, SciPy and PyTorch.

The references work in float64. The daemon may differ from them by its rounding errors in the type
that it accumulates in, and by one rounding to the result's dtype.
"""

import contextlib
import dataclasses
import os
import zlib

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.interpolate import RegularGridInterpolator

import lutd

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
METHODS = ["linear", "nearest", "tetrahedral"]
TABLE_BYTES = {"per-sm": 150_000, "cluster": 1_200_000, "device-memory": 6_000_000}


@pytest.fixture(scope="module", params=TABLE_BYTES)
def place(request):
    return request.param


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


def size_of(dtype):
    return 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize


def epsilon(dtype):
    return 2.0**-7 if dtype == "bfloat16" else float(np.finfo(dtype).eps)


def cast(values, dtype):
    """Returns the values in that dtype, and what they then are in float64."""
    array = values.astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
    return array, array.astype(np.float64)


def random_table(rng, shape, dtype):
    if dtype in FLOATS:
        return cast(rng.uniform(-4, 4, shape), dtype)
    limits = np.iinfo(dtype)
    return cast(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True), dtype)


def assert_close(actual, expected, dtype, slack):
    """`slack` is how far off the daemon may be before it rounds to `dtype`."""
    assert actual.dtype == ("float32" if dtype == "bfloat16" else dtype)
    assert actual.shape == expected.shape
    if dtype in FLOATS:
        subnormal = 2.0**-25 if dtype == "float16" else 0
        rounding = (abs(expected) + slack) * epsilon(dtype) / 2 + subnormal
    else:
        expected = np.nan_to_num(expected).clip(*map(float, limits_of(dtype)))
        rounding = 0.5
    assert_array_equal(np.isnan(actual), np.isnan(expected))
    wrong = abs(actual - expected) > slack + rounding
    assert not wrong.any(), (np.argwhere(wrong)[:5], actual[wrong][:5], expected[wrong][:5])


def limits_of(dtype):
    return np.iinfo(dtype).min, np.iinfo(dtype).max


@contextlib.contextmanager
def served_from(client, place):
    """Checks that the table "t" lies there, and that the kernel read it nowhere else."""
    if place == "cluster" and "per-sm" in os.environ.get("LUTD_FLAGS", ""):
        place = "device-memory"
    assert client.list().tables["t"].placement == place
    before = dataclasses.asdict(client.status().counters)
    yield
    after = dataclasses.asdict(client.status().counters)
    risen = {name for name in after if name.startswith("lookups") and after[name] > before[name]}
    assert risen == {f"lookups_{place.replace('-', '_')}"}, (before, after)


def embedding_bag(torch, table, indices, offsets, weights, reduce):
    """In float64, with -1 for padding."""
    padding = len(table)
    return torch.nn.functional.embedding_bag(
        torch.from_numpy(np.where(indices < 0, padding, indices)),
        torch.from_numpy(np.pad(table, [(0, 1), (0, 0)])),
        None if offsets is None else torch.from_numpy(offsets),
        mode=reduce,
        per_sample_weights=None if weights is None else torch.from_numpy(weights),
        padding_idx=padding,
    ).numpy()


@pytest.mark.parametrize("width", [1, 3, 64, 130])
@pytest.mark.parametrize("dtype", FLOATS)
def test_pool(shared, torch, rng, place, dtype, width):
    rows = TABLE_BYTES[place] // size_of(dtype) // width
    table, exact = random_table(rng, (rows, width), dtype)
    shared.put("t", table, drop_grid=True)
    lengths = np.concatenate([[0, 1, 700], rng.integers(0, 40, 200), [0]])
    layouts = [
        (rng.integers(rows, size=(300, 9)), None),
        (rng.integers(rows, size=lengths.sum()), np.cumsum(lengths) - lengths),
    ]
    sum_epsilon = epsilon("float64" if dtype == "float64" else "float32")

    def check(indices, offsets, reduce, weights=None, exact_weights=None):
        pooled = shared.pool(
            "t",
            indices.astype(rng.choice(["int32", "int64"])),
            offsets=offsets,
            weights=weights,
            reduce=reduce,
            skip_negative=bool((indices < 0).any()),
        )
        slack = 0
        if reduce != "max":
            # The usual bound for n terms, added in any order: n roundings of their magnitudes' sum.
            factors = None if weights is None else abs(exact_weights)
            terms = indices.shape[1] if offsets is None else lengths[:, None]
            magnitude = embedding_bag(torch, abs(exact), indices, offsets, factors, reduce)
            slack = (terms + 2) * sum_epsilon / 2 * magnitude
        expected = embedding_bag(torch, exact, indices, offsets, exact_weights, reduce)
        assert_close(pooled, expected, dtype, slack)

    with served_from(shared, place):
        for full, offsets in layouts:
            for indices in (full, np.where(rng.random(full.shape) < 0.4, -1, full)):
                for reduce in ("sum", "mean", "max"):
                    check(indices, offsets, reduce)
            for weights_dtype in FLOATS:
                check(indices, offsets, "sum", *cast(rng.uniform(-2, 2, full.shape), weights_dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_max_keeps_a_nan_wherever_it_is_in_the_bag(shared, dtype):
    shared.put("t", cast(np.array([np.nan, -1, -np.inf]), dtype)[0], drop_grid=True)
    pooled = shared.pool("t", [[0, 1, 2], [1, 0, 2], [1, 2, 0], [2, 1, 2], [2, 2, 2]], reduce="max")
    assert_array_equal(pooled, [np.nan, np.nan, np.nan, -1, -np.inf])


def interpolate(positions, table, points, method):
    """`points` is [count, axes], and `table` has one more axis than the grid."""
    known = ~np.isnan(points).any(axis=1)
    inside = points[known].clip([axis[0] for axis in positions], [axis[-1] for axis in positions])
    result = np.full((len(points), table.shape[-1]), np.nan)
    if method == "tetrahedral":
        result[known] = along_simplex(positions, table, inside)
    else:
        result[known] = RegularGridInterpolator(positions, table, method)(inside)
    return result


def along_simplex(positions, table, points):
    """SciPy lacks this: a walk across the cell, an axis at a time, the largest fraction first."""
    corner, fractions = np.empty(points.shape, int), np.empty(points.shape)
    for i, axis in enumerate(positions):
        corner[:, i] = cell = np.searchsorted(axis[1:-1], points[:, i], "right")
        fractions[:, i] = (points[:, i] - axis[cell]) / (axis[cell + 1] - axis[cell])
    result, each = table[tuple(corner.T)], np.arange(len(points))
    for axis in np.argsort(-fractions, axis=1).T:
        before = table[tuple(corner.T)]
        corner[each, axis] += 1
        result += fractions[each, axis, None] * (table[tuple(corner.T)] - before)
    return result


def interp_slack(table, table_dtype, dtype, steps):
    """For a sum of 8 weighted corners, at a position found among so many equal steps."""
    wide = 8 in (size_of(table_dtype), size_of(dtype)) or {"int32", "uint32"} & {table_dtype, dtype}
    sum_epsilon = epsilon("float64" if wide else "float32")
    return (8 * sum_epsilon + 8 * steps * epsilon("float64")) * abs(table).max()


@pytest.mark.parametrize("spacing", ["range", "knots"])
@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_interp(shared, rng, place, dtype, axes, spacing):
    elements = TABLE_BYTES[place] // size_of(dtype)
    # A grid may have only so many knots, so a single axis of them gets wide rows instead.
    channels = elements // 2000 if (axes, spacing) == (1, "knots") else rng.choice([1, 3, 4])
    side = round((elements / channels) ** (1 / axes))
    lengths = [side, side - 1, side + 1][:axes]
    table, exact = random_table(rng, (*lengths, channels), dtype)
    if spacing == "range":
        grid = [lutd.Range(-1.5 * i, 2.25 + i) for i in range(axes)]
        positions = [np.linspace(r.first, r.last, n) for r, n in zip(grid, lengths, strict=True)]
    else:
        grid = positions = [np.cumsum(rng.uniform(0.01, 1, length)) - 3 for length in lengths]
    shared.put("t", table, grid=grid, outside="clamp")

    count = min(2000, 100_000 // channels + 50)
    points = np.stack(
        [axis[0] + np.ptp(axis) * rng.uniform(-0.1, 1.1, count) for axis in positions]
    )
    points[:, :20] = [rng.choice(axis, 20) for axis in positions]
    points[-1, 20:23] = np.nan, np.inf, -np.inf
    result_dtype = dtype if dtype in FLOATS else "float32" if size_of(dtype) <= 2 else "float64"
    slack = interp_slack(exact, dtype, result_dtype, sum(lengths) if spacing == "range" else 0)

    with served_from(shared, place):
        for method in METHODS:
            result = shared.interp("t", points.T if axes > 1 else points[0], method=method)
            expected = interpolate(positions, exact, points.T, method)
            assert_close(result, expected, result_dtype, 0 if method == "nearest" else slack)


@pytest.mark.parametrize("scaled", [False, True], ids=["plain", "scaled"])
@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_interp_takes_and_gives_every_dtype(shared, rng, dtype, scaled):
    scale = float(np.iinfo(dtype).max) if scaled and dtype in INTEGERS else 1
    last = 1 if scaled else 100
    table, exact = cast(rng.uniform(-0.2, 1.2, (33, 33, 33, 3)) * (1 if scaled else 200), "float32")
    shared.put("t", table, grid=[lutd.Range(0, last)] * 3)
    points, exact_points = cast(rng.uniform(0, last * scale, (40, 25, 3)), dtype)
    slack = interp_slack(exact, "float32", dtype, 3 * 33) * scale

    for method in ("linear", "tetrahedral"):
        result = shared.interp(
            "t", points, method=method, dtype=dtype, scale_points=scaled, scale_result=scaled
        )
        flat = exact_points.reshape(-1, 3) / scale
        expected = interpolate([np.linspace(0, last, 33)] * 3, exact, flat, method) * scale
        assert_close(result, expected.reshape(40, 25, 3), dtype, slack)


@pytest.mark.parametrize("axis", [lutd.Range(0, 8), [0, 2, 4, 6, 8]], ids=["range", "knots"])
def test_nearest_takes_the_lower_of_two(shared, axis):
    table, ties = np.arange(5.0), np.array([1.0, 3, 5, 7])
    shared.put("t", table, grid=[axis])
    expected = RegularGridInterpolator([2 * table], table, "nearest")(ties)
    assert shared.interp("t", ties, method="nearest").tolist() == expected.tolist() == [0, 1, 2, 3]


def test_shapers_and_curves(shared, rng):
    curves, shaped = rng.random((50, 3)), rng.random(7)
    grid = lutd.Grid(
        [lutd.Range(0, 1), lutd.Range(-1, 2), np.linspace(0, 1, 50) ** 2],
        shapers=[lutd.Shaper(lutd.Range(-2, 2), shaped), None, None],
        per_channel=True,
        outside="clamp",
    )
    shared.put("t", curves, grid=grid)
    points = rng.uniform(-3, 3, (500, 3))

    red = np.interp(points[:, 0], np.linspace(-2, 2, 7), shaped)
    expected = [
        np.interp(red, np.linspace(0, 1, 50), curves[:, 0]),
        np.interp(points[:, 1], np.linspace(-1, 2, 50), curves[:, 1]),
        np.interp(points[:, 2], grid.axes[2], curves[:, 2]),
    ]
    slack = interp_slack(curves, "float64", "float64", 50 * 7)
    assert_close(shared.interp("t", points), np.stack(expected, axis=1), "float64", slack)
