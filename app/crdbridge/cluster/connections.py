"""The way to one server, direct or through a proxy as in Go's HTTP client, and blocking calls along it."""

import os
import re
import ssl
import warnings
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import urllib3
from kubernetes.client.rest import should_bypass_proxies
from urllib3.contrib.socks import SOCKSProxyManager
from yarl import URL

from crdbridge.cluster.api_errors import ConnectionLost, NotConnected, TimedOut, Unreachable, Untrusted
from crdbridge.cluster.client_tls import client_context
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import show

Headers = Sequence[tuple[str, str]]
"""A name may come more than once."""

CONNECT_SECONDS = 5
_KEPT_CONNECTIONS = 32
_SOCKS_PORT = 1080
_LOOPBACK = ["localhost", "127.0.0.0/8", "::1"]


@dataclass(frozen=True, repr=False)
class Proxy:
    url: URL
    """Without the user and the password, so that no message can show them."""
    user: str | None
    password: str | None

    @property
    def is_socks(self) -> bool:
        return self.url.scheme.startswith("socks")

    @property
    def headers(self) -> dict[str, str]:
        if not self.user and not self.password:
            return {}
        login = b64encode(f"{self.user or ''}:{self.password or ''}".encode()).decode()
        return {"Proxy-Authorization": f"Basic {login}"}


@dataclass(frozen=True)
class Route:
    """All that decides which server a connection reaches."""

    role: str
    server: URL
    proxy: Proxy | None
    tls_server_name: str | None

    @classmethod
    def to(cls, role: str, address: str, proxy_url: str = "", tls_server_name: str | None = None) -> "Route":
        server = _parse_address(address)
        proxy = _parse_proxy(proxy_url, "proxy-url") if proxy_url else _proxy_in_environment(server)
        return cls(role, server, proxy, tls_server_name)

    def __str__(self) -> str:
        through = f" through the proxy {self.proxy.url}" if self.proxy else ""
        return f"{self.role} at {str(self.server).rstrip('/')}{through}"


def _parse_address(text: str) -> URL:
    with suppress(ValueError):
        url = URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host and url.port:
            urllib3.util.parse_url(str(url))  # It is stricter about hosts.
            return url.with_user(None)
    raise InputError(f"{show(text)} is not an https:// or http:// URL")


def _parse_proxy(text: str, setting: str) -> Proxy:
    with suppress(ValueError):
        url = URL(text)
        if url.host and url.scheme in ("http", "https", "socks5", "socks5h"):
            # To Go, both socks5 and socks5h leave it to the proxy to look up the server's name.
            scheme = "socks5h" if url.scheme == "socks5" else url.scheme
            address = URL.build(scheme=scheme, host=url.host, port=url.port or _SOCKS_PORT)
            proxy = Proxy(address, url.user, url.password)
            if proxy.is_socks and not f"{url.user}{url.password}".isascii():  # aiohttp-socks's limit.
                raise InputError(f"{setting} has a SOCKS user or password that is not ASCII")
            return proxy
    raise InputError(f"{setting} is not an http://, https:// or socks5:// URL")


def _proxy_in_environment(server: URL) -> Proxy | None:
    name = f"{server.scheme.upper()}_PROXY"
    text = _variable(name)
    exempt = [*_LOOPBACK, *_variable("NO_PROXY").lower().split(",")]
    if not text or any(_covers(entry.strip(), server) for entry in exempt):
        return None
    return _parse_proxy(text if "://" in text else f"http://{text}", name)


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _covers(entry: str, server: URL) -> bool:
    host = server.host_subcomponent or ""
    if entry.startswith((".", "*.")):  # Only subdomains. The package would take the name and addresses too.
        entry = entry.lstrip("*.")
        if entry.partition(":")[0] == host or re.fullmatch(r"[\d.]+", host):
            return False
    return bool(should_bypass_proxies(f"//{host}:{server.port}", entry))


class Pool:
    """Connections that all trust one authority and present one certificate."""

    def __init__(
        self, route: Route, authority: bytes | None, certificate_and_key: bytes = b"", verify: bool = True
    ) -> None:
        self._route, server, proxy = route, route.server, route.proxy
        name_behind_socks = route.tls_server_name if proxy and proxy.is_socks else None
        self.tls = client_context(authority, certificate_and_key, verify, name_behind_socks)
        options: dict[str, Any] = {"maxsize": _KEPT_CONNECTIONS}
        if server.scheme == "https":
            options |= {"ssl_context": self.tls, "server_hostname": route.tls_server_name}
        if not verify:
            options["cert_reqs"] = ssl.CERT_NONE
            # The user chose this, and kubectl does not warn of it.
            hosts = [re.escape(str(url.raw_host)) for url in (server, proxy.url if proxy else server)]
            about_ours = rf".* host '\[?({'|'.join(hosts)})\]?'"
            warnings.filterwarnings("ignore", about_ours, urllib3.exceptions.InsecureRequestWarning)
        self._sends_whole_urls = bool(proxy and not proxy.is_socks and server.scheme == "http")
        # A manager's own `request` would join the values of a repeated header on the way to a proxy.
        self._connections = _manager(proxy, self.tls, options).connection_from_url(str(server))

    def request(
        self, method: str, url: str, body: bytes | None, headers: Headers, seconds: float
    ) -> urllib3.BaseHTTPResponse:
        lines = urllib3.HTTPHeaderDict()
        for name, value in headers:
            lines.add(name, value.encode().decode("latin-1"))  # So that http.client sends it in UTF-8.
        try:
            return self._connections.urlopen(
                method,
                url if self._sends_whole_urls else urllib3.util.parse_url(url).request_uri,
                body=body,
                headers=lines,
                timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=seconds),
                retries=False,
                redirect=False,
                assert_same_host=False,
            )
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise _kind_of(error)(f"cannot reach {self._route}: {error.__cause__ or error}") from None

    def close(self) -> None:
        self._connections.close()


def _manager(proxy: Proxy | None, tls: ssl.SSLContext, options: dict[str, Any]) -> urllib3.PoolManager:
    if proxy is None:
        return urllib3.PoolManager(**options)
    if proxy.is_socks:
        return SOCKSProxyManager(str(proxy.url), proxy.user, proxy.password, **options)
    # kubectl holds an https:// proxy to the cluster's certificate authority.
    return urllib3.ProxyManager(str(proxy.url), proxy_headers=proxy.headers, proxy_ssl_context=tls, **options)


def _kind_of(error: Exception) -> type[Unreachable]:
    match error:
        case urllib3.exceptions.ProxyError():
            return _kind_of(error.original_error)
        case urllib3.exceptions.NewConnectionError():
            return NotConnected
        case urllib3.exceptions.ReadTimeoutError():
            return TimedOut
        case urllib3.exceptions.ProtocolError() | ConnectionError():
            return ConnectionLost
        case urllib3.exceptions.SSLError(args=(ssl.SSLEOFError(), *_)):
            return ConnectionLost
        case urllib3.exceptions.SSLError(args=(ssl.SSLCertVerificationError(), *_)):
            return Untrusted
        case _:  # Such as a connection that took too long to open.
            return Unreachable
