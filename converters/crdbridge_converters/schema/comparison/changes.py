"""What a new schema refuses, drops or treats differently, at any depth."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

from crdbridge_converters.schema.cel_text import new_rules, rules_of
from crdbridge_converters.schema.comparison.change import Change, Kind
from crdbridge_converters.schema.comparison.patterns import still_matches
from crdbridge_converters.schema.formats import FORMATS, format_of
from crdbridge_converters.schema.node import (
    ANYTHING,
    INT_OR_STRING,
    LIST_TYPE,
    MAP_TYPE,
    TYPES,
    Schema,
    types_of,
)
from crdbridge_converters.schema.numbers import cut
from crdbridge_converters.schema.paths import Every, Path, Segment
from crdbridge_converters.schema.validation import keyword_violations
from crdbridge_converters.values import Object, canonical, clone, dig, same, show

_SIZES = {"Length": "string", "Items": "array", "Properties": "object"}


def _branches(raw: Object, keyword: str) -> list[Object]:
    listed = raw.get(keyword)
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []


def _flattened(raws: Iterable[Any]) -> Iterator[Object]:
    for raw in raws:
        if isinstance(raw, dict):
            yield raw
            yield from _flattened(_branches(raw, "allOf"))


@dataclass(frozen=True)
class Guarantees:
    """What the old schema guarantees at one place."""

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


def changes(old: Schema, new: Schema) -> list[Change]:
    """Pruning is named once, where it starts."""
    found = list(_compare(Guarantees(old, ({"type": "object"},)), new, ()))
    pruned = {change.path for change in found if change.kind == Kind.PRUNING_ENABLED}
    return [
        change
        for change in found
        if change.kind != Kind.PRUNING_ENABLED
        or not any(change.path[:depth] in pruned for depth in range(len(change.path)))
    ]


def field_changes(old: Schema, new: Schema) -> list[Change]:
    """For two fields of any type. Paths start at the field, and pruning is named wherever it applies."""
    return list(_compare(Guarantees(old), new, ()))


def _compare(old: Guarantees, new: Schema, path: Path) -> Iterator[Change]:
    if old.schema is ANYTHING and new is ANYTHING:
        return
    if change := _type_change(old, new, path):
        yield change
        if change.total:
            return
        old = old.given({"type": new.type, INT_OR_STRING: new.raw.get(INT_OR_STRING)})
    if old.schema.raw.get("nullable") and not new.raw.get("nullable") and new is not ANYTHING:
        yield Change(Kind.NULLABLE_REMOVED, path, "null is no longer allowed, so it is dropped or refused")
    yield from _tightenings(old, new.raw, path)
    yield from _required(old, new, path)
    for keyword in _unmet(old, new.raw):
        yield Change(Kind.LOGIC_TIGHTENED, path, f"{keyword} may refuse values that were allowed")
    yield from _cel(old, new, path)
    yield from _default(old, new, path)
    yield from _merging(old, new, path)
    if "array" in old.types and (item := old.child(Every.ITEM)):
        yield from _compare(item, new.items or ANYTHING, (*path, Every.ITEM))
    if "object" in old.types:
        yield from _fields(old, new, path)


def _type_change(old: Guarantees, new: Schema, path: Path) -> Change | None:
    allowed = types_of(new.raw)
    if old.types <= allowed:
        return None
    if old.types == TYPES and allowed == {_implied_type(old.schema)}:
        return Change(Kind.TYPE_CHANGED, path, f"the type goes from untyped to {new.type_name}", "warning")
    message = f"the type goes from {old.schema.type_name} to {new.type_name}"
    return Change(Kind.TYPE_CHANGED, path, message, total=old.types.isdisjoint(allowed))


def _implied_type(schema: Schema) -> str | None:
    """A v1beta1 schema often leaves out a type that its properties or items make plain."""
    if schema.raw.get("properties"):
        return "object"
    return "array" if schema.items else None


def _cel(old: Guarantees, new: Schema, path: Path) -> Iterator[Change]:
    def is_absent(name: str) -> bool:
        return not old.child(name) and not _has_default(new, name)

    for rule in new_rules(rules_of(old.schema), rules_of(new), is_absent):
        yield Change(Kind.CEL_TIGHTENED, path, f"the rule {show(rule.text, 200)} is new")


def _has_default(parent: Schema, name: str) -> bool:
    return "default" in (parent.child(name) or ANYTHING).raw


def _required(old: Guarantees, new: Schema, path: Path) -> Iterator[Change]:
    for name in _newly_required(old, new.raw):
        if not _has_default(new, name):
            yield Change(Kind.REQUIRED_ADDED, (*path, name), "is newly required")
            continue
        message = "is newly required. The apiserver fills in its default, but clients that validate do not"
        existed = name in old.schema.properties
        yield Change(Kind.REQUIRED_ADDED, (*path, name), message, "error" if existed else "warning")
    if new.is_resource and not old.schema.is_resource:
        for name in _newly_required(old, {"required": ["apiVersion", "kind"]}):
            yield Change(
                Kind.REQUIRED_ADDED, (*path, name), "is required, now that this is an embedded resource"
            )
        message = "is now an embedded resource, whose apiVersion, kind and metadata must be valid"
        yield Change(Kind.FORMAT_TIGHTENED, path, message)


def _default(old: Guarantees, new: Schema, path: Path) -> Iterator[Change]:
    before, after = old.schema.raw.get("default"), new.raw.get("default")
    if not same(_filled(before, new), _filled(after, new)):
        message = f"the default goes from {_shown(before)} to {_shown(after)}"
        yield Change(Kind.DEFAULT_CHANGED, path, message)


def _shown(default: object) -> str:
    return "none" if default is None else show(default)


def _list_type(schema: Schema) -> str:
    keys = f" by {', '.join(sorted(map(str, schema.list_keys)))}" if schema.list_keys else ""
    return f"{schema.raw.get(LIST_TYPE) or 'atomic'}{keys}"


def _merging(old: Guarantees, new: Schema, path: Path) -> Iterator[Change]:
    if "array" in old.types and _list_type(old.schema) != _list_type(new):
        message = f"the list type goes from {_list_type(old.schema)} to {_list_type(new)}"
        yield Change(Kind.LIST_TYPE_CHANGED, path, f"{message}, which changes what server-side apply merges")
    before, after = (each.raw.get(MAP_TYPE) or "granular" for each in (old.schema, new))
    if "object" in old.types and before != after:
        message = f"the map type goes from {before} to {after}, which changes what server-side apply merges"
        yield Change(Kind.MAP_TYPE_CHANGED, path, message)


def _filled(default: object, schema: Schema) -> object:
    """`{}` with defaults under it, and the same written out, fill in the same."""
    value = clone(default)
    schema.apply_defaults(value)
    return value


def _fields(old: Guarantees, new: Schema, path: Path) -> Iterator[Change]:
    before = old.schema
    if before.open and not before.values and not new.open and not new.values:
        yield Change(Kind.PRUNING_ENABLED, path, "fields that the schema does not declare are now pruned")
    for segment in {**before.children, **new.children}:
        was, now, below = old.child(segment), new.child(segment), (*path, segment)
        if segment is Every.ITEM or was is None:
            continue
        if now is None:
            yield Change(Kind.FIELD_REMOVED, below, "is no longer declared, so its values are pruned")
        elif segment == "metadata" and new.is_embedded and not before.is_embedded:
            yield from (change for change in _compare(was, now, below) if change.loses_data)
        elif segment == "metadata" and new.is_resource and not new.is_embedded:
            yield from _names(before, new, below)
        elif was.schema is not ANYTHING or segment is Every.VALUE:
            yield from _compare(was, now, below)
        elif any(_compare(was, now, below)):
            yield Change(Kind.FIELD_DECLARED, below, "was free-form, and now has a schema to meet", "warning")


def _names(old: Schema, new: Schema, path: Path) -> Iterator[Change]:
    """All that a schema may restrict in an object's own metadata."""
    for name in ("name", "generateName"):
        before, after = (dig(each.raw, "properties", "metadata", "properties", name) for each in (old, new))
        yield from _compare(Guarantees(Schema(before), ({"type": "string"},)), Schema(after), (*path, name))


