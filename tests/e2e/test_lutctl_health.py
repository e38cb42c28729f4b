"""lutctl health. test_kubernetes.py runs it with TLS and tokens."""

from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from programs import ANY_PORT, errors_of


def test_it_succeeds_only_while_the_daemon_answers(daemon):
    assert daemon.lutctl("health") == "serving\n"
    with daemon.paused():
        assert "DEADLINE_EXCEEDED" in daemon.lutctl_errors("health")
    daemon.stop()
    assert "UNAVAILABLE" in daemon.lutctl_errors("health")


def test_it_fails_if_the_answer_is_not_serving():
    # The real daemon says so only in its last half second.
    servicer = health.HealthServicer()
    servicer.set("", health_pb2.HealthCheckResponse.NOT_SERVING)
    server = grpc.server(ThreadPoolExecutor(1))
    health_pb2_grpc.add_HealthServicer_to_server(servicer, server)
    port = server.add_insecure_port(ANY_PORT)
    server.start()
    assert "it is not serving" in errors_of("lutctl", "health", f"--server=127.0.0.1:{port}")
    server.stop(None)
