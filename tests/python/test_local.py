"""A LocalTable gives what the daemon does, in its input's kind of array."""

import copy
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from documents import code_blocks
from numpy.testing import assert_array_equal

import lutd

RECORD = np.dtype([("x", "<f4"), ("name", "U2"), ("n", "u1")])


@pytest.fixture
def rng():
    return np.random.default_rng(20)


def outcome(call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except lutd.Error as error:
        return error


@pytest.fixture
def both(shared):
    """Puts a table in both places. Gives a function that looks up in both, and compares."""

    def put(array, **put_options):
        shared.put("t", array, drop_grid="grid" not in put_options, **put_options)
        table = lutd.LocalTable(array, **put_options)

        def look_up(operation, given, **options):
            expected = outcome(getattr(shared, operation), "t", given, **options)
            actual = outcome(getattr(table, operation), given, **options)
            assert type(actual) is type(expected), (actual, expected)
            if isinstance(expected, np.ndarray):
                assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
                assert actual.tobytes() == expected.tobytes()
                assert actual.flags.writeable
            return actual

        return look_up

    return put


def misaligned(array):
    copied = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copied[...] = array
    return copied


@pytest.mark.parametrize("dtype", [bool, "u1", ">i4", "c16", "U3", "M8[s]", ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(7,), (7, 3, 2), (7, 0)])
def test_gathers(both, rng, dtype, shape):
    look_up = both(rng.integers(100, size=shape).astype(dtype))
    indices = rng.integers(-7, 7, (50, 40))
    masked = np.ma.masked_array([1, 2], [False, True])
    for given in (3, [], [[1], [-1]], pd.Series([2, 0]), [0.5], masked, [7], indices.T[::2]):
        look_up("gather", given)
    look_up("gather", misaligned(indices))
    for mode in ("raise", "wrap", "clip", "fill", "unknown"):
        look_up("gather", (2 * indices).astype(">i2"), mode=mode)


def test_an_error_names_the_first_bad_index():
    table = lutd.LocalTable([5, 6])
    for mode in ("raise", "assert"):
        with pytest.raises(
            IndexError, match=r"^index -3 at position 2 is out of range for 2 rows$"
        ):
            table.gather([0, -2, -3, 9], mode=mode)
    with pytest.raises(IndexError, match="index 2 at position 1"):
        lutd.LocalTable([5.0, 6.0]).pool([[0, 2]], mode="assert")
    with pytest.raises(IndexError, match=r"point 1\.5 at position 0 is outside the grid"):
        table.interp([1.5], mode="assert")
    with pytest.raises(ValueError, match="mode must be one of"):
        table.interp([0], mode="clip")


@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.bfloat16, "f4", "f8"])
def test_pools_with_every_option(both, rng, dtype):
    look_up = both(rng.normal(size=(30, 12)).astype(dtype))
    successes = 0
    for _ in range(150):
        bounds = np.cumsum([0, *rng.choice([0, 1, 5, 63, 500], rng.integers(1, 6))])
        options = {"reduce": str(rng.choice(["sum", "mean", "max"]))}
        options["skip_negative"] = skips = bool(rng.integers(2))
        indices = rng.integers(-2 if skips else 0, 30, bounds[-1]).astype(rng.choice(["i1", "i8"]))
        options["include_last_offset"] = has_last = bool(rng.integers(2))
        options["offsets"] = (bounds if has_last else bounds[:-1]).astype(rng.choice(["i4", "u8"]))
        options["padding_idx"] = [None, 0, 7, -1, -30, 200, 256 + 7][rng.integers(7)]
        if kind := [None, None, bool, "f2", "f4", "f8", "i4"][rng.integers(7)]:
            options["weights"] = (rng.uniform(0, 3, indices.size) // 0.75 * 1.1).astype(kind)
        successes += isinstance(look_up("pool", indices, **options), np.ndarray)
    assert successes > 100


def test_pools_of_lists_and_bad_pools(both):
    look_up = both([1.0, 2.0, 4.0])
    assert look_up("pool", [[0, None, 2], [], [1, 2]], padding_idx=-1).tolist() == [1, 0, 2]
    assert look_up("pool", np.zeros(0, int)).shape == (0,)
    pair, two = np.array([[0, 1]]), np.array([0, 1])
    eights = np.ones((1, 2), ml_dtypes.float8_e4m3fn)
    assert look_up("pool", pair, weights=eights, reduce="mean") == 1.5
    for indices, options, words in [
        (pair, {"weights": np.array([[1.0, -1]]), "reduce": "mean"}, "bag 0 has no mean"),
        (pair, {"weights": np.full((1, 2), 1e308), "reduce": "mean"}, "bag 0 has no mean"),
        (pair, {"weights": np.ones((1, 2)), "reduce": "max"}, "only be booleans"),
        (pair, {"weights": np.ones(2)}, "weights"),
        (pair, {"weights": np.ones((1, 2), complex)}, "weights"),
        (pair, {"weights": np.array([[1, 2**53 + 1]])}, "weights"),
        (pair, {"padding_idx": -4}, "padding_idx is -4, but it has 3 rows"),
        (pair.tolist(), {"padding_idx": -4}, "padding_idx is -4, but it has 3 rows"),
        (-pair, {"padding_idx": 0}, "skip_negative would leave it out"),
        (two, {}, "without offsets"),
        (two, {"offsets": np.array([1])}, "offset 0 is 1"),
        (two, {"offsets": np.array([0, 3])}, "offset 1 is 3"),
        (two, {"offsets": np.array([0.0])}, "integers"),
        (two, {"offsets": two, "include_last_offset": True}, "end with the number of indices, 2"),
        (two, {"offsets": two[:0], "include_last_offset": True}, "include_last_offset"),
    ]:
        assert words in str(look_up("pool", indices, **options))


def test_interps(both, rng):
    shaper = lutd.Shaper(lutd.Range(0, 9), [0, 3, 4])
    axes = {"hertz": lutd.Log([1, 2, 9]), "kelvin": lutd.Range(4, 0)}
    look_up = both(rng.normal(size=(3, 5, 2)), grid=lutd.Grid(axes, shapers=[None, shaper]))
    points = rng.uniform(1, 9, (100, 2))
    frame = pd.DataFrame(points[:, ::-1], columns=["kelvin", "hertz"])
    expected = look_up("interp", points)
    assert_array_equal(look_up("interp", frame), expected)
    assert_array_equal(look_up("interp", tuple(points.T)), expected)
    for outside in (None, "clamp", "nan", "extrapolate", "unknown"):
        look_up("interp", misaligned(2 * points), outside=outside, method="tetrahedral", dtype="f2")

    look_up = both(rng.random((4, 4, 4, 3), "f4"), grid=[lutd.Range(0, 1)] * 3, outside="clamp")
    picture = rng.integers(256, size=(9, 11, 3), dtype=np.uint8)
    assert look_up("interp", picture, dtype="uint8").max() > 128
    assert look_up("interp", picture, dtype="uint8", scale_result=False).max() == 1
    assert look_up("interp", picture / np.float32(200)).dtype == np.float32


def test_it_takes_what_a_put_does(shared, tmp_path):
    records = np.array([(1.5, "ab", 3), (2.5, "c", 4)], RECORD)
    table = lutd.LocalTable(records)
    assert (table.shape, table.dtype, table.device, table.grid) == ((2,), "record", "cpu", None)
    assert_array_equal(table[[1, 0]], records[::-1], strict=True)

    shared.put("narrow", np.array([1, 3], ml_dtypes.bfloat16), grid=[[10, 20]])
    table = lutd.LocalTable(shared.get("narrow"))
    assert (table.dtype, table.grid, table.interp(15)) == ("bfloat16", lutd.Grid([[10, 20]]), 2)

    (tmp_path / "gain.csv").write_text("hertz,gain\n10,1.0\n20,3.0\n")
    assert lutd.LocalTable(lutd.load(tmp_path / "gain.csv", axes=1)).interp([15]) == 2

    for array, options, words in [
        (5, {}, "this is a scalar"),
        ([1, None], {}, "the table"),
        ([1, 2], {"grid": [[0, 1, 2]]}, "3 knots are given for 2 entries"),
        ([1, 2], {"device": "tpu"}, "device must be"),
    ]:
        with pytest.raises(lutd.InvalidArgumentError, match=words):
            lutd.LocalTable(array, **options)


def test_it_is_a_copy_that_threads_and_processes_share():
    rows = np.arange(1000.0)
    table = lutd.LocalTable(rows, grid=[lutd.Range(0, 1)])
    rows[:] = 0
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(table.gather, range(1000))) == list(range(1000))
    for other in (pickle.loads(pickle.dumps(table)), copy.deepcopy(table)):
        assert other.interp(1) == 999
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(int(table[7])))
    child.start()
    child.join()
    assert child.exitcode == 7
    with pytest.raises(TypeError):
        table[1, 2]


