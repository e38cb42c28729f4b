"""lutctl bench. No test here judges a speed."""

import json
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from bench.processes import running
from programs import ANY_METRICS_PORT, BIN, NO_DAEMON, errors_of, wait_until

BRIEFLY = "--duration=100ms"


@pytest.fixture
def daemon(start):
    return start(ANY_METRICS_PORT)


def bench(daemon, *arguments):
    return json.loads(daemon.lutctl("bench", "--json", *arguments))


def assert_nothing_is_left(daemon):
    for flags in [], ["--deleted"]:
        assert json.loads(daemon.lutctl("list", "--json", *flags))["tables"] == []


@contextmanager
def under_way(daemon, *arguments):
    command = [BIN / "lutctl", "--server", daemon.address, "bench", "--json", *arguments]
    with running("env", "--default-signal=HUP", *command, stderr=subprocess.PIPE) as process:
        wait_until(lambda: daemon.metrics()['lutd_requests_total{method="Lane"}'] > 5)
        yield process


@pytest.mark.parametrize("flags", [(), ("--zero-copy",)])
@pytest.mark.parametrize("via", ["grpc", "lane"])
def test_a_closed_loop_reports_what_the_daemon_served(daemon, via, flags):
    if via == "grpc":
        flags += ("--no-lanes",)
    shape = {"rows": 300, "row_bytes": 12, "lookups": 77, "clients": 3}
    options = (f"--{key.replace('_', '-')}={value}" for key, value in shape.items())
    report = bench(daemon, BRIEFLY, *options, *flags)
    assert report | shape | {"via": via, "rate": None, "missed": 0} == report

    method = "Lane" if via == "lane" else "Lookup"
    assert 3 <= report["requests"] <= daemon.metrics()[f'lutd_requests_total{{method="{method}"}}']
    rate = report["requests"] / report["seconds"]
    assert report["requests_per_second"] == pytest.approx(rate, rel=0.01)
    assert report["lookups_per_second"] == pytest.approx(77 * rate, rel=0.01)
    latencies = [report["latency_us"][key] for key in ("p50", "p90", "p99", "p99.9", "max")]
    assert latencies == sorted(latencies)
    assert latencies[0] > 0
    assert_nothing_is_left(daemon)


@pytest.mark.parametrize(("lanes", "clients", "via"), [(1, 1, "grpc"), (3, 2, "both")])
def test_it_says_when_lanes_ran_out(start, lanes, clients, via):
    daemon = start(f"--max-lanes={lanes}", listen=["unix:lutd.sock"])
    assert bench(daemon, BRIEFLY, f"--clients={clients}")["via"] == via


def test_an_open_loop_accounts_for_every_request(daemon):
    for rate in (100, 10_000_000):
        report = bench(daemon, "--duration=500ms", f"--rate={rate}", "--clients=3")
        assert report["requests"] + report["missed"] == rate // 2
    assert report["missed"] > 0


def test_an_open_loop_counts_a_pause_against_all_that_was_due(daemon):
    with under_way(daemon, "--duration=4s", "--rate=100") as process:
        with daemon.paused():
            time.sleep(1.5)
        report = json.loads(process.communicate(timeout=60)[0])
    assert report["latency_us"]["p90"] > 500_000


def test_a_table_of_the_users_is_left_alone(daemon):
    np.save("t.npy", np.arange(70.0).reshape(10, 7))
    daemon.lutctl("put", "t.npy")
    report = bench(daemon, "t", BRIEFLY)
    assert (report["rows"], report["row_bytes"]) == (10, 56)
    assert "every row was right" in daemon.lutctl("bench", "t", BRIEFLY)
    assert daemon.report("list")["generation"] == 1


def test_rows_are_checked(daemon):
    Path("t.csv").write_text("1\n2\n")
    daemon.lutctl("put", "t.csv")
    with under_way(daemon, "t", "--duration=50s") as process:
        Path("t.csv").write_text("1\n3\n")
        daemon.lutctl("put", "t.csv")
        output, errors = process.communicate(timeout=60)
    assert (process.returncode, output) == (1, "")
    assert "it changed" in errors


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_it_with_a_report_and_no_table(daemon, number):
    with under_way(daemon, "--duration=1m") as process:
        process.send_signal(number)
        assert "latency_us" in json.loads(process.communicate(timeout=50)[0])
    assert_nothing_is_left(daemon)


def test_a_failure_leaves_no_table(daemon):
    assert "RESOURCE_EXHAUSTED" in daemon.lutctl_errors("bench", f"--lookups={2**31}")
    assert daemon.report("list")["generation"] == 2
    assert_nothing_is_left(daemon)


def test_a_table_that_a_user_puts_under_its_name_is_not_purged(daemon):
    Path("t.csv").write_text("7\n")
    with under_way(daemon, "--duration=50s") as process:
        (entry,) = daemon.report("list")["tables"]
        daemon.lutctl("put", f"{entry['name']}=t.csv")
        assert "someone else has changed it" in process.communicate(timeout=60)[1]
    assert daemon.lutctl("get", entry["name"]) == "7\n"


@pytest.mark.parametrize(
    "flag",
    ["--rows=0", "--clients=0", "--lookups=-1", "--rate=0", "--rate=nan", "--duration=0s"],
)
def test_a_bad_flag_is_named(flag):
    assert flag.partition("=")[0] in errors_of("lutctl", NO_DAEMON, "bench", flag, status=2)
