"""Go's duration strings, as nanoseconds."""

import re
from collections.abc import Mapping

from crdbridge_converters.values import INT64, UnfitValue

SECOND = 10**9
UNITS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": SECOND,
    "m": 60 * SECOND,
    "h": 3600 * SECOND,
}
_USUAL = re.compile(r"(?=.)(?:([0-9]{1,6})h)?(?:([0-9]{1,6})m)?(?:([0-9]{1,6})s)?")
AS_GO_WRITES = re.compile(r"(?:[1-9][0-9]{0,4}h[1-5]?[0-9]m|[1-9]m|[1-5][0-9]m)?[1-5]?[0-9]s")
"""Whole seconds under 100,000 hours, as `format_duration` spells them."""
_TERM = re.compile(r"(?=\.?[0-9])([0-9]*)(?:\.([0-9]*))?([^0-9.]+)")


def parse_duration(text: str, units: Mapping[str, int] = UNITS) -> int:
    """Raises ValueError for what Go's time.ParseDuration refuses."""
    if usual := _USUAL.fullmatch(text):
        hours, minutes, seconds = usual.groups(0)
        return (int(hours) * 3600 + int(minutes) * 60 + int(seconds)) * SECOND
    body = text[1:] if text[:1] in ("+", "-") else text
    total = at = 0
    while body != "0" and (at == 0 or at < len(body)):
        term = _TERM.match(body, at)
        if term is None or term[3] not in units:
            raise UnfitValue("is not a duration such as 90s or 1h30m")
        # Twenty digits overflow in any unit.
        total += int(term[1].lstrip("0")[:20] or 0) * units[term[3]] + _part(term[2] or "", units[term[3]])
        at = term.end()
    return _bounded(-total if text.startswith("-") else total)


def _part(digits: str, unit: int) -> int:
    """A fraction of a unit, rounded as Go does: the digits that fit in 64 bits, times a float."""
    digits = digits[:40]
    while int(digits or 0) > 2**63:
        digits = digits[:-1]
    return int(float(digits or 0) * (unit / 10.0 ** len(digits)))


def format_duration(nanoseconds: int) -> str:
    """The spelling of Go's Duration.String."""
    seconds, fraction = divmod(nanoseconds, SECOND)
    if not fraction and 0 <= seconds < 10**9:
        minutes, seconds = divmod(seconds, 60)
        if minutes < 60:
            return f"{minutes}m{seconds}s" if minutes else f"{seconds}s"
        return f"{minutes // 60}h{minutes % 60}m{seconds}s"
    sign, size = "-" * (nanoseconds < 0), abs(_bounded(nanoseconds))
    if size < SECOND:
        unit = "ns" if size < 10**3 else "\N{MICRO SIGN}s" if size < 10**6 else "ms"
        return f"{sign}{_decimal(size, UNITS[unit])}{unit}"
    minutes, rest = divmod(size, UNITS["m"])
    head = f"{minutes // 60}h{minutes % 60}m" if minutes >= 60 else f"{minutes}m" if minutes else ""
    return f"{sign}{head}{_decimal(rest, SECOND)}s"


def _decimal(size: int, unit: int) -> str:
    whole, fraction = divmod(size, unit)
    return f"{whole}.{str(unit + fraction)[1:].rstrip('0')}" if fraction else str(whole)


def _bounded(nanoseconds: int) -> int:
    if nanoseconds not in INT64:
        raise UnfitValue("is longer than a duration can be (292 years)")
    return nanoseconds