def _tightenings(old: Guarantees, new: Object, path: Path) -> Iterator[Change]:
    changes = [
        *(Change(Kind.BOUND_TIGHTENED, path, text) for text in [*_sizes(old, new), *_limits(old, new)]),
        *(Change(Kind.PATTERN_TIGHTENED, path, text) for text in _pattern(old, new)),
        *(Change(Kind.FORMAT_TIGHTENED, path, text) for text in _format(old, new)),
    ]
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
    limit = (cut(raw[keyword]) if whole else raw[keyword]) * (1 if keyword == "maximum" else -1)
    inclusive = not raw.get(f"exclusive{keyword.title()}")
    if not whole:
        return limit, inclusive
    # For whole numbers, `< 10` is `<= 9`.
    return (limit if inclusive else limit - 1), True


def _limits(old: Guarantees, new: Object) -> Iterator[str]:
    if "integer" not in old.types:
        return
    for keyword in ("minimum", "maximum", "multipleOf"):
        if (limit := new.get(keyword)) is None:
            continue
        exclusive = f"exclusive{keyword.title()}"
        message = _message(exclusive if new.get(exclusive) else keyword, old.all(keyword), limit)
        if "number" in old.types and _is_tighter(old, new, keyword, whole=False):
            yield message
        elif _is_tighter(old, new, keyword, whole=True):
            yield message + ("" if cut(limit) == limit else f", and the apiserver cuts it to {cut(limit)}")


