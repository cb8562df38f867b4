"""Running the program that a kubeconfig names to get a token or a client certificate."""

import io
import os
import shutil
import subprocess
import sys
import threading
from base64 import b64encode
from collections import deque
from datetime import datetime
from math import inf

import msgspec

from crdbridge.cluster.credentials import Credential, NoCredential, bearer
from crdbridge.cluster.kubeconfig_fields import Exec, Server, data_or_file
from crdbridge.documents.parsing import Unreadable, parse
from crdbridge_converters.values import Object, encode

_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
_QUOTED_BYTES = 1000


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _Answer(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Status


def credential(plugin: Exec, server: Server) -> Credential:
    has_terminal = bool(sys.stdin and sys.stdin.isatty())
    if plugin.interactive_mode == "Always" and not has_terminal:
        raise _failure(plugin, "needs a terminal, since its interactiveMode is Always")
    spec: Object = {"interactive": has_terminal and plugin.interactive_mode != "Never"}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(server)
    request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    variables = {each.name: each.value for each in plugin.env}
    variables["KUBERNETES_EXEC_INFO"] = encode(request).decode()
    return _credential_in(run(plugin, variables, spec["interactive"]), plugin)


def run(plugin: Exec, variables: dict[str, str], interactive: bool) -> bytes:
    """Gives its output. It has no time limit, since it may be waiting for someone to log in."""
    try:
        process = subprocess.Popen(
            # Like kubectl, look in our own PATH, not in one that the kubeconfig sets for the plugin.
            [shutil.which(plugin.command) or plugin.command, *plugin.args],
            env=os.environ | variables,
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if interactive else subprocess.PIPE,
        )
    except FileNotFoundError:
        raise _failure(plugin, f"was not found\n{plugin.install_hint}".strip()) from None
    except (OSError, ValueError) as error:
        raise _failure(plugin, f"cannot be run: {getattr(error, 'strerror', error)}") from None
    last_bytes: deque[int] = deque(maxlen=_QUOTED_BYTES)
    relay = threading.Thread(target=_relay, args=(process.stderr, last_bytes), name="plugin", daemon=True)
    relay.start()
    assert process.stdout
    with process.stdout:
        output: bytes = process.stdout.read()
    if process.wait() == 0:
        return output
    relay.join(1)  # A browser that the plugin opened may keep the pipe open.
    said = " ".join(bytes(last_bytes).decode(errors="replace").split())
    raise _failure(plugin, f"failed with exit status {process.returncode}" + (said and f": {said}"))


def _relay(stderr: io.BufferedReader | None, last_bytes: deque[int]) -> None:
    """Shows what the plugin says as it says it, since that may be a code to log in with."""
    if stderr is None:
        return
    with stderr:
        while chunk := stderr.read1():
            last_bytes.extend(chunk)
            print(chunk.decode(errors="replace"), end="", file=sys.stderr, flush=True)


def _cluster_info(server: Server) -> Object:
    authority = data_or_file(
        "certificate-authority", server.certificate_authority_data, server.certificate_authority
    )
    fields = {
        "server": server.server,
        "tls-server-name": server.tls_server_name,
        "insecure-skip-tls-verify": server.insecure_skip_tls_verify,
        "certificate-authority-data": b64encode(authority).decode(),
        "proxy-url": server.proxy_url,
    }
    config = next((each.extension for each in server.extensions if each.name == _CLUSTER_EXTENSION), None)
    return {name: value for name, value in fields.items() if value} | {"config": config}


def _credential_in(output: bytes, plugin: Exec) -> Credential:
    try:
        documents = parse(output.decode("utf-8-sig", "replace"))
        answer = msgspec.convert(documents[0].value if documents else None, _Answer)
    except Unreadable:  # Its text may quote a token.
        raise _failure(plugin, "printed no ExecCredential: its output is neither JSON nor YAML") from None
    except msgspec.ValidationError as error:
        raise _failure(plugin, f"printed no ExecCredential: {error}") from None
    if answer.api_version != plugin.api_version:
        raise _failure(plugin, f"answered in {answer.api_version}, not the kubeconfig's {plugin.api_version}")
    status = answer.status
    certificate, key = status.client_certificate_data, status.client_key_data
    if bool(certificate) != bool(key):
        raise _failure(plugin, "gave only one of clientCertificateData and clientKeyData")
    if not status.token and not certificate:
        raise _failure(plugin, "gave neither a token nor a client certificate")
    return Credential(
        bearer(status.token or ""),
        f"{certificate}\n{key}".encode() if certificate else b"",
        status.expiration_timestamp.timestamp() if status.expiration_timestamp else inf,
    )


def _failure(plugin: Exec, what: str) -> NoCredential:
    return NoCredential(f"the kubeconfig's plugin {plugin.command} {what}")
