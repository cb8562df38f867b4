"""The servers under test, as processes on loopback."""

import http.client
import json
import os
import socket
import ssl
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from crdbridge.controlplane import tools
from crdbridge.controlplane.processes import free_ports
from crdbridge_certs.issuing import new_authority, new_leaf

HERE = Path(__file__).parent
BASELINE = "Go"
HEAD = (
    b"POST /convert?timeout=30s HTTP/1.1\r\nHost: 127.0.0.1\r\nUser-Agent: kube-apiserver-admission\r\n"
    b"Content-Length: %d\r\nAccept: application/json, */*\r\nContent-Type: application/json\r\n"
    b"Accept-Encoding: gzip\r\n\r\n"
)


def mebibytes(pid, measure):
    """VmRSS is what a process holds now, and VmHWM its peak."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(measure)) / 1024


def cpu_seconds(pid):
    """User and system time of all its threads. The id is what Linux's clock_getcpuclockid gives."""
    return time.clock_gettime(~pid << 3 | 2)


class Workshop:
    """A certificate and the compiled baseline, from which servers are started."""

    def __init__(self, folder):
        authority = new_authority("bench", time.time(), 86400)
        leaf = new_leaf(authority, ["127.0.0.1"], time.time(), 86400)
        self.authority = authority.certificate
        self._certificate, self._key, self._baseline = (folder / name for name in ("crt", "key", "baseline"))
        self._certificate.write_bytes(leaf.certificate)
        self._key.write_bytes(leaf.key)
        go = tools.install("go-nocgo") / "go"
        env = os.environ | {"CGO_ENABLED": "0", "GOTOOLCHAIN": "local"}
        build = [go, "build", "-buildvcs=false", "-o", self._baseline]
        subprocess.run(build, cwd=HERE / "baseline", env=env, check=True)
        self.go_version = subprocess.check_output([go, "env", "GOVERSION"], env=env, text=True).strip()

    def start(self, name, **env):
        """`name` is Go, or a file in apps/."""
        port, admin = free_ports(2)
        if name == BASELINE:
            command = [self._baseline, f"127.0.0.1:{port}", self._certificate, self._key]
        else:
            [app] = HERE.glob(f"apps/{name}.*")
            command = [sys.executable, "-m", "crdbridge", "serve", app, "--standalone", "--drain", "0s"]
            command += [
                "--port",
                port,
                "--admin-port",
                admin,
                "--tls-cert",
                self._certificate,
                "--tls-key",
                self._key,
            ]
        return Server(command, env, port, self.authority)


class Server:
    def __init__(self, command, env, port, authority):
        self.port, self.tls = port, ssl.create_default_context(cadata=authority.decode())
        self._process = subprocess.Popen(
            list(map(str, command)), env=os.environ | env, stderr=subprocess.DEVNULL
        )

    def __enter__(self):
        for _ in range(300):
            with suppress(ConnectionError):
                self.connect().close()
                return self
            time.sleep(0.1)
        self.__exit__()
        raise RuntimeError(f"{self._process.args} does not listen")

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def connect(self):
        return Connection(self.port, self.tls)

    def cpu_seconds(self):
        return cpu_seconds(self._process.pid)

    def mebibytes(self, measure):
        return mebibytes(self._process.pid, measure)

    def converted(self, body):
        connection = self.connect()
        try:
            return json.loads(connection.post(body))["response"]["convertedObjects"]
        finally:
            connection.close()


class Connection:
    """Sends the head and the body in one write, as the apiserver does. http.client would use two."""

    def __init__(self, port, context):
        plain = socket.create_connection(("127.0.0.1", port), timeout=120)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = context.wrap_socket(plain, server_hostname="127.0.0.1")
        self.close = self.socket.close

    def post(self, body):
        self.socket.sendall(HEAD % len(body) + body)
        response = http.client.HTTPResponse(self.socket)
        response.begin()
        reply = response.read()
        if b'"status":"Success"' not in reply[:300] + reply[-300:]:
            raise RuntimeError(reply[:300] + reply[-300:])
        return reply
