"""The forms that a pool's bags and weights may take, against PyTorch and NumPy."""

import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lutd

PADDING = 5
TABLE = np.float32([[1, -1], [2, -3], [4, -9], [8, -27], [16, -81], [np.inf, np.nan]])
BAGS = [[0, 1, 2], [], [3], [4, 4]]
SUMS = [[7, -13], [0, 0], [8, -27], [32, -162]]
GROUPS = [pd.Series(bag, index=np.add(bag, 7), dtype=int) for bag in BAGS]
PADDED = np.array([bag + [PADDING] * (3 - len(bag)) for bag in BAGS])


@pytest.fixture
def shared(shared):
    shared.put("t", TABLE)
    return shared


def on_a_stream(client, *arguments, **options):
    with client.stream() as stream:
        stream.send([lutd.Pool(*arguments, **options)])
        return stream.receive().arrays[0]


def test_each_option_gives_what_pytorch_does(client_by_route, torch):
    client, rng = client_by_route, np.random.default_rng(0)
    client.put("t", TABLE)
    lengths = np.concatenate([[0], rng.integers(4, size=150), [0]])
    bounds = np.concatenate([[0], lengths.cumsum()])
    flat = rng.integers(6, size=bounds[-1])
    layouts = [
        (flat, bounds[:-1], False),
        (flat, bounds, True),
        (rng.integers(6, size=(150, 2)), None, True),
    ]
    for (indices, offsets, has_last), reduce in itertools.product(
        layouts, ["sum", "weighted", "mean", "max"]
    ):
        weights = rng.integers(-3, 4, indices.shape) if reduce == "weighted" else None
        reduce = reduce.replace("weighted", "sum")
        options = {"include_last_offset": has_last, "padding_idx": int(rng.choice([PADDING, -1]))}
        expected = torch.nn.functional.embedding_bag(
            torch.from_numpy(indices),
            torch.from_numpy(TABLE),
            None if offsets is None else torch.from_numpy(offsets),
            mode=reduce,
            per_sample_weights=None if weights is None else torch.from_numpy(weights).float(),
            **options,
        )
        assert expected.isfinite().all()
        pooled = client.pool(
            "t", indices, offsets=offsets, weights=weights, reduce=reduce, **options
        )
        assert_allclose(pooled, expected, rtol=1e-6)


def test_a_weighted_mean_is_numpys_average(client_by_route):
    client, rng = client_by_route, np.random.default_rng(0)
    client.put("t", TABLE)
    bags = [rng.integers(6, size=length) for length in rng.integers(5, size=150)]
    weights = [np.where(bag == PADDING, np.nan, rng.integers(4, size=bag.size)) for bag in bags]
    expected = [
        np.average(TABLE[bag[kept]], axis=0, weights=each[kept]) if each[kept].any() else [0, 0]
        for bag, each in zip(bags, weights, strict=True)
        for kept in [bag != PADDING]
    ]
    options = {"weights": weights, "reduce": "mean"}
    negative = [np.where(bag == PADDING, -7, bag) for bag in bags]
    assert_allclose(client.pool("t", bags, padding_idx=PADDING, **options), expected, 1e-6)
    assert_allclose(client.pool("t", negative, skip_negative=True, **options), expected, 1e-6)
    assert_allclose(on_a_stream(client, "t", bags, padding_idx=PADDING, **options), expected, 1e-6)


