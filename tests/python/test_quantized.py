"""Quantised rows, against PyTorch's own operators and the daemon's own quantising."""

import dataclasses
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lutd
from lutd._quantized import pack, unpack

RNG = np.random.default_rng(0)
ROWS = RNG.standard_normal((300, 64), np.float32) * RNG.uniform(0.01, 30, (300, 1)).astype("f4")
LARGE_BATCH = 1 << 21


@pytest.fixture(params=["int8", "int4"])
def bits(request):
    return request.param


@pytest.fixture
def theirs(torch, bits):
    """PyTorch's operator for these bits, by the end of its name."""
    prefix = {"int8": "embedding_bag_byte_", "int4": "embedding_bag_4bit_"}[bits]
    return lambda name: getattr(torch.ops.quantized, prefix + name)


def test_the_bytes_are_pytorchs(shared, torch, bits, theirs):
    packed = theirs("prepack")(torch.from_numpy(ROWS))
    shared.put("t", ROWS, quantize=bits)
    assert_array_equal(shared.get("t").packed, packed.numpy(), strict=True)

    shared.put("t", packed, packed=bits)
    rows = shared.gather("t", np.arange(len(ROWS)))
    assert_allclose(rows, theirs("unpack")(packed).numpy(), rtol=0, atol=2e-5, strict=True)


def test_the_error_is_half_a_step(bits):
    rows = lutd.LocalTable(ROWS, quantize=bits)[np.arange(len(ROWS))]
    steps = np.ptp(ROWS, axis=1, keepdims=True) / {"int8": 255, "int4": 15}[bits]
    # int4's scale and bias are themselves rounded.
    assert 0.49 < (abs(rows - ROWS) / steps).max() < {"int8": 0.5001, "int4": 0.51}[bits]


@pytest.mark.parametrize("is_weighted", [False, True])
def test_pools_are_pytorchs(shared, torch, device, bits, theirs, is_weighted):
    generator = torch.Generator().manual_seed(0)
    lengths = torch.randint(40, (200,), generator=generator)
    indices = torch.randint(len(ROWS), (int(lengths.sum()),), generator=generator)
    offsets = lengths.cumsum(0) - lengths
    weights = torch.rand(len(indices), generator=generator) if is_weighted else None
    packed = theirs("prepack")(torch.from_numpy(ROWS))
    expected = theirs("rowwise_offsets")(packed, indices, offsets, per_sample_weights=weights)

    shared.put("t", packed, packed=bits)
    remote = torch.from_numpy(shared.pool("t", indices, offsets=offsets, weights=weights))
    local = lutd.LocalTable(packed, packed=bits, device=device).pool(
        indices.to(device),
        offsets=offsets.to(device),
        weights=weights.to(device) if is_weighted else None,
    )
    for pooled in remote, local.cpu():
        torch.testing.assert_close(pooled, expected, rtol=0, atol=1e-3)  # Of sums of up to 500.


