"""lutd.torch gives what PyTorch's own modules do, and compiled code never misreads a table."""

import copy
import gc
import pickle
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
from documents import code_blocks

import lutd
from lutd._local_tables import BaseTable

ROWS = np.arange(40, dtype=np.float32).reshape(10, 4)


class Live(BaseTable):
    """Swaps as a follower's table does. Its lock would stop a compiler that looked inside."""

    def __init__(self, array, **options):
        self._lock, self._coming = threading.Lock(), []
        self.swap(array, **options)

    def swap(self, array, **options):
        self._table = None if array is None else lutd.LocalTable(array, **options)

    def swap_after_a_read(self, array):
        self._coming.append(array)

    def _version(self):
        with self._lock:
            if (table := self._table) is None:
                raise lutd.NotFoundError("no table named 'live'")
            if self._coming:
                self.swap(self._coming.pop())
            return table._version()


@pytest.fixture
def same(torch):
    return lambda actual, expected: torch.testing.assert_close(actual, torch.as_tensor(expected))


@pytest.fixture
def compiler(torch):
    """Compiles whole graphs with "aot_eager", and counts them in `graphs`."""
    torch.compiler.reset()

    def backend(graph, inputs):
        compile_whole.graphs += 1
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    def compile_whole(function, **options):
        return torch.compile(function, backend=backend, fullgraph=True, **options)

    compile_whole.graphs = 0
    return compile_whole


def test_pytorch_is_imported_only_for_lutd_torch():
    program = """if True:
        import sys, lutd
        from lutd import *
        lutd.LocalTable([1.0]).gather([0])
        assert "torch" not in sys.modules and not hasattr(lutd, "tensorflow")
        sys.modules["torch"] = None
        lutd.torch"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "ModuleNotFoundError: import of torch halted" in run.stderr


def test_the_documented_example(torch, capsys):
    torch.compiler.reset()
    [example] = [block for block in code_blocks("local.md", "python") if "lutd.torch" in block]
    with torch.compiler.set_stance(force_backend="aot_eager"):
        exec(example, {})
    assert capsys.readouterr().out == "tensor([[2., 3.]])\ntensor([[5., 6.]])\n"


# The functions and the operators.


def lookups(torch):
    """Each is a function's name, a table, an input and options."""
    tensor, unit = torch.tensor, lutd.Range(0, 1)
    rows, cube = lutd.LocalTable(ROWS), np.arange(24.0).reshape(2, 2, 2, 3) / 24
    flat, bags = tensor([1, 2, -1, 3]), tensor([[1, 2], [9, 3], [0, 0]], dtype=torch.int32)
    pixels = tensor([[[0, 128, 255], [9, 8, 7]]], dtype=torch.uint8)
    curves = lutd.LocalTable(ROWS[:, :3], grid=lutd.Grid([unit] * 3, per_channel=True))
    curve = lutd.LocalTable(ROWS[:, :1], grid=lutd.Grid([unit], per_channel=True))
    ragged = {"offsets": tensor([0, 1, 4]), "include_last_offset": True, "skip_negative": True}
    return [
        ("gather", rows, flat, {}),
        ("gather", rows, bags.T * 3, {"mode": "wrap"}),
        ("gather", lutd.LocalTable(tensor([1, 2], dtype=torch.bfloat16)), tensor(1), {}),
        ("gather", rows, flat[:0], {}),
        ("pool", rows, bags, {"reduce": "max", "padding_idx": -1}),
        ("pool", rows, flat, {**ragged, "weights": tensor([1.0, 2, 3, 4])}),
        ("pool", rows, flat[:0], {"offsets": tensor([0, 0])}),
        ("interp", rows, tensor([[0.5, 20]]), {"outside": "clamp"}),
        ("interp", lutd.LocalTable(ROWS.astype("i2")), tensor([0.5]), {"method": "nearest"}),
        ("interp", lutd.LocalTable(ROWS.astype("i4"), grid=[unit] * 2), tensor([0.5, 1]), {}),
        ("interp", lutd.LocalTable(cube, grid=[unit] * 3), pixels, {"dtype": "uint8"}),
        ("interp", curves, pixels, {"dtype": torch.float16}),
        ("interp", curve, pixels, {"scale_points": True, "dtype": np.float64}),
    ]


