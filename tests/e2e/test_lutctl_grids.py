"""lutctl with grids: keeping them, points outside them, and pictures."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from programs import DATA

CORNERS = "".join(f"{r} {g} {b}\n" for b, g, r in itertools.product((0, 1), repeat=3))
PHOTO = DATA / "images/astronaut_rgb8.npy"


@pytest.fixture
def daemon(daemon):
    """With 'heat', on knots 300 and 900, and 'same', a cube that changes no colour."""
    Path("heat.csv").write_text("kelvin,value\n300,1.0\n900,7.0\n")
    Path("same.cube").write_text("LUT_3D_SIZE 2\n" + CORNERS)
    assert daemon.lutctl("put", "heat.csv", "same.cube", "--axes=1").splitlines() == [
        "generation 1",
        "heat is float64[2]; grid: 'kelvin' 300 to 900 in 2 knots; outside: raise",
        "same is float32[2, 2, 2, 3]; color grid: 0 to 1, 0 to 1, 0 to 1; outside: clamp",
    ]
    return daemon


def at(daemon, name, points, *flags):
    Path("points.csv").write_text(points)
    result = daemon.try_lutctl("interp", name, "-i", "points.csv", *flags)
    return result.stdout + result.stderr


def graded(daemon, name, picture, *flags):
    np.save("in.npy", picture)
    daemon.lutctl("interp", name, "-i", "in.npy", "-o", "out.npy", *flags)
    return np.load("out.npy")


def colours(picture):
    return len(np.unique(picture.reshape(-1, 3), axis=0))


def test_a_put_drops_a_grid_only_if_told(daemon):
    np.save("heat.npy", [2.0, 14.0])
    assert "--drop-grid" in daemon.lutctl_errors("put", "heat.npy")
    assert at(daemon, "heat", "600") == "4\n"
    assert "heat is float64[2]; no grid" in daemon.lutctl(
        "put", "heat.npy", "same.cube", "--drop-grid"
    )
    assert [entry["grid_axes"] for entry in daemon.report("list")["tables"]] == [0, 3]


@pytest.mark.parametrize(
    ("outside", "output"),
    [("raise", "OUT_OF_RANGE"), ("clamp", "1\n"), ("nan", "nan\n"), ("extrapolate", "-2\n")],
)
def test_outside_is_set_by_a_put_and_overridden_by_an_interp(daemon, outside, output):
    assert "OUT_OF_RANGE" in at(daemon, "heat", "0")
    assert output in at(daemon, "heat", "0", "--outside", outside)
    daemon.lutctl("put", "heat.csv", "--axes=1", "--outside", outside)
    assert output in at(daemon, "heat", "0")
    assert at(daemon, "heat", "1000", "--outside=clamp") == "7\n"
    assert daemon.report("list")["tables"][0]["outside"] == outside
    assert f" {outside} " in daemon.lutctl("list").splitlines()[1]
    assert f"outside: {outside}" in daemon.try_lutctl("get", "heat", "-o", "heat.npy").stdout


def test_a_cube_clamps_unless_its_put_says_otherwise(daemon):
    assert at(daemon, "same", "2,-1,0.5") == "1 0 0.5\n"
    daemon.lutctl("put", "same.cube", "--outside=raise")
    assert "OUT_OF_RANGE" in at(daemon, "same", "2,-1,0.5")
    assert "not its `outside`" in daemon.try_lutctl("get", "same", "-o", "t.cube").stderr


@pytest.mark.parametrize("source", ["made up", "photograph"])
def test_the_plain_command_keeps_a_pictures_colours(daemon, source):
    if source == "made up":
        picture = np.random.default_rng(1).integers(0, 256, (64, 64, 3), np.uint8)
    elif PHOTO.exists():
        picture = np.load(PHOTO)
    else:
        pytest.skip(f"{PHOTO} is absent")
    result = graded(daemon, "same", picture)
    assert_allclose(result, picture / 255, atol=1e-6)
    assert colours(np.rint(result * 255)) == colours(picture) > 4000
    assert_array_equal(graded(daemon, "same", picture, "--dtype=uint8"), picture, strict=True)


def test_scaling_can_be_turned_off_at_either_end(daemon):
    pixel = np.uint16([[0, 1, 65535]])
    assert graded(daemon, "same", pixel, "--dtype=uint16").tolist() == [[0, 1, 65535]]
    assert graded(daemon, "same", pixel, "--no-scale-points").tolist() == [[0, 1, 1]]
    unscaled = graded(daemon, "same", pixel, "--dtype=uint16", "--no-scale-result")
    assert unscaled.tolist() == [[0, 0, 1]]


def test_integer_points_on_another_domain_must_say_what_they_are(daemon):
    Path("wide.cube").write_text("LUT_3D_SIZE 2\nDOMAIN_MAX 2 2 2\n" + CORNERS)
    daemon.lutctl("put", "wide.cube")
    pixel = np.uint8([[0, 2, 255]])
    assert graded(daemon, "wide", pixel, "--no-scale-points").tolist() == [[0, 1, 1]]
    assert graded(daemon, "wide", pixel, "--scale-points")[0, 2] == 0.5
    assert "--no-scale-points" in daemon.lutctl_errors("interp", "wide", "-i", "in.npy")
    assert at(daemon, "wide", "0,1,2") == "0 0.5 1\n"


def test_whole_numbers_in_text_are_not_pixels(daemon):
    assert at(daemon, "same", "1,0,1") == "1 0 1\n"
    assert "is text" in at(daemon, "same", "255,0,128", "--scale-points")


@pytest.mark.parametrize(
    ("case", "axes", "points", "output"),
    [
        ("interp_inf_beside_knot", 1, "2\n4\n", "2\n4\n"),
        ("interp_2d_nan_corner", 2, "2,2\n1,1.5\n", "1\n0.5\n"),
    ],
)
def test_a_corner_of_weight_zero_counts_for_nothing(daemon, case, axes, points, output):
    if not (path := DATA.parent / f"cases/{case}.csv").exists():
        pytest.skip(f"{path} is absent")
    daemon.lutctl("put", f"t={path}", "--axes", axes)
    assert at(daemon, "t", points) == output


def test_named_and_logarithmic_axes_survive_a_restart_and_an_export(start):
    rows = itertools.product((1000, 10), *[(0, 1)] * 5)
    lines = "".join(
        ",".join(map(str, (*row, np.log10(row[0]) + 4 * row[1]))) + "\n" for row in rows
    )
    Path("gain.csv").write_text("hertz,a,b,c,d,e,gain\n" + lines)
    daemon = start("--data-dir=data")
    assert "'Hz' is neither" in daemon.lutctl_errors("put", "gain.csv", "--axes=6", "--log=Hz")
    assert "from 1 to 6" in daemon.lutctl_errors("put", "gain.csv", "--axes=6", "--log=0")
    for log in ("1", "hertz"):
        shown = daemon.lutctl("put", "gain.csv", "--axes=6", "--log", log)
        assert "'hertz' 10 to 1000 in 2 knots (log), 'a' 0 to 1" in shown
    assert daemon.stop() == 0
    daemon, other = start("--data-dir=data"), start()
    daemon.lutctl("export", "all.lutd")
    other.lutctl("import", "all.lutd")

    for points in ("100,0.5,0,0,0,0", "e,d,c,b,a,hertz\n0,0,0,0,0.5,100"):
        assert float(at(other, "gain", points)) == pytest.approx(4, abs=1e-12)
    assert "use the axes' names" in at(other, "gain", "a,Hz,b,c,d,e\n0.5,100,0,0,0,0")


def test_a_matrixs_corner_and_numpys_comment_name_coordinates(daemon):
    rows = [(speed, angle, 10 * speed + angle) for speed in (1, 3) for angle in (1, 2, 4)]
    np.savetxt("long.txt", rows, header="speed angle drag")
    Path("pivot.csv").write_text("speed,1,2,4\n1,11,12,14\n3,31,32,34\n")
    daemon.lutctl("put", "long.txt", "pivot.csv", "--axes=2")
    assert at(daemon, "long", "# angle,speed\n2,3\n") == "32\n"
    assert at(daemon, "long", "# angle, then speed, swapped\n3,2\n") == "32\n"
    assert at(daemon, "pivot", "speed,angle\n3,2\n") == "32\n"
    assert "use the axes' names" in at(daemon, "pivot", "angle,speed\n2,3\n")
