"""The functions that Kubernetes adds to CEL, and those that make the C++ library answer as Go's does.

One that raises ValueError makes its rule fail. The library cannot hold a Python object, so each of
Kubernetes' types, such as a URL, is a map with one key.
"""

import re
from collections.abc import Callable, Iterator
from datetime import timedelta
from fractions import Fraction
from ipaddress import IPv6Address
from itertools import pairwise
from typing import Any
from urllib.parse import parse_qs, quote, unquote

import re2

from crdbridge_converters.addresses import Address, Cidr, Url, parse_cidr, parse_ip, parse_request_uri
from crdbridge_converters.cel.runtime import Function
from crdbridge_converters.durations import parse_duration
from crdbridge_converters.quantity_text import parse_quantity
from crdbridge_converters.schema.cel_text import CelRule
from crdbridge_converters.schema.formats import FORMATS, parses
from crdbridge_converters.values import Object

_NUMBER = "(?:0|[1-9][0-9]*)"
_PRERELEASE = f"(?:{_NUMBER}|[0-9]*[-A-Za-z][-0-9A-Za-z]*)"
_SEMVER = re.compile(
    rf"({_NUMBER})\.({_NUMBER})\.({_NUMBER})(?:-({_PRERELEASE}(?:\.{_PRERELEASE})*))?"
    r"(?:\+[-0-9A-Za-z]+(?:\.[-0-9A-Za-z]+)*)?"
)
_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_QUIET = re2.Options()
_QUIET.log_errors = False


def _lists() -> Iterator[Function]:
    def last_index(items: list[Any], item: Any) -> int:
        return max((index for index, each in enumerate(items) if each == item), default=-1)

    yield Function("list.isSorted() bool", lambda items: all(a <= b for a, b in pairwise(items)))
    yield Function("list.sum() dyn", sum)
    yield Function("list.min() dyn", min)
    yield Function("list.max() dyn", max)
    yield Function("list.lastIndexOf(dyn) int", last_index)


def _find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    found: list[str] = []
    end = -1
    for match in re2.finditer(pattern, text, _QUIET):
        # Go skips an empty match that touches the one before.
        if match.end() != end:
            found.append(match[0])
        end = match.end()
    return found if limit < 0 else found[:limit]


def _patterns() -> Iterator[Function]:
    yield Function("string.find(string) string", lambda text, pattern: "".join(_find_all(text, pattern, 1)))
    yield Function("string.findAll(string) list", _find_all)
    yield Function("string.findAll(string, int) list", _find_all)


def _urls() -> Iterator[Function]:
    def make(text: str) -> Object:
        parse_request_uri(text)
        return {"url": text}

    def parts(url: Object) -> Url:
        return parse_request_uri(url["url"].partition("#")[0])

    def escaped(path: str) -> str:
        is_escaped = quote(path, safe="/%!$&'()*+,;=:@[]") == path
        return path if is_escaped else quote(unquote(path), safe="/$&+,;=:@")

    yield Function("isURL(string) bool", parses(parse_request_uri))
    yield Function("url(string) map", make)
    yield Function("map.getScheme() string", lambda url: parts(url).scheme)
    yield Function("map.getHost() string", lambda url: parts(url).host)
    yield Function("map.getHostname() string", lambda url: parts(url).hostname)
    yield Function("map.getPort() string", lambda url: parts(url).port)
    yield Function("map.getEscapedPath() string", lambda url: escaped(parts(url).path))
    yield Function("map.getQuery() map", lambda url: parse_qs(parts(url).query, keep_blank_values=True))


def _ip(given: str | Object) -> Address:
    address = parse_ip(given if isinstance(given, str) else given["address"])
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        raise ValueError("an IPv4-mapped IPv6 address is not allowed")
    return address


def _cidr(given: str | Object) -> Cidr:
    cidr = parse_cidr(given if isinstance(given, str) else given["address"])
    _ip(str(cidr.ip))
    return cidr


