"""Servers on loopback that note how a client came to them: an apiserver, an OIDC provider and proxies."""

import json
import select
import socket
import socketserver
import ssl
import threading
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from urllib.parse import parse_qsl

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from crdbridge.cluster.client_tls import as_file

SERVER_NAME = "api.cluster.test"


class Identity:
    """A key and a certificate. Like those of older EKS and GKE clusters, it has no key identifiers."""

    def __init__(self, name, issuer=None, hosts=(), is_authority=False):
        self.private = ec.generate_private_key(ec.SECP256R1())
        self.subject = x509.Name.from_rfc4514_string(f"CN={name}")
        issuer, now, day = issuer or self, datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(
            issuer.subject, self.subject, self.private.public_key(), 1, now - day, now + day
        ).add_extension(x509.BasicConstraints(is_authority, None), critical=False)
        if hosts:
            builder = builder.add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        self.certificate = builder.sign(issuer.private, hashes.SHA256()).public_bytes(Encoding.PEM)
        self.key = self.private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


ROOT = Identity("root", is_authority=True)
AUTHORITY = Identity("intermediate", ROOT, is_authority=True)
_SERVER = Identity("server", AUTHORITY, [x509.DNSName(SERVER_NAME), x509.IPAddress(ip_address("127.0.0.1"))])


def _server_context():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with as_file(_SERVER.certificate + AUTHORITY.certificate + _SERVER.key) as path:
        context.load_cert_chain(path)
    context.load_verify_locations(cadata=ROOT.certificate.decode())
    context.verify_mode = ssl.CERT_OPTIONAL
    return context


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, handler, tls=False, target=None):
        super().__init__(("127.0.0.1", 0), handler)
        self.port, self.target, self.seen = self.server_address[1], target, []
        self._tls = tls and _server_context()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, request, address):
        with suppress(OSError):
            connection = self._tls.wrap_socket(request, server_side=True) if self._tls else request
            with connection:
                super().finish_request(connection, address)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@dataclass
class Visit:
    authorization: str | None
    certificate: str | None
    impersonation: dict[str, list[str]]


class _JsonHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self, status, value):
        body = json.dumps(value).encode() + b"\n"
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Apiserver(_JsonHandler):
    """It answers every GET with one event, and refuses only the token `revoked`."""

    def do_GET(self):
        peer = isinstance(self.connection, ssl.SSLSocket) and self.connection.getpeercert()
        names = [name for name in self.headers if name.lower().startswith("impersonate-")]
        visit = Visit(
            self.headers["Authorization"],
            peer["subject"][0][0][1] if peer else None,
            {name.lower(): self.headers.get_all(name) for name in names},
        )
        self.server.seen.append(visit)
        if visit.authorization == "Bearer revoked":
            self.answer(401, {"message": "Unauthorized"})
        else:
            self.answer(200, {"type": "ADDED", "object": {}})


class OidcProvider(_JsonHandler):
    """The server's `target` gives the status and answer for a form and an Authorization header."""

    def do_GET(self):
        self.answer(200, {"token_endpoint": f"https://127.0.0.1:{self.server.port}/token"})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.server.seen.append((form, self.headers["Authorization"]))
        self.answer(*self.server.target(*self.server.seen[-1]))


def _join(client, port, first=b""):
    """Whatever host was asked for, a proxy connects to this port of loopback."""
    with socket.create_connection(("127.0.0.1", port)) as target:
        target.sendall(first)
        other = {client: target, target: client}
        while True:
            source = select.select(list(other), [], [])[0][0]
            if not (data := source.recv(65536)):
                return
            other[source].sendall(data)


class HttpProxy(_JsonHandler):
    """It notes the host and the login, and refuses the password `wrong`."""

    def _admits(self, host):
        login = b64decode(self.headers.get("Proxy-Authorization", "").removeprefix("Basic ")).decode()
        self.server.seen.append((host, login))
        self.close_connection = True
        if login.endswith(":wrong"):
            self.answer(407, {})
        return not login.endswith(":wrong")

    def do_CONNECT(self):
        if self._admits(self.path.rpartition(":")[0]):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            _join(self.connection, self.server.target)

    def do_GET(self):
        if self._admits(self.path.split("/")[2]):
            headers = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
            _join(self.connection, self.server.target, f"{self.requestline}\r\n{headers}\r\n".encode())


class SocksProxy(socketserver.StreamRequestHandler):
    """As HttpProxy, in SOCKS 5."""

    def _counted(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def handle(self):
        self.rfile.read(1)
        wants_login, login = 2 in self._counted(), ""
        self.wfile.write(b"\x05\x02" if wants_login else b"\x05\x00")
        if wants_login:
            self.rfile.read(1)
            login = f"{self._counted().decode()}:{self._counted().decode()}"
            self.wfile.write(b"\x01\x01" if login.endswith(":wrong") else b"\x01\x00")
        if login.endswith(":wrong"):
            return
        is_name = self.rfile.read(4)[3] == 3
        host = self._counted().decode() if is_name else str(ip_address(self.rfile.read(4)))
        self.rfile.read(2)
        self.server.seen.append((host, login))
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        _join(self.connection, self.server.target)
