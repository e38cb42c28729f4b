"""Makes a certificate authority, and certificates from it, with the openssl program."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Certificates:
    """PEM files. The server's certificate is for localhost and 127.0.0.1."""

    ca: Path
    server_cert: Path
    server_key: Path
    client_cert: Path
    client_key: Path


def make(folder):
    """Each call makes an authority of its own, so give each its own folder."""
    folder = Path(folder).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    ca = _issue(folder / "ca", ["basicConstraints=critical,CA:TRUE", "keyUsage=keyCertSign"])
    names = "subjectAltName=DNS:localhost,IP:127.0.0.1"
    server = _issue(folder / "server", ["extendedKeyUsage=serverAuth", names], ca)
    client = _issue(folder / "client", ["extendedKeyUsage=clientAuth"], ca)
    return Certificates(ca[0], *server, *client)


def _issue(stem, extensions, issuer=None):
    """Returns a new certificate and its key. Without an issuer, it signs itself."""
    cert, key = stem.with_suffix(".pem"), stem.with_suffix(".key")
    # The system's configuration would add extensions that make every certificate an authority.
    command = ["openssl", "req", "-config", os.devnull, "-x509", "-days", "2", "-noenc"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-subj", f"/CN=lutd test {stem.name}", "-out", cert, "-keyout", key]
    for extension in extensions:
        command += ["-addext", extension]
    if issuer:
        command += ["-CA", issuer[0], "-CAkey", issuer[1]]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return cert, key
