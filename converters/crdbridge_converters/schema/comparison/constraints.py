"""The keywords of one schema node that refuse a value which the old node accepted."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction

from crdbridge_converters.schema.comparison.change import Change, Kind
from crdbridge_converters.schema.comparison.guarantees import Known
from crdbridge_converters.schema.comparison.pattern_inclusion import still_matches
from crdbridge_converters.schema.formats import FORMATS
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Path
from crdbridge_converters.schema.validation import violations
from crdbridge_converters.values import Object, canonical, show

_SIZES = {"Length": "string", "Items": "array", "Properties": "object"}
_CHECKED_FORMATS = {
    *(name.replace("-", "") for name in FORMATS),
    *("bsonobjectid", "uuid3", "uuid4", "uuid5", "isbn", "isbn10", "isbn13", "creditcard", "ssn"),
    *("hexcolor", "rgbcolor", "k8sshortname", "k8slongname"),
}


def tightenings(old: Known, new: Object, path: Path) -> Iterator[Change]:
    rules: tuple[tuple[Kind, Callable[[Known, Object], Iterator[str]]], ...] = (
        (Kind.BOUND_TIGHTENED, _sizes),
        (Kind.BOUND_TIGHTENED, _limits),
        (Kind.PATTERN_TIGHTENED, _pattern),
        (Kind.FORMAT_TIGHTENED, _format),
    )
    changes = [Change(kind, path, message) for kind, rule in rules for message in rule(old, new)]
    if not changes or not _admits_every_listed_value(old, new):
        yield from changes
    yield from _enum(old, new, path)
    if "integer" in old.types and new.get("format") == "int32" and "int32" not in old.all("format"):
        yield Change(Kind.FORMAT_TIGHTENED, path, "format int32 is new: larger numbers may fail", "warning")


def _admits_every_listed_value(old: Known, new: Object) -> bool:
    if _format_of(new) in _CHECKED_FORMATS and new["format"] not in FORMATS:
        return False
    schema = Schema(new | {"enum": None})
    return any(enum and not any(violations(schema, each) for each in enum) for enum in old.all("enum"))


def _said(keyword: str, before: list[object], after: object) -> str:
    return f"{keyword} {show(after)} " + (f"replaces {show(before[0])}" if before else "is new")


def _enum(old: Known, new: Object, path: Path) -> Iterator[Change]:
    allowed = set(map(canonical, new.get("enum") or ()))
    if not allowed:
        return
    enums = [enum for enum in old.all("enum") if enum] or [[True, False]] * (old.types == {"boolean"})
    if not enums:
        yield Change(Kind.ENUM_TIGHTENED, path, f"only {show(new['enum'])} are allowed, where any value was")
        return
    before = min(enums, key=len)
    if lost := [value for value in before if canonical(value) not in allowed]:
        yield Change(Kind.ENUM_TIGHTENED, path, f"the enum lacks {show(lost)}", total=lost == before)


def _sizes(old: Known, new: Object) -> Iterator[str]:
    for what, type in _SIZES.items():
        for keyword, sign, loosest in ((f"min{what}", -1, 0), (f"max{what}", 1, math.inf)):
            if type in old.types and new.get(keyword) is not None:
                before = old.all(keyword)
                if all(sign * new[keyword] < sign * each for each in (*before, loosest)):
                    yield _said(keyword, before, new[keyword])
    if "array" in old.types and new.get("uniqueItems") and not any(old.all("uniqueItems")):
        yield "uniqueItems is new"


def _reach(limit: float, closed: bool, whole: bool) -> tuple[float, bool]:
    """For whole numbers, `< 10` is `<= 9`."""
    return (math.floor(limit) if closed else math.ceil(limit) - 1, True) if whole else (limit, closed)


def _limits(old: Known, new: Object) -> Iterator[str]:
    if "integer" not in old.types:
        return
    whole = "number" not in old.types
    for keyword, sign in (("minimum", -1), ("maximum", 1)):
        exclusive = f"exclusive{keyword.title()}"
        if new.get(keyword) is None:
            continue
        bounded = (new, *(part for part in old.parts if part.get(keyword) is not None))
        now, *earlier = (_reach(sign * raw[keyword], not raw.get(exclusive), whole) for raw in bounded)
        if all(now < each for each in earlier):
            yield _said(exclusive if new.get(exclusive) else keyword, old.all(keyword), new[keyword])
    if step := new.get("multipleOf"):
        before = old.all("multipleOf")
        if all(Fraction(str(each)) % Fraction(str(step)) for each in before + [1] * whole):
            yield _said("multipleOf", before, step)


def _pattern(old: Known, new: Object) -> Iterator[str]:
    if "string" in old.types and new.get("pattern"):
        before = old.all("pattern")
        if not any(still_matches(each, new["pattern"]) for each in before or [""]):
            yield _said("pattern", before, new["pattern"])


def _format_of(raw: Object) -> str:
    return str(raw.get("format")).replace("-", "")


def _format(old: Known, new: Object) -> Iterator[str]:
    name = _format_of(new)
    if "string" in old.types and name in _CHECKED_FORMATS:
        narrower = {"uuid": ("uuid3", "uuid4", "uuid5"), "isbn": ("isbn10", "isbn13")}.get(name, ())
        if not any(_format_of(part) in (name, *narrower) for part in old.parts):
            yield _said("format", old.all("format"), new["format"])