def test_the_functions_give_what_the_methods_do(torch, compiler, same):
    cases = lookups(torch)

    def look_up_all():
        return [getattr(lutd.torch, name)(*inputs, **options) for name, *inputs, options in cases]

    compiled = compiler(look_up_all)()
    for case, *results in zip(cases, look_up_all(), compiled, strict=True):
        name, table, given, options = case
        for result in results:
            same(result, getattr(table, name)(given, **options))


def test_the_operators_pass_opcheck(torch):
    class Record(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            if operator.namespace == "lutd":
                calls.append((operator, arguments))
            return operator(*arguments, **options or {})

    calls, cases = [], lookups(torch)
    with Record():
        for name, *inputs, options in cases[1], cases[5], cases[10]:
            getattr(lutd.torch, name)(*inputs, **options)
    assert [call[0].name() for call in calls] == ["lutd::gather", "lutd::pool", "lutd::interp"]
    for call in calls:
        assert set(torch.library.opcheck(*call).values()) == {"SUCCESS"}


def test_out_is_filled_but_never_converted(torch, compiler, same):
    table, indices = lutd.LocalTable(ROWS), torch.tensor([3])
    for gather in lutd.torch.gather, compiler(lutd.torch.gather):
        out = torch.zeros(1, 4)
        assert gather(table, indices, out=out) is out
        same(out, ROWS[[3]])
    for out in torch.zeros(2, 4), torch.zeros(1, 4, dtype=torch.half):
        with pytest.raises(lutd.InvalidArgumentError, match="but `out` is"):
            lutd.torch.gather(table, indices, out=out)


def test_bad_inputs_are_refused(torch, compiler):
    class Taken(BaseTable):
        def __init__(self, source):
            self._source = source

        def _version(self):
            return self._source._version()

    table, bags = lutd.LocalTable(ROWS), torch.tensor([[1, 10]])
    for gather in lutd.torch.gather, compiler(lutd.torch.gather):
        with pytest.raises(lutd.OutOfRangeError, match="index 10 at position 1"):
            gather(table, bags)
    with pytest.raises(RuntimeError, match="inside compiled code"):
        compiler(lambda: lutd.torch.gather(Taken(table), bags))()
    with pytest.raises(TypeError, match="not ndarray"):
        lutd.torch.gather(ROWS, bags)
    with pytest.raises(lutd.InvalidArgumentError, match="no dtype for records"):
        lutd.torch.gather(lutd.LocalTable(np.zeros(2, "i4,f4")), bags)
    with pytest.raises(lutd.InvalidArgumentError, match="several devices"):
        lutd.torch.pool(table, bags, weights=torch.ones(1, 2, device="meta"))


@pytest.mark.parametrize("name", ["pool", "interp"])
def test_gradients_are_refused(torch, compiler, same, name):
    table, bags = lutd.LocalTable(ROWS), torch.tensor([[1, 2]])

    def look_up(given):
        if name == "pool":
            return lutd.torch.pool(table, bags, weights=given * 2)
        return lutd.torch.interp(table, given * 2)

    plain, needy = torch.ones(1, 2), torch.ones(1, 2, requires_grad=True)
    expected, refusal = look_up(plain), "a lookup has no gradient"
    for function in look_up, compiler(look_up):
        for mode in torch.no_grad, torch.inference_mode:
            with mode():
                same(function(needy), expected)
        with pytest.raises((lutd.InvalidArgumentError, RuntimeError), match=refusal):
            function(needy)
    with pytest.raises(lutd.InvalidArgumentError, match=refusal):
        torch.func.grad(lambda given: look_up(given).sum())(plain)
    with pytest.raises(lutd.InvalidArgumentError, match=refusal):
        torch.func.jvp(look_up, (plain,), (plain,))


def test_the_layers_after_a_lookup_can_be_trained(torch, compiler, same):
    bag, scale = lutd.torch.EmbeddingBag(ROWS, "sum"), torch.ones(4, requires_grad=True)
    compiler(lambda bags: (bag(bags) * scale).sum())(torch.tensor([[1, 2]])).backward()
    same(scale.grad, ROWS[1] + ROWS[2])


# Tables that change, and tables that end.


def test_one_graph_serves_every_batch_swap_and_table(torch, compiler, same):
    gather, live = compiler(lutd.torch.gather, dynamic=True), Live(ROWS)
    for size in range(2, 12):
        indices, rows = torch.arange(size), np.tile(ROWS, (size, 1)) * size
        live.swap(rows)
        same(gather(live, indices), rows[:size])
        same(gather(Live(-rows), indices), -rows[:size])
    assert compiler.graphs == 1


@pytest.mark.parametrize("changed", [ROWS.view("i4"), ROWS[:, :3]], ids=["dtype", "shape"])
def test_another_layout_raises_once_and_is_then_compiled(torch, compiler, same, changed):
    live, indices = Live(ROWS), torch.tensor([1, 2])
    gather = compiler(lambda: lutd.torch.gather(live, indices))
    same(gather(), ROWS[1:3])
    live.swap(changed)
    with pytest.raises(lutd.FailedPreconditionError, match=r"traced for torch.float32 \[2, 4\]"):
        gather()
    same(gather(), changed[1:3])
    live.swap(None)
    with pytest.raises(lutd.NotFoundError, match="no table named"):
        gather()
    live.swap(changed)
    same(gather(), changed[1:3])
    assert compiler.graphs == 2


def test_an_eager_call_takes_any_swap(torch, same):
    live, indices = Live(ROWS), torch.tensor([1])
    same(lutd.torch.gather(live, indices), ROWS[[1]])
    live.swap_after_a_read(ROWS[:, 0])
    same(lutd.torch.gather(live, indices), ROWS[[1], 0])


def test_the_default_backend_freezes_no_rows(torch, same):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding = lutd.torch.Embedding(live)
            self.register_buffer("positions", torch.tensor([1]))

        def forward(self, bags):
            return self.embedding(self.positions), lutd.torch.pool(live, bags)

    torch.compiler.reset()
    live = Live(ROWS)
    model = torch.compile(Model().eval(), fullgraph=True, dynamic=True)
    with torch.no_grad(), torch._inductor.config.patch(freezing=True):
        for size in 3, 4:
            live.swap(ROWS * size)
            row, sums = model(torch.full((size, 2), 5))
            same(row, ROWS[[1]] * size)
            same(sums, ROWS[[5] * size] * size * 2)
        live.swap(ROWS.view("i4"))
        with pytest.raises(lutd.FailedPreconditionError, match="was traced for"):
            model(torch.full((4, 2), 5))


@pytest.mark.parametrize("strict", [False, True])
def test_a_graph_keeps_no_table_alive(torch, compiler, same, strict):
    table, indices = lutd.LocalTable(ROWS), torch.tensor([1])
    compiler(lutd.torch.gather)(table, indices)
    exported = torch.export.export(lutd.torch.Embedding(table), (indices,), strict=strict).module()
    same(exported(indices), ROWS[[1]])
    twin, reference = copy.copy(table), weakref.ref(table)
    del table
    gc.collect()
    assert reference() is None
    with pytest.raises(lutd.NotFoundError, match="no table has the handle"):
        exported(indices)
    same(lutd.torch.gather(twin, indices), ROWS[[1]])


# The modules.


def jagged(torch, values, offsets):
    return torch.nested.nested_tensor_from_jagged(values, offsets)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_embedding_is_pytorchs(torch, same, dtype):
    theirs = torch.nn.Embedding(10, 4, padding_idx=-2, dtype=getattr(torch, dtype))
    ours = lutd.torch.Embedding.from_module(theirs)
    assert repr(ours) == repr(theirs)
    indices = torch.tensor([[1, 8, 9], [0, 0, 3]])
    for given in indices, indices.T.int(), indices[0, 0], indices[:0]:
        same(ours(given), theirs(given))
    nested = jagged(torch, indices.flatten(), torch.tensor([0, 2, 6]))
    torch.testing.assert_close(ours(nested).unbind(), theirs(nested).unbind())
    for bad in -1, 10:
        with pytest.raises(IndexError, match=f"index {bad} at position 0"):
            ours(torch.tensor([bad]))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("padding_idx", [None, -1])
@pytest.mark.parametrize("include_last_offset", [False, True])
def test_embedding_bag_is_pytorchs(torch, same, mode, padding_idx, include_last_offset):
    options = {"mode": mode, "padding_idx": padding_idx, "include_last_offset": include_last_offset}
    rows = torch.from_numpy(ROWS - 20)
    theirs = torch.nn.EmbeddingBag.from_pretrained(rows, **options)
    flat, offsets = torch.tensor([1, 9, 9, 0, 3, 3]), torch.tensor([0, 2, 2, 3, 6])
    shapes = [
        (lambda it: it, offsets),
        (lambda it: it.view(2, 3), None),
        (lambda it: jagged(torch, it, offsets), None),
    ]
    kind = lutd.torch.EmbeddingBag
    for ours in kind.from_pretrained(rows, **options), kind.from_module(theirs):
        assert (ours.num_embeddings, ours.embedding_dim) == (10, 4)
        for shaped, starts in shapes:
            for weights in [None, shaped(flat / 4)] if mode == "sum" else [None]:
                same(ours(shaped(flat), starts, weights), theirs(shaped(flat), starts, weights))


def test_embedding_bag_refuses_what_pytorchs_does(torch):
    rows, bags = torch.from_numpy(ROWS), torch.tensor([[1, 2]])
    for mode, arguments, error in [
        ("sum", [bags, torch.tensor([0])], ValueError),
        ("sum", [bags[0]], ValueError),
        ("sum", [bags, None, torch.ones(2)], ValueError),
        ("mean", [bags, None, torch.ones(1, 2)], NotImplementedError),
        ("sum", [-bags], (IndexError, RuntimeError)),
    ]:
        for kind in torch.nn.EmbeddingBag, lutd.torch.EmbeddingBag:
            with pytest.raises(error):
                kind.from_pretrained(rows, mode=mode)(*arguments)


def test_what_cannot_be_reproduced_is_refused(torch):
    class Scaled(torch.nn.Embedding):
        def forward(self, input):
            return super().forward(input) * 2

    plain, bag = lutd.torch.Embedding, lutd.torch.EmbeddingBag
    hooked = torch.nn.Embedding(2, 2)
    hooked.register_forward_hook(lambda module, inputs, output: -output)
    offsets, lengths = torch.tensor([0, 2, 4]), torch.tensor([1, 1])
    with_holes = torch.nested.nested_tensor_from_jagged(torch.arange(4), offsets, lengths)
    for message, make in [
        ("max_norm", lambda: plain.from_module(torch.nn.Embedding(2, 2, max_norm=1))),
        ("max_norm", lambda: bag.from_module(torch.nn.EmbeddingBag(2, 2, max_norm=1))),
        ("freeze", lambda: plain.from_pretrained(torch.ones(2, 2), freeze=False)),
        ("the forward of", lambda: plain.from_module(Scaled(2, 2))),
        ("the forward of", lambda: bag.from_module(torch.nn.Embedding(2, 2))),
        ("hooks", lambda: plain.from_module(hooked)),
        ("two axes", lambda: plain(ROWS[0])),
        ("padding_idx is 10", lambda: bag(ROWS, padding_idx=10)),
        ("mode must be", lambda: bag(ROWS, mode="min")),
        ("contiguous", lambda: bag(ROWS)(with_holes)),
    ]:
        with pytest.raises(lutd.InvalidArgumentError, match=message):
            make()


def test_each_of_many_modules_reads_its_own_table(torch, compiler, same):
    bags = torch.tensor([[1, 3]])
    modules = torch.nn.ModuleList(lutd.torch.EmbeddingBag(ROWS * i) for i in range(26))
    expected = np.stack([ROWS[[2]] * i for i in range(26)])
    same(compiler(lambda: torch.stack([module(bags) for module in modules]))(), expected)
    same(torch.stack([compiler(module)(bags) for module in modules]), expected)
    assert compiler.graphs == 2


def test_a_local_table_is_converted_saved_and_loaded_as_a_weight(torch, compiler, same):
    table, indices = lutd.LocalTable(ROWS), torch.tensor([1, 9])
    ours = torch.nn.Sequential(lutd.torch.Embedding(table))
    theirs, compiled = torch.nn.Sequential(torch.nn.Embedding(10, 4)), compiler(ours)
    assert ours.to("cpu", torch.float32)[0].table is table
    same(compiled(indices), ROWS[[1, 9]])
    ours.half().load_state_dict(theirs.state_dict())
    same(compiled(indices), theirs(indices).half())
    ours.load_state_dict(theirs.state_dict(), assign=True)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    for twin in copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)):
        same(twin(indices), theirs(indices))
    same(table.gather(indices), ROWS[[1, 9]])

    for state, message in ({}, "Missing key"), ({"0.weight": torch.ones(9, 4)}, "size mismatch"):
        with pytest.raises(RuntimeError, match=message):
            ours.load_state_dict(state)
    with pytest.raises(lutd.InvalidArgumentError, match="meta"):
        ours.to("meta")
    with pytest.raises(AttributeError, match="has no weight"):
        ours[0].weight = theirs[0].weight


