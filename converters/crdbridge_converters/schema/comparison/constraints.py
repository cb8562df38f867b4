"""The keywords of one schema node that refuse a value which the old node accepted."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction

from crdbridge_converters.schema.comparison.change import Change, Kind
from crdbridge_converters.schema.comparison.guarantees import Guarantees
from crdbridge_converters.schema.comparison.pattern_inclusion import still_matches
from crdbridge_converters.schema.formats import FORMATS, format_of
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Path
from crdbridge_converters.schema.validation import keyword_violations
from crdbridge_converters.values import Object, canonical, show

_SIZES = {"Length": "string", "Items": "array", "Properties": "object"}


def tightenings(old: Guarantees, new: Object, path: Path) -> Iterator[Change]:
    rules: tuple[tuple[Kind, Callable[[Guarantees, Object], Iterator[str]]], ...] = (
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


def _admits_every_listed_value(old: Guarantees, new: Object) -> bool:
    schema = Schema(new | {"enum": None})
    return any(
        enum and not any(keyword_violations(schema, each) for each in enum) for enum in old.all("enum")
    )


def _message(keyword: str, before: list[object], after: object) -> str:
    return f"{keyword} {show(after)} " + (f"replaces {show(before[0])}" if before else "is new")


def _enum(old: Guarantees, new: Object, path: Path) -> Iterator[Change]:
    allowed = set(map(canonical, new.get("enum") or ()))
    if not allowed:
        return
    enums = [enum for enum in old.all("enum") if enum]
    if not enums and old.types == {"boolean"}:
        enums = [[True, False]]
    if not enums:
        yield Change(Kind.ENUM_TIGHTENED, path, f"only {show(new['enum'])} are allowed, where any value was")
        return
    before = min(enums, key=len)
    if lost := [value for value in before if canonical(value) not in allowed]:
        yield Change(Kind.ENUM_TIGHTENED, path, f"the enum lacks {show(lost)}", total=lost == before)


def _sizes(old: Guarantees, new: Object) -> Iterator[str]:
    for measure, type in _SIZES.items():
        if type not in old.types:
            continue
        least, most = f"min{measure}", f"max{measure}"
        if new.get(least) is not None and new[least] > max([0, *old.all(least)]):
            yield _message(least, old.all(least), new[least])
        if new.get(most) is not None and new[most] < min([math.inf, *old.all(most)]):
            yield _message(most, old.all(most), new[most])
    if "array" in old.types and new.get("uniqueItems") and not any(old.all("uniqueItems")):
        yield "uniqueItems is new"


def _reach(raw: Object, keyword: str, whole: bool) -> tuple[float, bool]:
    """How far a `minimum` or `maximum` lets values go, and whether it includes that. Looser sorts higher."""
    limit = raw[keyword] if keyword == "maximum" else -raw[keyword]
    inclusive = not raw.get(f"exclusive{keyword.title()}")
    if not whole:
        return limit, inclusive
    # For whole numbers, `< 10` is `<= 9`.
    last = math.floor(limit) if inclusive else math.ceil(limit) - 1
    return last, True


def _limits(old: Guarantees, new: Object) -> Iterator[str]:
    if "integer" not in old.types:
        return
    whole = "number" not in old.types
    for keyword in ("minimum", "maximum"):
        if new.get(keyword) is None:
            continue
        earlier = [_reach(part, keyword, whole) for part in old.parts if part.get(keyword) is not None]
        if all(_reach(new, keyword, whole) < each for each in earlier):
            exclusive = f"exclusive{keyword.title()}"
            yield _message(exclusive if new.get(exclusive) else keyword, old.all(keyword), new[keyword])
    if step := new.get("multipleOf"):
        before = old.all("multipleOf")
        old_steps = [*before, 1] if whole else before
        if not any(Fraction(str(each)) % Fraction(str(step)) == 0 for each in old_steps):
            yield _message("multipleOf", before, step)


def _pattern(old: Guarantees, new: Object) -> Iterator[str]:
    if "string" in old.types and new.get("pattern"):
        before = old.all("pattern")
        if not any(still_matches(each, new["pattern"]) for each in before or [""]):
            yield _message("pattern", before, new["pattern"])


def _format(old: Guarantees, new: Object) -> Iterator[str]:
    name = format_of(new)
    if "string" in old.types and name in FORMATS:
        narrower = {"uuid": ("uuid3", "uuid4", "uuid5"), "isbn": ("isbn10", "isbn13")}.get(name, ())
        if not any(format_of(part) in (name, *narrower) for part in old.parts):
            yield _message("format", old.all("format"), new["format"])
