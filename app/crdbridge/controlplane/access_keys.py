"""Random keys and an administrator's token for one control plane."""

import json
import secrets
import time
from base64 import b64encode
from pathlib import Path

from crdbridge_certs.issuing import new_authority, new_leaf

_NAME = "crdbridge-local"
_LIFETIME = 365 * 86400


class Credentials:
    """Writes its files into a folder that only this user can enter."""

    def __init__(self, folder: Path) -> None:
        self.token = secrets.token_urlsafe(32)
        authority = new_authority(_NAME, time.time(), _LIFETIME)
        serving = new_leaf(authority, ["localhost", "127.0.0.1"], time.time(), _LIFETIME)
        accounts = new_authority("service accounts", time.time(), _LIFETIME)
        self.ca = authority.certificate.decode()
        files = {
            "tls-cert-file": serving.certificate,
            "tls-private-key-file": serving.key,
            "service-account-key-file": accounts.certificate,
            "service-account-signing-key-file": accounts.key,
            "token-auth-file": f"{self.token},admin,admin,system:masters\n".encode(),
        }
        for flag, content in files.items():
            (folder / flag).write_bytes(content)
        self.flags = [f"--{flag}={folder / flag}" for flag in files]

    def write_kubeconfig(self, path: Path, server: str) -> None:
        cluster = {"server": server, "certificate-authority-data": b64encode(self.ca.encode()).decode()}
        context = {"cluster": _NAME, "user": "admin", "namespace": "default"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": _NAME, "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": _NAME, "context": context}],
            "current-context": _NAME,
        }
        path.touch(0o600)
        path.write_text(json.dumps(config, indent=2))
