"""The functions that Kubernetes adds to CEL.

The C++ library must be told of these, so a signature has the result's type last, and a method's receiver
first, as in `string.find(string) string`.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import reduce
from ipaddress import IPv6Address, ip_interface
from itertools import pairwise
from typing import Any
from urllib.parse import parse_qs, quote, unquote, unquote_to_bytes

from semver import Version

from crdbridge_converters.addresses import Address, Cidr, Url, parse_cidr, parse_ip, parse_request_uri
from crdbridge_converters.cel import standard
from crdbridge_converters.cel.standard import ORDER, Table, pattern_of
from crdbridge_converters.cel.values import Duration, Items, compare, equal, no_overload, type_name
from crdbridge_converters.quantity_text import SUFFIXES, parse_quantity
from crdbridge_converters.schema.formats import FORMATS, parses

_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_BAD_ESCAPE = re.compile("%(?![0-9a-fA-F]{2})")


def _sum(items: list[Any]) -> Any:
    if not items:
        raw = items.schema.raw.get("items", {}) if isinstance(items, Items) else {}
        return Duration(0) if raw.get("format") == "duration" else 0.0 if raw.get("type") == "number" else 0
    kinds = {type_name(type(item)) for item in items}
    kind = kinds.pop()
    if kinds or kind not in ("int", "uint", "double", "duration"):
        raise no_overload("sum", list)
    return reduce(standard.FUNCTIONS[f"_+_({kind}, {kind})"], items)


def _indexes(items: list[Any], item: Any) -> list[int]:
    return [index for index, each in enumerate(items) if equal(each, item)] or [-1]


def _find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    found: list[str] = []
    end = -1
    for match in pattern_of(pattern).finditer(text):
        # Go skips an empty match that touches the one before.
        if match.end() != end:
            found.append(match[0])
        end = match.end()
    return found if limit < 0 else found[:limit]


_LISTS: Table = {
    "list.isSorted() bool": lambda items: all(compare(a, b) <= 0 for a, b in pairwise(items)),
    "list.sum() dyn": _sum,
    "list.min() dyn": lambda items: min(items, key=ORDER),
    "list.max() dyn": lambda items: max(items, key=ORDER),
    "list.indexOf(dyn) int": lambda items, item: _indexes(items, item)[0],
    "list.lastIndexOf(dyn) int": lambda items, item: _indexes(items, item)[-1],
    "list.unwrapOpt() list": lambda optionals: [value for each in optionals for value in each],
    "optional.unwrap(list) list": lambda optionals: [value for each in optionals for value in each],
    "string.find(string) string": lambda text, pattern: "".join(_find_all(text, pattern, 1)),
    "string.findAll(string) list<string>": _find_all,
    "string.findAll(string, int) list<string>": _find_all,
}


def _url(text: str) -> Url:
    """Kubernetes checks it as a request's URL, and then reads it as a reference, which may lack a scheme."""
    parse_request_uri(text)
    text, _, fragment = text.partition("#")
    if _BAD_ESCAPE.search(fragment):
        raise ValueError("the URL's fragment has an invalid escape")
    if re.match("//(?!/)", text):
        return replace(parse_request_uri(f"any:{text}"), scheme="")
    return parse_request_uri(text)


def _escaped_path(url: Url) -> str:
    is_escaped = quote(url.path, safe="/%!$&'()*+,;=:@[]") == url.path
    return url.path if is_escaped else quote(unquote_to_bytes(url.path), safe="/$&+,;=:@")


def _query(url: Url) -> dict[str, list[str]]:
    pairs = (pair for pair in url.query.split("&") if ";" not in pair and not _BAD_ESCAPE.search(pair))
    return parse_qs("&".join(pairs), keep_blank_values=True, errors="strict")


_URLS: Table = {
    "isURL(string) bool": parses(parse_request_uri),
    "url(string) URL": _url,
    "URL.getScheme() string": lambda url: url.scheme,
    "URL.getHost() string": lambda url: unquote(url.host, errors="strict"),
    "URL.getHostname() string": lambda url: unquote(url.hostname, errors="strict"),
    "URL.getPort() string": lambda url: url.port,
    "URL.getEscapedPath() string": _escaped_path,
    "URL.getQuery() map<string,list<string>>": _query,
}


