"""The formats that the apiserver checks. It ignores any other.

The list is that of apiextensions-apiserver's `validation/formats.go`, and the checks follow kube-openapi's
`strfmt`.
"""

import base64
import re
from collections.abc import Callable
from datetime import date

import re2

from crdbridge_converters.addresses import parse_cidr, parse_ip, parse_request_uri, without_leading_zeros
from crdbridge_converters.durations import UNITS, parse_duration
from crdbridge_converters.values import Object, UnfitValue

Check = Callable[[str], bool]

NUMBER_RANGES = {
    ("integer", "int32"): (-(2**31), 2**31 - 1),
    ("integer", "int64"): (-(2**63), 2**63 - 1),
    ("number", "float"): (-3.4028235e38, 3.4028235e38),
}
"""By type and format. Kubernetes before 1.36 stores an int32 or a float that Go clients cannot read."""
NOT_ALWAYS_ENFORCED = frozenset({"k8sshortname", "k8slongname"})
"""Kubernetes 1.34 still stores any string there."""

_TIME = re.compile(r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(.\d+)?(z|[+-]\d\d:\d\d)", re.A)
_DURATION_TERM = re.compile(r"(\d+)[ \t\n\f\r]*([A-Za-zµ]+)", re.A)
_DURATION_WORDS = {
    "ns|nano.*": UNITS["ns"],
    "us|µs|micro.*": UNITS["us"],
    "ms|milli.*": UNITS["ms"],
    "s|sec.*": UNITS["s"],
    "m|min.*": UNITS["m"],
    "h|hr|hour.*": UNITS["h"],
    "d|day.*": 24 * UNITS["h"],
    "w|wk|week.*": 7 * 24 * UNITS["h"],
}
_HEX = "[0-9a-fA-F]"
_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_OCTET = r"\s*(0|[1-9]\d?|1\d\d|2[0-4]\d|25[0-5])\s*"
_HOST_CHARACTER = r"[0-9\pS\pL]"
_ATOM = r"(?:[-\w!#$%&'*+/=?^`{|}~]|[^\x00-\x7f])+"
_DOTTED = rf"{_ATOM}(\.{_ATOM})*"
_MAILBOX = rf'({_DOTTED}|"([^"\\]|\\.)+")@({_DOTTED}|\[[0-9a-fA-F.:]+\])'


def format_of(raw: Object) -> str:
    """The apiserver ignores dashes in a format's name."""
    return str(raw.get("format")).replace("-", "")


def parse_formatted_duration(text: str) -> int:
    """The nanoseconds of a `format: duration` field, which also takes words, as in `3 days`."""
    if parses(parse_duration)(text):
        return parse_duration(text)
    terms = [
        int(count) * unit
        for count, word in _DURATION_TERM.findall(text)
        for spellings, unit in _DURATION_WORDS.items()
        if re.fullmatch(spellings, word.lower())
    ]
    if not terms or any(int(count) >= 2**63 for count, _ in _DURATION_TERM.findall(text)):
        raise UnfitValue("is not a duration such as 90s or 7d")
    # Go's sum wraps around.
    return (sum(terms) + 2**63) % 2**64 - 2**63


def parses(parser: Callable[..., object]) -> Callable[..., bool]:
    """A check that the parser raises no ValueError."""

    def check(*arguments: object) -> bool:
        try:
            parser(*arguments)
        except ValueError:
            return False
        return True

    return check


def _matches(pattern: str) -> Check:
    return lambda text: re2.fullmatch(pattern, text) is not None


def _date(text: str) -> bool:
    return len(text) == 10 and text[4] == text[7] == "-" and parses(date.fromisoformat)(text)


def _date_time(text: str) -> bool:
    parts = text.lower().split("t")
    return len(parts) > 1 and _date(parts[0]) and _TIME.fullmatch(parts[1]) is not None


def _hostname(text: str) -> bool:
    letter = _HOST_CHARACTER
    alone, dotted = rf"{letter}-?{letter}*", rf"({letter}((-|{letter})*{letter})?\.)+\pL{{2,}}"
    encoded = text.encode()
    fits = len(encoded) <= 255 and all(len(label) <= 63 for label in encoded.split(b"."))
    return fits and _matches(f"{alone}|{dotted}")(text)


def _uuid(version: str = _HEX, variant: str = _HEX) -> Check:
    return _matches(f"{_HEX}{{8}}-?{_HEX}{{4}}-?{version}{_HEX}{{3}}-?{variant}{_HEX}{{3}}-?{_HEX}{{12}}")


def _isbn10(text: str) -> bool:
    digits = re.sub(r"[\s-]", "", text)
    if not re.fullmatch("[0-9]{9}[0-9X]", digits):
        return False
    return sum(place * "0123456789X".index(digit) for place, digit in enumerate(digits, 1)) % 11 == 0


def _isbn13(text: str) -> bool:
    digits = re.sub(r"[\s-]", "", text)
    if not re.fullmatch("[0-9]{13}", digits):
        return False
    return (sum(map(int, digits[::2])) + 3 * sum(map(int, digits[1::2]))) % 10 == 0


def _credit_card(text: str) -> bool:
    digits = re.sub("[^0-9]", "", text)
    issued = (
        r"4\d{12}(\d{3})?|5[1-5]\d{14}|6(011|5\d\d)\d{12}|3[47]\d{13}|3(0[0-5]|[68]\d)\d{11}"
        r"|(2131|1800|35\d{3})\d{11}"
    )
    doubled = sum(sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return _matches(issued)(digits) and (sum(map(int, digits[::-2])) + doubled) % 10 == 0


def _mac(text: str) -> bool:
    pairs = (f"{_HEX}{{2}}({mark}{_HEX}{{2}})+" for mark in ":-")
    is_grouped = _matches("|".join((*pairs, rf"{_HEX}{{4}}(\.{_HEX}{{4}})+")))(text)
    return is_grouped and len(re.findall(_HEX, text)) in (12, 16, 40)


FORMATS: dict[str, Check] = {
    "bsonobjectid": _matches(f"{_HEX}{{24}}"),
    "byte": lambda text: (
        bool(text) and len(text) % 4 == 0 and parses(lambda data: base64.b64decode(data, validate=True))(text)
    ),
    "cidr": lambda text: parses(parse_cidr)(without_leading_zeros(text)),
    "creditcard": _credit_card,
    "date": _date,
    "datetime": _date_time,
    "duration": parses(parse_formatted_duration),
    "email": _matches(rf"[ \t]*({_MAILBOX}|[^<>@]*<{_MAILBOX}>)[ \t]*(\(.*\)[ \t]*)?"),
    "hexcolor": _matches(f"#?({_HEX}{{3}}){{1,2}}"),
    "hostname": _hostname,
    "ipv4": lambda text: "." in text and parses(parse_ip)(without_leading_zeros(text)),
    "ipv6": lambda text: ":" in text and parses(parse_ip)(text),
    "isbn": lambda text: _isbn10(text) or _isbn13(text),
    "isbn10": _isbn10,
    "isbn13": _isbn13,
    "k8slongname": lambda text: len(text) <= 253 and _matches(rf"{_LABEL}(\.{_LABEL})*")(text),
    "k8sshortname": lambda text: len(text) <= 63 and _matches(_LABEL)(text),
    "mac": _mac,
    "rgbcolor": _matches(rf"rgb\({_OCTET},{_OCTET},{_OCTET}\)"),
    "ssn": _matches(r"\d{3}[- ]\d{2}[- ]\d{4}"),
    "uri": parses(parse_request_uri),
    "uuid": _uuid(),
    "uuid3": _uuid("3"),
    "uuid4": _uuid("4", "[89abAB]"),
    "uuid5": _uuid("5", "[89abAB]"),
}
"""Of strings, by the name that `format_of` gives."""