def _addresses() -> Iterator[Function]:
    def held(address: object) -> Object:
        return {"address": str(address)}

    def is_global_unicast(ip: Address) -> bool:
        is_broadcast = str(ip) == "255.255.255.255"
        return not (
            is_broadcast or ip.is_unspecified or ip.is_loopback or ip.is_multicast or ip.is_link_local
        )

    def is_link_local_multicast(ip: Address) -> bool:
        return ip.packed[:3] == b"\xe0\0\0" if ip.version == 4 else (int(ip) >> 112) & 0xFF0F == 0xFF02

    def contains(outer: Cidr, inner: Cidr) -> bool:
        return inner.ip in outer.network and inner.network.prefixlen >= outer.network.prefixlen

    yield Function("isIP(string) bool", parses(_ip))
    yield Function("ip(string) map", lambda text: held(_ip(text)))
    yield Function("ip.isCanonical(string) bool", lambda text: str(_ip(text)) == text)
    yield Function("map.family() int", lambda ip: _ip(ip).version)
    yield Function("map.isUnspecified() bool", lambda ip: _ip(ip).is_unspecified)
    yield Function("map.isLoopback() bool", lambda ip: _ip(ip).is_loopback)
    yield Function("map.isLinkLocalUnicast() bool", lambda ip: _ip(ip).is_link_local)
    yield Function("map.isLinkLocalMulticast() bool", lambda ip: is_link_local_multicast(_ip(ip)))
    yield Function("map.isGlobalUnicast() bool", lambda ip: is_global_unicast(_ip(ip)))
    yield Function("isCIDR(string) bool", parses(_cidr))
    yield Function("cidr(string) map", lambda text: held(_cidr(text)))
    yield Function("map.containsIP(dyn) bool", lambda cidr, ip: _ip(ip) in _cidr(cidr).network)
    yield Function("map.containsCIDR(dyn) bool", lambda outer, inner: contains(_cidr(outer), _cidr(inner)))
    yield Function("map.ip() map", lambda cidr: held(_cidr(cidr).ip))
    yield Function("map.masked() map", lambda cidr: held(_cidr(cidr).network))
    yield Function("map.prefixLength() int", lambda cidr: _cidr(cidr).network.prefixlen)
    yield Function("string(map) string", lambda address: address["address"])


def _parse_quantity(text: str) -> Fraction:
    """Go reads one with no digits, such as `Gi`, as zero."""
    return parse_quantity(re.sub(r"^([+-]|(?=.))", r"\g<1>0", text))


def _quantities() -> Iterator[Function]:
    def held(number: Fraction) -> Object:
        return {"quantity": str(number)}

    def amount(given: int | Object) -> Fraction:
        return Fraction(given if isinstance(given, int) else given["quantity"])

    def is_integer(quantity: Object) -> bool:
        return amount(quantity).denominator == 1 and abs(amount(quantity)) < 2**63

    def as_integer(quantity: Object) -> int:
        if not is_integer(quantity):
            raise ValueError("the quantity is not an integer")
        return int(amount(quantity))

    yield Function("isQuantity(string) bool", parses(_parse_quantity))
    yield Function("quantity(string) map", lambda text: held(_parse_quantity(text)))
    yield Function("sign(map) int", lambda quantity: _compare(quantity, held(Fraction(0))))
    yield Function("map.isInteger() bool", is_integer)
    yield Function("map.asInteger() int", as_integer)
    yield Function("map.asApproximateFloat() double", lambda quantity: float(amount(quantity)))
    yield Function("map.add(dyn) map", lambda one, other: held(amount(one) + amount(other)))
    yield Function("map.sub(dyn) map", lambda one, other: held(amount(one) - amount(other)))


