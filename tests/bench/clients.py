#!/usr/bin/env python3
"""Times lutd as its users see it, beside what they might use instead.

docs/performance.md has the method and the figures.
"""

import argparse
import importlib
import json
import shutil
import signal
import sys
import tempfile
import time
import traceback
from contextlib import closing
from pathlib import Path
from typing import Any, NoReturn

from sections import ratios
from sections.bench import Bench

# Each is a module in sections/. In this order, they start the fewest daemons, and the GPU has no
# other user until `device`.
MAIN_SECTIONS = ("calls", "gathers", "grpc", "steady", "pools", "cube", "device", "neighbour")
SECTIONS = (*MAIN_SECTIONS, "lanes", "echoes", "parking", "compiled", "local", "keys")
LONGEST_ROUND_SECONDS = 150


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    choices = f"all, or some of {', '.join(SECTIONS)} [those up to {MAIN_SECTIONS[-1]}]"
    add("sections", nargs="*", metavar="SECTION", default=MAIN_SECTIONS, help=choices)
    add("--bin", type=Path, required=True, help="the folder of the programs")
    add("--backend", choices=("cuda", "host"), default="cuda")
    add("--redis", default=shutil.which("redis-server"), help="where the server is")
    add("--others", type=int, default=100, help="tables that are loaded besides [100]")
    add("--seconds", type=float, default=0.4, help="of each load [0.4]")
    add("--traffic", type=float, default=1, help="seconds on a table before it is timed [1]")
    add("--rounds", type=int, default=1, help="of each section; the median counts [1]")
    add("--tiny", action="store_true", help="shrink every batch, to test the benchmark itself")
    add("--json", type=Path, metavar="FILE", help="gets the figures, after each section")
    flags = parser.parse_args()
    if unknown := set(flags.sections) - {"all", *SECTIONS}:
        parser.error(f"there is no section {min(unknown)!r}")
    return flags


def give_up(*_: object) -> NoReturn:
    raise TimeoutError(f"a round has taken {LONGEST_ROUND_SECONDS} s")


def run_section(bench: Bench, name: str) -> bool:
    """Returns whether it succeeded. If not, it says why, and leaves no daemon to the next one."""
    print(f"== {name}", flush=True)
    signal.signal(signal.SIGALRM, give_up)
    try:
        for _ in range(bench.flags.rounds):
            signal.alarm(LONGEST_ROUND_SECONDS)
            # Imported only now, since some need PyTorch.
            importlib.import_module(f"sections.{name}").measure(bench)
    except (Exception, SystemExit):
        traceback.print_exc()
        print(*bench.daemons.last_lines_of_log(), sep="\n", file=sys.stderr)
        bench.daemons.stop()
        return False
    finally:
        signal.alarm(0)
    return True


def main() -> None:
    flags = parse_flags()
    report: dict[str, Any] = {"backend": flags.backend, "tiny": flags.tiny, "others": flags.others}
    report |= {"seconds": {}, "failed": []}
    with tempfile.TemporaryDirectory() as folder, closing(Bench(flags, Path(folder))) as bench:
        for name in (each for each in SECTIONS if {each, "all"} & set(flags.sections)):
            start = time.monotonic()
            if not run_section(bench, name):
                report["failed"].append(name)
            report["seconds"][name] = round(time.monotonic() - start, 1)
            report |= {"device": bench.daemons.device, **ratios.summarize(bench.figures.medians())}
            if flags.json:
                flags.json.write_text(json.dumps(report, indent=2) + "\n")
    print(f"== on {report['device']}, in {sum(report['seconds'].values()):.0f} s")
    print(*ratios.describe(report), sep="\n")
    if report["failed"]:
        sys.exit(f"clients.py: these sections failed: {', '.join(report['failed'])}")


if __name__ == "__main__":
    main()
