"""A Kubernetes API server on loopback, with no nodes and no controllers."""

import json
import os
import subprocess
from contextlib import ExitStack, contextmanager

import certificates
from bench.processes import running
from programs import free_port, wait_until


@contextmanager
def api_server(folder):
    """Yields an environment in which kubectl knows this server, and no other."""
    files, port = certificates.make(folder), free_port()
    etcd_url = f"http://127.0.0.1:{free_port()}"
    etcd = [
        "etcd",
        f"--listen-client-urls={etcd_url}",
        f"--advertise-client-urls={etcd_url}",
        "--listen-peer-urls=http://127.0.0.1:0",
    ]
    server = [
        "kube-apiserver",
        f"--etcd-servers={etcd_url}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",  # It would refuse that address.
        f"--secure-port={port}",
        f"--tls-cert-file={files.server_cert}",
        f"--tls-private-key-file={files.server_key}",
        f"--client-ca-file={files.ca}",
        "--service-account-issuer=test",
        f"--service-account-key-file={files.server_cert}",
        f"--service-account-signing-key-file={files.server_key}",
    ]
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": files.ca}
    user = {"client-certificate": files.client_cert, "client-key": files.client_key}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "config").write_text(json.dumps(config, default=str))
    env = {"PATH": os.environ["PATH"], "HOME": folder, "KUBECONFIG": folder / "config"}

    with ExitStack() as stack:
        for command in (etcd, server):
            log = stack.enter_context((folder / f"{command[0]}.log").open("w"))
            stack.enter_context(running(*command, cwd=folder, env=env, stderr=log))
        ask = ["kubectl", "get", "--raw=/readyz"]
        wait_until(lambda: subprocess.run(ask, env=env, capture_output=True).returncode == 0)
        yield env
