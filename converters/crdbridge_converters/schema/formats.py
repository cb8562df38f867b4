"""The string formats that the apiserver checks. It ignores any other."""

import base64
import ipaddress
import re
from collections.abc import Callable
from datetime import date

from crdbridge_converters.durations import parse_duration

_TIME = re.compile(r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?(z|[+-]\d\d:\d\d)", re.A | re.I)
_WORDY_DURATION = re.compile(
    r"\d+\s*(ns|us|µs|ms|[smhdw]\b|nano|micro|milli|sec|min|hr|hour|day|wk|week)", re.I
)


def _parses(parser: Callable[[str], object]) -> Callable[[str], bool]:
    def check(text: str) -> bool:
        try:
            parser(text)
        except ValueError:
            return False
        return True

    return check


def _matches(pattern: str) -> Callable[[str], bool]:
    compiled = re.compile(pattern, re.A | re.I)
    return lambda text: compiled.fullmatch(text) is not None


def _date(text: str) -> bool:
    return len(text) == 10 and text[4] == text[7] == "-" and _parses(date.fromisoformat)(text)


def _date_time(text: str) -> bool:
    return _date(text[:10]) and text[10:11] in ("T", "t") and _TIME.fullmatch(text[11:]) is not None


FORMATS: dict[str, Callable[[str], bool]] = {
    "byte": lambda text: bool(text) and _parses(lambda data: base64.b64decode(data, validate=True))(text),
    "cidr": lambda text: "/" in text and _parses(ipaddress.ip_interface)(text),
    "date": _date,
    "date-time": _date_time,
    "datetime": _date_time,
    "duration": lambda text: _parses(parse_duration)(text) or _WORDY_DURATION.search(text) is not None,
    "email": _matches(r".+@.+"),
    "hostname": lambda text: 0 < len(text) <= 255 and re.search(r"[\s/:@_]|^[-.]|\.\.", text) is None,
    "ipv4": _parses(ipaddress.IPv4Address),
    "ipv6": _parses(ipaddress.IPv6Address),
    "mac": _matches(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5,19}|[0-9a-f]{4}(\.[0-9a-f]{4}){2,9}"),
    "uri": _matches(r"(/|[a-z][-+.a-z0-9]*:)[^\x00-\x1f]*|\*"),
    "uuid": _matches(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"),
}
