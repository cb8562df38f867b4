"""A conversion webhook for Widgets that behaves as one built on Go's structs and Cluster API's helpers."""

import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.controller.installation import encoded, stanza
from tests.support.serving import write_certificate

DATA = "cluster.x-k8s.io/conversion-data"


def _spec(retries, **omitted_if_empty):
    """`retries` has no `omitempty`, so it is always written."""
    return {"retries": retries or 0} | {name: value for name, value in omitted_if_empty.items() if value}


def _convert(obj, api_version):
    spec, annotations = obj.get("spec") or {}, obj["metadata"].setdefault("annotations", {})
    shared = {"retries": spec.get("retries"), "paused": spec.get("paused")}
    if api_version.endswith("/v1"):
        annotations[DATA] = json.dumps({"spec": spec})
        converted = _spec(**shared, cron=spec.get("schedule"))
    else:
        restored = json.loads(annotations.pop(DATA, "{}")).get("spec", {})
        converted = _spec(**shared, schedule=spec.get("cron"), tier=restored.get("tier"))
    if not annotations:
        del obj["metadata"]["annotations"]
    return obj | {"apiVersion": api_version, "spec": converted}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        objects = [_convert(obj, request["desiredAPIVersion"]) for obj in request["objects"]]
        response = {"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": objects}
        body = json.dumps(review | {"response": response}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def go_webhook(folder):
    """Gives the `spec.conversion` that names it."""
    write_certificate(folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            url = f"https://127.0.0.1:{server.server_port}/convert"
            yield stanza(url=url, caBundle=encoded((folder / "ca.crt").read_bytes()))
        finally:
            server.shutdown()
