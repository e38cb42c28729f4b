"""lutctl interp with PNG files, as Pillow and PyPNG write and read them."""

import itertools
from pathlib import Path

import numpy as np
import png
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from programs import NO_DAEMON, errors_of

CORNERS = "".join(f"{r} {g} {b}\n" for b, g, r in itertools.product((1, 0), repeat=3))


@pytest.fixture
def daemon(daemon):
    Path("negative.cube").write_text("LUT_3D_SIZE 2\n" + CORNERS)
    daemon.lutctl("put", "negative.cube")
    return daemon


def noise(channels, dtype=np.uint8):
    """Three pixels wide, so that a row of grey could be mistaken for a colour."""
    return np.random.default_rng(1).integers(0, np.iinfo(dtype).max + 1, (9, 3, channels), dtype)


def save(picture, **options):
    height, width, channels = picture.shape
    layout = {"greyscale": channels < 3, "alpha": channels % 2 == 0}
    writer = png.Writer(width, height, bitdepth=8 * picture.itemsize, **layout, **options)
    with open("in.png", "wb") as file:
        writer.write(file, picture.reshape(height, -1).tolist())


def graded(daemon, name, *flags, source="in.png"):
    daemon.lutctl("interp", name, "-i", source, "-o", "out.png", *flags)
    width, height, rows, info = png.Reader(bytes=Path("out.png").read_bytes()).read()
    return np.array(list(rows), f"uint{info['bitdepth']}").reshape(height, width, -1)


def negative(picture):
    colours = 3 if picture.shape[2] > 2 else 1
    return np.dstack([~picture[..., :colours].repeat(3 // colours, 2), picture[..., colours:]])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_keeps_the_depth_and_the_alpha_and_applies_no_gamma(daemon, dtype):
    for channels, interlace in itertools.product([1, 2, 3, 4], [False, True]):
        save(picture := noise(channels, dtype), interlace=interlace, gamma=0.7)
        assert_array_equal(graded(daemon, "negative"), negative(picture), strict=True)


def test_expands_palettes_and_transparent_colours_as_pillow_does(daemon):
    rgb = Image.fromarray(noise(3))
    for image, options, mode in [
        (rgb.quantize(13), {}, "RGB"),
        (rgb.quantize(13), {"transparency": bytes(range(0, 260, 20))}, "RGBA"),
        (rgb, {"transparency": rgb.getpixel((1, 1))}, "RGBA"),
        (rgb, {"icc_profile": b"not a profile", "dpi": (300, 300)}, "RGB"),
        (rgb.convert("1"), {}, "RGB"),
    ]:
        image.save("in.png", **options)
        graded(daemon, "negative")
        with Image.open("in.png") as given, Image.open("out.png") as result:
            assert_array_equal(np.asarray(result), negative(np.asarray(given.convert(mode))))


def test_alpha_takes_the_range_of_the_result(daemon):
    save(picture := noise(4))
    deep = graded(daemon, "negative", "--dtype=uint16")
    assert_array_equal(deep, negative(picture) * np.uint16(257), strict=True)
    with open("in.png", "rb") as file:
        daemon.try_lutctl("interp", "negative", "-i", "-", "-o", "out.npy", stdin=file)
    assert_allclose(np.load("out.npy"), negative(picture) / 255, atol=1e-6)
    assert len(daemon.lutctl("interp", "negative", "-i", "in.png").splitlines()) == 27
    save(picture := noise(4, np.uint16))
    shallow = graded(daemon, "negative", "--dtype=uint8")
    assert_array_equal(shallow[..., 3], np.round(picture[..., 3] / 257))


def test_curves_and_colour_maps_give_pictures(daemon):
    palette = np.random.default_rng(2).integers(0, 256, (65536, 3), np.uint8)
    np.savez("maps.npz", palette=palette, fractions=palette / 255, curve=255.0 - np.arange(256))
    daemon.lutctl("put", "maps.npz")
    save(grey := noise(1, np.uint16))
    assert_array_equal(graded(daemon, "palette"), palette[grey[..., 0]], strict=True)
    assert_array_equal(graded(daemon, "fractions", "--dtype=uint8"), palette[grey[..., 0]])
    save(picture := noise(4))
    assert_array_equal(graded(daemon, "curve"), negative(picture), strict=True)
    assert "grey or RGB" in daemon.lutctl_errors("interp", "palette", "-i", "in.png")
    np.save("floats.npy", picture[..., :3] / 255)
    assert_array_equal(graded(daemon, "negative", source="floats.npy"), ~picture[..., :3])


def test_a_tables_range_leaves_no_picture_black_or_white(daemon):
    levels = np.arange(256)
    np.savez("t.npz", u8=np.uint8(levels), u16=np.uint16(levels * 257), wide=levels * 257)
    Path("ramp.csv").write_text("x,y\n0,0\n1,1\n")
    Path("bytes.csv").write_text("x,y\n0,0\n1,255\n")
    daemon.lutctl("put", "t.npz", "ramp.csv", "bytes.csv", "--axes=1")
    save(picture := noise(2))
    deep = picture * np.uint16(257)
    assert_array_equal(graded(daemon, "ramp"), picture, strict=True)
    assert_array_equal(graded(daemon, "u16", "--dtype=uint8"), picture, strict=True)
    assert_array_equal(graded(daemon, "u8", "--dtype=uint16"), deep, strict=True)
    assert_array_equal(graded(daemon, "wide", "--dtype=uint16"), deep, strict=True)
    unscaled = graded(daemon, "u8", "--dtype=uint16", "--no-scale-result")
    assert_array_equal(unscaled[..., 0], picture[..., 0])
    assert "would clip" in daemon.lutctl_errors("interp", "wide", "-i", "in.png", "-o", "out.png")
    save(deep)
    assert "black" in daemon.lutctl_errors("interp", "bytes", "-i", "in.png", "-o", "out.png")
    assert_array_equal(graded(daemon, "bytes", "--dtype=uint8"), picture, strict=True)


def test_video_range_on_both_sides_leaves_an_identity_as_it_is(daemon):
    flags = "LUT_IN_VIDEO_RANGE\nLUT_OUT_VIDEO_RANGE\n"
    Path("video.cube").write_text(f"LUT_1D_SIZE 2\n{flags}0 0 0\n1 1 1\n")
    daemon.lutctl("put", "video.cube")
    save(picture := noise(3))
    assert_array_equal(graded(daemon, "video", "--scale-points"), picture, strict=True)


def test_says_what_is_no_picture(daemon):
    def refusal(source):
        return daemon.lutctl_errors("interp", "negative", "-i", source, "-o", "out.png")

    Path("colours.csv").write_text("0.5,0.5,0.5\n1,1,1\n")
    assert "points that are a picture" in refusal("colours.csv")
    rgb = Image.fromarray(noise(3))
    rgb.save("in.png", format="JPEG")
    assert "'in.png': it is not a PNG" in refusal("in.png")
    rgb.save("in.png", save_all=True, append_images=[rgb.rotate(180)])
    assert "animation" in refusal("in.png")
    rgb.save("in.png")
    assert "only `lutctl interp` reads a PNG" in daemon.lutctl_errors("put", "in.png")
    whole = Path("in.png").read_bytes()
    for damaged in whole[:-5], whole[:60], whole[:60] + b"\0\0" + whole[62:]:
        Path("in.png").write_bytes(damaged)
        assert "damaged PNG" in refusal("in.png")
    assert not Path("out.png").exists()
    for usage in "interp t -i in.png --dtype float32 -o out.png", "get t -o out.png":
        assert "--help" in errors_of("lutctl", NO_DAEMON, *usage.split(), status=2)
