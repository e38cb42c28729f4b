import itertools
import os
import tempfile
from contextlib import closing
from pathlib import Path

import certificates
import postgres
import pytest
from programs import ANY_PORT, Daemon

# No test may touch the tables of whoever runs it. The daemon refuses files that others can write.
os.environ.pop("STATE_DIRECTORY", None)
os.umask(0o022)


@pytest.fixture
def start(tmp_path):
    """Starts daemons. Any that still runs when the test ends must then stop cleanly."""
    daemons, numbers = [], itertools.count()

    def start_one(*flags, listen=(ANY_PORT,), env=None, **options):
        log = tmp_path / f"lutd{next(numbers)}.log"
        daemons.append(daemon := Daemon(log, flags, listen, env or {}, **options))
        return daemon

    yield start_one
    statuses = [daemon.stop() for daemon in daemons if daemon.process.poll() is None]
    assert not any(statuses)


@pytest.fixture
def daemon(start):
    return start()


def missing(what):
    """Skips a test that lacks something, except in CI, which must have it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


@pytest.fixture(scope="session")
def torch():
    """Imported only when a test needs it, since that takes each worker seconds."""
    try:
        import torch
    except ModuleNotFoundError:
        missing("PyTorch")
    torch.set_num_threads(1)
    return torch


@pytest.fixture(scope="session")
def postgres_server():
    # The server may run as another user, who cannot enter pytest's folder.
    with tempfile.TemporaryDirectory(prefix="lutd-postgres-") as folder:
        if not (programs := postgres.find_programs(Path(folder))):
            missing("PostgreSQL")
        server = postgres.Server(programs, Path(folder))
        yield server
        server.crash()


@pytest.fixture
def database(postgres_server):
    """A server with no catalog."""
    postgres_server.sql("DROP SCHEMA IF EXISTS lutd CASCADE")
    return postgres_server


@pytest.fixture
def relay(database):
    with closing(postgres.Relay(database)) as relay:
        yield relay


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return certificates.make(tmp_path_factory.mktemp("ours"))


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    return certificates.make(tmp_path_factory.mktemp("theirs"))


@pytest.fixture
def tls(ours):
    return [f"--tls-cert={ours.server_cert}", f"--tls-key={ours.server_key}"]


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