def test_out():
    table = lutd.LocalTable(np.array([1, 2], ml_dtypes.bfloat16))
    for out in (np.zeros(2, ml_dtypes.bfloat16), np.zeros(2, "f4"), misaligned(np.zeros(2, "f4"))):
        assert table.pool([[1, 1], [0]], out=out) is out
        assert out.tolist() == [4, 1]
    read_only = np.broadcast_to(np.float32(0), 1)
    for out in (np.zeros(2, "f4"), np.zeros(1), read_only, [0]):
        with pytest.raises(lutd.InvalidArgumentError, match="`out`"):
            table.gather([0], out=out)
    indices = np.array([1, 0])
    with pytest.raises(lutd.InvalidArgumentError, match="overlaps"):
        lutd.LocalTable([1, 0]).gather(indices, out=indices)


def test_tensors_give_tensors(torch):
    rows = torch.arange(12, dtype=torch.bfloat16).reshape(4, 3)
    table, indices = lutd.LocalTable(rows), torch.tensor([[3, 0], [1, 1]]).T
    exactly = {"rtol": 0, "atol": 0}
    torch.testing.assert_close(table[indices], rows[indices], **exactly)
    torch.testing.assert_close(table.pool(indices), rows[indices].sum(1), **exactly)
    torch.testing.assert_close(table.pool(list(indices)), rows[indices].sum(1), **exactly)
    torch.testing.assert_close(table.pool(indices[0], offsets=[0]), rows[None, 3] + rows[1])
    # The imaginary part of a conjugate is a view whose sign is yet to be applied.
    points = torch.tensor([-1j]).conj().imag
    torch.testing.assert_close(table.interp(points, dtype=torch.float64), rows[1:2].double())
    assert table[indices[:0]].shape == (0, 2, 3)
    with pytest.raises(lutd.InvalidArgumentError, match="PyTorch has no dtype for records"):
        lutd.LocalTable(np.zeros(1, RECORD))[torch.tensor(0)]
    with pytest.raises(lutd.InvalidArgumentError, match="is on meta, and the table on cpu"):
        table[indices.to("meta")]


