"""A small review that the port answers itself gets what the ASGI application would give."""

import http.client
import json
import random
import socket
import ssl
import time

import pytest

from tests.support.schemas import STRING, crd, fields, widget
from tests.support.serving import Serve, review, write_app, write_certificate

STEPS = [
    {
        "between": ["v1", "v2"],
        "rules": [
            {"duration": {"from": "spec.wait", "to": "spec.seconds"}},
            {"only": {"path": "spec.old", "in": "v1"}},
        ],
    }
]
SPECS = [{}, {"wait": "1m0s"}, {"wait": "60s"}, {"wait": "soon"}, {"old": "x"}, {"old": "x" * 20_000}, None]
FOR_THE_APPLICATION, FOR_THE_PORT = b"/any/convert", b"/convert"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    definition = crd(v1=fields(wait=STRING, old=STRING), v2=fields(seconds={"type": "integer"}))
    app = write_app(folder / "app", definition, STEPS)
    with Serve(app, "--standalone", *write_certificate(folder)) as server:
        server.trust = ssl.create_default_context(cafile=folder / "ca.crt")
        yield server


def connect(server):
    plain = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server.trust.wrap_socket(plain, server_hostname="127.0.0.1")


def request(body, path=FOR_THE_PORT):
    return b"POST %b?timeout=30s HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%b" % (
        path,
        len(body),
        body,
    )


def reply(stream):
    status = stream.readline()
    headers = http.client.parse_headers(stream)
    return status, dict(headers), stream.read(int(headers["content-length"]))


def counts(server):
    lines = [line.rsplit(" ", 1) for line in server.admin("/metrics").text.splitlines()]
    names = ("_total", "_count")
    return {
        name: float(value)
        for name, value in lines
        if name.startswith("crdbridge_") and name.partition("{")[0].endswith(names)
    }


def body_of(chance):
    objects = [widget("v1", chance.choice(SPECS)) for _ in range(chance.choice([0, 1, 1, 1, 1, 2]))]
    text = json.dumps(review(objects, chance.choice(["test.io/v2"] * 5 + ["test.io/v9"]))).encode()
    return text[:-9] if chance.random() < 0.1 else text


def test_replies_and_metrics_are_the_applications_however_the_bytes_arrive(server):
    chance = random.Random(0)
    bodies = [body_of(chance) for _ in range(150)]
    runs = []
    for path in (FOR_THE_APPLICATION, FOR_THE_PORT):
        before, replies = counts(server), []
        with connect(server) as connection, connection.makefile("rb") as stream:
            for body in bodies:
                data = request(body, path)
                cuts = sorted(chance.sample(range(1, len(data)), chance.choice([0, 0, 1, 2])))
                for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True):
                    connection.sendall(data[start:end])
                    time.sleep(chance.choice([0, 0, 0, 0.001, 0.02]) if end < len(data) else 0)
                replies.append(reply(stream))
        runs.append((replies, {name: value - before.get(name, 0) for name, value in counts(server).items()}))
    assert runs[0] == runs[1]
    assert sum(b'"Success"' in body for _, _, body in runs[0][0]) > 50


def test_requests_sent_together_are_answered_in_order(server):
    bodies = [json.dumps(review([widget("v1", {"wait": f"{n}s"})], "test.io/v2")).encode() for n in range(5)]
    with connect(server) as connection, connection.makefile("rb") as stream:
        connection.sendall(b"".join(map(request, bodies[:4])))
        connection.sendall(request(bodies[4]))
        replies = [json.loads(reply(stream)[2]) for _ in bodies]
    assert [each["response"]["convertedObjects"][0]["spec"]["seconds"] for each in replies] == [*range(5)]


def test_request_inside_a_refused_body_is_not_answered(server):
    inner = request(json.dumps(review([widget("v1", {})], "test.io/v2")).encode())
    with connect(server) as connection, connection.makefile("rb") as stream:
        connection.sendall(b"PUT /convert HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % len(inner))
        assert b"405" in reply(stream)[0]
        connection.sendall(inner)
        connection.sendall(request(b"{}"))
        assert b"400" in reply(stream)[0]
