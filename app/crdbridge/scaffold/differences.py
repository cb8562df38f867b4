"""The changes between two versions, regrouped into what one rule can deal with, in an order that works."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from crdbridge.scaffold.field import Field
from crdbridge.scaffold.rule_call import Suggestion
from crdbridge.scaffold.similar_fields import rename_score
from crdbridge.scaffold.string_parts import Parts, parts_of
from crdbridge.scaffold.value_rules import value_change
from crdbridge_converters.schema.comparison.change import Kind
from crdbridge_converters.schema.comparison.changes import field_changes
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path

MAX_PAIRS = 250_000
_FOR_ITEMS = ("cast", "duration", "quantity", "scale")
_NEEDS_A_RULE = (
    Kind.FIELD_REMOVED,
    Kind.FIELD_DECLARED,
    Kind.PRUNING_ENABLED,
    Kind.TYPE_CHANGED,
    Kind.ENUM_TIGHTENED,
    Kind.DEFAULT_CHANGED,
)


@dataclass(frozen=True)
class Difference:
    """Paths are as the differences before this one leave them. For a field of one version, old is new."""

    kind: Literal["moved", "changed", "removed", "added", "type", "opaque", "enum", "default"]
    old: Field
    new: Field
    change: Suggestion | None = None
    """What converts a value of the kind "changed"."""


@dataclass
class _Scope:
    """The fields of one object or item. A rule cannot move a field into or out of a list or a map."""

    found: list[Difference] = field(default_factory=list)
    removed: list[Field] = field(default_factory=list)
    added: list[Field] = field(default_factory=list)
    kept: list[tuple[Field, Field]] = field(default_factory=list)
    """Those that both versions have at one path, with different members."""


_Scopes = defaultdict[Path, _Scope]


def differences(old: Schema, new: Schema) -> list[Difference]:
    scopes: _Scopes = defaultdict(_Scope, {(): _Scope()})
    _add_changes(scopes, (), old, new)
    found = []
    while scopes:
        path, scope = next(iter(scopes.items()))
        _take_replacements(scopes, scope)
        _take_splits(scope)
        # The fields inside a renamed one may have been renamed too.
        while renames := _take_likely_renames(scope):
            for before, after in renames:
                if not _add_value_change(scopes, scope, before, after):
                    scope.found.append(Difference("moved", before, after))
                    _add_changes(scopes, after.path, before.schema, after.schema)
        found += [*scope.found, *_topmost("removed", scope.removed), *_topmost("added", scope.added)]
        del scopes[path]
    return found


def _add_changes(scopes: _Scopes, start: Path, old: Schema, new: Schema) -> None:
    """Rules run both ways, so a change in either direction counts."""
    changed: dict[Path, set[Kind]] = defaultdict(set)
    for change in (*field_changes(old, new), *field_changes(new, old)):
        if change.kind in _NEEDS_A_RULE:
            changed[change.path].add(change.kind)
    rescaled = _rescaled(old, new)
    on_the_way = {path[:length] for path in (*changed, *rescaled) for length in range(len(path) + 1)}

    def visit(below: Path, before: Schema, after: Schema) -> None:
        path = (*start, *below)
        scope = scopes[_scope_of(path)]
        ends = Field(path, before), Field(path, after)
        if _is_opaque(before, after):
            scope.found.append(Difference("opaque", *ends))
            return
        if before.type_name != after.type_name and not _either_is_free_form(before, after):
            if not _add_value_change(scopes, scope, *ends) and not _add_split_in_place(scope, *ends):
                scope.found.append(Difference("type", *ends))
            return
        if below in rescaled and _add_value_change(scopes, scope, *ends):
            return
        if _is_named(ends[0]) and ends[0].members != ends[1].members:
            scope.kept.append(ends)
        if Kind.ENUM_TIGHTENED in changed[below]:
            scope.found.append(Difference("enum", *ends))
        if Kind.DEFAULT_CHANGED in changed[below]:
            scope.found.append(Difference("default", *ends))
        for segment in before.children | after.children:
            if (*below, segment) not in on_the_way:
                continue
            if segment in before.children and segment in after.children:
                visit((*below, segment), before.children[segment], after.children[segment])
            elif segment in before.properties:
                scope.removed += _with_descendants(path, before, str(segment))
            elif segment in after.properties:
                scope.added += _with_descendants(path, after, str(segment))

    if on_the_way:
        visit((), old, new)


def _rescaled(old: Schema, new: Schema) -> set[Path]:
    """Numbers that keep their name, and whose descriptions give them different units."""
    found = set()
    for path, before in old.walk():
        unit, after = Field(path, before).unit, new.at(path)
        if unit and after and Field(path, after).unit not in (None, unit):
            found.add(path)
    return found


def _add_value_change(scopes: _Scopes, scope: _Scope, old: Field, new: Field) -> bool:
    """False if the schemas point to no rule."""
    change = value_change(old, new)
    # A rule for an item as a whole cannot change what kind of container it is.
    if change is None or (change.rule.name not in _FOR_ITEMS and not _is_named(new)):
        return False
    scope.found.append(Difference("changed", old, new, Suggestion(change.remark, change.rule)))
    if change.contents:
        _add_changes(scopes, *change.contents)
    return True


def _is_named(field: Field) -> bool:
    return bool(field.path) and isinstance(field.path[-1], str)


def _add_split_in_place(scope: _Scope, old: Field, new: Field) -> bool:
    """False unless one is a string, and the other an object with just its parts."""
    for whole, other in ((old, new), (new, old)):
        members = [Field((*other.path, name), each) for name, each in other.schema.properties.items()]
        if (parts := parts_of(whole, members)) and len(parts.fields) == len(members):
            scope.found.append(_split(parts, splits=whole is old))
            return True
    return False


def _take_splits(scope: _Scope) -> None:
    if len(scope.removed) * len(scope.added) > MAX_PAIRS:
        return
    for wholes, others in ((scope.removed, scope.added), (scope.added, scope.removed)):
        for whole in list(wholes):
            if parts := parts_of(whole, others):
                scope.found.append(_split(parts, splits=wholes is scope.removed))
                wholes[:] = _unrelated(wholes, whole)
                for part in parts.fields:
                    others[:] = _unrelated(others, part)


def _split(parts: Parts, *, splits: bool) -> Difference:
    remark = (
        "Likely a string that became several fields." if splits else "Likely fields that became one string."
    )
    return Difference("changed", parts.whole, parts.whole, Suggestion(remark, parts.rule(splits=splits)))


def _scope_of(path: Path) -> Path:
    while path and not isinstance(path[-1], Every):
        path = path[:-1]
    return path


def _declares_fields(schema: Schema) -> bool:
    return bool(schema.raw.get("properties") or schema.values)


def _either_is_free_form(old: Schema, new: Schema) -> bool:
    """Both hold objects, and one of them takes any fields."""
    if not {old.type_name, new.type_name} <= {"object", "map", "untyped"}:
        return False
    return any(each.open and not each.items and not _declares_fields(each) for each in (old, new))


def _is_opaque(old: Schema, new: Schema) -> bool:
    return _either_is_free_form(old, new) and (_declares_fields(old) or _declares_fields(new))


def _take_likely_renames(scope: _Scope) -> list[tuple[Field, Field]]:
    """Containers go first, then the likeliest. Their fields leave `removed` and `added`."""
    if len(scope.removed) * len(scope.added) > MAX_PAIRS:
        return []
    scores = {(old, new): rename_score(old, new) for old in scope.removed for new in scope.added}
    likely = [pair for pair, score in scores.items() if score]
    likely.sort(key=lambda pair: (not pair[0].members, -scores[pair]))
    taken = []
    for old, new in likely:
        if old in scope.removed and new in scope.added:
            scope.removed = _unrelated(scope.removed, old)
            scope.added = _unrelated(scope.added, new)
            taken.append((old, new))
    return taken


def _take_replacements(scopes: _Scopes, scope: _Scope) -> None:
    """Where what a path held has moved away, and another field has taken its place."""
    for was, now in list(scope.kept):
        went = [each for each in scope.added if _has_same_members(each, was)]
        came = [each for each in scope.removed if _has_same_members(each, now)]
        if len(went) != 1 or len(came) != 1 or _is_within(went[0].path, was) or _is_within(came[0].path, was):
            continue
        if (was, now) not in scope.kept:
            continue
        for inner in [path for path in scopes if _is_within(path, was)]:
            del scopes[inner]
        scope.found = [each for each in scope.found if not _is_within(each.new.path, was)]
        scope.kept = [pair for pair in scope.kept if not _is_within(pair[0].path, was)]
        scope.removed = _unrelated(_unrelated(scope.removed, was), came[0])
        scope.added = _unrelated(_unrelated(scope.added, now), went[0])
        for before, after in ((was, went[0]), (came[0], now)):
            scope.found.append(Difference("moved", before, after))
            _add_changes(scopes, after.path, before.schema, after.schema)


def _has_same_members(one: Field, other: Field) -> bool:
    return one.type == other.type and one.members == other.members and len(one.members) > 1


def _is_within(path: Path, outer: Field) -> bool:
    return path[: len(outer.path)] == outer.path


def _with_descendants(path: Path, parent: Schema, name: str) -> Iterator[Field]:
    schema = parent.properties[name]
    yield Field((*path, name), schema, required=name in (parent.raw.get("required") or ()))
    for inner in schema.raw.get("properties") or ():
        yield from _with_descendants((*path, name), schema, inner)


def _unrelated(fields: list[Field], taken: Field) -> list[Field]:
    """Without the field, its parents and its children."""
    return [each for each in fields if each.path[: len(taken.path)] != taken.path[: len(each.path)]]


def _topmost(kind: Literal["removed", "added"], fields: list[Field]) -> list[Difference]:
    paths = {each.path for each in fields}
    return [Difference(kind, each, each) for each in fields if each.path[:-1] not in paths]
