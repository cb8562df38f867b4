"""Network addresses and URLs, as Go parses them. Each function raises ValueError for what Go refuses."""

import ipaddress
import re
from dataclasses import dataclass

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Cidr = ipaddress.IPv4Interface | ipaddress.IPv6Interface

_LEADING_ZEROS = re.compile(r"(?<![0-9a-fA-F])0+(?=[0-9a-fA-F])")
_SCHEME = re.compile(r"([a-zA-Z][-+.a-zA-Z0-9]*):")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_BAD_ESCAPE = re.compile(r"%(?![0-9a-fA-F]{2})")
_USER = re.compile(r"[-\w._:~!$&'()*+,;=%@]*", re.A)
_HOST = re.compile(r"""(?:[-\w.~!$&'()*+,;=:\[\]<>"]|[^\x00-\x7f]|%25|%[89a-fA-F][0-9a-fA-F])*""", re.A)
_PORT = re.compile(r"(:[0-9]*)?")


def parse_ip(text: str) -> Address:
    if "%" in text:
        raise ValueError("an IP address with a zone is not allowed")
    return ipaddress.ip_address(text)


def parse_cidr(text: str) -> Cidr:
    address, _, length = text.partition("/")
    if not re.fullmatch("0|[1-9][0-9]*", length):
        raise ValueError("a CIDR ends with a prefix length")
    return ipaddress.ip_interface(f"{parse_ip(address)}/{length}")


def without_leading_zeros(text: str) -> str:
    """Go took them in addresses before 1.17, and some of Kubernetes' checks still do."""
    return _LEADING_ZEROS.sub("", text)


@dataclass(frozen=True)
class Url:
    scheme: str = ""
    host: str = ""
    """With its port."""
    path: str = ""
    query: str = ""

    @property
    def port(self) -> str:
        found = re.search(r":([0-9]*)\Z", self.host)
        return found[1] if found else ""

    @property
    def hostname(self) -> str:
        return re.sub(r":[0-9]*\Z", "", self.host).removeprefix("[").removesuffix("]")


def parse_request_uri(text: str) -> Url:
    """An absolute URL or an absolute path."""
    if _CONTROL.search(text):
        raise ValueError("a URL has no control characters")
    if text == "*":
        return Url(path=text)
    found = _SCHEME.match(text)
    scheme = found[1].lower() if found else ""
    path, _, query = text[found.end() if found else 0 :].partition("?")
    if not path.startswith("/"):
        if not scheme:
            raise ValueError("a URL starts with a scheme or a slash")
        return Url(scheme, query=query)
    host = ""
    if scheme and path.startswith("//"):
        authority, slash, rest = path[2:].partition("/")
        host, path = _host_of(authority), slash + rest
    if _BAD_ESCAPE.search(path):
        raise ValueError("the URL's path has an invalid escape")
    return Url(scheme, host, path, query)


def _host_of(authority: str) -> str:
    user, _, host = authority.rpartition("@")
    if not _USER.fullmatch(user) or _BAD_ESCAPE.search(user):
        raise ValueError("the URL's user is invalid")
    if host.startswith("["):
        port = host[host.rindex("]") + 1 :]
    else:
        port = host[host.rindex(":") :] if ":" in host else ""
    if not _HOST.fullmatch(host) or not _PORT.fullmatch(port):
        raise ValueError("the URL's host is invalid")
    return host