def _is_tighter(old: Guarantees, new: Object, keyword: str, whole: bool) -> bool:
    """For whole numbers, or for the others."""
    if keyword != "multipleOf":
        earlier = [_reach(part, keyword, whole) for part in old.parts if part.get(keyword) is not None]
        return all(_reach(new, keyword, whole) < each for each in earlier)
    step, *steps = (cut(each) if whole else Fraction(str(each)) for each in (new[keyword], *old.all(keyword)))
    return not any(
        each == step or (step > 0 and each % step == 0) for each in ([*steps, 1] if whole else steps)
    )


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


def _newly_required(old: Guarantees, new: Object) -> list[str]:
    before = {str(name) for names in old.all("required") for name in names}
    names = dict.fromkeys(map(str, new.get("required") or ()))
    return [name for name in names if name not in before] if "object" in old.types else []


def _unmet(old: Guarantees, new: Object) -> Iterator[str]:
    """The keywords that may refuse a value which the old schema accepted."""
    for keyword, is_met in (("allOf", _all_of), ("anyOf", _any_of), ("oneOf", _one_of), ("not", _not)):
        unchanged = any(same(each, new.get(keyword)) for each in old.all(keyword))
        if new.get(keyword) not in (None, []) and not unchanged and not is_met(old, new):
            yield keyword


def _implies(old: Guarantees, branch: Object) -> bool:
    if not old.types <= types_of(branch) or _newly_required(old, branch):
        return False
    if any(change.severity == "error" for change in _tightenings(old, branch, ())) or any(
        _unmet(old, branch)
    ):
        return False
    below: dict[Segment, object] = {**(branch.get("properties") or {}), Every.ITEM: branch.get("items")}
    return all(
        _implies(child, raw)
        for segment, raw in below.items()
        if isinstance(raw, dict) and (child := old.child(segment))
    )


def _excludes(old: Guarantees, branch: Object) -> bool:
    """No old value suits the branch, as when it requires a field that is only now declared."""
    lacks = old.types == {"object"} and any(not old.child(name) for name in _newly_required(old, branch))
    return lacks or not old.types & types_of(branch)


def _entails(one: Object, other: Object) -> bool:
    return same(one, other) or _implies(Guarantees(ANYTHING, (one,)), other)


def _all_of(old: Guarantees, new: Object) -> bool:
    return all(_implies(old, branch) for branch in _branches(new, "allOf"))


def _any_of(old: Guarantees, new: Object) -> bool:
    def is_met(case: Object) -> bool:
        return any(_implies(old.given(case), branch) for branch in _branches(new, "anyOf"))

    # Every old value meets at least one case of each list.
    splits = [_branches(part, keyword) for part in old.parts for keyword in ("anyOf", "oneOf")]
    if old.types != TYPES:
        splits.append([{"type": name} for name in old.types])
    return is_met({}) or any(cases and all(map(is_met, cases)) for cases in splits)


def _one_of(old: Guarantees, new: Object) -> bool:
    possible = [branch for branch in _branches(new, "oneOf") if not _excludes(old, branch)]
    if len(possible) == 1 and _implies(old, possible[0]):
        return True
    # A looser branch may match beside another, so the branches must mean the same.
    return any(_mean_the_same(_branches(part, "oneOf"), possible) for part in old.parts)


def _mean_the_same(before: list[Object], after: list[Object]) -> bool:
    if not before or len(before) != len(after):
        return False
    return all(any(_entails(old, new) and _entails(new, old) for new in after) for old in before)


def _not(old: Guarantees, new: Object) -> bool:
    banned = new["not"]
    return _excludes(old, banned) or any(_entails(banned, before) for before in old.all("not"))
