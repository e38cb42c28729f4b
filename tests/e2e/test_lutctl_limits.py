"""Files that would cost too much are refused before the work, and arguments stay text."""

import io
import json
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from programs import NO_DAEMON, errors_of, run

MIB = 2**20


def refusal(*arguments):
    """With too little memory to hold any of these files unpacked."""
    return errors_of("lutctl", NO_DAEMON, *arguments, under=["prlimit", f"--data={64 * MIB}"])


def npy_header(shape, fortran_order=False):
    file = io.BytesIO()
    header = {"descr": "|u1", "fortran_order": fortran_order, "shape": shape}
    np.lib.format.write_array_header_2_0(file, header)
    return file.getvalue()


def deflated_zeros(size_mib, start=b""):
    """The start of a zlib stream. One compressed piece is repeated, which is quick."""
    packer = zlib.compressobj()
    first = packer.compress(start) + packer.flush(zlib.Z_FULL_FLUSH)
    return first + (packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH)) * size_mib


def save_npz(sizes_mib, listed_bytes=None):
    with zipfile.ZipFile("t.npz", "w") as archive:
        for number, size_mib in enumerate(sizes_mib):
            header = npy_header((1 if listed_bytes else size_mib * MIB,))
            archive.writestr(f"{number}.npy", deflated_zeros(size_mib, header)[2:])
            member = archive.infolist()[-1]
            member.compress_type = zipfile.ZIP_DEFLATED
            member.file_size = listed_bytes or len(header) + size_mib * MIB


def save_png(side, data):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)]
    chunks += [b"IDAT" + data[at : at + 8192] for at in range(0, len(data), 8192)]
    Path("t.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [*chunks, b"IEND"])))


def test_a_cube_with_an_endless_row():
    Path("t.cube").write_text("LUT_1D_SIZE 2\n" + "0 " * 5 * MIB)
    assert "should have 3 numbers" in refusal("put", "t.cube")


def test_an_npy_with_too_many_axes():
    Path("t.npy").write_bytes(npy_header((MIB,) + (1,) * 300_000, True) + bytes(MIB))
    assert "'t.npy': the rank is 300001; the limit is 8" in refusal("put", "t.npy")


@pytest.mark.parametrize(
    ("start", "repeated", "message"),
    [
        (b"", b"[", "not a JSON object"),
        (b'{"a":', b"[", "tensor 'a' needs a dtype"),
        (b"", b'{"a":', "nested deeper"),
        (b'{"__metadata__":', b"[", "nested deeper"),
        (b'{"a":{"shape":[', b"1,", "more than the limit of 64 numbers"),
    ],
)
def test_a_huge_safetensors_header(start, repeated, message):
    with open("t.safetensors", "wb") as file:
        file.write(struct.pack("<Q", 98_000_000) + start + repeated * MIB)
        file.truncate(8 + 98_000_000)
    assert message in refusal("put", "t.safetensors")


def test_a_nested_index():
    Path("t.json").write_text('{"metadata":' + "[" * 8 * MIB)
    assert "nested deeper" in refusal("put", "t.json")


def test_more_tensors_than_a_daemon_holds():
    entry = {"dtype": "U8", "shape": [0], "data_offsets": [0, 0]}
    header = json.dumps({f"t{number}": entry for number in range(4097)}).encode()
    Path("t.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    assert "its tables is 4097; the limit is 4096" in refusal("put", "t.safetensors")


def test_an_npz_that_claims_or_inflates_to_too_much():
    for sizes_mib in [5000], [100, 100, 100]:
        save_npz(sizes_mib)
        assert "it would inflate to" in refusal("put", "t.npz")
    save_npz([1000], listed_bytes=200)
    assert "tensor '0': it inflates to more than the 200 bytes" in refusal("put", "t.npz")
    with zipfile.ZipFile("t.npz", "w") as archive:
        archive.writestr("a.npy", npy_header((2**40,)))
    assert "cut short" in refusal("put", "t.npz")


def test_a_png_that_claims_or_inflates_to_too_much():
    save_png(100_000, deflated_zeros(1))
    assert "it would inflate to 10000000000 bytes" in refusal("interp", "t", "-i", "t.png")
    save_png(2, deflated_zeros(5000))
    assert "more data than its rows take" in refusal("interp", "t", "-i", "t.png")


@pytest.mark.parametrize(
    "arguments",
    [
        "{}",
        "list --{}",
        "list --json={}",
        "list --server=unix:{}",
        "put t.csv --axes={}",
        "put t.csv --dtype={}",
        "put {}.csv",
        "rm t --if-generation=t=1 --if-catalog={}",
        "gather t {}",
        "get t -o {}",
        "bench --rate={}",
    ],
)
def test_arguments_stay_text_in_errors(arguments):
    words = [word.format("x\x1b[2j\nfake\x9b\udcff") for word in arguments.split()]
    result = run("lutctl", *words, env={"LUTD_SERVER": "unix:absent.sock"})
    assert result.returncode in (1, 2)
    assert r"x\x1b[2j\nfake" in result.stderr
    assert all(line.isascii() and line.isprintable() for line in result.stderr.split("\n"))


def test_an_address_stays_text_in_the_log_of_grpc():
    errors = errors_of("lutctl", "--server=ipv4:\x9b", "list", status=2)
    assert r"'ipv4:\xc2\x9b' is not an address" in errors
