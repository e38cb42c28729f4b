"""TLS and tokens, with lutctl and with stock clients."""

import re
from pathlib import Path

import grpc
import pytest
from documents import code_blocks
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc
from programs import ANY_METRICS_PORT, ANY_PORT, ROOT, errors_of, run
from stubs import commit, failure, gather, put, request, service

READER, WRITER = "secret-of-a-reader", "secret+of/a=writer"
TOKENS = f"# Who is who\nlookup {READER}\n\nupdate\t{WRITER}  # deploys\n"


@pytest.fixture
def tokens():
    Path("tokens").write_text(TOKENS)
    return "--tokens=tokens"


def bearer(token):
    return [("authorization", f"Bearer {token}")]


def code_of(daemon, method, metadata):
    call = daemon.channel.stream_stream(f"/lutd.v1.LutService/{method}")
    replies = call(iter([b""]), metadata=metadata)
    try:
        next(replies)
    except grpc.RpcError as error:
        return error.code().name
    replies.cancel()
    return "OK"


@pytest.mark.parametrize(
    "method", service.DESCRIPTOR.services_by_name["LutService"].methods_by_name
)
def test_every_method_needs_its_role(start, tokens, method):
    daemon = start(tokens)
    wrong = [bearer(READER[:-1]), bearer(READER + "x"), bearer(""), [("authorization", READER)]]
    for metadata in ([], *wrong):
        assert code_of(daemon, method, metadata) == "UNAUTHENTICATED"
    accepted = ("OK", "INVALID_ARGUMENT")
    assert code_of(daemon, method, bearer(WRITER)) in accepted
    as_reader = code_of(daemon, method, [("authorization", f"bearer {READER}")])
    assert as_reader in (["PERMISSION_DENIED"] if method == "Update" else accepted)


def test_health_needs_no_token_and_reflection_does(start, tokens):
    daemon = start(tokens)
    health = health_pb2_grpc.HealthStub(daemon.channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health_pb2.HealthCheckResponse.SERVING
    ask = reflection_pb2_grpc.ServerReflectionStub(daemon.channel).ServerReflectionInfo
    question = [reflection_pb2.ServerReflectionRequest(list_services="")]
    assert failure(next, ask(iter(question)))[0] == "UNAUTHENTICATED"
    assert "lutd.v1.LutService" in str(next(ask(iter(question), metadata=bearer(READER))))


def test_lutctl_takes_a_token_from_a_file_or_the_environment(start, tokens):
    daemon = start(tokens)
    Path("t.csv").write_text("7\n")
    Path("mine").write_bytes(f"\ufeff{WRITER}\r\n".encode())
    assert "UNAUTHENTICATED" in daemon.try_lutctl("list").stderr
    reader = {"LUTD_TOKEN": READER}
    assert "PERMISSION_DENIED" in daemon.try_lutctl("put", "t.csv", env=reader).stderr
    daemon.lutctl("put", "t.csv", "--token-file=mine")
    assert daemon.try_lutctl("gather", "t", 0, env=reader).stdout == "7\n"
    result = daemon.try_lutctl("list", env={"LUTD_TOKEN": "secret\nwith a line"})
    assert (result.returncode, "secret" in result.stderr) == (1, False)
    assert "printable ASCII" in result.stderr


@pytest.mark.parametrize("address", [ANY_PORT, "unix:lutd.sock"])
def test_tls(start, tls, ours, theirs, address):
    daemon = start(*tls, listen=[address])
    daemon.lutctl("list", f"--tls-ca={ours.ca}")
    daemon.lutctl("list", f"--tls-ca={ours.ca}", "--tls-server-name=localhost")
    wrong_name = [f"--tls-ca={ours.ca}", "--tls-server-name=other.test"]
    for flags in ([], ["--tls"], [f"--tls-ca={theirs.ca}"], wrong_name):
        assert "UNAVAILABLE" in daemon.try_lutctl("list", *flags).stderr


def test_mutual_tls(start, tls, ours, theirs):
    daemon = start(*tls, f"--tls-client-ca={ours.ca}")

    def status(*flags):
        return daemon.try_lutctl("list", *flags, env={"LUTD_TLS_CA": str(ours.ca)}).returncode

    assert status(f"--tls-cert={ours.client_cert}", f"--tls-key={ours.client_key}") == 0
    assert status(f"--tls-cert={theirs.client_cert}", f"--tls-key={theirs.client_key}") == 1
    assert status() == 1


def test_beyond_loopback_takes_tls_and_a_way_to_authenticate(tls, tokens, ours):
    def is_allowed(*flags):
        """It stops at the absent file, which comes after the check and before it listens."""
        result = run("lutd", *flags)
        assert (result.returncode == 2) == ("--insecure" in result.stderr)
        return "cannot read 'absent'" in result.stderr

    anywhere = "--listen=0.0.0.0:0"
    no_key = ["--tls-cert=absent", "--tls-key=absent"]
    assert not is_allowed(anywhere, *no_key)
    assert not is_allowed(anywhere, "--tokens=absent")
    assert not is_allowed("--metrics=0.0.0.0:0", *no_key, tokens)
    assert is_allowed(anywhere, *no_key, tokens)
    assert is_allowed(anywhere, *no_key, f"--tls-client-ca={ours.ca}")
    assert is_allowed(anywhere, "--tokens=absent", "--insecure")
    for flags in (tls[:1], [f"--tls-client-ca={ours.ca}"], ["--tokens", ""]):
        assert run("lutd", *flags).returncode == 2


def test_unusable_keys_are_named(ours, theirs):
    for cert, key, text in (
        (ours.server_cert, theirs.server_key, "does not hold the key of"),
        (ours.server_key, ours.server_key, "does not hold a PEM certificate"),
        (ours.server_cert, ours.server_cert, "does not hold a PEM key"),
    ):
        errors = errors_of("lutd", f"--listen={ANY_PORT}", f"--tls-cert={cert}", f"--tls-key={key}")
        assert text in errors
        assert key.read_text().splitlines()[1] not in errors


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "it has no token"),
        ("secret\n", "line 1 is not"),
        ("\nsecret lookup\n", "line 2 is not"),
        ("update #secret\n", "line 1 is not"),
        ("update secret with spaces\n", "line 1 is not"),
        ("update secreté\n", "printable ASCII"),
        ("update secret-15-chars\n", "line 1: a token of under 16 characters"),
        (f"update {READER}\nlookup {READER}\n", "line 2 gives a token another role"),
    ],
)
def test_a_bad_file_of_tokens_is_refused_without_showing_it(text, error):
    Path("tokens").write_text(text)
    errors = errors_of("lutd", f"--listen={ANY_PORT}", "--tokens=tokens")
    assert error in errors
    assert "secret" not in errors