@pytest.mark.parametrize("columns", [2, 10, 64])
def test_a_large_batch_is_as_in_the_floats(torch, device, bits, columns):
    count = LARGE_BATCH if device == "cuda" else 2048
    table = lutd.LocalTable(ROWS[:, :columns], quantize=bits, device=device)
    floats = torch.from_numpy(unpack(pack(ROWS[:, :columns], bits), bits)).to(device)
    indices = torch.randint(len(ROWS), (count // 8, 8), device=device)
    rows = floats[indices]
    for _ in range(9 if device == "cuda" else 1):  # A GPU tries each of its ways.
        assert torch.equal(table.gather(indices), rows)
        assert torch.equal(table.pool(indices, reduce="max"), rows.amax(1))
        torch.testing.assert_close(table.pool(indices), rows.sum(1), rtol=0, atol=5e-4)


def awkward_rows():
    rng = np.random.default_rng(1)
    sizes = 10.0 ** rng.uniform(-44, 3.5, (2000, 1))
    centres = rng.choice([0, 1, -1000, 0.1], (2000, 1))
    special = [[0] * 4, [0.0, -0.0, 0.0, -0.0], [-0.0, 0.0, 1, 0.0], [0.0, -0.0, 1, 1], [0.1] * 4]
    halves = [[0, 0.5, 1.5, 255], [0, 0.5, 1.5, 15]]
    return np.float32([*(centres + sizes * rng.standard_normal((2000, 4))), *special, *halves])


def test_the_client_and_the_daemon_quantise_and_decode_alike(shared, bits):
    rows = awkward_rows()
    shared.put("t", rows, quantize=bits)
    ours = shared.get("t")
    shared.put("t", np.zeros_like(rows), quantize=bits)
    shared.patch("t", np.arange(len(rows)), rows)  # The daemon quantises a patch.
    assert_array_equal(shared.get("t").packed, ours.packed)
    assert shared.gather("t", np.arange(len(rows))).tobytes() == ours.array.tobytes()


def test_decoding_rounds_once():
    """Each product is halfway between two floats, and float64 would lose the bias that decides."""
    scale, code = np.float32(1 + 2**-23), 3
    assert Fraction(float(scale)) * code == 3 + Fraction(3, 2) * Fraction(1, 2**22)
    trailers = np.float32([[scale, -(2.0**-80)], [scale, 2.0**-80]]).view(np.uint8)
    packed = np.hstack([np.uint8([[code], [code]]), trailers])
    assert unpack(packed, "int8").tolist() == [[3 + 2**-22], [3 + 2**-21]]


def test_any_floats_are_quantised_in_bounded_memory(bits):
    exact = ROWS.astype("bfloat16").astype(np.float32)
    for rows in exact.astype("bfloat16"), exact.astype(">f8"), np.asfortranarray(exact):
        assert_array_equal(pack(rows, bits), pack(exact, bits))
    rows = np.broadcast_to(ROWS[0].astype(np.float64), (100_000, 64))
    tracemalloc.start()
    packed = pack(rows, bits)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < packed.nbytes + (4 << 20)


def test_lookups_give_float32_by_every_route(client_by_route, bits):
    client, keys = client_by_route, np.arange(len(ROWS)) * -5
    client.put("k", ROWS, keys=keys, default=2, quantize=bits)
    floats = unpack(pack(ROWS, bits), bits)
    assert_array_equal(client.gather("k", keys), floats, strict=True)
    assert_array_equal(client.gather("k", keys, out=np.empty_like(ROWS)), floats)
    assert_array_equal(client.gather("k", 1), np.full(64, 2, np.float32), strict=True)
    means = client.pool("k", keys.reshape(-1, 3), reduce="mean")
    assert_allclose(means, floats.reshape(-1, 3, 64).mean(1), atol=1e-4, strict=True)


def test_a_table_is_read_back_as_floats_and_as_packed_rows(shared, bits):
    rows = awkward_rows()
    shared.put("k", rows, keys=np.arange(len(rows)) + 5, default=[1e-3, 7, 0.1, 3], quantize=bits)
    table = shared.get("k")
    for info in table, shared.list().tables["k"], shared.history("k")[0]:
        assert (info.dtype, info.shape, info.quantization) == ("float32", rows.shape, bits)
    assert_array_equal(table.default, shared.gather("k", 0), strict=True)

    shared.put("copy", table)
    assert shared.get("copy").crc32 == table.crc32
    shared.put("copy", table.packed, packed=bits, keys=table.keys, default=table.packed_default)
    assert shared.get("copy").crc32 == table.crc32

    table.array[0] = [0, 0, 0, 255]  # Only this row is quantised again.
    shared.put("copy", table)
    assert shared["copy"][5].tolist() == [0, 0, 0, 255]
    assert_array_equal(shared.get("copy").packed[1:], table.packed[1:])

    with pytest.raises(lutd.InvalidArgumentError, match="set quantization=None"):
        shared.put("copy", dataclasses.replace(table, dtype="float16"))
    shared.put("copy", dataclasses.replace(table, quantization=None))
    floats = shared.get("copy")
    assert (floats.quantization, floats.packed) == (None, None)
    assert_array_equal(floats.array, table.array)


def test_packed_rows_do_not_replace_their_table_as_plain_bytes(shared, bits):
    generation = shared.put("q", ROWS, quantize=bits)
    packed = shared.get("q").packed
    with pytest.raises(lutd.FailedPreconditionError, match=f"packed {bits}.*delete the table"):
        shared.put("q", packed[:5])
    assert shared.get("q").generation == generation

    for other in packed[:, 1:], packed.view(np.int8):
        shared.put("q", packed, packed=bits)
        shared.put("q", other)
    shared.put("q", packed, packed=bits)
    shared.delete("q")
    shared.put("q", packed)
    assert_array_equal(shared["q"][0], packed[0], strict=True)


def test_a_patch_takes_floats_or_packed_rows_and_reaches_a_follower(shared, bits):
    shared.put("t", ROWS, quantize=bits)
    with shared.follow("t") as tables:
        shared.patch("t", [0], 3)
        tables.wait(shared.patch("t", [1], pack(ROWS[9:10], bits)))
        assert (tables["t"].shape, tables["t"].quantization) == (ROWS.shape, bits)
        assert_array_equal(tables["t"][[0, 1]], [np.full(64, 3), shared["t"][9]])
    for rows, text in (np.nan, "NaN"), (np.zeros(64, "u1"), "packed"), (np.int8(1), "only floats"):
        with pytest.raises(lutd.InvalidArgumentError, match=text):
            shared.patch("t", [0], rows)


@pytest.mark.parametrize(
    ("rows", "options", "text"),
    [
        (np.zeros((2, 12), np.uint8), {"quantize": "int8"}, "pass packed="),
        (np.zeros((2, 12), np.int8), {"quantize": "int8"}, "only floats"),
        (ROWS, {"packed": "int8"}, "pass quantize="),
        (np.zeros((2, 8), np.uint8), {"packed": "int8"}, "over 8 columns"),
        (ROWS, {"quantize": "int8", "packed": "int8"}, "not both"),
        (ROWS, {"quantize": "int2"}, "quantize must be one of"),
        (ROWS, {"packed": True}, "packed must be one of"),
        (ROWS[0], {"quantize": "int8"}, r"\[rows, columns\]"),
        (ROWS[:, :3], {"quantize": "int4"}, "even number"),
        ([[0, 1], [0, np.nan]], {"quantize": "int8"}, "row 1 cannot"),
        ([[0, 1], [0, np.nan]], {"quantize": "int4"}, "row 1 cannot"),
        ([[np.inf, np.inf]], {"quantize": "int8"}, "row 0 cannot"),
        ([[-3e38, 3e38]], {"quantize": "int8"}, "too large"),
        ([[-1e5, 0]], {"quantize": "int4"}, "int4's float16"),
        ([[0, 1]], {"quantize": "int8", "keys": [5], "default": np.nan}, "default row"),
        ([[0, 1]], {"quantize": "int8", "keys": [5], "default": np.uint8([0, 1])}, "10 bytes"),
        (ROWS, {"quantize": "int8", "grid": [lutd.Range(0, 1)]}, "grid"),
    ],
)
def test_what_cannot_be_quantised_is_refused(shared, rows, options, text):
    for put in lambda: shared.put("bad", rows, **options), lambda: lutd.LocalTable(rows, **options):
        with pytest.raises(lutd.InvalidArgumentError, match=text):
            put()


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_a_pool_of_float8_gives_float32(shared, torch, device, dtype):
    rows = torch.from_numpy(ROWS).to(getattr(torch, dtype))
    bags = torch.arange(300).reshape(-1, 6)
    expected = rows.float()[bags].sum(1)
    shared.put("t", rows)
    table = lutd.LocalTable(rows, device=device)
    for pooled in (
        torch.from_numpy(shared.pool("t", bags)),
        table.pool(bags.to(device)).cpu(),
        lutd.torch.pool(table, bags.to(device)).cpu(),
    ):
        torch.testing.assert_close(pooled, expected, rtol=0, atol=1e-4)
