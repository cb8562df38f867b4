"""A conversion webhook around any function, and Go's way with zero values."""

import json
import socket
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from crdbridge import ConversionError
from tests.support.serving import cli, write_certificate


class Refusal(Exception):
    """The webhook answers with a Failure. On any other exception it closes the connection, as Go does."""


def reviewing(convert):
    """From `convert(obj, version)` to a function from a review to a status and a body."""

    def answer(review):
        request = review.pop("request")
        wanted = request["desiredAPIVersion"]
        try:
            objects = [
                convert(obj, wanted.partition("/")[2]) | {"apiVersion": wanted} for obj in request["objects"]
            ]
            response = {"result": {"status": "Success"}, "convertedObjects": objects}
        except Refusal as refusal:
            response = {"result": {"status": "Failure", "message": str(refusal)}}
        return 200, json.dumps(review | {"response": {"uid": request["uid"]} | response}).encode()

    return answer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            status, body = self.server.answer(review)
        except Exception:
            self.close_connection = True
            return
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(answer, folder):
    """Gives the URL. The folder gets `ca.crt`."""
    write_certificate(folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.socket, server.answer = context.wrap_socket(server.socket, server_side=True), answer
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}/convert"
        finally:
            server.shutdown()


def omitting_zeros(value):
    """As if every field had `omitempty`."""
    if isinstance(value, dict):
        return {
            name: kept for name, each in value.items() if (kept := omitting_zeros(each)) or name == "metadata"
        }
    return [omitting_zeros(each) for each in value] if isinstance(value, list) else value


def converting_with(resource):
    """A Resource as a black box."""

    def convert(obj, version):
        try:
            return resource.convert(obj, version)
        except ConversionError as error:
            raise Refusal(error.reason) from None

    return convert


def run_against(answer, folder, *command, definition=None):
    """A command, in which WEBHOOK stands for a webhook that answers so. `definition` becomes crd.yaml."""
    if definition:
        (folder / "crd.yaml").write_text(json.dumps(definition))
    with serving(answer, folder) as url:
        return cli(
            *(url if each == "WEBHOOK" else each for each in command), "--webhook-ca", "ca.crt", cwd=folder
        )
