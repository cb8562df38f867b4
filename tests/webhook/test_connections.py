"""A real `serve --standalone`, with more connections than it takes, most of them stalled."""

import http.client
import json
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, closing, suppress

import pytest

from bench.servers import mebibytes
from bench.stalling import STALLS, stalled
from tests.support.schemas import FREE, crd, widget
from tests.support.serving import Serve, review, until, write_app, write_certificate

pytestmark = pytest.mark.slow
LIMIT, ADMIN_LIMIT, DISMISSED = 600, 100, 100
SUCCESS = b'"Success"'


@pytest.fixture
def server(tmp_path):
    app = write_app(tmp_path / "app", crd(v1=FREE, v2=FREE), [{"between": ["v1", "v2"], "rules": []}])
    with Serve(app, "--standalone", *write_certificate(tmp_path)) as server:
        server.trust = ssl.create_default_context(cafile=tmp_path / "ca.crt")
        server.idle_sockets = sockets(server)
        yield server


@pytest.fixture
def clients(server):
    with ExitStack() as stack:
        yield stack


def sockets(server):
    files = subprocess.run(["ls", "-l", f"/proc/{server.process.pid}/fd"], capture_output=True, text=True)
    return files.stdout.count("socket:")


def connections(server):
    return sockets(server) - server.idle_sockets


def body_of(size):
    return json.dumps(review([widget("v1", {"text": "x" * size})], "test.io/v2")).encode()


def head_of(body):
    return b"POST /convert HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % len(body)


def connect(server):
    return stalled(server.port, "before a request", server.trust)


def reply_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.getheader("retry-after"), response.read()


def post(server, body):
    with closing(connect(server)) as connection:
        connection.sendall(head_of(body) + body)
        return reply_on(connection)


@pytest.mark.parametrize("how", STALLS)
def test_stalled_clients_are_limited_keep_no_review_out_and_leave_no_memory(server, clients, how):
    before = mebibytes(server.process.pid, "VmRSS")
    for _ in range(750):
        clients.enter_context(stalled(server.port, how, server.trust))
    assert SUCCESS in post(server, body_of(10))[2] and server.ready()
    assert connections(server) < LIMIT + DISMISSED + 10
    clients.close()
    until(lambda: mebibytes(server.process.pid, "VmRSS") < before + 20)


@pytest.mark.parametrize("how", ["before a request", "in the headers", "at the start of a body"])
def test_stalled_clients_of_the_admin_port_keep_no_probe_out(server, clients, how):
    for _ in range(500):
        clients.enter_context(stalled(server.admin_port, how))
    with socket.create_connection(("127.0.0.1", server.admin_port), timeout=30) as probe:
        probe.sendall(b"GET /readyz HTTP/1.1\r\nHost: a\r\n\r\n")
        assert reply_on(probe)[0] == 200
    assert connections(server) < ADMIN_LIMIT + DISMISSED + 10


def test_quietest_connection_is_told_to_retry_and_one_in_use_is_kept(server, clients):
    body = body_of(10)
    in_use = clients.enter_context(connect(server))
    quietest = clients.enter_context(connect(server))
    for _ in range(LIMIT - 1):
        in_use.sendall(head_of(body) + body)
        assert SUCCESS in reply_on(in_use)[2]
        clients.enter_context(connect(server))
    assert reply_on(quietest)[:2] == (503, "1")
    server.logged("too many connections")


def test_more_honest_clients_than_the_limit_are_answered_or_told_to_retry(server, clients):
    body = body_of(10)
    opened = [clients.enter_context(connect(server)) for _ in range(LIMIT + 50)]
    for connection in opened:
        connection.sendall(head_of(body) + body)
    assert [reply_on(each)[:2] for each in opened] == [(503, "1")] * 50 + [(200, None)] * LIMIT


def test_large_review_gets_past_a_full_queue_of_stalled_ones_within_the_apiservers_retries(server, clients):
    for _ in range(100):
        clients.enter_context(stalled(server.port, "in a large body", server.trust))
    for _ in range(10):
        status, retry_after, reply = post(server, body_of(1_500_000))
        if status != 503:
            break
        time.sleep(int(retry_after))
    assert SUCCESS in reply[-100:]


def never_read(connection, request):
    """Sends requests until the server takes no more."""
    connection.settimeout(0.5)
    with suppress(OSError):
        for _ in range(5000):
            connection.sendall(request)
            time.sleep(0.002)


def test_connection_that_stalls_anywhere_is_closed_though_there_is_room(server, clients):
    for how in STALLS.keys() - {"before a request"}:
        clients.enter_context(stalled(server.port, how, server.trust))
    for how in ("in the headers", "at the start of a body"):
        clients.enter_context(stalled(server.admin_port, how))
    for size in (15_000, 60_000):
        never_read(clients.enter_context(connect(server)), head_of(body_of(size)) + body_of(size))
    scraper = clients.enter_context(stalled(server.admin_port, "before a request"))
    never_read(scraper, b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n")
    until(lambda: connections(server) <= 0, 40, server.log)


def test_endless_header_is_refused(server):
    with closing(stalled(server.port, "in the headers", server.trust)) as connection:
        connection.sendall(b"x" * 100_000)
        assert reply_on(connection)[0] == 431


def test_flood_of_requests_on_one_connection_is_not_queued(server):
    before = mebibytes(server.process.pid, "VmHWM")
    with closing(stalled(server.admin_port, "before a request")) as connection, suppress(OSError):
        connection.sendall(b"GET /healthz HTTP/1.1\r\n\r\n" * 40_000)
        connection.recv(1)
    assert server.ready() and mebibytes(server.process.pid, "VmHWM") < before + 5


def test_small_review_that_has_begun_to_arrive_is_answered_though_the_server_stops(server):
    body = body_of(10)
    with closing(connect(server)) as connection, closing(connect(server)) as idle:
        connection.sendall(head_of(body))
        idle.sendall(head_of(body) + body)
        assert SUCCESS in reply_on(idle)[2]
        server.process.terminate()
        assert idle.recv(1) == b""
        connection.sendall(body)
        assert SUCCESS in reply_on(connection)[2]
