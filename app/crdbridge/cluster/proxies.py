"""Which proxy leads to a server, by the rules of Go's HTTP client."""

import os
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

from crdbridge_converters.errors import InputError

_SOCKS_PORT = 1080


@dataclass(frozen=True, repr=False)
class Proxy:
    url: URL
    """Without the user and the password, so that no message can show them."""
    user: str = ""
    password: str = ""

    @property
    def is_socks(self) -> bool:
        return self.url.scheme.startswith("socks")

    @property
    def headers(self) -> dict[str, str]:
        if not self.user and not self.password:
            return {}
        login = b64encode(f"{self.user}:{self.password}".encode()).decode()
        return {"Proxy-Authorization": f"Basic {login}"}


def parse(text: str, setting: str) -> Proxy:
    with suppress(ValueError):
        url = URL(text)
        if url.host and url.scheme in ("http", "https", "socks5", "socks5h"):
            # To Go, both socks5 and socks5h leave it to the proxy to look up the server's name.
            scheme = "socks5h" if url.scheme == "socks5" else url.scheme
            address = URL.build(scheme=scheme, host=url.host, port=url.port or _SOCKS_PORT)
            proxy = Proxy(address, url.user or "", url.password or "")
            if proxy.is_socks and not (proxy.user + proxy.password).isascii():  # aiohttp-socks's limit.
                raise InputError(f"{setting} has a SOCKS user or password that is not ASCII")
            return proxy
    raise InputError(f"{setting} is not an http://, https:// or socks5:// URL")


def from_environment(server: URL) -> Proxy | None:
    name = f"{server.scheme.upper()}_PROXY"
    text = _variable(name)
    if not text or _is_reached_directly(server):
        return None
    return parse(text if "://" in text else f"http://{text}", name)


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _is_reached_directly(server: URL) -> bool:
    host = server.raw_host or ""
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    entries = (entry.strip() for entry in _variable("NO_PROXY").lower().split(","))
    return any(_covers(entry, host, server.port) for entry in entries if entry)


def _covers(entry: str, host: str, port: int | None) -> bool:
    if entry == "*":
        return True
    address = _address(host)
    if "/" in entry:
        try:
            return address is not None and address in ip_network(entry, strict=False)
        except ValueError:
            return False
    if ":" in entry and not _address(entry):
        entry, _, wanted_port = entry.rpartition(":")
        if wanted_port not in ("", str(port)):
            return False
    if address:
        return address == _address(entry.strip("[]"))
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return host == entry or host.endswith(f".{entry}")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address
