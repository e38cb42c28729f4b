"""Running the programs that a benchmark needs."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def running(*command: object) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def output_of(*command: object) -> str:
    words = list(map(str, command))
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout


def read_line(process: "subprocess.Popen[str]") -> str:
    line = process.stdout.readline() if process.stdout else ""
    require(line != "", f"{process.args!r} has failed")
    return line.strip()


def read_address(process: "subprocess.Popen[str]") -> str:
    return read_line(process).split()[-1]


def require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise SystemExit(f"{Path(sys.argv[0]).name}: {otherwise}")
