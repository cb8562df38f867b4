"""An apiserver's address, and how to connect and prove who we are. Requests and watches share it."""

import ssl
import threading
import time
from dataclasses import dataclass
from urllib.parse import urlencode

from crdbridge.cluster import authentication, client_tls, impersonation, kubeconfig, proxies
from crdbridge.cluster.api_errors import Unreachable
from crdbridge.cluster.credentials import Credential, NoCredential
from crdbridge.cluster.kubeconfig_fields import Server, User, data_or_file
from crdbridge.cluster.pool import Headers, Pool, parse_address
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import Object

JSON = "application/json"
USER_AGENT = "crdbridge"


@dataclass(frozen=True, repr=False)
class Access:
    """What a call needs for as long as one credential lasts."""

    credential: Credential
    headers: Headers
    tls: ssl.SSLContext
    pool: Pool


class Endpoint:
    """One reading of the kubeconfig."""

    def __init__(self, kubeconfig_path: str | None, context: str | None) -> None:
        selection = kubeconfig.select(kubeconfig_path, context)
        self.namespace = selection.namespace
        self._renewing = threading.Lock()
        try:
            self._configure(selection)
        except (InputError, NoCredential) as error:
            raise InputError(f"cannot use {selection.source}: {error}") from None

    def _configure(self, selection: kubeconfig.Selection) -> None:
        server = selection.server
        self._address = parse_address(server.server)
        self._base = str(self._address).rstrip("/")
        if server.proxy_url:
            self.proxy: proxies.Proxy | None = proxies.parse(server.proxy_url, "proxy-url")
        else:
            self.proxy = proxies.from_environment(self._address)
        self._headers = [("User-Agent", USER_AGENT), *impersonation.headers(selection.user)]
        if self._address.scheme == "http":  # kubectl sends no credential where anyone could read it.
            selection = kubeconfig.Selection(selection.source, Server(), User(), selection.namespace)
            server = selection.server
        self.tls_server_name = server.tls_server_name
        self._verifies = not server.insecure_skip_tls_verify
        self._authority = data_or_file(
            "certificate-authority", server.certificate_authority_data, server.certificate_authority
        )
        if self._authority and not self._verifies:
            raise InputError("insecure-skip-tls-verify is set beside a certificate authority: remove one")
        self._certificate = authentication.client_certificate(selection.user)
        self._fresh_credential = authentication.credential_source(selection)
        self._access = Access(Credential(expires=0), (), *self._connections(self._certificate))
        if not selection.user.exec and not selection.user.auth_provider:
            self.access()  # It waits for nothing, and spares the first watch a thread.

    def url(self, path: str, query: Object) -> str:
        given = {key: value for key, value in query.items() if value is not None}
        return f"{self._base}{path}?{urlencode(given)}"

    def unexpired_access(self) -> Access | None:
        """It never waits."""
        access = self._access
        return access if time.time() < access.credential.expires else None

    def access(self) -> Access:
        """Renews the credential if it is due. Callers that come together share one renewal."""
        with self._renewing:
            if not self.unexpired_access():
                try:
                    self._access = self._renewed(self._access)
                except InputError as error:
                    raise NoCredential(f"cannot renew the credentials: {error}") from None
            return self._access

    def _renewed(self, old: Access) -> Access:
        credential = self._fresh_credential()
        headers = list(self._headers)
        if credential.authorization:
            headers.append(("Authorization", credential.authorization))
        if credential.certificate_and_key == old.credential.certificate_and_key:
            return Access(credential, headers, old.tls, old.pool)
        # An open connection would go on presenting the old certificate.
        return Access(credential, headers, *self._connections(credential.certificate_and_key))

    def _connections(self, certificate_and_key: bytes) -> tuple[ssl.SSLContext, Pool]:
        context = client_tls.client_context(
            self._authority,
            certificate_and_key,
            verify=self._verifies,
            name_behind_socks=self.tls_server_name if self.proxy and self.proxy.is_socks else "",
        )
        return context, Pool(self._address, context, self.proxy, self.tls_server_name)

    def unreachable(self, kind: type[Unreachable], cause: object) -> Unreachable:
        route = f" through the proxy {self.proxy.url}" if self.proxy else ""
        return kind(f"cannot reach the apiserver at {self._base}{route}: {cause}")
