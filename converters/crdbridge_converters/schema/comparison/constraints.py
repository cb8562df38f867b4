"""What an old schema guarantees at one place, and which keywords of the new one may refuse such a value."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

from crdbridge_converters.schema.comparison.change import Change, Kind
from crdbridge_converters.schema.comparison.patterns import still_matches
from crdbridge_converters.schema.formats import FORMATS, format_of
from crdbridge_converters.schema.node import ANYTHING, TYPES, Schema, types_of
from crdbridge_converters.schema.paths import Every, Path, Segment
from crdbridge_converters.schema.validation import keyword_violations
from crdbridge_converters.values import Object, canonical, dig, same, show


def branches(raw: Object, keyword: str) -> list[Object]:
    listed = raw.get(keyword)
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []


def _flattened(raws: Iterable[Any]) -> Iterator[Object]:
    for raw in raws:
        if isinstance(raw, dict):
            yield raw
            yield from _flattened(branches(raw, "allOf"))


@dataclass(frozen=True)
class Guarantees:
    schema: Schema
    also: tuple[Any, ...] = ()
    """What else holds here: from a parent's allOf, or from the branch that is being followed."""

    @cached_property
    def parts(self) -> list[Object]:
        return list(_flattened((self.schema.raw, *self.also)))

    @cached_property
    def types(self) -> frozenset[str]:
        return frozenset.intersection(*map(types_of, self.parts))

    def all(self, keyword: str) -> list[Any]:
        return [part[keyword] for part in self.parts if part.get(keyword) is not None]

    def given(self, raw: Object) -> "Guarantees":
        return Guarantees(self.schema, (*self.also, raw))

    def child(self, segment: Segment) -> "Guarantees | None":
        """None where nothing can be stored."""
        schema = self.schema.child(segment)
        if schema is None and segment is Every.ITEM and "array" in self.types:
            schema = ANYTHING
        if schema is None:
            return None
        key = {Every.ITEM: ("items",), Every.VALUE: ("additionalProperties",)}
        place = key[segment] if isinstance(segment, Every) else ("properties", str(segment))
        return Guarantees(schema, tuple(dig(part, *place) for part in self.parts[1:]))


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


def newly_required(old: Guarantees, new: Object) -> list[str]:
    before = {str(name) for names in old.all("required") for name in names}
    names = dict.fromkeys(map(str, new.get("required") or ()))
    return [name for name in names if name not in before] if "object" in old.types else []


def unmet(old: Guarantees, new: Object) -> Iterator[str]:
    """The keywords that may refuse a value which the old schema accepted."""
    for keyword, is_met in (("allOf", _all_of), ("anyOf", _any_of), ("oneOf", _one_of), ("not", _not)):
        unchanged = any(same(each, new.get(keyword)) for each in old.all(keyword))
        if new.get(keyword) not in (None, []) and not unchanged and not is_met(old, new):
            yield keyword


def _implies(old: Guarantees, branch: Object) -> bool:
    if not old.types <= types_of(branch) or newly_required(old, branch):
        return False
    if any(change.severity == "error" for change in tightenings(old, branch, ())) or any(unmet(old, branch)):
        return False
    below: dict[Segment, object] = {**(branch.get("properties") or {}), Every.ITEM: branch.get("items")}
    return all(
        _implies(child, raw)
        for segment, raw in below.items()
        if isinstance(raw, dict) and (child := old.child(segment))
    )


def _excludes(old: Guarantees, branch: Object) -> bool:
    """No old value suits the branch, as when it requires a field that is only now declared."""
    lacks = old.types == {"object"} and any(not old.child(name) for name in newly_required(old, branch))
    return lacks or not old.types & types_of(branch)


def _entails(one: Object, other: Object) -> bool:
    return same(one, other) or _implies(Guarantees(ANYTHING, (one,)), other)


def _all_of(old: Guarantees, new: Object) -> bool:
    return all(_implies(old, branch) for branch in branches(new, "allOf"))


def _any_of(old: Guarantees, new: Object) -> bool:
    wanted = branches(new, "anyOf")
    for cases in _case_splits(old):
        if cases and all(_implies_any(old.given(case), wanted) for case in cases):
            return True
    return False


def _case_splits(old: Guarantees) -> Iterator[list[Object]]:
    """Lists of cases. Every old value meets at least one case of each list."""
    yield [{}]
    if old.types != TYPES:
        yield [{"type": name} for name in old.types]
    for part in old.parts:
        yield branches(part, "anyOf")
        yield branches(part, "oneOf")


def _implies_any(old: Guarantees, wanted: list[Object]) -> bool:
    return any(_implies(old, branch) for branch in wanted)


def _one_of(old: Guarantees, new: Object) -> bool:
    possible = [branch for branch in branches(new, "oneOf") if not _excludes(old, branch)]
    if len(possible) == 1 and _implies(old, possible[0]):
        return True
    # A looser branch may match beside another, so the branches must mean the same.
    return any(_mean_the_same(branches(part, "oneOf"), possible) for part in old.parts)


def _mean_the_same(before: list[Object], after: list[Object]) -> bool:
    if not before or len(before) != len(after):
        return False
    return all(any(_entails(old, new) and _entails(new, old) for new in after) for old in before)


def _not(old: Guarantees, new: Object) -> bool:
    banned = new["not"]
    return _excludes(old, banned) or any(_entails(banned, before) for before in old.all("not"))