def test_a_live_table_is_neither_converted_nor_loaded(torch):
    module = lutd.torch.Embedding(live := Live(ROWS))
    assert module.float().cpu().state_dict() == {}
    with pytest.raises(lutd.FailedPreconditionError, match=r"cannot become torch\.float16"):
        module.half()
    with pytest.raises(RuntimeError, match="Unexpected key"):
        module.load_state_dict({"weight": torch.ones(10, 4)})
    live.swap(ROWS.T)
    assert (module.table, module.num_embeddings, module.embedding_dim) == (live, 4, 10)


def test_a_module_can_be_shown_after_its_table_is_deleted(torch, shared):
    shared.put("gone", ROWS)
    with shared.follow("gone") as tables:
        module = lutd.torch.Embedding(tables["gone"])
        tables.wait(shared.delete("gone"))
        assert repr(module) == "Embedding(deleted)"


def test_padding_past_int64_is_explained(torch):
    table = lutd.LocalTable(ROWS[:1], keys=[2**64 - 1])
    with pytest.raises(lutd.InvalidArgumentError, match="over 63 bits"):
        lutd.torch.EmbeddingBag(table, padding_idx=2**64 - 1)(torch.tensor([[0]]))


def test_compiled_code_takes_tables_from_a_follower(torch, compiler, same, shared):
    shared.put("followed", ROWS)
    with shared.follow("followed") as tables:
        pinned, indices = tables.snapshot(), torch.tensor([3, 0])
        gather = compiler(lambda source: lutd.torch.gather(source["followed"], indices))
        same(gather(tables), ROWS[[3, 0]])
        tables.wait(shared.put("followed", -ROWS))
        same(gather(tables), -ROWS[[3, 0]])
        same(gather(pinned), ROWS[[3, 0]])
        pinned.refresh()
        same(gather(pinned), -ROWS[[3, 0]])


def test_a_tables_own_methods_are_never_traced(torch, same):
    from torch.fx.experimental.proxy_tensor import make_fx

    table, indices = lutd.LocalTable(ROWS), torch.tensor([3, 0])
    with pytest.raises(lutd.InvalidArgumentError, match=r"use lutd\.torch"):
        make_fx(lambda given: table[given])(indices)
    torch.compiler.reset()
    doubled = torch.compile(lambda given: 2 * table[given], backend="aot_eager")
    for given in indices, indices + 1, indices.repeat(3):
        same(doubled(given), 2 * ROWS[given])


def test_modules_keep_what_goes_with_their_tensors(torch, same):
    table = lutd.LocalTable(ROWS, grid=[lutd.Range(0, 1)], outside="clamp")
    embedding = lutd.torch.Embedding(table).double()
    assert embedding.table.grid == table.grid
    jagged = torch.nested.nested_tensor([[1, 2], [3], [4, 5]], layout=torch.jagged)
    assert embedding(jagged).to_padded_tensor(0).shape == (3, 2, 4)
