"""Merges the sparse 64-bit labels of a segmentation volume, as proofreading does.

    python remap_labels.py [--device cpu]

It needs PyTorch and a running daemon. On the CPU the volume is small.
"""

import argparse
import statistics
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import lutd

parser = argparse.ArgumentParser(description="Remap the labels of a segmentation volume.")
parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
device = parser.parse_args().device

SIDE, TIMED_CALLS = (384, 30) if device == "cuda" else (48, 3)
FRAGMENTS, SEGMENTS, CELL = 16_000, 1_000, 4

# Each fragment has a label of its own, and belongs to a segment. The background is 0.
rng = np.random.default_rng(0)
fragments = rng.permutation(np.unique(rng.integers(1, 2**63, FRAGMENTS)))
segments = rng.choice(rng.integers(1, 2**63, SEGMENTS), len(fragments))


def make_volume() -> Any:
    """Small cubes of one label each, a tenth of which are background."""
    shape = (SIDE // CELL,) * 3
    labels = np.where(rng.random(shape) < 0.1, 0, rng.choice(fragments, shape))
    cells, steps = torch.tensor(labels, device=device), torch.arange(SIDE, device=device) // CELL
    return cells[steps][:, steps][:, :, steps].contiguous()


def with_searchsorted() -> Callable[[Any], Any]:
    """Sorting the labels is not timed."""
    order = np.argsort(fragments)
    old, new = (torch.tensor(each[order], device=device) for each in (fragments, segments))

    def remap(volume: Any) -> Any:
        places = torch.searchsorted(old, volume).clamp_(max=len(old) - 1)
        return torch.where(old[places] == volume, new[places], 0)

    return remap


def milliseconds_of(remap: Callable[[Any], Any]) -> float:
    def remap_and_wait() -> None:
        remap(volume)
        if device == "cuda":
            torch.cuda.synchronize()

    return 1e3 * statistics.median(timeit.repeat(remap_and_wait, number=1, repeat=TIMED_CALLS))


volume, baseline = make_volume(), with_searchsorted()
with lutd.Client() as client:
    # The labels are the keys, so a later put swaps them together with their segments.
    client.put("segments", segments, keys=fragments, default=0)
    table = client.follow("segments", device=device)["segments"]
    merged = table.gather(volume)
    assert torch.equal(merged, baseline(volume))
    ours, theirs = milliseconds_of(table.gather), milliseconds_of(baseline)

print(f"{volume.numel():,} voxels of {len(fragments):,} fragments went to {SEGMENTS:,} segments")
print(f"A volume takes {ours:.2f} ms, and {theirs:.2f} with searchsorted: {theirs / ours:.1f}x")
