"""How a client proves who it is, and checks who the daemon is."""

import ipaddress
import os
import re
import ssl
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import grpc

from ._errors import InvalidArgumentError

_File: TypeAlias = str | os.PathLike[str]
_FILES = ("ca", "cert", "key")


@dataclass(frozen=True, kw_only=True)
class Tls:
    """How to use TLS. The files are PEM, and are read when the client is made."""

    ca: _File | None = None
    """The authorities to trust, in place of the system's."""
    cert: _File | None = None
    """The client's own certificate, for a daemon that asks for one."""
    key: _File | None = None
    """That certificate's private key, without a password."""
    server_name: str | None = None
    """The name that the daemon's certificate must have, if it is not the address's host."""


def choose_tls(tls: Tls | bool | None) -> Tls | None:
    """What the client's argument means here and now: with the environment, and absolute paths."""
    if tls is None:
        files = {name: os.environ.get(f"LUTD_TLS_{name.upper()}") or None for name in _FILES}
        tls = any(files.values()) and Tls(**files)
    if isinstance(tls, bool):
        return Tls() if tls else None
    if not isinstance(tls, Tls):
        raise TypeError(f"tls must be a lutd.Tls or a bool, not {type(tls).__name__}")
    paths = {name: getattr(tls, name) for name in _FILES}
    absolute: dict[str, Any] = {
        name: path and Path(path).absolute() for name, path in paths.items()
    }
    return replace(tls, **absolute)


def token_metadata(token: str | None, source: str) -> tuple[tuple[str, str], ...]:
    """The headers of every call."""
    if token is None:
        return ()
    # Checked here, because gRPC's error for a bad header would show the token.
    if not re.fullmatch("[!-~]+", token):
        raise InvalidArgumentError(
            f"{source} must be printable ASCII without spaces, and not empty"
        )
    return (("authorization", f"Bearer {token}"),)


def is_local(address: str) -> bool:
    """Whether gRPC can only reach this machine there. In doubt, it is not."""
    if address.startswith(("unix:", "unix-abstract:")):
        return True
    if address.startswith(("ipv4:", "ipv6:")):
        return all(map(_is_loopback, address[5:].removeprefix("///").split(",")))
    # This leaves dns://SERVER/HOST as it is, since that server may answer anything.
    return _is_loopback(re.sub("^dns:(///)?", "", address))


def _is_loopback(endpoint: str) -> bool:
    """Any name but localhost may resolve elsewhere by the time gRPC connects."""
    if not (match := re.fullmatch(r"(?:\[([0-9a-f:.]+)\]|([\w.]+))(?::\d+)?", endpoint.lower())):
        return False
    try:
        ip = ipaddress.ip_address(match[1] or match[2])
    except ValueError:
        return match[2] == "localhost"
    return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback


def channel_maker(
    address: str, tls: Tls | None, options: Sequence[tuple[str, int | str]]
) -> Callable[[], grpc.Channel]:
    if tls is None:
        return partial(grpc.insecure_channel, address, options)
    if tls.server_name:
        options = (*options, ("grpc.ssl_target_name_override", tls.server_name))
    return partial(grpc.secure_channel, address, _credentials(tls), options)


def _credentials(tls: Tls) -> grpc.ChannelCredentials:
    if (tls.cert is None) != (tls.key is None):
        raise InvalidArgumentError("a TLS certificate and its key must be given together")
    # Left to itself, grpcio trusts a list that it ships, and not the system's.
    ca = ssl.get_default_verify_paths().cafile if tls.ca is None else tls.ca
    contents = [
        None if path is None else Path(path).read_bytes() for path in (ca, tls.key, tls.cert)
    ]
    _check_files(tls)
    return grpc.ssl_channel_credentials(*contents)


def _check_files(tls: Tls) -> None:
    """Raises for a bad file. gRPC would only log it, and then fail each call as unavailable."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if tls.ca is not None:
            context.load_verify_locations(tls.ca)
    except ssl.SSLError:
        raise InvalidArgumentError(f"{tls.ca} holds no PEM certificate") from None
    try:
        if tls.cert is not None:
            context.load_cert_chain(tls.cert, tls.key, password="")  # None would prompt for one.
    except ssl.SSLError:
        raise InvalidArgumentError(
            f"{tls.cert} and {tls.key} are not a PEM certificate and its key, without a password"
        ) from None