@pytest.mark.parametrize(
    ("file_mode", "folder_mode", "error"),
    [
        (0o620, 0o700, "others can write to it"),
        (0o602, 0o700, "others can write to it"),
        (0o600, 0o777, "others can replace it"),
    ],
)
def test_others_may_not_change_who_is_let_in(tls, ours, file_mode, folder_mode, error):
    Path("etc").mkdir()
    Path("etc").chmod(folder_mode)
    for flag, text in (("--tokens", TOKENS), ("--tls-client-ca", ours.ca.read_text())):
        Path("etc/file").write_text(text)
        Path("etc/file").chmod(file_mode)
        Path(link := flag.strip("-")).symlink_to("etc/file")
        assert error in errors_of("lutd", f"--listen={ANY_PORT}", *tls, f"{flag}={link}")


def test_tokens_may_lie_in_a_sticky_folder(start, tokens):
    Path().chmod(0o1777)
    assert commit(start(tokens).stub, put("t", [1]), metadata=bearer(WRITER)) == 1


def test_a_credential_from_systemd_must_be_used(start, tokens, tls):
    systemd = {"CREDENTIALS_DIRECTORY": str(Path.cwd())}
    assert "no --tokens" in errors_of("lutd", f"--listen={ANY_PORT}", env=systemd, status=2)
    Path("key").touch()
    errors = errors_of("lutd", f"--listen={ANY_PORT}", tokens, env=systemd, status=2)
    assert "no --tls-key" in errors
    start(tokens, *tls, env=systemd)


def test_the_documented_drop_in_and_flags_of_ones_own_both_apply():
    unit = (ROOT / "deploy/lutd.service").read_text()
    command = re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1].split()
    [(name, flags)] = re.findall(
        r'Environment="(\w+)=(.*)"', code_blocks("operations.md", "ini")[0]
    )
    assert {"--tls-key", "--tokens"} < set(flags.split())
    assert name != "LUTD_FLAGS"
    assert {f"${name}", "$LUTD_FLAGS"} < set(command)


def test_a_file_of_tokens_from_windows(start):
    Path("tokens").write_bytes(f"\ufeffupdate {WRITER}\r\n".encode())
    assert commit(start("--tokens=tokens").stub, put("t", [1]), metadata=bearer(WRITER)) == 1


def test_no_secret_and_no_clients_text_reaches_the_log_or_the_metrics(start, tokens):
    daemon = start(tokens, ANY_METRICS_PORT)
    hostile_name = 'x"} 1\n[critical] {} %s \x1b[2J'
    texts = [
        failure(commit, daemon.stub, put("t", [1]), metadata=bearer(READER))[1],
        failure(commit, daemon.stub, put("t", [1]), metadata=bearer("secret-guess"))[1],
        failure(commit, daemon.stub, put(hostile_name, [1]), metadata=bearer(WRITER))[1],
        failure(daemon.stub.Lookup, request(gather(hostile_name, [0])), metadata=bearer(WRITER))[1],
    ]
    assert "UNAUTHENTICATED" in daemon.log
    assert "PERMISSION_DENIED" in daemon.log
    assert "critical" not in daemon.log + daemon.scrape()
    assert "secret" not in daemon.log + daemon.scrape() + "".join(texts)
