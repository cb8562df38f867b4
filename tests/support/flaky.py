"""A proxy on loopback that makes a real apiserver distant or unreliable."""

import http.client
import json
import queue
import socket
import ssl
import struct
import sys
import tempfile
import threading
import time
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.serving import write_certificate

_HOP_HEADERS = ("connection", "content-length", "date", "host", "server", "transfer-encoding")
_HANDSHAKE_ROUND_TRIPS = 2  # TCP, then TLS 1.3.


@dataclass
class Fault:
    """`hits` counts the requests that it has met."""

    when: Callable
    times: float
    act: Callable
    hits: int = 0


class Flaky:
    """Clients use `kubeconfig`: the plane's, or the one given, with the proxy as its server.

    `delay` is the round trip in seconds. A new connection costs two more.
    `when(method, path)` chooses the requests for a fault, which meets the first `times` of them.
    The path includes the query. `requests` holds every (method, path) so far.
    """

    def __init__(self, plane, delay=0.0, kubeconfig=None):
        self.delay, self.requests = delay, []
        self._config = json.loads(Path(kubeconfig or plane.kubeconfig).read_text())
        cluster = self._config["clusters"][0]["cluster"]
        self._upstream = urlsplit(cluster["server"]).netloc
        authority = b64decode(cluster["certificate-authority-data"]).decode()
        self._trust = ssl.create_default_context(cadata=authority)
        self._faults, self._lock, self._sockets = [], threading.Lock(), set()

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        folder = Path(self._folder.name)
        write_certificate(folder)
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.tls.load_cert_chain(folder / "tls.crt", folder / "tls.key")
        self._server = _Server(self)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        self.url = f"https://127.0.0.1:{self._server.server_address[1]}"
        self._config["clusters"][0]["cluster"] = {
            "server": self.url,
            "certificate-authority-data": b64encode((folder / "ca.crt").read_bytes()).decode(),
        }
        self.kubeconfig = folder / "kubeconfig"
        self.kubeconfig.write_text(json.dumps(self._config))
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self.hang_up()
        self._folder.cleanup()

    def reset(self, when, times=1):
        """Resets the connection. The apiserver never sees the request."""
        return self._add(when, times, _Exchange.reset)

    def lose_reply(self, when, times=1):
        """Resets the connection once the apiserver has carried out the request."""
        return self._add(when, times, _Exchange.lose_reply)

    def cut_short(self, when, times=1):
        """Sends half of the reply's body."""
        return self._add(when, times, _Exchange.cut_short)

    def answer(self, code, when, times=1, message="injected by the test", retry_after=None):
        """Answers in the apiserver's place."""
        return self._add(when, times, lambda exchange: exchange.refuse(code, message, retry_after))

    def hold(self, when, released, times=1):
        """Passes the request on only once the event `released` is set."""
        return self._add(when, times, lambda exchange: exchange.forward_after(released))

    def mend(self):
        """Ends every fault."""
        with self._lock:
            self._faults.clear()

    def hang_up(self):
        """Ends every open connection, watches too."""
        for each in list(self._sockets):
            with suppress(OSError):
                # SSLSocket's own shutdown would leave another thread reading without TLS.
                socket.socket.shutdown(each, socket.SHUT_RDWR)

    def track(self, connection):
        self._sockets.add(connection)

    def connect_upstream(self):
        return http.client.HTTPSConnection(self._upstream, context=self._trust, timeout=120)

    def action_for(self, method, path):
        with self._lock:
            self.requests.append((method, path))
            for fault in self._faults:
                if fault.hits < fault.times and fault.when(method, path):
                    fault.hits += 1
                    return fault.act
        return _Exchange.forward

    def _add(self, when, times, act):
        with self._lock:
            self._faults.append(fault := Fault(when, times, act))
        return fault


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, flaky):
        super().__init__(("127.0.0.1", 0), _Exchange)
        self.flaky = flaky

    def finish_request(self, request, client_address):
        time.sleep(_HANDSHAKE_ROUND_TRIPS * self.flaky.delay)
        with self.flaky.tls.wrap_socket(request, server_side=True) as secured:
            self.flaky.track(secured)
            super().finish_request(secured, client_address)

    def handle_error(self, request, client_address):
        """Either side may hang up at any time."""
        if not isinstance(sys.exception(), OSError | http.client.HTTPException):
            super().handle_error(request, client_address)


class _Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self._flaky = self.server.flaky
        with closing(self._flaky.connect_upstream()) as self._upstream:
            super().handle()

    def log_message(self, *_):
        pass

    def _serve(self):
        self._body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(self._flaky.delay / 2)
        self._flaky.action_for(self.command, self.path)(self)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def forward(self):
        reply = self._ask()
        if "watch=true" in self.path and reply.status == 200:
            self._stream(reply)
        else:
            self._send(reply.status, reply.getheaders(), reply.read())

    def forward_after(self, released):
        released.wait(60)
        self.forward()

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True

    def lose_reply(self):
        self._ask().read()
        self.reset()

    def cut_short(self):
        reply = self._ask()
        body = reply.read()
        self._begin(reply.status, reply.getheaders(), {"Content-Length": len(body)})
        self.wfile.write(body[: len(body) // 2])
        self.close_connection = True

    def refuse(self, code, message, retry_after):
        status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": message}
        headers = [("Content-Type", "application/json")]
        if retry_after is not None:
            headers.append(("Retry-After", retry_after))
        self._send(code, headers, json.dumps(status).encode())

    def _ask(self):
        headers = {name: value for name, value in self.headers.items() if name.lower() not in _HOP_HEADERS}
        self._upstream.request(self.command, self.path, self._body or None, headers)
        self._flaky.track(self._upstream.sock)
        return self._upstream.getresponse()

    def _begin(self, code, headers, framing):
        time.sleep(self._flaky.delay / 2)
        self.send_response(code)
        passed_on = [(name, value) for name, value in headers if name.lower() not in _HOP_HEADERS]
        for name, value in [*passed_on, *framing.items()]:
            self.send_header(name, value)
        self.end_headers()

    def _send(self, code, headers, body):
        self._begin(code, headers, {"Content-Length": len(body)})
        self.wfile.write(body)

    def _stream(self, reply):
        """Another thread reads, so that the delays of a watch's events overlap and do not add up."""
        arrived = queue.SimpleQueue()

        def read():
            # AttributeError is http.client reading a reply that another thread has closed.
            with suppress(OSError, ValueError, AttributeError, http.client.HTTPException):
                while chunk := reply.read1(65536):
                    arrived.put((time.monotonic() + self._flaky.delay / 2, chunk))
            arrived.put(None)

        upstream = self._upstream.sock
        threading.Thread(target=read, daemon=True).start()
        try:
            self._begin(reply.status, reply.getheaders(), {"Transfer-Encoding": "chunked"})
            for due, chunk in iter(arrived.get, None):
                time.sleep(max(0, due - time.monotonic()))
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")
        except OSError:
            # Closing the reply would wait for the thread that reads it.
            socket.socket.shutdown(upstream, socket.SHUT_RDWR)
            raise
