"""Local tables with keys or quantised rows, on each device, and in lutd.torch."""

import copy
import pickle

import numpy as np
import pytest
from documents import code_blocks
from numpy.testing import assert_array_equal

import lutd

KEYS = np.int64([8812734411, -1, 17, 0, -(2**63)])
# Each row spans 255, so quantising it changes nothing.
ROWS = np.float32([[1, 256], [2, 257], [4, 259], [8, 263], [16, 271]])
LARGE_BATCH = 1 << 21


@pytest.fixture
def tensor(torch, device):
    return lambda values, **options: torch.tensor(values, device=device, **options)


@pytest.fixture(params=[None, "int8", "int4"])
def table(request, device):
    return lutd.LocalTable(ROWS, keys=KEYS, quantize=request.param, device=device)


def test_lookups_by_key(table, torch, tensor):
    assert (table.shape, table.dtype, table.key_dtype) == ((5, 2), "float32", "int64")
    asked = tensor([[17, 5], [-1, -(2**63)]])
    torch.testing.assert_close(table.find(asked), tensor([[2, -1], [1, 4]], dtype=torch.int32))
    torch.testing.assert_close(table.isin(asked), tensor([[True, False], [True, True]]))
    assert table.find(asked.T).tolist() == [[2, 1], [-1, 4]]
    assert table.find(tensor([255, 17], dtype=torch.uint8)).tolist() == [-1, 2]
    assert table.find(asked[:0]).shape == (0, 2)
    assert table.isin(asked, out=(out := torch.zeros_like(asked, dtype=torch.bool))) is out
    assert out.sum() == 3

    torch.testing.assert_close(table[asked[1]], tensor(ROWS[[1, 4]]))
    assert table.gather(asked[0], mode="fill").tolist() == [[4, 259], [0, 0]]
    for call in table.gather, table.pool:
        with pytest.raises(lutd.NoSuchKeyError, match=r"^key 5 at position 1 is not in the table$"):
            call(asked)
    with pytest.raises(lutd.InvalidArgumentError, match="integers"):
        table.find(asked.float())


def test_a_pool_leaves_out_only_what_it_is_told_to(table, tensor):
    def pool(**options):
        return table.pool(tensor([[-1, 17, 5], [5, 0, -1]]), **options)[:, 0].tolist()

    assert pool(skip_absent=True) == [6, 10]
    assert pool(padding_idx=5) == [6, 10]
    assert pool(skip_absent=True, reduce="mean") == [3, 5]
    assert pool(skip_absent=True, padding_idx=-1) == [4, 8]
    assert pool(skip_absent=True, skip_negative=True) == [4, 8]
    assert pool(weights=tensor([[True, True, False], [False, False, True]])) == [6, 2]
    weights = tensor([[3.0, 1, 4], [4, 1, 3]])
    assert pool(skip_absent=True, weights=weights, reduce="mean") == [2.5, 3.5]
    assert table.pool(tensor([[-(2**63), 17]]), padding_idx=-(2**63))[0, 0] == 4


def test_lists_on_the_cpu():
    table = lutd.LocalTable(ROWS[:, 0], keys=KEYS)
    assert table.pool([[-1, 17, None], [0]], padding_idx=17).tolist() == [2, 8]
    assert table.pool([[-1, 17]], padding_idx=-1).tolist() == [4]
    options = {"weights": [[3, 4, 1]], "reduce": "mean", "skip_absent": True}
    assert table.pool([[-1, 5, 17]], **options).tolist() == [2.5]
    with pytest.raises(KeyError, match="key 5 at position 2 "):
        table.pool([[None, -1, 5]])
    with pytest.raises(lutd.InvalidArgumentError, match="key 7"):
        lutd.LocalTable(keys=[7, 9, 7])


def test_a_copy_has_the_keys_and_the_default_row(device, tensor):
    table = lutd.LocalTable(ROWS, keys=tensor(KEYS), default=3, quantize="int4", device=device)
    for same in pickle.loads(pickle.dumps(table)), copy.deepcopy(table):
        assert repr(same) == repr(table)
        assert same[tensor([17, 5])].tolist() == [[4, 259], [3, 3]]
    assert "key_dtype='int64', has_default=True, quantization='int4'" in repr(table)
    assert lutd.LocalTable(keys=tensor(KEYS)).isin(tensor([17, 5])).tolist() == [True, False]


@pytest.mark.parametrize("count", [1000, 16_000, 300_000])
@pytest.mark.parametrize("is_dense", [False, True])
def test_a_large_batch(torch, device, tensor, count, is_dense):
    rng, pool = np.random.default_rng(count), count + count // 9
    keys = np.arange(pool) - 99 if is_dense else np.unique(rng.integers(-(2**63), 2**63, pool))
    keys = np.append(rng.permutation(keys[:count]), keys[count:])
    rows = np.arange(count, dtype=np.float32)
    table = lutd.LocalTable(rows, keys=keys[:count], default=-1, device=device)
    numbers = torch.randint(pool, (LARGE_BATCH if device == "cuda" else 4096,), device=device)
    asked, expected = tensor(keys)[numbers], torch.where(numbers < count, numbers, -1).int()
    for _ in range(9 if device == "cuda" else 1):  # A GPU tries each of its ways.
        assert torch.equal(table.find(asked), expected)
        assert torch.equal(table.isin(asked), expected >= 0)
        assert torch.equal(table.gather(asked), expected.float())
        sums = expected.clamp(min=0).view(-1, 4).sum(1).float()
        assert torch.equal(table.pool(asked.view(-1, 4), skip_absent=True), sums)


