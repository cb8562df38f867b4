"""Peak memory with large replies and with many reviews at once, each on a new server."""

import http.client
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from bench.objects import GROUP, review
from bench.servers import HEAD
from bench.stalling import STALLS, stalled

_MIB = 2**20
_FIRST_WRITE = 4096
_OBJECT_BYTES = 10_000
STALLED_CLIENTS = 1500


def body_of(size, growth=1):
    """A review of a little under `size` bytes, whose reply is at least `growth` times as long."""
    spec = {"text": "x" * (_OBJECT_BYTES - 130), "paddingBytes": (growth - 1) * _OBJECT_BYTES}
    blob = {"apiVersion": f"{GROUP}/v2", "kind": "Blob", "metadata": {"name": "b"}, "spec": spec}
    return review([blob] * (size // _OBJECT_BYTES), "v1")


def post(server, body, together):
    """Tries again after a 503, as the apiserver does."""
    while True:
        with closing(server.connect()) as connection:
            if together:
                together.wait()
                together = None
            connection.socket.sendall(HEAD % len(body) + body[:_FIRST_WRITE])
            connection.socket.sendall(memoryview(body)[_FIRST_WRITE:])
            response = http.client.HTTPResponse(connection.socket)
            response.begin()
            tail = b""
            while piece := response.read(_MIB):
                tail = tail[-300:] + piece[-300:]
        if response.status != 503:
            break
        time.sleep(1)
    if b'"status":"Success"' not in tail:
        raise RuntimeError(tail)


def peak(workshop, bodies):
    together = threading.Barrier(len(bodies), timeout=120)
    with workshop.start("growing") as server, ThreadPoolExecutor(len(bodies)) as pool:
        list(pool.map(lambda body: post(server, body, together), bodies))
        return server.mebibytes("VmHWM")


def measure(workshop):
    """Rows of what was in flight, and the peak in MiB."""
    medium, largest = body_of(_MIB), body_of(256 * _MIB)
    cases = {
        "one small review": [body_of(_OBJECT_BYTES)],
        "a review of 30 MiB": [body_of(30 * _MIB)],
        "the same, with a reply 17 times as long": [body_of(30 * _MIB, growth=17)],
        "200 reviews just under 1 MiB": [medium] * 200,
        "those 200, and 3 reviews of 256 MiB": [medium] * 200 + [largest] * 3,
        "600 reviews just under 1 MiB": [medium] * 600,
    }
    for name, bodies in cases.items():
        yield name, peak(workshop, bodies)


def measure_stalls(workshop):
    """Rows of how clients stall, and MiB before, at the peak and three seconds after they have left."""
    for how in STALLS:
        with workshop.start("growing") as server:
            post(server, body_of(_OBJECT_BYTES), together=None)
            before = server.mebibytes("VmRSS")
            with ExitStack() as clients:
                for _ in range(STALLED_CLIENTS):
                    clients.enter_context(stalled(server.port, how, server.tls))
                post(server, body_of(_OBJECT_BYTES), together=None)
            time.sleep(3)
            yield how, before, server.mebibytes("VmHWM"), server.mebibytes("VmRSS")
