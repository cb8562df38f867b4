"""What `serve` was told."""

import re
import socket
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from crdbridge.lifecycle.ownership import Installation
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import Object, show

_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"


@dataclass(frozen=True)
class WebhookAddress:
    """How the apiserver reaches the webhook."""

    host: str
    client_config: Object

    @classmethod
    def of_service(cls, text: str) -> "WebhookAddress":
        match = re.fullmatch(rf"({_LABEL})/({_LABEL})(?::([0-9]{{1,5}}))?", text)
        if not match or not 0 < int(match[3] or 443) < 2**16:
            raise InputError(f"--service is NAMESPACE/NAME or NAMESPACE/NAME:PORT, not {show(text)}")
        service = {"namespace": match[1], "name": match[2], "path": "/convert", "port": int(match[3] or 443)}
        return cls(f"{match[2]}.{match[1]}.svc", {"service": service})

    @classmethod
    def of_url(cls, text: str) -> "WebhookAddress":
        if not re.fullmatch(
            r"https://([-.\w]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/[-.\w]+)*/convert", text, re.A
        ):
            raise InputError(f"--url looks like https://HOST:PORT/convert, not {show(text)}")
        return cls(urlsplit(text).hostname or "", {"url": text})


@dataclass(frozen=True)
class Settings:
    """Durations are in seconds. With no address, the replica is standalone."""

    host: str
    port: int
    admin_port: int
    address: WebhookAddress | None
    name: str
    namespace: str | None
    release: str
    attach: bool
    adopt: bool
    tls_files: tuple[Path, Path] | None
    annotations: dict[str, str]
    ca_lifetime: float
    cert_lifetime: float
    lease_duration: float
    drain: float
    migrate: bool
    settle: float
    max_body: int
    kubeconfig: str | None
    context: str | None
    allow: list[str]
    observe: bool = False
    unready_if_held: bool = False
    admission: bool = True
    admission_config: str | None = None
    shows_values: bool = False
    """In logs, holds and replies. For `dev`, where they are all the user's own."""
    fingerprint: str = ""
    """Of the APP, once it is loaded."""

    def __post_init__(self) -> None:
        for flag, value in (("--name", self.name), ("--namespace", self.namespace)):
            if value is not None and not re.fullmatch(_LABEL, value):
                raise InputError(
                    f"{flag} is up to 63 lower-case letters, digits and hyphens, not {show(value)}"
                )
        if min(self.ca_lifetime, self.cert_lifetime, self.lease_duration) < 1:
            raise InputError("--ca-lifetime, --cert-lifetime and --lease-duration are at least 1s")

    @property
    def home(self) -> str:
        """The installation's namespace, once the cluster's default has been filled in."""
        assert self.namespace
        return self.namespace

    @property
    def installation(self) -> Installation:
        owner = f"{self.home}/{self.name}"
        return Installation(
            owner, self.attach, self.adopt, bool(self.tls_files), self.annotations, self.observe
        )

    @property
    def identity(self) -> str:
        """In a pod, its name."""
        return socket.gethostname()
