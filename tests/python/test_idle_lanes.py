"""The large segments of idle clients go back to the daemon, with no call by those clients."""

import contextlib
import re
from pathlib import Path

import numpy as np
import pytest
from programs import ANY_METRICS_PORT, wait_until

import lutd

MIB = 1 << 20
ONES = np.ones(17_000_000 // 4, np.int32)


@pytest.fixture
def start_local(start):
    def start_one(*flags):
        daemon = start(*flags, ANY_METRICS_PORT, "--in-memory", listen=["unix:lutd.sock"])
        with lutd.Client(daemon.address) as client:
            client.put("t", np.int32([0, 7]))
        return daemon

    return start_one


def shared_bytes(daemon):
    return daemon.metrics()['lutd_shared_bytes{memory="host"}']


def resident_bytes():
    """Of the segments and buffers that this process has mapped."""
    sizes = re.findall(r"memfd:lutd-lane.*?Rss: +(\d+)", Path("/proc/self/smaps").read_text(), re.S)
    return sum(map(int, sizes)) << 10


def test_they_end_after_the_client_timeout_and_leave_the_client_too(connect, start_local):
    daemon = start_local("--client-timeout=1s")
    before = resident_bytes()
    with connect(daemon.address) as client:
        assert (client.gather("t", ONES) == 7).all()
        assert resident_bytes() > before + 2 * MIB
        # Small calls do not keep them busy.
        wait_until(lambda: client.gather("t", 1) == 7 and shared_bytes(daemon) < MIB)
        assert resident_bytes() < before + MIB
        assert (client.gather("t", ONES) == 7).all()
        assert resident_bytes() > before + 2 * MIB


def test_they_make_way_for_another_client(start_local, cut_pieces):
    daemon = start_local("--max-shared-bytes=7MiB", "--client-timeout=1h")
    cut_pieces(MIB)
    with lutd.Client(daemon.address) as idle, lutd.Client(daemon.address) as other:

        def has_buffer():
            with contextlib.suppress(lutd.ResourceExhaustedError):
                return other.empty(4 * MIB, np.uint8).size

        wait_until(lambda: idle.gather("t", ONES).all() and shared_bytes(daemon) > 6 * MIB)
        wait_until(has_buffer)
        assert shared_bytes(daemon) > 2 * MIB  # Two of the three lanes were enough.
        assert (idle.gather("t", ONES) == 7).all()


def test_results_that_a_stalled_client_has_yet_to_copy_outlast_their_lane(start_local, monkeypatch):
    daemon = start_local("--client-timeout=1s")
    finish = lutd._native.finish

    def stall(request):
        reply = finish(request)
        wait_until(lambda: shared_bytes(daemon) < MIB)
        stalls.append(reply)
        return reply

    with lutd.Client(daemon.address) as client:
        stalls, strided = [], ONES[:200_000:2]  # A plain call would not come back to Python.
        monkeypatch.setattr(lutd._native, "finish", stall)
        assert (client.gather("t", strided) == 7).all()
    assert stalls
    assert daemon.metrics()['lutd_requests_total{method="Lookup"}'] == 0
