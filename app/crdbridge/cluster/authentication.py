"""Which of a user's ways to authenticate is used, in kubectl's order."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from urllib3.util import make_headers

from crdbridge.cluster import exec_plugin, gcp_provider
from crdbridge.cluster.credentials import Credential, NoCredential, bearer
from crdbridge.cluster.kubeconfig import Selection
from crdbridge.cluster.kubeconfig_fields import User, data_or_file
from crdbridge.cluster.oidc import OidcLogin
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import show

_TOKEN_FILE_SECONDS = 60


def client_certificate(user: User) -> bytes:
    """The kubeconfig's own, followed by its key."""
    certificate = data_or_file("client-certificate", user.client_certificate_data, user.client_certificate)
    if not certificate:
        return b""
    key = data_or_file("client-key", user.client_key_data, user.client_key)
    return certificate + b"\n" + key


def credential_source(selection: Selection) -> Callable[[], Credential]:
    """A function that gives a fresh credential. It may run a program, or call an identity provider."""
    user = selection.user
    if user.token_file:
        return _TokenFile(Path(user.token_file), user.token).read
    if user.token:
        return partial(Credential, bearer(user.token))
    if provider := user.auth_provider:
        if provider.name == "oidc":
            return OidcLogin(selection, provider.config).credential
        if provider.name == "gcp":
            return partial(gcp_provider.credential, provider.config)
        raise InputError(f"the auth-provider {show(provider.name)} is not supported: use an exec plugin")
    if user.username:
        login = f"{user.username}:{user.password}".encode().decode("latin-1")
        return partial(Credential, make_headers(basic_auth=login)["authorization"])
    if user.exec and not (user.client_certificate or user.client_certificate_data):
        return partial(exec_plugin.credential, user.exec, selection.server)
    return Credential


class _TokenFile:
    """The kubelet replaces a pod's token well before it expires. The last one serves if a reading fails."""

    def __init__(self, path: Path, fallback: str) -> None:
        self._path, self._last = path, bearer(fallback)
        self.read()

    def read(self) -> Credential:
        try:
            self._last = bearer(self._path.read_text("utf-8-sig", "replace")) or self._last
            problem = "it is empty"
        except OSError as error:
            problem = str(error.strerror)
        if not self._last:
            raise NoCredential(f"cannot read tokenFile {self._path}: {problem}")
        return Credential(self._last, expires=time.time() + _TOKEN_FILE_SECONDS)
