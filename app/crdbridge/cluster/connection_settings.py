"""An apiserver's address, and how to connect and prove who we are. Requests and watches share it."""

import ssl
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from urllib3.util import create_urllib3_context

from crdbridge.cluster import credentials
from crdbridge.cluster.api_errors import Unreachable
from crdbridge_converters.values import Object

JSON = "application/json"
USER_AGENT = "crdbridge"
CONNECT_SECONDS = 5


class Endpoint:
    """One reading of the kubeconfig."""

    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._configuration, self.namespace = credentials.load(kubeconfig, context)
        self.pool: Any = credentials.pool(self._configuration)
        self.proxy: str | None = self.pool.proxy and self.pool.proxy.url
        self.tls_server_name: str | None = self._configuration.tls_server_name or None

    def url(self, path: str, query: Object) -> str:
        given = {key: value for key, value in query.items() if value is not None}
        return f"{self._configuration.host}{path}?{urlencode(given)}"

    def headers(self) -> dict[str, str]:
        """Renews the token if it is due."""
        headers = {"Accept": JSON, "User-Agent": USER_AGENT}
        if token := credentials.authorization(self._configuration):
            headers["Authorization"] = token
        return headers

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """What `pool` trusts and presents, for a client that cannot use the pool."""
        settings = self._configuration
        context = create_urllib3_context(
            cert_reqs=ssl.CERT_REQUIRED if settings.verify_ssl else ssl.CERT_NONE
        )
        if settings.ssl_ca_cert:
            context.load_verify_locations(settings.ssl_ca_cert)
        else:
            context.load_default_certs()
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file)
        return context

    def unreachable(self, kind: type[Unreachable], cause: object) -> Unreachable:
        return kind(f"cannot reach the apiserver at {self._configuration.host}: {cause}")
