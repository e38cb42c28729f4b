"""The tables and the lookups that sections share, with right results from NumPy alone."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import lutd

from .timing import Case, Work

Floats = NDArray[np.float32]

RANDOM = np.random.default_rng(0)
# Every daemon of the benchmark has these two, unless it is to be empty.
TABLES = {f"{kib}KiB": RANDOM.random(kib * 256, np.float32) for kib in (64, 768)}
# Whole numbers, so that a sum is exact in any order.
EMBEDDINGS = {
    f"feature{number}": RANDOM.integers(1 << 16, size=(rows, 32)).astype(np.float32)
    for number, rows in enumerate(np.geomspace(10, 100_000, 26).astype(int))
}
BAG_LENGTH = 8
CUBE = RANDOM.random((33, 33, 33, 3), np.float32)
VECTORS = RANDOM.random((3072, 64), np.float32)


def other_tables(count: int) -> dict[str, Floats]:
    """From 1 KiB to 4 MiB, in no order. A hundred take 50 MiB, about twice what an H100 holds."""
    sizes = np.random.default_rng(1).permutation(np.geomspace(1 << 10, 4 << 20, count))
    return {
        f"other{number}": RANDOM.random(int(size) // 4, np.float32)
        for number, size in enumerate(sizes)
    }


def put_all(client: lutd.Client, tables: dict[str, Floats]) -> None:
    client.update([lutd.Put(name, table) for name, table in tables.items()])


def put_cube(client: lutd.Client) -> None:
    client.put("cube", CUBE, grid=[lutd.Range(0, 1)] * 3)


def gathers(client: lutd.Client, name: str, lookups: int, dtype: DTypeLike = np.int64) -> Work:
    """Has 16 cases, or as few as 3 of large batches."""
    table = TABLES[name]
    count = min(max((1 << 22) // lookups, 3), 16)
    batches = (RANDOM.integers(len(table), size=lookups).astype(dtype) for _ in range(count))
    return Work(functools.partial(client.gather, name), [(each, table[each]) for each in batches])


def pools(client: lutd.Client, bags: int) -> Work:
    """Each request sums that many bags in every one of the embedding tables."""
    cases: list[Case] = []
    for _ in range(4):
        request, sums = [], []
        for name, table in EMBEDDINGS.items():
            indices = RANDOM.integers(len(table), size=(bags, BAG_LENGTH))
            request.append(lutd.Pool(name, indices))
            sums.append(table[indices].sum(1))
        cases.append((request, sums))
    return Work(lambda request: client.lookup(request).arrays, cases, are_equal)


def interps(client: lutd.Client, pixels: int) -> Work:
    frames = (RANDOM.random((pixels, 3), np.float32) for _ in range(2))
    cases = [(frame, through_cube(frame)) for frame in frames]
    return Work(functools.partial(client.interp, "cube"), cases, is_close)


def through_cube(points: Floats) -> Floats:
    """Trilinear interpolation, of points below 1."""
    side = len(CUBE)
    scaled = np.ascontiguousarray(points.T) * (side - 1)
    low = np.floor(scaled)
    weights = (1 - (scaled - low), scaled - low)
    first = np.ravel_multi_index(tuple(low.astype(np.intp)), CUBE.shape[:3])
    colours = np.zeros_like(points)
    for r, g, b in itertools.product((0, 1), repeat=3):
        corner = CUBE.reshape(-1, 3).take(first + ((r * side + g) * side + b), axis=0)
        corner *= (weights[r][0] * weights[g][1] * weights[b][2])[:, None]
        colours += corner
    return colours


def are_equal(results: Sequence[Any], rights: Sequence[Any]) -> bool:
    return len(results) == len(rights) and all(map(np.array_equal, results, rights))


def is_close(result: Floats, right: Floats) -> bool:
    if result.shape != right.shape:
        return False
    errors = result - right
    return bool(errors.min() > -1e-4 and errors.max() < 1e-4)
