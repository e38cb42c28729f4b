#!/usr/bin/env python3
"""Draws the JSON of clients.py: gathers against numpy.take, and the other ratios as bars."""

import json
import sys
from typing import Any

from matplotlib.axes import Axes
from plot import STYLES, new_figure, parse_flags

LUTD, BASELINE, GREY = (STYLES[name]["color"] for name in ("lutd", "ldg", "copy limit"))

# A bar's label, the start of its cells' names, and lutd's contender there. Of several ratios, such
# as those to PyTorch with all threads and with one, a bar shows the worst.
BARS = (
    ("26 tables, 64 bags / PyTorch, CPU", "pools/64", "lutd"),
    ("26 tables, 2,048 bags / PyTorch, CPU", "pools/2048", "lutd"),
    ("1080p through a cube / PyTorch, CPU", "cube", "lutd"),
    ("Device buffers, 100 tables / one", "device/", "100 tables"),
    ("Device buffers, cold / index_select", "device/", "100 tables, cold"),
    ("A neighbour on the GPU / alone", "products", "default daemon"),
    ("C++, 32 lookups / a kernel launch", "calls/32", "C++"),
    ("Python, 1,024 lookups / C++", "calls/1024", "Python"),
    ("gRPC, Python / a bare echo", "grpc/python", "lutd"),
    ("gRPC, one client / sixteen", "grpc/16777216", "lutd"),
)


def draw_sweep(axes: Axes, sweep: list[dict[str, float]], wins_from: int | None) -> None:
    lookups = [each["lookups"] for each in sweep]
    axes.loglog(lookups, [each["lutd"] for each in sweep], label="lutd", **STYLES["lutd"])
    axes.loglog(lookups, [each["numpy.take"] for each in sweep], label="numpy.take", color=BASELINE)
    if wins_from:
        axes.axvline(wins_from, **STYLES["copy limit"])
        is_late = wins_from**2 > lookups[0] * lookups[-1]
        axes.annotate(
            f"lutd wins from\nabout {wins_from:,}",
            (wins_from, 0.03),
            xycoords=("data", "axes fraction"),
            xytext=(-4 if is_late else 4, 0),
            textcoords="offset points",
            ha="right" if is_late else "left",
        )
    axes.set_xticks([1e2, 1e3, 1e4, 1e5, 1e6, 1e7], ["100", "1k", "10k", "100k", "1M", "10M"])
    axes.yaxis.set_major_formatter(lambda us, _: f"{us:g} µs" if us < 1e3 else f"{us / 1e3:g} ms")
    axes.set(title="Time of a gather from Python", xlabel="int64 indices, in a table of 768 KiB")
    axes.grid(axis="y", color="#e5e5e5")
    axes.legend(loc="upper left", frameon=False)


def draw_bars(axes: Axes, ratios: list[dict[str, Any]]) -> None:
    speeds = {}
    for label, cell, contender in BARS:
        own = [it for it in ratios if it["cell"].startswith(cell) and it["contender"] == contender]
        if own:
            speeds[label] = min(it["baseline_us"] / it["us"] for it in own)
    for row, speed in enumerate(speeds.values()):
        axes.barh(row, speed - 1, left=1, height=0.6, color=LUTD if speed >= 1 else GREY)
        text = f"{speed:.{2 if speed < 1 else 1 if speed < 10 else 0}f}x"
        axes.annotate(text, (max(speed, 1), row), (4, 0), textcoords="offset points", va="center")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", title="Speed against a baseline", xlabel="above 1, lutd is faster")
    axes.set_xlim(min([0.5, *speeds.values()]) / 1.5, max([5, *speeds.values()]) * 3)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(speeds)), list(speeds))
    axes.invert_yaxis()
    axes.tick_params(left=False)
    axes.spines["left"].set_visible(False)


def main() -> None:
    flags = parse_flags(__doc__)
    try:
        report = json.loads(flags.json.read_text())
        is_drawable = report["sweep"] and not report["tiny"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"plot_clients.py: {flags.json} is not the JSON of clients.py: {error!r}")
    if not is_drawable:
        sys.exit(f"plot_clients.py: {flags.json} has no gathers at their full sizes")

    figure = new_figure(9, 3.3)
    left, right = figure.subplots(1, 2, width_ratios=(5, 3))
    draw_sweep(left, report["sweep"], report["wins_from"])
    draw_bars(right, report["ratios"])
    for axes in (left, right):
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    device = report["device"].partition(" (")[0]
    figure.suptitle(f"{device}, default flags, {report['others']} other tables loaded")
    figure.savefig(flags.picture, metadata={"Date": None})


if __name__ == "__main__":
    main()
