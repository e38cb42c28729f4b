#!/usr/bin/env python3
"""Runs some of lutd-bench's cells, and adds columns for PyTorch, eager and compiled."""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

# Compiling takes seconds for each shape of row, so there are few.
CELLS = re.compile(r"gather/(4|16)B/[^/]+/uniform|pool/(f32x16|f16x64)/[^/]+/bag\d+")
REPEATS = 7
LONGEST_SECONDS = 8e-3
MOST_PARTS = 16

Cell = dict[str, Any]  # As `lutd-bench --json` prints it.
Lookup = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]  # Takes a table and indices.


def eager_gather(table: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    return table.index_select(0, indices)


def eager_pool(table: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.embedding_bag(indices, table, mode="sum")


def fusable_gather(table: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    return table[indices]


# The compiler fuses this into one kernel, whereas it would leave `embedding_bag` as it is.
def fusable_pool(table: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    return table[indices].sum(1)


def make_data(cell: Cell) -> tuple[torch.Tensor, torch.Tensor]:
    dtype = torch.float16 if "/f16x" in cell["name"] else torch.float32
    rows = cell["table_bytes"] // cell["row_bytes"]
    table = torch.rand(rows, cell["row_bytes"] // dtype.itemsize, dtype=dtype, device="cuda")
    indices = torch.randint(rows, (cell["lookups"],), dtype=torch.int32, device="cuda")
    if bag := re.search(r"/bag(\d+)", cell["name"]):
        indices = indices.view(-1, int(bag[1]))
    table = table.squeeze(1)
    torch._dynamo.mark_dynamic(table, 0)  # One compilation serves tables of every size.
    return table, indices


def is_right(output: torch.Tensor, table: torch.Tensor, indices: torch.Tensor) -> bool:
    """Checks a column at a time, with an operation that neither contender uses."""
    positions = indices.long()
    found_columns = output.view(len(indices), -1).T
    for found, column in zip(found_columns, table.view(len(table), -1).T, strict=True):
        values = column.contiguous().take(positions)
        if indices.dim() == 1:
            right = torch.equal(found, values)
        else:
            tolerance = 8 * torch.finfo(table.dtype).eps
            right = torch.allclose(found.float(), values.sum(1, dtype=torch.float32), tolerance)
        if not right:
            return False
    return True


def seconds_of(lookup: Lookup, table: torch.Tensor, indices: torch.Tensor) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    lookup(table, indices)
    torch.cuda.synchronize()
    return time.perf_counter() - start


def affordable(lookup: Lookup, table: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """A part of the indices if the lookup is slow, as in lutd-bench."""
    sample = indices[: len(indices) // MOST_PARTS]
    seconds = MOST_PARTS * min(seconds_of(lookup, table, sample) for _ in range(2))
    return indices[: len(indices) // min(int(seconds / LONGEST_SECONDS) + 1, MOST_PARTS)]


def add_torch(cell: Cell) -> None:
    table, indices = make_data(cell)
    is_pool = indices.dim() == 2
    eager, fusable = (eager_pool, fusable_pool) if is_pool else (eager_gather, fusable_gather)
    # Fewer indices would make the compiler start again.
    for name, lookup, part in (
        ("torch-eager", eager, affordable(eager, table, indices)),
        ("torch-compiled", torch.compile(fusable, dynamic=False), indices),
    ):
        seconds_of(lookup, table, part)
        seconds = statistics.median(seconds_of(lookup, table, part) for _ in range(REPEATS))
        lookup(table, part).fill_(torch.nan)  # The allocator hands this memory to the next call.
        if not is_right(lookup(table, part), table, part):
            sys.exit(f"torch_bench.py: {cell['name']}: the output of {name} is wrong")
        cell["baselines"][name] = round(part.numel() / seconds / 1e9, 3)
    cell["ratio"] = round(cell["lutd"] / max(cell["baselines"].values()), 3)


def run_bench(program: str, *flags: str) -> str:
    result = subprocess.run([program, *flags], stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        sys.exit(2 if result.returncode == 2 else 1)
    return result.stdout


def print_table(report: dict[str, Any]) -> None:
    cells = report["cells"]
    names = list(dict.fromkeys(name for cell in cells for name in cell["baselines"]))
    lines = [["cell", "lutd", *names, "limit", "ratio"]]
    for cell in cells:
        rates = [cell["lutd"], *map(cell["baselines"].get, names), cell["copy_limit"]]
        texts = ["-" if rate is None else f"{rate:.1f}" for rate in rates]
        lines.append([cell["name"], *texts, f"{cell['ratio']:.2f}"])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print(f"G lookups/s on {report['gpu']}, with PyTorch {report['torch']}")
    for name, *texts in lines:
        print(name.ljust(widths[0]), *map(str.rjust, texts, widths[1:]), sep="  ")


def main() -> None:
    here = Path(__file__).resolve().parent
    found = shutil.which("lutd-bench", path=f"{here}:{here}/../../build/bin")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bench", default=found or "lutd-bench", help="where lutd-bench is")
    parser.add_argument("--filter", default=".", metavar="REGEX", help="as for lutd-bench")
    parser.add_argument("--json", action="store_true", help="print JSON, not a table")
    flags = parser.parse_args()
    if not shutil.which(flags.bench):
        parser.error(f"cannot run {flags.bench}; give its path with --bench")
    selected = run_bench(flags.bench, "--list", "--filter", flags.filter).split()
    names = [re.escape(name) for name in selected if CELLS.fullmatch(name)]
    if not names:
        parser.error(f"PyTorch runs only the cells that match {CELLS.pattern}")

    # Processes take turns on a GPU, so lutd-bench ends before PyTorch first touches it.
    report = json.loads(run_bench(flags.bench, "--json", "--filter", f"^({'|'.join(names)})$"))
    if not torch.cuda.is_available():
        sys.exit("torch_bench.py: this PyTorch cannot use the GPU")
    report["torch"] = torch.__version__
    for cell in report["cells"]:
        add_torch(cell)
    if flags.json:
        print(json.dumps(report, indent=2))
    else:
        print_table(report)


if __name__ == "__main__":
    main()
