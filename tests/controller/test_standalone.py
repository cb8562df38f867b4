import socket
import ssl
import subprocess
import sys

import httpx
import pytest

from tests.support.serving import EXAMPLE, Serve, cli, review, write_certificate

pytestmark = pytest.mark.slow

CRONTAB = {"apiVersion": "example.com/v1alpha1", "kind": "CronTab", "spec": {"cronSpec": "@daily"}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    with Serve(EXAMPLE, "--standalone", *write_certificate(folder), "--max-body", "4MiB") as server:
        server.trust = ssl.create_default_context(cafile=folder / "ca.crt")
        yield server


def post(server, **body):
    return httpx.post(
        f"https://127.0.0.1:{server.port}/convert", verify=server.trust, trust_env=False, **body
    )


def connect(server):
    plain = socket.create_connection(("127.0.0.1", server.port), timeout=20)
    return server.trust.wrap_socket(plain, server_hostname="127.0.0.1")


def test_large_review_converts_over_tls_in_order(server):
    objects = [CRONTAB | {"metadata": {"name": str(n), "uid": "x" * 1000}} for n in range(2500)]
    converted = post(server, json=review(objects, "example.com/v1")).json()["response"]["convertedObjects"]
    assert [obj["metadata"]["name"] for obj in converted] == [str(n) for n in range(2500)]
    assert converted[-1]["spec"] == {"schedule": "@daily"}


def test_declared_size_over_the_limit_gets_413_before_any_body_is_sent(server):
    with connect(server) as connection:
        connection.sendall(b"POST /convert HTTP/1.1\r\nHost: h\r\nContent-Length: 9000000000\r\n\r\n")
        assert b" 413 " in connection.recv(100)


def test_chunked_body_over_the_limit_gets_413_before_it_ends(server):
    with connect(server) as connection:
        connection.sendall(b"POST /convert HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n")
        connection.sendall((b"100000\r\n" + b" " * 2**20 + b"\r\n") * 5)
        assert b" 413 " in connection.recv(100)


def test_stalled_clients_do_not_hold_up_a_review(server):
    with connect(server) as first, connect(server) as second:
        for connection in (first, second):
            connection.sendall(b"POST /convert HTTP/1.1\r\nHost: h\r\nContent-Length: 3000000\r\n\r\n")
            connection.sendall(b" " * 2_000_000)
        assert post(server, json=review([CRONTAB], "example.com/v1")).status_code == 200
        assert 'code="408"' not in server.admin("/metrics").text


def test_a_name_cannot_forge_a_log_line(server):
    broken = CRONTAB | {"metadata": {"name": 'x\n{"level":"forged"}'}, "spec": {"jobs": [{"timeout": "?"}]}}
    assert post(server, json=review([broken], "example.com/v1")).json()["response"]["result"]["message"]
    assert {record["level"] for record in server.records()} == {"info", "warning"}


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], "give one of"),
        (["--standalone"], "needs both"),
        (["--standalone", "--tls-cert", "absent.crt", "--tls-key", "absent.key"], "cannot read absent.crt"),
        (["--url", "http://127.0.0.1/convert"], "--url looks like"),
        (["--service", "name"], "NAMESPACE/NAME"),
        (["--service", "a/b", "--drain", "15"], "--drain"),
        (["--service", "a/b", "--release", "new"], "semantic version"),
        (["--service", "a/b", "--kubeconfig", "absent", "--port", "0", "--admin-port", "0"], "no kubeconfig"),
    ],
)
def test_wrong_flags_exit_2_with_the_cause(flags, said):
    done = cli("serve", EXAMPLE, *flags)
    assert done.returncode == 2
    assert said in done.stderr and "Traceback" not in done.stderr


def test_taken_port_is_named(server, tmp_path):
    done = cli("serve", EXAMPLE, "--standalone", *write_certificate(tmp_path), "--port", server.port)
    assert done.returncode == 1
    assert f"cannot listen on 127.0.0.1 port {server.port}" in done.stderr


def test_server_loads_no_client_of_a_cluster_until_it_joins_one():
    script = "import sys, crdbridge.controller.process; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "uvicorn" in loaded and not loaded & {"aiohttp", "kubernetes"}
