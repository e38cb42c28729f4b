#!/usr/bin/env python3
"""Puts a daemon through a device fault, through swaps and through a long mixed load."""

import argparse
import json
import re
import signal
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from processes import output_of, read_address, read_line, require, running

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Daemon:
    process: "subprocess.Popen[str]"
    address: str
    metrics: str

    def mebibytes(self) -> list[int]:
        """On the host, and on the device."""
        text = DIRECT.open(f"http://{self.metrics}/metrics", timeout=10).read().decode()
        names = ("process_resident_memory_bytes", "lutd_device_memory_bytes")
        return [int(float(re.findall(f"^{name} (.*)", text, re.M)[0])) >> 20 for name in names]


@dataclass
class Drill:
    bin: Path
    backend: str

    @contextmanager
    def daemon(self, program: str, *flags: str, listen: str = "127.0.0.1:0") -> Iterator[Daemon]:
        common = (f"--backend={self.backend}", f"--listen={listen}", "--metrics=127.0.0.1:0")
        with running(self.bin / program, *common, *flags) as process:
            yield Daemon(process, read_address(process), read_address(process))

    def output(self, program: str, *arguments: object) -> str:
        return output_of(self.bin / program, *arguments)

    def stored_tables(self, daemon: Daemon) -> list[tuple[str, int, int]]:
        listing = json.loads(self.output("lutctl", "--server", daemon.address, "list", "--json"))
        return [(each["name"], each["generation"], each["crc32"]) for each in listing["tables"]]

    def fault(self, data_dir: str) -> None:
        """Clients that are looking up while the kernel dies must notice only a pause."""
        with self.daemon("lutd-faulty", data_dir) as first:
            self.output("lutd-soak", first.address, "mixed", 1)
            before = self.stored_tables(first)
            with running(self.bin / "lutd-soak", first.address, "reads", 4) as clients:
                read_line(clients)
                time.sleep(1)
                start = time.monotonic()
                first.process.send_signal(signal.SIGUSR1)
                require(first.process.wait(30) == 1, "the daemon did not exit with status 1")
                ended = time.monotonic() - start
                with self.daemon("lutd", data_dir, listen=first.address):
                    back = time.monotonic() - start
                    require(self.stored_tables(first) == before, "the tables have changed")
                    print(f"fault: exit after {ended:.2f} s, serving again after {back:.2f} s")
                    print("fault:", read_line(clients))

    def swaps(self, data_dir: str, seconds: int) -> None:
        for store, flags in (("memory", []), ("disk", [data_dir])):
            with self.daemon("lutd", *flags) as daemon:
                for line in self.output("lutd-soak", daemon.address, "swaps", seconds).splitlines():
                    print(f"swaps, {store}: {line}")

    def soak(self, data_dir: str, seconds: int) -> None:
        with (
            self.daemon("lutd", data_dir) as daemon,
            running(self.bin / "lutd-soak", daemon.address, "mixed", seconds) as clients,
        ):
            read_line(clients)
            for part in range(1, 11):
                end, samples = time.monotonic() + seconds / 10, [daemon.mebibytes()]
                while time.monotonic() < end:
                    time.sleep(0.1)
                    samples.append(daemon.mebibytes())
                host, device = (max(column) for column in zip(*samples, strict=True))
                print(f"soak, part {part} of 10: peak MiB: host {host}, device {device}")
            print("soak:", read_line(clients))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of the programs")
    parser.add_argument("--backend", default="cuda")
    parser.add_argument("--swap-seconds", type=int, default=8, help="for each of 4 cases; 0 skips")
    parser.add_argument("--soak-seconds", type=int, default=300, help="0 skips")
    flags = parser.parse_args()
    drill = Drill(flags.bin, flags.backend)
    with tempfile.TemporaryDirectory() as folder:
        drill.fault(f"--data-dir={folder}/fault")
        if flags.swap_seconds:
            drill.swaps(f"--data-dir={folder}/swaps", flags.swap_seconds)
        if flags.soak_seconds:
            drill.soak(f"--data-dir={folder}/soak", flags.soak_seconds)


if __name__ == "__main__":
    main()
