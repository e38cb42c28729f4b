"""A PostgreSQL server of the tests' own, and a relay to it that injects faults."""

import contextlib
import os
import select
import shutil
import signal
import socket
import ssl
import subprocess
import threading
from pathlib import Path

from programs import ROOT, free_port, wait_until

PASSWORD = "hunter2"
_UNPACKED = ROOT / "build/postgres"
_PROGRAM = "usr/lib/postgresql/*/bin/postgres"
# PostgreSQL refuses to run as root. Popen's own `user` would fork, which gRPC may not survive.
_NOBODY = 65534 if os.geteuid() == 0 else None
_AS_NOBODY = ["setpriv", f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"]
# With these settings a crash loses commits, unless lutd asks for synchronous ones as it must.
_SETTINGS = (
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "synchronous_commit=off",
    "wal_writer_delay=10s",
    "fsync=off",
    "jit=off",
)


def find_programs(folder):
    """The folder of the installed programs, or else of a copy of those that `./run` unpacked."""
    if installed := sorted(Path("/").glob(_PROGRAM)):
        return installed[-1].parent
    if not any(_UNPACKED.glob(_PROGRAM)):
        return None
    # The server's user may not be able to read the checkout.
    unused = shutil.ignore_patterns("bitcode", "doc", "locale", "man")
    shutil.copytree(_UNPACKED / "usr", folder / "usr", ignore=unused)
    return next(folder.glob(_PROGRAM)).parent


class Server:
    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        self.port = free_port()
        self.url, self.flags = self.url_at(self.port), self.flags_at(self.port)
        (folder / "password").write_text(PASSWORD)
        if _NOBODY:
            for path in (folder, folder / "password"):
                os.chown(path, _NOBODY, _NOBODY)
        flags = ["-Ddata", "-Ulutd", "-Amd5", "--pwfile=password", "-EUTF8", "--no-locale", "-N"]
        assert self._spawn("initdb", *flags).wait() == 0, self.log
        self.start()

    def start(self):
        settings = (f"--{setting}" for setting in _SETTINGS)
        self._process = self._spawn("postgres", "-Ddata", f"-p{self.port}", *settings)
        ask = [self._programs / "pg_isready", "-q", "-h127.0.0.1", f"-p{self.port}", "-Ulutd"]
        wait_until(lambda: self._process.poll() is not None or not subprocess.call(ask))
        assert self._process.poll() is None, self.log

    def crash(self):
        """Stops it at once, so that its next start has to recover."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait(timeout=30)

    def url_at(self, port):
        return f"postgresql://lutd:{PASSWORD}@127.0.0.1:{port}/postgres"

    def flags_at(self, port):
        return "--backend=host", "--max-inflight-bytes=16MiB", f"--store={self.url_at(port)}"

    def sql(self, script):
        """Runs it as one transaction, unless it is one statement."""
        whole = ["--single-transaction"] if ";" in script else []
        return self._run("psql", "-XqtA", "-vON_ERROR_STOP=1", "-f-", *whole, input=script).strip()

    @contextlib.contextmanager
    def set_to(self, setting, value):
        """Also for the sessions that are open."""

        def alter(how):
            commands = ["SET default_transaction_read_only = off", f"ALTER SYSTEM {how}"]
            self._run(
                "psql", "-Xq", *(f"-c{each}" for each in [*commands, "SELECT pg_reload_conf()"])
            )

        alter(f"SET {setting} = '{value}'")
        try:
            wait_until(lambda: self.sql(f"SHOW {setting}") == value)
            yield
        finally:
            alter(f"RESET {setting}")
            wait_until(lambda: self.sql(f"SHOW {setting}") != value)

    def dump(self):
        return self._run("pg_dump", "--clean", "--schema=lutd")

    @property
    def log(self):
        return (self._folder / "log").read_text()

    def _spawn(self, program, *flags):
        with (self._folder / "log").open("a") as log:
            command = [*(_AS_NOBODY if _NOBODY else ()), self._programs / program, *flags]
            return subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)

    def _run(self, program, *flags, **options):
        command = [self._programs / program, *flags, self.url]
        return subprocess.check_output(command, text=True, timeout=60, **options)


class Relay:
    """Passes a replica's connections on to the database, except as a test tells it to."""

    def __init__(self, database):
        self.bytes_passed = 0
        self.drops_notifications = False
        self.loses_next_commit = False  # Drops the next commit's reply, and the connection.
        self._freezes_at_chunk = False
        self._is_open = threading.Event()
        self._is_open.set()
        self._target = ("127.0.0.1", database.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.flags = database.flags_at(self._listener.getsockname()[1])
        threading.Thread(target=self._accept, daemon=True).start()

    @contextlib.contextmanager
    def frozen(self, at_next_chunk=False):
        """Keeps the connections open, and passes nothing on."""
        self._freezes_at_chunk = at_next_chunk
        if not at_next_chunk:
            self._is_open.clear()
        try:
            yield
        finally:
            self._is_open.set()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                ends = self._listener.accept()[0], socket.create_connection(self._target)
                for source, sink in (ends, ends[::-1]):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass, args=(source, sink), daemon=True).start()

    def _pass(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self._is_open.wait()
                self.bytes_passed += len(data)
                if self.loses_next_commit and b"COMMIT\0Z" in data:
                    self.loses_next_commit = False
                    break
                if not (self.drops_notifications and data.startswith(b"A\0")):
                    sink.sendall(data)
                if self._freezes_at_chunk and b"INSERT INTO chunks" in data:
                    self._freezes_at_chunk = False
                    self._is_open.clear()
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        source.close()


class TlsRelay(Relay):
    """Ends TLS as a proxy would, in records of up to 16 KiB. PostgreSQL's own have half of that."""

    def __init__(self, database, certificates):
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(certificates.server_cert, certificates.server_key)
        super().__init__(database)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                replica = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=(replica,), daemon=True).start()

    def _serve(self, plain):
        with contextlib.suppress(OSError), socket.create_connection(self._target) as server:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            plain.recv(8)  # The request for TLS.
            plain.sendall(b"S")
            with self._context.wrap_socket(plain, server_side=True) as replica:
                while True:
                    source = select.select([replica, server], [], [])[0][0]
                    if not (data := source.recv(1 << 16)):
                        return
                    # Gathers a reply that the server sends in parts.
                    while source is server and select.select([server], [], [], 0.002)[0]:
                        if not (more := server.recv(1 << 16)):
                            break
                        data += more
                    (server if source is replica else replica).sendall(data)