def _ip(text: str) -> Address:
    address = parse_ip(text)
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        raise ValueError("an IPv4-mapped IPv6 address is not allowed")
    return address


def _cidr(text: str) -> Cidr:
    _ip(text.partition("/")[0])
    return parse_cidr(text)


def _is_global_unicast(ip: Address) -> bool:
    is_broadcast = str(ip) == "255.255.255.255"
    return not (is_broadcast or ip.is_unspecified or ip.is_loopback or ip.is_multicast or ip.is_link_local)


def _is_link_local_multicast(ip: Address) -> bool:
    return ip.packed[:3] == b"\xe0\0\0" if ip.version == 4 else (int(ip) >> 112) & 0xFF0F == 0xFF02


def _contains(outer: Cidr, inner: Cidr) -> bool:
    return inner.ip in outer.network and inner.network.prefixlen >= outer.network.prefixlen


_ADDRESSES: Table = {
    "isIP(string) bool": parses(_ip),
    "ip(string) IP": _ip,
    "ip.isCanonical(string) bool": lambda text: str(_ip(text)) == text,
    "string(IP) string": str,
    "IP.family() int": lambda ip: ip.version,
    "IP.isUnspecified() bool": lambda ip: ip.is_unspecified,
    "IP.isLoopback() bool": lambda ip: ip.is_loopback,
    "IP.isLinkLocalUnicast() bool": lambda ip: ip.is_link_local,
    "IP.isLinkLocalMulticast() bool": _is_link_local_multicast,
    "IP.isGlobalUnicast() bool": _is_global_unicast,
    "isCIDR(string) bool": parses(_cidr),
    "cidr(string) CIDR": _cidr,
    "string(CIDR) string": str,
    "CIDR.containsIP(IP|string) bool": lambda cidr, ip: _ip(str(ip)) in cidr.network,
    "CIDR.containsCIDR(CIDR|string) bool": lambda outer, inner: _contains(outer, _cidr(str(inner))),
    "CIDR.ip() IP": lambda cidr: cidr.ip,
    "CIDR.masked() CIDR": lambda cidr: ip_interface(cidr.network),
    "CIDR.prefixLength() int": lambda cidr: cidr.network.prefixlen,
}


@dataclass(frozen=True, order=True)
class Quantity:
    """Go holds a count and a power of ten. They show: `1000m` is no integer, though `1` is."""

    amount: Fraction
    power: int = field(default=0, compare=False)
    is_big: bool = field(default=False, compare=False)
    """The count is not held in 64 bits."""

    def is_integer(self) -> bool:
        return not self.is_big and self.power >= 0 and -(2**63) <= self.amount < 2**63

    def as_integer(self) -> int:
        if not self.is_integer():
            raise ValueError("the quantity is not held as an integer")
        return int(self.amount)

    def as_float(self) -> float:
        count = float(self.amount / Fraction(10) ** self.power)
        return count * (float(10**self.power) if self.power >= 0 else 1 / float(10**-self.power))

    def plus(self, other: "Quantity | int", sign: int = 1) -> "Quantity":
        if isinstance(other, int):
            other = Quantity(Fraction(other))
        amount, is_big = self.amount + sign * other.amount, self.is_big or other.is_big
        if not is_big and not (self.amount and other.amount):
            return Quantity(amount, other.power if other.amount else self.power)
        power = min(self.power, other.power)
        counts = (each / Fraction(10) ** power for each in (self.amount, other.amount, amount))
        return Quantity(amount, power, is_big or not all(-(2**63) <= each < 2**63 for each in counts))


