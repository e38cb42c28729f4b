#!/usr/bin/env python3
"""Draws the JSON of lutd-bench or torch_bench.py: the rate of gathers against the table's size."""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

ROW_BYTES = (4, 16)

# Okabe and Ito's colours, which colour-blind readers can tell apart.
STYLES: dict[str, dict[str, Any]] = {
    "lutd": {"color": "#d55e00", "marker": "o", "linewidth": 2.4, "zorder": 3},
    "ldg": {"color": "#0072b2", "marker": "s"},
    "texture": {"color": "#56b4e9", "marker": "^"},
    "constant": {"color": "#cc79a7", "marker": "v"},
    "block-copy": {"color": "#009e73", "marker": "D"},
    "torch-eager": {"color": "#e69f00", "marker": "x", "linestyle": ":"},
    "torch-compiled": {"color": "#000000", "marker": "+", "linestyle": ":"},
    "copy limit": {"color": "#888888", "linestyle": "--"},
}

Cell = dict[str, Any]


def parse_flags(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("json", type=Path)
    parser.add_argument("picture", type=Path, help="its extension picks the format, such as .svg")
    return parser.parse_args()


def new_figure(width_inches: float, height_inches: float) -> Figure:
    # Text stays text, and ids are fixed, so the file is small and the same for the same figures.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "lutd", "font.size": 9})
    matplotlib.rc("lines", linewidth=1.2, markersize=4)
    return Figure(figsize=(width_inches, height_inches), layout="constrained")


def uniform_gathers(cells: list[Cell], row_bytes: int) -> list[Cell]:
    return [
        cell
        for cell in cells
        if cell["name"].startswith(f"gather/{row_bytes}B/") and cell["name"].endswith("/uniform")
    ]


def draw(axes: Axes, cells: list[Cell]) -> None:
    rates = [
        {"lutd": cell["lutd"], "copy limit": cell["copy_limit"], **cell["baselines"]}
        for cell in cells
    ]
    for name, style in STYLES.items():
        if points := [(x, rate[name]) for x, rate in enumerate(rates) if name in rate]:
            axes.plot(*zip(*points, strict=True), label=name, **style)
    # Evenly spaced: a true scale would crowd the sizes at which placements change.
    labels = [re.sub(r"([\d.]+)", r"\1\n", cell["name"].split("/")[2]) for cell in cells]
    axes.set_xticks(range(len(cells)), labels)
    axes.set(title=f"{cells[0]['row_bytes']}-byte rows", xlabel="table", ylabel="G lookups/s")
    axes.set_ylim(bottom=0)
    axes.grid(axis="y", color="#e5e5e5")
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    flags = parse_flags(__doc__)
    try:
        report = json.loads(flags.json.read_text())
        panels = [cells for size in ROW_BYTES if (cells := uniform_gathers(report["cells"], size))]
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"plot.py: {flags.json} is not the JSON of a sweep: {error!r}")
    if not panels:
        sys.exit(f"plot.py: {flags.json} has no uniform gathers of 4- or 16-byte rows")

    figure = new_figure(4.5 * len(panels), 4)
    for axes, cells in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        draw(axes, cells)
    figure.suptitle(f"Gathers with uniform int32 indices, {report['gpu'].partition(' (')[0]}")
    handles, names = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, names, loc="outside lower center", ncols=2 * len(panels), frameon=False)
    figure.savefig(flags.picture, metadata={"Date": None})


if __name__ == "__main__":
    main()
