"""Sums the figures up: ratios to the baselines, and the batch from which lutd beats NumPy."""

import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from .figures import Medians


class Ratio(NamedTuple):
    name: str
    cell: str
    contender: str
    baseline: str
    of: Literal["rate", "time"] = "rate"


RATIOS = (
    Ratio("Python, 1,024 lookups, against C++", "calls/1024", "Python", "C++", "time"),
    Ratio("2^17 lookups, against numpy.take", "gathers/131072", "lutd", "numpy.take"),
    Ratio("2^24 lookups, against numpy.take", "gathers/16777216", "lutd", "numpy.take"),
    Ratio("26 tables, 64 bags, against PyTorch", "pools/64", "lutd", "PyTorch"),
    Ratio("  against its one thread", "pools/64", "lutd", "PyTorch, one thread"),
    Ratio("26 tables, 2,048 bags, against PyTorch", "pools/2048", "lutd", "PyTorch"),
    Ratio("  against its one thread", "pools/2048", "lutd", "PyTorch, one thread"),
    Ratio("A frame through a cube, against grid_sample", "cube", "lutd", "grid_sample"),
    Ratio("  against it in strips", "cube", "lutd", "grid_sample, in strips"),
    *(
        Ratio(name.format(size), f"device/{size}KiB", contender, baseline)
        for name, contender, baseline in (
            ("Device buffers, 100 tables of {} KiB against one", "100 tables", "one table"),
            ("A cold table of {} KiB, against index_select", "100 tables, cold", "index_select"),
        )
        for size in (192, 768)
    ),
    Ratio("A neighbour's products, against alone", "products", "default daemon", "alone"),
    Ratio("  with --park-after never", "products", "resident daemon", "alone"),
    Ratio("gRPC, one C++ client against sixteen", "grpc/16777216", "lutd", "shared among 16"),
    Ratio("gRPC, Python against a grpcio echo", "grpc/python", "lutd", "echo, grpcio", "time"),
    Ratio("  against one in C++", "grpc/python", "lutd", "echo, queues", "time"),
    Ratio("  against one that never sleeps", "grpc/python", "lutd", "echo, polled", "time"),
    Ratio("C++, 32 lookups, against a launch", "calls/32", "C++", "launch and flag", "time"),
    Ratio("  in place", "calls/32", "C++, in place", "launch and flag", "time"),
    *(
        Ratio(name.format(power), f"local/2^{power}/{dtype}", contender, "index_select")
        for power in (16, 24)
        for name, dtype, contender in (
            ("Local, a step of 2^{}, against index_select", "int32", "lutd"),
            ("  in the mode raise", "int32", "lutd, raise"),
            ("  through lutd.torch", "int32", "lutd.torch"),
            ("  with int64 indices", "int64", "lutd"),
        )
    ),
    Ratio("Local, the host's part of a small call", "local/call", "lutd", "index_select", "time"),
    Ratio("  through lutd.torch", "local/call", "lutd.torch", "index_select", "time"),
    Ratio("Local, ragged bags, against embedding_bag", "local/ragged", "lutd", "embedding_bag"),
    Ratio("Local, a smooth 4K frame, against grid_sample", "local/smooth", "lutd", "grid_sample"),
    Ratio("  a random one", "local/random", "lutd", "grid_sample"),
    Ratio(
        "Local, 26 tables, 64 bags, against embedding_bag",
        "local/pools/64",
        "lutd",
        "embedding_bag",
    ),
    Ratio("  2,048 bags", "local/pools/2048", "lutd", "embedding_bag"),
    *(
        Ratio(name.format(size), f"keys/{cell}/{size}", contender, baseline)
        for size in (16_000, 256_000)
        for name, cell, contender, baseline in (
            ("Remapping in {:,} keys, against searchsorted", "remap", "lutd", "searchsorted"),
            ("  in the mode assert", "remap", "lutd, assert", "searchsorted"),
            ("  membership, against torch.isin", "isin", "lutd", "torch.isin"),
        )
    ),
    *(
        Ratio(f"2^20 finds in {size:,} keys, against pandas", f"keys/find/{size}", "lutd", "pandas")
        for size in (16_000, 256_000, 10_000_000)
    ),
    Ratio("1,024 lookups by key, against by row number", "keys/call", "by key", "by row", "time"),
    Ratio("A put of 10 million keys, against rows alone", "keys/put", "keys", "no keys", "time"),
    *(
        Ratio(name.format(kind), f"keys/{kind}", contender, baseline)
        for kind in ("int8", "int4")
        for name, contender, baseline in (
            ("Ragged {} bags, against lutd's float32", "lutd", "float32"),
            ("  both in the mode assert", "lutd, assert", "float32, assert"),
        )
    ),
    Ratio("Ragged int8 bags, against PyTorch's", "keys/int8", "lutd", "PyTorch"),
)


def summarize(figures: Medians) -> dict[str, Any]:
    """The part of the JSON that follows from the figures. A ratio needs both of its times."""
    sweep = [
        {"lookups": int(cell.partition("/")[2]), **{name: each[name]["us"] for name in each}}
        for cell, each in figures.items()
        if cell.startswith("gathers/") and len(each) == 2
    ]
    ratios = []
    for name, cell, contender, baseline, of in RATIOS:
        contenders = figures.get(cell, {})
        if contenders.keys() >= {contender, baseline}:
            us = contenders[contender]["us"]
            baseline_us = contenders[baseline]["us"]
            ratio = us / baseline_us if of == "time" else baseline_us / us
            entry = {"name": name, "cell": cell, "contender": contender, "of": of}
            ratios.append(entry | {"ratio": round(ratio, 3), "us": us, "baseline_us": baseline_us})
    return {"ratios": ratios, "wins_from": wins_from(sweep), "sweep": sweep, "figures": figures}


def wins_from(sweep: list[dict[str, float]]) -> int | None:
    """The batch beyond which lutd always wins, to two digits. None if it loses on the largest.

    Between two measured sizes, this is where the lines cross on logarithmic axes.
    """
    leads = [math.log(each["numpy.take"] / each["lutd"]) for each in sweep]
    if not leads or leads[-1] <= 0:
        return None
    losses = [position for position, lead in enumerate(leads) if lead <= 0]
    if not losses:
        return int(sweep[0]["lookups"])
    last = losses[-1]
    below, above = sweep[last]["lookups"], sweep[last + 1]["lookups"]
    fraction = leads[last] / (leads[last] - leads[last + 1])
    return int(float(f"{below * (above / below) ** fraction:.2g}"))


def describe(report: dict[str, Any]) -> Iterator[str]:
    yield f"{'':50}{'lutd, us':>12}{'baseline, us':>14}{'ratio':>8}"
    for it in report["ratios"]:
        times = f"{it['us']:12,.1f}{it['baseline_us']:14,.1f}"
        yield f"{it['name']:50}{times}{it['ratio']:8.2f} of its {it['of']}"
    if report["wins_from"]:
        yield f"lutd beats numpy.take from about {report['wins_from']:,} lookups a call"
    elif report["sweep"]:
        yield "lutd does not beat numpy.take on the largest batch"
    if counts := report["figures"].get("steady", {}).get("settled"):
        yield "{requests:,} mixed requests made {launches} launches and {loads} loads".format(
            **counts
        )
    if swap := report["figures"].get("local/swap", {}).get("lutd"):
        yield f"A follower looks up in a new 1 MiB table {swap['us']:,.0f} us after the put's reply"
    if report["tiny"]:
        yield "With --tiny, these figures mean nothing"
