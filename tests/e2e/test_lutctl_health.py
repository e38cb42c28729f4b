"""lutctl health. test_kubernetes.py runs it with TLS and tokens."""

from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from programs import ANY_PORT, run


def test_it_succeeds_only_while_the_daemon_answers(daemon):
    assert daemon.lutctl("health") == "serving\n"
    with daemon.paused():
        frozen = daemon.try_lutctl("health")
    daemon.stop()
    stopped = daemon.try_lutctl("health")
    for result, code in ((frozen, "DEADLINE_EXCEEDED"), (stopped, "UNAVAILABLE")):
        assert (result.returncode, result.stdout) == (1, "")
        assert code in result.stderr


def test_it_fails_if_the_answer_is_not_serving():
    # The real daemon says so only in its last half second.
    servicer = health.HealthServicer()
    servicer.set("", health_pb2.HealthCheckResponse.NOT_SERVING)
    server = grpc.server(ThreadPoolExecutor(1))
    health_pb2_grpc.add_HealthServicer_to_server(servicer, server)
    port = server.add_insecure_port(ANY_PORT)
    server.start()
    result = run("lutctl", "health", f"--server=127.0.0.1:{port}")
    server.stop(None)
    assert (result.returncode, result.stdout) == (1, "")
    assert "it is not serving" in result.stderr
