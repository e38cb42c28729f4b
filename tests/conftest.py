import certificates
import pytest
from programs import ANY_PORT, Daemon


@pytest.fixture
def start(tmp_path):
    """Starts daemons. Any that still runs when the test ends must then stop cleanly."""
    daemons = []

    def start_one(*flags, listen=(ANY_PORT,), env=None, **options):
        log = tmp_path / f"lutd{len(daemons)}.log"
        daemons.append(Daemon(log, flags, listen, env or {}, **options))
        return daemons[-1]

    yield start_one
    statuses = [daemon.stop() for daemon in daemons if daemon.process.poll() is None]
    assert not any(statuses)


@pytest.fixture
def daemon(start):
    return start()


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
