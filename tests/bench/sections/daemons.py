"""Runs one daemon at a time. Starting one takes seconds, so sections share it where they can."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from processes import read_address, require, running

import lutd

from . import workloads


@dataclass(frozen=True)
class Daemon:
    address: str  # Of TCP, on loopback.
    client: lutd.Client  # With default options.


class Daemons:
    def __init__(self, program: Path, backend: str, other_tables: int, log: Path) -> None:
        self.device = "no device"  # As the last daemon described it.
        self._program, self._backend, self._other_tables = program, backend, other_tables
        self._log = log
        self._log.touch()
        self._stack = ExitStack()
        self._loaded: dict[tuple[str, ...], Daemon] = {}  # The one that runs, by its flags.

    def loaded(self, *flags: str) -> Daemon:
        """Gives one with the shared tables and all the others. It may be running already."""
        if flags not in self._loaded:
            daemon = self.empty(*flags)
            tables = workloads.other_tables(self._other_tables) | workloads.TABLES
            workloads.put_all(daemon.client, tables)
            self._loaded[flags] = daemon
        return self._loaded[flags]

    def empty(self, *flags: str, backend: str | None = None) -> Daemon:
        """Starts one with no tables."""
        require(lutd.why_no_lanes() is None, f"Python has no lanes: {lutd.why_no_lanes()}")
        self.stop()
        command = (self._program, f"--backend={backend or self._backend}", "--listen=127.0.0.1:0")
        log = self._stack.enter_context(self._log.open("w"))
        address = read_address(self._stack.enter_context(running(*command, *flags, stderr=log)))
        client = self._stack.enter_context(lutd.Client(address))
        if not backend:
            self.device = client.status().device
        return Daemon(address, client)

    def stop(self) -> None:
        """Leaves the GPU to a baseline."""
        self._loaded.clear()
        self._stack.close()

    def last_lines_of_log(self) -> list[str]:
        return self._log.read_text().splitlines()[-5:]
