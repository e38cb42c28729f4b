"""What lutd-bench does before it needs a GPU."""

import numpy as np
import pytest
from programs import BIN, NO_GPU, errors_of, run

pytestmark = pytest.mark.skipif(not (BIN / "lutd-bench").exists(), reason="built only with CUDA")


def refusal(*arguments, status=1):
    return errors_of("lutd-bench", *arguments, status=status, env=NO_GPU)


def test_lists_stable_names():
    result = run("lutd-bench", "--list", env=NO_GPU)
    assert result.returncode == 0
    assert {
        "gather/4B/768KiB/uniform",
        "gather/12B/1.5MiB/uniform",
        "gather/16B/256B/zipf",
        "gather/4B/24MiB/hot",
        "gather/2B/128KiB/uniform/uint16",
        "gather/4B/64KiB/uniform/host",
        "pool/f32x16/64KiB/bag16",
        "interp/linear/1024x768/uniform",
        "interp/tetrahedral/33x33x33x3/image",
    } <= set(result.stdout.split())


def test_filters_by_a_part_of_the_name():
    result = run("lutd-bench", "--list", "--filter", "int64|hot", env=NO_GPU)
    assert result.stdout.split() == [
        "gather/4B/64KiB/uniform/int64",
        "gather/4B/768KiB/uniform/int64",
        "gather/4B/24MiB/hot",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--filter (", "not a regular expression"),
        ("--filter nothing", "matches no cell"),
        ("--repeats 0", "--repeats"),
        ("--table t.npy", "requires --indices"),
        ("--indices i.npy", "requires --table"),
        ("--table t.npy --indices i.npy --filter 4B", "excludes"),
        ("--frobnicate", "--frobnicate"),
    ],
)
def test_wrong_usage(arguments, message):
    assert message in refusal(*arguments.split(), status=2)


def test_says_that_it_needs_a_gpu():
    assert refusal().startswith("lutd-bench: the benchmark needs a GPU: ")


@pytest.mark.parametrize(
    ("table", "indices", "message"),
    [
        (np.zeros((4, 3)), np.array([[0, -4], [3, 1]], np.int8), "needs a GPU"),
        (np.zeros(4), np.array([0, 4]), "index 4 at position 1 is out of range for 4 rows"),
        (np.zeros(4), np.array([0.5]), "must be integers, but are float64[1]"),
        (np.zeros(4), np.array([], np.int32), "there are no indices"),
        (np.zeros((4, 0)), np.array([0]), "the table is empty"),
        (np.zeros(4), None, "i.npy"),
    ],
)
def test_checks_the_files_first(table, indices, message):
    np.save("t.npy", table)
    if indices is not None:
        np.save("i.npy", indices)
    assert message in refusal("--table", "t.npy", "--indices", "i.npy")