def test_no_gradient_is_dropped(torch):
    table, needs = lutd.LocalTable([1.0, 3.0]), torch.ones(1, 1, requires_grad=True)
    for call in (
        lambda: table.interp(needs),
        lambda: table.interp([0.0, needs[0, 0]]),
        lambda: table.pool([[1]], weights=needs),
        lambda: table.pool(torch.tensor([[1]]), weights=[needs[0]]),
    ):
        with pytest.raises(lutd.InvalidArgumentError, match="has no gradient"):
            call()
        with torch.no_grad():
            assert np.asarray(call()).flat[-1] == 3

    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(lutd.InvalidArgumentError, match="has no gradient"):
        table.interp(forward.make_dual(torch.ones(1), torch.ones(1)))

    out = torch.zeros(1, 1, dtype=torch.float64)
    product = (out * needs).sum()
    assert table.gather([[1]], out=out).item() == 3
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


# In a process of its own, since JAX's threads would be in the way of other tests' forks.
WITH_JAX = """
import jax, jax.numpy as jnp, lutd, pytest

table = lutd.LocalTable(jnp.array([1, 2, 4], jnp.bfloat16))
bags = jnp.array([[2, 0]])
for result, values in (table[bags], [[4, 1]]), (table.pool(bags, weights=bags / 2), [4]):
    assert isinstance(result, jax.Array)
    assert (result.dtype, result.tolist()) == (jnp.bfloat16, values)
keyed = lutd.LocalTable([[0.0, 255]], keys=[2], default=1, quantize="int8")
for call, dtype, values in (
    (keyed.find, "int32", [[0, -1]]),
    (keyed.isin, "bool", [[True, False]]),
    (keyed.pool, "float32", [[1, 256]]),
):
    assert isinstance(result := call(bags), jax.Array)
    assert (result.dtype, result.tolist()) == (dtype, values)
with pytest.raises(lutd.InvalidArgumentError, match="jax_enable_x64"):
    lutd.LocalTable([2**40])[jnp.array(0)]
with pytest.raises(lutd.InvalidArgumentError, match="cannot trace"):
    jax.grad(table.interp)(0.5)
with pytest.raises(lutd.InvalidArgumentError, match="cannot trace"):
    jax.jit(lambda: table[bags])()
"""


def test_jax_arrays_give_jax_arrays(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    subprocess.run([sys.executable, "-c", WITH_JAX], check=True)


def test_the_manuals_code_runs(capsys):
    exec(code_blocks("local.md", "python")[0], {})
    assert "[6.5]\n" in capsys.readouterr().out
