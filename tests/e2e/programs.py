"""Runs the built programs, from build/bin unless LUTD_BIN names another folder."""

import json
import os
import subprocess
from pathlib import Path

import grpc
from stubs import service_grpc

ROOT = Path(__file__).parents[2]
BIN = Path(os.environ.get("LUTD_BIN", ROOT / "build/bin")).absolute()
ANY_PORT = "127.0.0.1:0"
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def run(program, *arguments, env=None, **options):
    return subprocess.run(
        [BIN / program, *map(str, arguments)],
        env=os.environ | (env or {}),
        text=True,
        timeout=60,
        **({"capture_output": True} if "stdout" not in options else {}),
        **options,
    )


class Daemon:
    """A running lutd, with a stock gRPC channel to its first address."""

    def __init__(self, log, flags, listen, env):
        self._log = log
        with log.open("w") as errors:
            self.process = subprocess.Popen(
                [BIN / "lutd", *flags, *(f"--listen={address}" for address in listen)],
                env=os.environ | env,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        self.addresses = []
        for _ in listen:
            before, _, address = self.process.stdout.readline().rstrip("\n").rpartition(" on ")
            assert before == "lutd listening", self.log
            self.addresses.append(address)
        self.address = self.addresses[0]
        self.channel = grpc.insecure_channel(self.address, [("grpc.enable_http_proxy", 0)])
        self.stub = service_grpc.LutServiceStub(self.channel)

    @property
    def log(self):
        return self._log.read_text()

    def stop(self):
        self.channel.close()
        self.process.terminate()
        self.process.stdout.close()
        try:
            return self.process.wait(timeout=30)
        finally:
            self.process.kill()

    def try_lutctl(self, *arguments, **options):
        return run("lutctl", "--server", self.address, *arguments, **options)

    def lutctl(self, *arguments):
        result = self.try_lutctl(*arguments)
        assert (result.returncode, result.stderr) == (0, ""), result
        return result.stdout

    def report(self, command):
        return json.loads(self.lutctl(command, "--json"))
