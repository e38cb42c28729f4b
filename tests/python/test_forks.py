"""Clients and buffers in other processes. Each program runs by itself, apart from pytest's gRPC."""

import subprocess
import sys
from pathlib import Path

import pytest
from programs import ANY_METRICS_PORT


@pytest.fixture(params=["tcp", "lane"])
def run(request, start, monkeypatch):
    daemon = start(ANY_METRICS_PORT)
    is_lane = request.param == "lane"
    monkeypatch.setenv("LUTD_LANES", str(int(is_lane)))

    def run(function, *arguments):
        program = Path(__file__).with_name("forking.py")
        command = [sys.executable, program, function, daemon.address, *arguments]
        subprocess.run(command, check=True, timeout=100)
        assert (daemon.metrics()['lutd_requests_total{method="Lane"}'] > 0) == is_lane

    return run


def assert_grpc_prepared(capfd):
    """For all forks but one. Freeing one of gRPC's objects enters it too, but only for a moment."""
    assert capfd.readouterr().err.count("skipping fork() handlers") <= 1


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_get_their_own_rows(run, method):
    run("workers", method)


@pytest.mark.usefixtures("torch")
def test_a_data_loaders_workers_get_their_own_rows(run):
    run("data_loader", "fork")


def test_neither_process_sees_or_releases_the_others_buffers(run):
    run("private_buffers")


def test_a_child_goes_on_with_a_watch_and_leaves_a_stream_alone(run):
    run("streams_and_watches")


def test_a_fork_may_come_while_other_threads_call(run, capfd):
    run("while_threads_call")
    assert_grpc_prepared(capfd)


@pytest.mark.parametrize("run", ["tcp"], indirect=True)
@pytest.mark.parametrize("kind", ["stream", "watch", "get", "put", "gather", "asyncio"])
def test_grpc_prepares_for_a_fork_beside_any_call(run, capfd, kind):
    run("beside_a_call", kind)
    assert_grpc_prepared(capfd)


@pytest.mark.parametrize("run", ["tcp"], indirect=True)
def test_grpcs_own_handlers_do_not_pause_a_call_that_a_fork_awaits(run, capfd, monkeypatch):
    monkeypatch.setenv("GRPC_ENABLE_FORK_SUPPORT", "1")
    run("beside_a_call", "put")
    assert_grpc_prepared(capfd)


@pytest.mark.parametrize("run", ["tcp"], indirect=True)
def test_forks_do_not_keep_a_get_from_finishing(run, capfd):
    run("during_a_get")
    assert_grpc_prepared(capfd)


@pytest.mark.parametrize("run", ["tcp"], indirect=True)
def test_open_calls_do_not_keep_a_process_from_exiting(run):
    run("exit_with_calls_open")


def test_an_asyncio_client_is_inherited_too(run):
    run("with_asyncio")


def test_a_child_is_told_if_grpc_cannot_serve_it(run, monkeypatch):
    monkeypatch.setenv("GRPC_ENABLE_FORK_SUPPORT", "0")
    run("without_fork_support")
