"""Blocking connections to one server, direct or through a proxy."""

import re
import ssl
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import urllib3
from yarl import URL

from crdbridge.cluster.proxies import Proxy
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import show

Headers = Sequence[tuple[str, str]]
"""A name may come more than once."""

CONNECT_SECONDS = 5
_KEPT_CONNECTIONS = 32


def parse_address(text: str) -> URL:
    with suppress(ValueError):
        url = URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host and url.port:
            urllib3.util.parse_url(str(url))  # It is stricter about hosts.
            return url.with_user(None)
    raise InputError(f"{show(text)} is not an https:// or http:// URL")


class Pool:
    def __init__(self, server: URL, tls: ssl.SSLContext, proxy: Proxy | None, server_name: str = "") -> None:
        options: dict[str, Any] = {"maxsize": _KEPT_CONNECTIONS}
        if server.scheme == "https":
            options |= {"ssl_context": tls, "server_hostname": server_name or None}
        if tls.verify_mode == ssl.CERT_NONE:
            options["cert_reqs"] = ssl.CERT_NONE
            # The user chose this, and kubectl does not warn of it.
            hosts = [re.escape(str(url.raw_host)) for url in (server, proxy.url if proxy else server)]
            about_ours = rf".* host '\[?({'|'.join(hosts)})\]?'"
            warnings.filterwarnings("ignore", about_ours, urllib3.exceptions.InsecureRequestWarning)
        self._sends_whole_urls = bool(proxy and not proxy.is_socks and server.scheme == "http")
        # A manager's own `request` would join the values of a repeated header on the way to a proxy.
        self._connections = _manager(proxy, tls, options).connection_from_url(str(server))

    def request(
        self, method: str, url: str, body: bytes | None, headers: Headers, seconds: float
    ) -> urllib3.BaseHTTPResponse:
        lines = urllib3.HTTPHeaderDict()
        for name, value in headers:
            lines.add(name, value.encode().decode("latin-1"))  # So that http.client sends it in UTF-8.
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

    def close(self) -> None:
        self._connections.close()


def _manager(proxy: Proxy | None, tls: ssl.SSLContext, options: dict[str, Any]) -> urllib3.PoolManager:
    if proxy is None:
        return urllib3.PoolManager(**options)
    if proxy.is_socks:
        from urllib3.contrib.socks import SOCKSProxyManager

        return SOCKSProxyManager(str(proxy.url), proxy.user or None, proxy.password or None, **options)
    # kubectl holds an https:// proxy to the cluster's certificate authority.
    return urllib3.ProxyManager(str(proxy.url), proxy_headers=proxy.headers, proxy_ssl_context=tls, **options)
