"""Points outside a grid, pixels, and entries that are not finite, by lane and by gRPC."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from programs import ANY_PORT, Daemon
from scipy.interpolate import RegularGridInterpolator

import lutd

PICTURE = np.random.default_rng(0).integers(256, size=(40, 50, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lutd")
    daemon = Daemon(folder / "lutd.log", [], [ANY_PORT, f"unix:{folder}/lutd.sock"], {})
    yield daemon
    assert daemon.stop() == 0, daemon.log


@pytest.fixture(params=["tcp", "lane", "tcp-split", "lane-split"])
def client(request, connect, daemon, monkeypatch):
    if request.param.endswith("split"):
        monkeypatch.setattr(lutd._requests, "_PIECE_BYTES", 2000)
    with connect(daemon.addresses[request.param.startswith("lane")]) as client:
        yield client


def put_cube(daemon, last=1):
    """Puts a look that mixes the channels, and returns SciPy's interpolator for it."""
    axis = np.linspace(0, last, 9)
    blue, green, red = np.meshgrid(axis / last, axis / last, axis / last, indexing="ij")
    entries = np.stack([red**0.8, green * red, 1 - blue], -1).astype(np.float32)
    header = f"LUT_3D_SIZE 9\nDOMAIN_MAX {last} {last} {last}"
    np.savetxt("look.cube", entries.reshape(-1, 3), header=header, comments="")
    daemon.lutctl("put", "look.cube")
    return RegularGridInterpolator([axis] * 3, entries.transpose(2, 1, 0, 3).astype(float))


def test_a_point_outside_is_an_error_unless_the_grid_or_the_request_says_otherwise(client):
    grid, points = [lutd.Range(300, 900)], [600, 25]
    client.put("heat", [1.0, 2.0, 4.0], grid=grid)
    with pytest.raises(lutd.OutOfRangeError, match=r"25.*position 1\b"):
        client.interp("heat", points)
    assert client.interp("heat", points, outside="clamp").tolist() == [2, 1]
    assert client.interp("heat", [np.nextafter(900, 901)]).tolist() == [4]

    client.put("heat", [1.0, 2.0, 4.0], grid=grid, outside="nan")
    assert_array_equal(client.interp("heat", points), [2, np.nan])
    with pytest.raises(IndexError):
        client.interp("heat", points, outside="raise")


def test_row_numbers_have_an_outside_too(client):
    client.put("rows", [1.0, 2.0])
    with pytest.raises(lutd.OutOfRangeError):
        client.interp("rows", 3)
    client.put("rows", [1.0, 2.0], outside="extrapolate")
    assert client.interp("rows", 3) == 4


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_each_outside_gives_what_scipy_does(client, axes):
    rng = np.random.default_rng(axes)
    grid = [lutd.Range(-1, 2), np.array([0, 0.25, 1, 1.5]), lutd.Range(0, 1)][:axes]
    positions = [np.linspace(-1, 2, 4), np.array([0, 0.25, 1, 1.5]), np.linspace(0, 1, 4)][:axes]
    table, points = rng.random((4,) * axes + (2,)), rng.uniform(-1.5, 2.5, (500, axes))
    nearest = points.clip([axis[0] for axis in positions], [axis[-1] for axis in positions])
    client.put("t", table, grid=grid)

    for method in ("linear", "nearest"):
        for outside, where, fill in (
            ("clamp", nearest, np.nan),
            ("nan", points, np.nan),
            ("extrapolate", points, None),
        ):
            expected = RegularGridInterpolator(positions, table, method, False, fill)(where)
            result = client.interp("t", points.squeeze(), method=method, outside=outside)
            assert_allclose(result, expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2"])
def test_a_picture_keeps_its_colours_through_a_cube(client, daemon, dtype):
    look, largest = put_cube(daemon), np.iinfo(dtype).max
    picture = (PICTURE.astype(int) * (largest // 255)).astype(dtype)
    expected = look(PICTURE / 255)

    assert_allclose(client.interp("look", picture), expected, atol=1e-6)
    graded = client.interp("look", picture, dtype=dtype)
    assert_allclose(graded, largest * expected, rtol=0, atol=0.52)
    out = client.empty(picture.shape, graded.dtype)
    assert_array_equal(client.interp("look", picture, dtype=dtype, out=out), graded)
    nothing = client.interp("look", picture[:0], dtype=dtype)
    assert (nothing.dtype, nothing.shape) == (graded.dtype, (0, 50, 3))


def test_false_turns_each_scaling_off(client, daemon):
    look = put_cube(daemon)
    unscaled = client.interp("look", PICTURE, scale_points=False)
    assert_allclose(unscaled, look(PICTURE.clip(0, 1)), atol=1e-6)
    rounded = client.interp("look", PICTURE, dtype=np.uint8, scale_result=False)
    assert_allclose(rounded, look(PICTURE / 255), rtol=0, atol=0.501)


def test_on_a_cube_with_another_domain_pixels_must_say_what_they_mean(client, daemon):
    look = put_cube(daemon, last=255)
    with pytest.raises(lutd.InvalidArgumentError, match=r"scale.points"):
        client.interp("look", PICTURE)
    for scale_points, points in ((False, PICTURE), (True, PICTURE / 255)):
        result = client.interp("look", PICTURE, scale_points=scale_points)
        assert_allclose(result, look(points), atol=1e-6)


@pytest.mark.parametrize("method", ["linear", "nearest", "tetrahedral"])
@pytest.mark.parametrize(
    "axis", [lutd.Range(0.1, 0.7), np.linspace(0.1, 0.7, 4)], ids=["range", "knots"]
)
def test_a_knot_gives_its_entry_even_beside_infinity(client, method, axis):
    entries, knots = np.array([1, 2, np.inf, 4]), np.linspace(0.1, 0.7, 4)
    client.put("t", entries, grid=[axis])
    assert_array_equal(client.interp("t", knots, method=method), np.interp(knots, knots, entries))