@pytest.mark.parametrize("name", ["numpy", "cupy", "jax.numpy"])
def test_results_are_of_the_keys_framework(name):
    if (device := "cpu" if name == "numpy" else "cuda") == "cuda":
        pytest.importorskip("on_gpu")
    module = pytest.importorskip(name)
    table = lutd.LocalTable(ROWS, keys=KEYS, default=3, quantize="int8", device=device)
    asked = module.asarray([[17, 5, -1]], "int32")
    for result, expected in (
        (table.find(asked), np.int32([[2, -1, 1]])),
        (table.isin(asked), np.array([[True, False, True]])),
        (table.gather(asked), np.float32([[[4, 259], [3, 3], [2, 257]]])),
        (table.pool(asked), np.float32([[9, 519]])),
    ):
        assert type(result) is type(asked)
        assert_array_equal(np.array(result.tolist(), result.dtype), expected, strict=True)


@pytest.mark.parametrize("count", [3, LARGE_BATCH])
def test_a_graph_takes_new_keys_with_their_rows(shared, torch, count):
    on_gpu = pytest.importorskip("on_gpu")
    shared.put("t", ROWS, keys=KEYS, default=3, quantize="int8")
    asked = on_gpu.cuda([17, 5, -1]).repeat(count // 3, 1)
    with shared.follow("t", device="cuda") as tables:
        pinned = tables.snapshot()
        table = pinned["t"]

        def step():
            return table.find(asked), table.isin(asked), table[asked], table.pool(asked)

        step()
        replay = on_gpu.capture(step)
        for change, expected in (
            (lutd.Patch("t", [17], [0, 255]), [2, -1, 1]),
            (lutd.Put("t", ROWS, keys=[5, 6, 7, 17, 9], default=1, quantize="int8"), [3, 0, -1]),
        ):
            tables.wait(shared.update([change]))
            pinned.refresh()
            assert replay()[0][-1].tolist() == expected
            assert all(map(torch.equal, replay(), step()))
            assert replay()[2][-1].tolist() == shared["t"][[17, 5, -1]].tolist()


def test_the_operators_compile_with_the_right_dtypes_and_shapes(torch, device, tensor):
    def step(table, keys):
        found = lutd.torch.find(table, keys), lutd.torch.isin(table, keys)
        rows = lutd.torch.gather(table, keys), lutd.torch.pool(table, keys, skip_absent=True)
        return [(result, result.dtype, result.shape) for result in (*found, *rows)]

    torch.compiler.reset()
    compiled = torch.compile(step, backend="aot_eager", fullgraph=True)
    table = lutd.LocalTable(ROWS, keys=KEYS, default=3, quantize="int4", device=device)
    keys = tensor([[17, 5, -1]])
    expected = table.find(keys), table.isin(keys), table[keys], table.pool(keys, skip_absent=True)
    for results in step(table, keys), compiled(table, keys):
        for (result, dtype, shape), own in zip(results, expected, strict=True):
            torch.testing.assert_close(result, own)
            assert (dtype, shape) == (own.dtype, own.shape)


def test_modules_look_up_by_key(table, tensor):
    assert lutd.torch.Embedding(table)(tensor([-1, 17])).tolist() == [[2, 257], [4, 259]]
    bag = lutd.torch.EmbeddingBag(table, "sum", padding_idx=-1, skip_absent=True)
    assert bag(tensor([[-1, 17, 5, -(2**63)]])).tolist() == [[20, 530]]
    assert (bag.num_embeddings, bag.embedding_dim, bag.padding_idx) == (5, 2, -1)


@pytest.mark.parametrize("quantize", [None, "int8"])
def test_a_modules_state_and_moves_keep_the_keys_and_the_packing(torch, device, tensor, quantize):
    def make(rows, keys, default):
        table = lutd.LocalTable(rows, keys=keys, default=default, quantize=quantize)
        return lutd.torch.Embedding(table).to(device)

    module, other = make(ROWS, KEYS, 3), make(ROWS * 0, np.int8([1, 2, 3, 4, 5]), 0)
    state = module.state_dict()
    assert list(state) == ["int8_weight" if quantize else "weight", "default", "keys"]
    with pytest.raises(RuntimeError, match=r"Missing key.*keys"):
        other.load_state_dict({name: part for name, part in state.items() if name != "keys"})
    assert other(tensor([5])).tolist() == [[0, 0]]
    other.load_state_dict(state)
    assert other(tensor([8812734411, 5])).tolist() == [[1, 256], [3, 3]]
    assert other.table.quantization == quantize

    if quantize:
        with pytest.raises(lutd.FailedPreconditionError, match="quantised"):
            module.half()
    else:
        halves = module.half()(tensor([8812734411, 5]))
        torch.testing.assert_close(halves, tensor([[1, 256], [3, 3]], dtype=torch.float16))


def test_a_module_without_keys_loads_no_rows_that_have_them(torch, device, tensor):
    keyed = lutd.torch.Embedding(lutd.LocalTable(ROWS, keys=KEYS))
    plain = lutd.torch.Embedding(ROWS * 0)
    model = torch.nn.Sequential(plain).to(device)
    report = model.load_state_dict(torch.nn.Sequential(keyed).state_dict(), strict=False)
    assert report.unexpected_keys == ["0.keys"]
    assert model(tensor([0])).tolist() == [[0, 0]]


def test_the_manuals_code_runs(capsys):
    [example] = [block for block in code_blocks("local.md", "python") if "keys=" in block]
    exec(example, {"lutd": lutd})
    assert capsys.readouterr().out == "[2 0] [ 1 -1]\n"
