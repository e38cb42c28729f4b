"""Where lutctl sends a token without TLS. Every address here leads to the test's own sockets."""

import select
import socket
from pathlib import Path

import pytest
from programs import ANY_PORT, errors_of, run

TOKEN = {"LUTD_TOKEN": "the-secret-of-a-reader"}


@pytest.fixture
def port(start):
    Path("tokens").write_text(f"lookup {TOKEN['LUTD_TOKEN']}\n")
    return start("--tokens=tokens", listen=[ANY_PORT, "unix:lutd.sock"]).address.rpartition(":")[2]


@pytest.fixture
def listener():
    """A socket to which nothing may connect."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]
        assert select.select([server], [], [], 0)[0] == []


# 0.0.0.0 is not a loopback address, though on Linux it leads to this machine.
@pytest.mark.parametrize("address", ["0.0.0.0:{0}", "ipv4:127.0.0.1:{0},0.0.0.0:{0}"])
def test_it_refuses_before_it_connects(listener, address):
    for more in {}, {"LUTD_INSECURE": "0"}:
        errors = errors_of("lutctl", "--server", address.format(listener), "list", env=TOKEN | more)
        assert "--insecure or LUTD_INSECURE=1" in errors
        assert TOKEN["LUTD_TOKEN"] not in errors


def test_it_sends_one_if_told_to(port):
    server = f"--server=0.0.0.0:{port}"
    assert run("lutctl", server, "list", "--insecure", env=TOKEN).returncode == 0
    assert run("lutctl", server, "list", env=TOKEN | {"LUTD_INSECURE": "1"}).returncode == 0
    assert run("lutctl", server, "health", env=TOKEN).stdout == "serving\n"  # It sends none.


def test_loopback_needs_no_flag_and_goes_by_no_proxy(port, listener):
    names = "grpc_proxy", "https_proxy", "http_proxy"
    env = TOKEN | dict.fromkeys(names, f"http://127.0.0.1:{listener}")
    env |= {"no_proxy": "", "no_grpc_proxy": ""}
    for address in f"127.0.0.1:{port}", f"ipv4:127.0.0.1:{port}", "unix:lutd.sock":
        assert run("lutctl", "--server", address, "list", env=env).returncode == 0
