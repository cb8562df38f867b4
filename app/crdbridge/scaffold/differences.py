"""The changes between two versions, regrouped into what one rule can deal with, in an order that works."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from crdbridge.scaffold.similar_fields import Field, rename_score
from crdbridge_converters.schema.comparison.change import Kind
from crdbridge_converters.schema.comparison.changes import field_changes
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path

MAX_PAIRS = 250_000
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

    kind: Literal["moved", "duration", "removed", "added", "type", "opaque", "enum", "default"]
    old: Field
    new: Field


@dataclass
class _Scope:
    """The fields of one object or item. A rule cannot move a field into or out of a list or a map."""

    found: list[Difference] = field(default_factory=list)
    removed: list[Field] = field(default_factory=list)
    added: list[Field] = field(default_factory=list)


_Scopes = defaultdict[Path, _Scope]


def differences(old: Schema, new: Schema) -> list[Difference]:
    scopes: _Scopes = defaultdict(_Scope, {(): _Scope()})
    _add_changes(scopes, (), old, new)
    found = []
    while scopes:
        path, scope = next(iter(scopes.items()))
        # The fields inside a renamed one may have been renamed too.
        while renames := _take_likely_renames(scope):
            for before, after in renames:
                if before.schema.type == "string" and after.unit:
                    scope.found.append(Difference("duration", before, after))
                else:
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
    on_the_way = {path[:length] for path in changed for length in range(len(path) + 1)}

    def visit(below: Path, before: Schema, after: Schema) -> None:
        path = (*start, *below)
        scope = scopes[_scope_of(path)]
        ends = Field(path, before), Field(path, after)
        if _is_opaque(before, after):
            scope.found.append(Difference("opaque", *ends))
            return
        if before.type_name != after.type_name and not _either_is_free_form(before, after):
            scope.found.append(Difference("type", *ends))
            return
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
                scope.removed += _with_descendants((*path, segment), before.children[segment])
            elif segment in after.properties:
                scope.added += _with_descendants((*path, segment), after.children[segment])

    if changed:
        visit((), old, new)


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


def _with_descendants(path: Path, schema: Schema) -> Iterator[Field]:
    yield Field(path, schema)
    for name in schema.raw.get("properties") or ():
        yield from _with_descendants((*path, name), schema.properties[name])


def _unrelated(fields: list[Field], taken: Field) -> list[Field]:
    """Without the field, its parents and its children."""
    return [each for each in fields if each.path[: len(taken.path)] != taken.path[: len(each.path)]]


def _topmost(kind: Literal["removed", "added"], fields: list[Field]) -> list[Difference]:
    paths = {each.path for each in fields}
    return [Difference(kind, each, each) for each in fields if each.path[:-1] not in paths]