def _parse_semver(text: str, normalize: bool = False) -> Object:
    if normalize:
        parts = [re.sub("^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
        text = ".".join([*parts, "0", "0"][:3])
    found = _SEMVER.fullmatch(text)
    if not found:
        raise ValueError("is not a semantic version")
    return {"semver": text.partition("+")[0]}


def _precedence(version: Object) -> tuple[Any, ...]:
    """It starts with the major, minor and patch numbers."""
    release, _, prerelease = version["semver"].partition("-")
    labels = [(0, int(each)) if each.isdigit() else (1, each) for each in prerelease.split(".")]
    return *map(int, release.split(".")), not prerelease, labels


def _semvers() -> Iterator[Function]:
    for arguments in ("string", "string, bool"):
        yield Function(f"isSemver({arguments}) bool", parses(_parse_semver))
        yield Function(f"semver({arguments}) map", _parse_semver)
    yield Function("map.major() int", lambda version: _precedence(version)[0])
    yield Function("map.minor() int", lambda version: _precedence(version)[1])
    yield Function("map.patch() int", lambda version: _precedence(version)[2])


def _compare(one: Object, other: Object) -> int:
    """Two versions, or two quantities."""
    if "semver" in one:
        return (_precedence(one) > _precedence(other)) - (_precedence(one) < _precedence(other))
    difference = Fraction(one["quantity"]) - Fraction(other["quantity"])
    return (difference > 0) - (difference < 0)


def _comparisons() -> Iterator[Function]:
    yield Function("map.compareTo(map) int", _compare)
    yield Function("map.isLessThan(map) bool", lambda one, other: _compare(one, other) < 0)
    yield Function("map.isGreaterThan(map) bool", lambda one, other: _compare(one, other) > 0)


def _is_qualified_name(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return _NAME.fullmatch(name) is not None and (not slash or FORMATS["k8slongname"](prefix))


def _named_formats() -> Iterator[Function]:
    def as_prefix(check: Callable[[str], bool]) -> Callable[[str], bool]:
        return lambda text: check(text[:-2] + "a" if len(text) > 1 and text.endswith("-") else text)

    def named(name: str) -> Callable[[], Object]:
        return lambda: {"format": name}

    checks: dict[str, Callable[[str], bool]] = {
        "dns1123Label": FORMATS["k8sshortname"],
        "dns1123Subdomain": FORMATS["k8slongname"],
        "dns1035Label": lambda text: text[:1].isalpha() and FORMATS["k8sshortname"](text),
    }
    checks |= {f"{name}Prefix": as_prefix(check) for name, check in checks.items()}
    checks |= {name: FORMATS[name] for name in ("uri", "uuid", "byte", "date", "datetime")}
    checks["qualifiedName"] = _is_qualified_name
    checks["labelValue"] = lambda text: not text or _NAME.fullmatch(text) is not None
    for name in checks:
        yield Function(f"format.{name}() map", named(name))
    # `cel_dialect` turns these lists of one or none into optionals.
    yield Function("format.named(string) list", lambda name: [{"format": name}] if name in checks else [])
    yield Function(
        "map.validate(string) list",
        lambda format, text: [] if checks[format["format"]](text) else [["invalid"]],
    )


FUNCTIONS = (
    *_lists(),
    *_patterns(),
    *_urls(),
    *_addresses(),
    *_quantities(),
    *_semvers(),
    *_comparisons(),
    *_named_formats(),
)


_NUMBER_LITERAL = re.compile(r"[0-9][\w.+-]*")
_RENAMED_METHODS = {"substring": "goSubstring", "indexOf": "goIndexOf"}


def _checked_if_text(check: str) -> tuple[str, str]:
    return "(cel.bind(given, dyn(", f"), type(given) == string ? dyn({check}(given)) : given))"


_BRACKETS = {
    "duration": _checked_if_text("goDuration"),
    "timestamp": _checked_if_text("goTimestamp"),
    **dict.fromkeys(("int", "uint", "double"), _checked_if_text("goNumber")),
    # Python cannot return an optional, so these return a list of one or none.
    **dict.fromkeys(("validate", "named"), ("(", ")[?0]")),
}
"""What stands for the brackets of a call, by the function's name."""


def rewritten(rule: CelRule) -> str:
    """So that it calls `go_functions` where the library would answer unlike the apiserver."""
    tokens = ["", *rule.tokens, "", ""]
    written, closers = [], []
    for before, token, after, later in zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False):
        receiver, dot, name = token.rpartition(".")
        if token == "(":
            opener, closer = _BRACKETS.get(before.rpartition(".")[2], ("(", ")"))
            written.append(opener)
            closers.append(closer)
        elif token == ")" and closers:
            written.append(closers.pop())
        elif after == "(" and name in _RENAMED_METHODS:
            written.append(receiver + dot + _RENAMED_METHODS[name])
        elif (name, after, later) == ("getMilliseconds", "(", ")"):
            written.append(f"{receiver}{dot}goMilliseconds")
        elif _NUMBER_LITERAL.fullmatch(token) and token != str(2**63):
            # Kubernetes lets a double be ordered against an int. The least int only compiles beside its sign.
            written.append(f"dyn({token})")
        else:
            written.append(token)
    return " ".join(written)


def _number(text: str) -> str:
    if text != text.strip():
        raise ValueError("a number has no spaces around it")
    return text


def _timestamp(text: str) -> str:
    if text != text.strip().upper():
        raise ValueError("a timestamp is in capitals, with no spaces around it")
    return text


def _substring(text: str, start: int, end: int | None = None) -> str:
    """The library refuses a range that reaches the end of a string that is not ASCII."""
    if not 0 <= start <= (len(text) if end is None else end) <= len(text):
        raise ValueError("the range of the substring is not within the string")
    return text[start:end]


def _index(text: str, part: str, start: int = 0) -> int:
    """The library refuses a start past the end."""
    if start < 0:
        raise ValueError("the index is negative")
    return text.find(part, start)


def go_functions() -> Iterator[Function]:
    yield Function("goDuration(string) string", lambda text: f"{parse_duration(text)}ns")
    yield Function("goNumber(string) string", _number)
    yield Function("goTimestamp(string) string", _timestamp)
    # The library counts only the milliseconds past a whole second.
    yield Function("duration.goMilliseconds() int", lambda span: int(span / timedelta(milliseconds=1)))
    yield Function("timestamp.goMilliseconds() int", lambda time: time.microsecond // 1000)
    yield Function("string.goSubstring(int) string", _substring)
    yield Function("string.goSubstring(int, int) string", _substring)
    yield Function("string.goIndexOf(string) int", _index)
    yield Function("string.goIndexOf(string, int) int", _index)
    yield Function("list.goIndexOf(dyn) int", lambda items, item: items.index(item) if item in items else -1)