def _quantity(text: str) -> Quantity:
    # Go reads one with no digits, such as `Gi`, as zero.
    text = re.sub(r"^([+-]|(?=.))", r"\g<1>0", text)
    amount = parse_quantity(text)
    whole, fraction, suffix = re.findall(r"^[+-]?0*([0-9]+)\.?([0-9]*)(.*)", text)[0]
    if suffix.endswith("i"):
        if not fraction and len(whole) + 3 * math.log(SUFFIXES[suffix], 1024) < 14.5:
            return Quantity(amount)
        amount = max(min(amount, Fraction(2**63 - 1)), Fraction(1 - 2**63))
    else:
        power = round(math.log10(SUFFIXES[suffix])) if suffix in SUFFIXES else int(suffix[1:])
        if len(whole + fraction) <= 18 and power - len(fraction) >= -9:
            return Quantity(amount, power - len(fraction))
    return Quantity(Fraction(math.ceil(abs(amount) * 10**9), 10**9) * compare(float(amount), 0), -9, True)


_QUANTITIES: Table = {
    "isQuantity(string) bool": parses(_quantity),
    "quantity(string) Quantity": _quantity,
    "sign(Quantity) int": lambda quantity: compare(quantity.amount.numerator, 0),
    "Quantity.isInteger() bool": Quantity.is_integer,
    "Quantity.asInteger() int": Quantity.as_integer,
    "Quantity.asApproximateFloat() double": Quantity.as_float,
    "Quantity.add(Quantity|int) Quantity": Quantity.plus,
    "Quantity.sub(Quantity|int) Quantity": lambda one, other: one.plus(other, -1),
    "Quantity.compareTo(Quantity) int": compare,
    "Quantity.isLessThan(Quantity) bool": lambda one, other: one < other,
    "Quantity.isGreaterThan(Quantity) bool": lambda one, other: one > other,
}


def _semver(text: str, normalize: bool = False) -> Version:
    if normalize:
        parts = [re.sub("^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
        text = ".".join([*parts, "0", "0"][:3])
    version = Version.parse(text)
    if not text.isascii() or max(version.major, version.minor, version.patch) >= 2**64:
        raise ValueError("is not a semantic version")
    return version


_VERSIONS: Table = {
    "isSemver(string) bool": parses(_semver),
    "isSemver(string, bool) bool": parses(_semver),
    "semver(string) Version": _semver,
    "semver(string, bool) Version": _semver,
    "Version.major() int": lambda version: version.major,
    "Version.minor() int": lambda version: version.minor,
    "Version.patch() int": lambda version: version.patch,
    "Version.compareTo(Version) int": compare,
    "Version.isLessThan(Version) bool": lambda one, other: one < other,
    "Version.isGreaterThan(Version) bool": lambda one, other: one > other,
}


@dataclass(frozen=True)
class Format:
    check: Callable[[str], bool]


class ValidationMessage:
    """Stands for the apiserver's words. No function takes it, so an expression that reads them fails."""


def _is_qualified_name(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return _NAME.fullmatch(name) is not None and (not slash or FORMATS["k8slongname"](prefix))


def _named_formats() -> Table:
    def as_prefix(check: Callable[[str], bool]) -> Callable[[str], bool]:
        return lambda text: check(text[:-2] + "a" if len(text) > 1 and text.endswith("-") else text)

    checks: dict[str, Callable[[str], bool]] = {
        "dns1123Label": FORMATS["k8sshortname"],
        "dns1123Subdomain": FORMATS["k8slongname"],
        "dns1035Label": lambda text: text[:1].isalpha() and FORMATS["k8sshortname"](text),
    }
    checks |= {f"{name}Prefix": as_prefix(check) for name, check in checks.items()}
    checks |= {name: FORMATS[name] for name in ("uri", "uuid", "byte", "date", "datetime")}
    checks["qualifiedName"] = _is_qualified_name
    checks["labelValue"] = lambda text: not text or _NAME.fullmatch(text) is not None
    return {
        **{f"format.{name}() Format": lambda check=check: Format(check) for name, check in checks.items()},
        "format.named(string) optional_type<Format>": lambda name: (
            (Format(checks[name]),) if name in checks else ()
        ),
        "Format.validate(string) optional_type<list<string>>": lambda format, text: (
            () if format.check(text) else ([ValidationMessage()],)
        ),
    }


FUNCTIONS = _LISTS | _URLS | _ADDRESSES | _QUANTITIES | _VERSIONS | _named_formats()
