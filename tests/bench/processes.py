"""Running the programs that a benchmark or a test needs."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def running(*command: object, **options: Any) -> Iterator["subprocess.Popen[str]"]:
    words = list(map(str, command))
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def output_of(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True)


def read_line(process: "subprocess.Popen[str]") -> str:
    line = process.stdout.readline() if process.stdout else ""
    require(line != "", f"{process.args!r} has failed")
    return line.strip()


def read_address(process: "subprocess.Popen[str]") -> str:
    return read_line(process).split()[-1]


def bytes_written(pid: int) -> int:
    """All that the process has handed to `write` and its kin, on any file system."""
    fields = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return int(fields["wchar"])


def require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise SystemExit(f"{Path(sys.argv[0]).name}: {otherwise}")