@pytest.mark.parametrize(
    ("indices", "options"),
    [
        (BAGS, {}),
        (tuple(map(tuple, BAGS)), {"include_last_offset": True}),
        ([range(3), np.array([]), np.uint64([3]), np.int8([4, 4])], {}),
        (pd.Series(BAGS, index=list("abcd")), {}),
        (pd.Series(BAGS).to_numpy(), {}),
        ([[0, 1, 2], [None], [3, pd.NA], [np.ma.masked, 4, 4]], {}),
        ([np.arange(3), [None], [3], [4, 4]], {}),
        (GROUPS, {"weights": [group**0 for group in GROUPS]}),
        (pa.array([[5], *BAGS])[1:], {}),
        (pa.chunked_array([BAGS[:1], [[None], [3, None], [4, 4]]]), {}),
        (np.ma.masked_equal(PADDED, PADDING), {}),
        (np.ma.masked_less(np.where(PADDED == PADDING, -9999, PADDED), 0), {}),
        (
            list(np.ma.masked_equal(PADDED, PADDING)),
            {"weights": np.ma.masked_equal(PADDED, 5) ** 0},
        ),
        (pd.DataFrame(PADDED, dtype="Int64").replace(PADDING, pd.NA), {}),
        (PADDED.astype(np.uint8), {"padding_idx": np.int64(PADDING)}),
        (PADDED, {"weights": PADDED != PADDING}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_same_bags_in_every_form(shared, indices, options):
    assert shared.pool("t", indices, **options).tolist() == SUMS
    means = on_a_stream(shared, "t", indices, reduce="mean", **options)
    assert_allclose(means, SUMS / np.array([[3], [1], [1], [2]]), 1e-6)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
def test_nested_tensors_are_ragged_bags(shared, torch):
    bags = [torch.tensor(bag, dtype=torch.int64) for bag in BAGS]
    nested = torch.nested.nested_tensor(bags)
    weights = [torch.ones(len(bag), dtype=torch.bfloat16, requires_grad=True) for bag in BAGS]
    assert shared.pool("t", nested, weights=weights).tolist() == SUMS


def test_there_may_be_no_bags_or_only_empty_ones(shared):
    for options in ({}, {"weights": [], "reduce": "mean"}, {"padding_idx": 0}):
        assert shared.pool("t", [], **options).shape == (0, 2)
    assert shared.pool("t", [], offsets=[0], include_last_offset=True).shape == (0, 2)
    for bags in ([[], []], pa.array([[], []])):
        assert shared.pool("t", bags, weights=bags, reduce="mean").tolist() == [[0, 0]] * 2
        assert shared.pool("t", bags, weights=bags, reduce="max").tolist() == [[0, 0]] * 2


def test_booleans_choose_the_rows_of_a_max_and_the_inputs_stay_as_they_are(shared):
    indices = PADDED.copy()
    pooled = shared.pool("t", indices, weights=indices != PADDING, reduce="max")
    assert pooled.tolist() == [[4, -1], [0, 0], [8, -27], [16, -81]]
    assert_array_equal(indices, PADDED)


def test_a_negative_padding_idx_follows_the_tables_length(shared):
    before = shared.put("t", [1.0, 2.0])
    assert shared.pool("t", [[0, 1]], padding_idx=-1) == 1
    shared.put("t", [1.0, 2.0, 4.0])
    assert shared.pool("t", [[0, 1, 2]], padding_idx=-1) == 3
    shared.put("t", [1.0, 2.0, 4.0, 8.0])
    old = shared.lookup([lutd.Pool("t", [[0, 1]], padding_idx=-2)], at_generation=before + 1)
    assert old.arrays[0] == 1
    with pytest.raises(lutd.InvalidArgumentError, match="must not be negative"):
        on_a_stream(shared, "t", [[0]], padding_idx=-1)


@pytest.mark.parametrize(
    ("indices", "text"),
    [
        ([[PADDING, -1]], "index -1 at position 1 .*skip_negative"),
        ([[PADDING, 6]], "index 6 at position 1"),
        (np.uint64([[PADDING, 2**64 - 1]]), f"index {2**64 - 1} at position 1"),
    ],
)
def test_padding_hides_no_bad_index(shared, indices, text):
    with pytest.raises(lutd.OutOfRangeError, match=text):
        shared.pool("t", indices, padding_idx=PADDING)


@pytest.mark.parametrize(
    ("indices", "options", "text"),
    [
        (BAGS, {"offsets": [0]}, "take no offsets"),
        (BAGS, {"weights": [[1, 1], [1], [1], [1, 1]]}, "as many weights as indices"),
        ([[0], [1.5, 2]], {}, "integers"),
        ([[0.0]], {"padding_idx": 0}, "integers"),
        ([[0]], {"padding_idx": -7}, "it has 6 rows"),
        ([0, 1], {"offsets": [0, 1], "include_last_offset": True}, "must end with .* 2"),
        ([0, 1], {"offsets": [], "include_last_offset": True}, "must end with"),
        ([0, 1], {"offsets": [1], "weights": [1, 1], "reduce": "mean"}, "start at 0"),
        ([[0], [0, 1]], {"weights": [[1], [2, -2]], "reduce": "mean"}, "bag 1 has no mean"),
        ([[0, 1, 2]], {"weights": [[0.1, 0.2, -0.3]], "reduce": "mean"}, "bag 0 has no mean"),
        ([[0, 1]], {"weights": [[1e308] * 2], "reduce": "mean"}, "add up to inf"),
        ([[0]], {"weights": [[1]], "reduce": "max"}, "only be booleans"),
        ([[0]], {"weights": [[1j]], "reduce": "mean"}, "real numbers"),
        ([[0]], {"weights": [[2**53 + 1]]}, "would change"),
        (pa.array([[0], None]), {}, "list at position 1 is null"),
        (pd.Series([0, 1]), {"offsets": [0], "weights": pd.Series([1, 2])[::-1]}, "different"),
        (GROUPS, {"weights": [group[::-1] for group in GROUPS]}, "different labels"),
        (pd.DataFrame([[0, 1]]), {"weights": pd.DataFrame([[1, 2]])[[1, 0]]}, "different labels"),
    ],
)
def test_a_malformed_pool_is_refused(shared, indices, options, text):
    with pytest.raises(lutd.InvalidArgumentError, match=f"table 't': .*{text}"):
        shared.pool("t", indices, **options)
