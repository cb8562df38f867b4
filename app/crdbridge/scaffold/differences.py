"""The changes between two versions, each as one rule can deal with it, in an order that works."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, Literal

from crdbridge.scaffold.described_field import DescribedField
from crdbridge.scaffold.guesses import parts_of, rename_score, value_change
from crdbridge.scaffold.suggestions import RuleCall, Suggestion, grouped
from crdbridge_converters.schema.comparison.change import Kind
from crdbridge_converters.schema.comparison.changes import field_changes
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import MAX_LENGTH, Every, Path, render
from crdbridge_converters.values import show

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
    old: DescribedField
    new: DescribedField
    change: Suggestion | None = None
    """What converts a value of the kind "changed"."""


@dataclass
class _Scope:
    """The fields of one object or item. A rule cannot move a field into or out of a list or a map."""

    found: list[Difference] = field(default_factory=list)
    removed: list[DescribedField] = field(default_factory=list)
    added: list[DescribedField] = field(default_factory=list)
    kept: list[tuple[DescribedField, DescribedField]] = field(default_factory=list)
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
        ends = DescribedField(path, before), DescribedField(path, after)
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
        unit, after = DescribedField(path, before).unit, new.at(path)
        if unit and after and DescribedField(path, after).unit not in (None, unit):
            found.add(path)
    return found


def _add_value_change(scopes: _Scopes, scope: _Scope, old: DescribedField, new: DescribedField) -> bool:
    """False if the schemas point to no rule."""
    change = value_change(old, new)
    # A rule for an item as a whole cannot change what kind of container it is.
    if change is None or (change.rule.name not in _FOR_ITEMS and not _is_named(new)):
        return False
    scope.found.append(Difference("changed", old, new, Suggestion(change.remark, change.rule)))
    if change.contents:
        _add_changes(scopes, *change.contents)
    return True


def _is_named(field: DescribedField) -> bool:
    return bool(field.path) and isinstance(field.path[-1], str)


def _add_split_in_place(scope: _Scope, old: DescribedField, new: DescribedField) -> bool:
    """False unless one is a string, and the other an object with just its parts."""
    for whole, other in ((old, new), (new, old)):
        members = [
            DescribedField((*other.path, name), each) for name, each in other.schema.properties.items()
        ]
        parts, suggestion = parts_of(whole, members, splits=whole is old)
        if suggestion and len(parts) == len(members):
            scope.found.append(Difference("changed", whole, whole, suggestion))
            return True
    return False


def _take_splits(scope: _Scope) -> None:
    if len(scope.removed) * len(scope.added) > MAX_PAIRS:
        return
    for wholes, others in ((scope.removed, scope.added), (scope.added, scope.removed)):
        for whole in list(wholes):
            parts, suggestion = parts_of(whole, others, splits=wholes is scope.removed)
            if suggestion:
                scope.found.append(Difference("changed", whole, whole, suggestion))
                wholes[:] = _unrelated(wholes, whole)
                for part in parts:
                    others[:] = _unrelated(others, part)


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


def _take_likely_renames(scope: _Scope) -> list[tuple[DescribedField, DescribedField]]:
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


def _has_same_members(one: DescribedField, other: DescribedField) -> bool:
    return one.type == other.type and one.members == other.members and len(one.members) > 1


def _is_within(path: Path, outer: DescribedField) -> bool:
    return path[: len(outer.path)] == outer.path


def _with_descendants(path: Path, parent: Schema, name: str) -> Iterator[DescribedField]:
    schema = parent.properties[name]
    yield DescribedField((*path, name), schema, required=name in (parent.raw.get("required") or ()))
    for inner in schema.raw.get("properties") or ():
        yield from _with_descendants((*path, name), schema, inner)


def _unrelated(fields: list[DescribedField], taken: DescribedField) -> list[DescribedField]:
    """Without the field, its parents and its children."""
    return [each for each in fields if each.path[: len(taken.path)] != taken.path[: len(each.path)]]


def _topmost(kind: Literal["removed", "added"], fields: list[DescribedField]) -> list[Difference]:
    paths = {each.path for each in fields}
    return [Difference(kind, each, each) for each in fields if each.path[:-1] not in paths]


def suggestions_for(differences: list[Difference], low: str, high: str) -> list[Suggestion]:
    """Each as a remark, and the rule that would deal with it."""
    suggestions = []
    for difference in differences:
        suggestion = _suggest(difference, low, high)
        if suggestion.rule and all(0 < len(render(path)) <= MAX_LENGTH for path in suggestion.rule.paths):
            suggestions.append(suggestion)
        else:
            suggestions.append(Suggestion(described(difference, low, high)))
    return grouped(suggestions)


def described(difference: Difference, low: str, high: str) -> str:
    """The remark with its paths, to stand without a rule."""
    suggestion = _suggest(difference, low, high)
    paths = suggestion.rule.paths if suggestion.rule else [difference.new.path]
    return f"{', '.join(dict.fromkeys(map(render, paths))) or 'The whole object'}: {suggestion.remark}"


def _suggest(difference: Difference, low: str, high: str) -> Suggestion:
    old, new = difference.old, difference.new
    match difference.kind:
        case "moved" | "changed":
            moved = RuleCall("move", {"from_": old.path, "to": new.path})
            return difference.change or Suggestion("Likely renamed or moved.", moved)
        case "removed" | "added":
            version = low if difference.kind == "removed" else high
            values = new.schema.raw.get("enum") or []
            if new.required and len(values) == 1 and values[0] is not None:
                rule = RuleCall("fill", {"path": new.path}, {"version": version, "value": values[0]})
                return Suggestion(f"Only in {version}, which requires this one value.", rule)
            return Suggestion(
                f"Only in {version}.", RuleCall("only", {"path": new.path}, {"version": version})
            )
        case "type":
            notation = old.notation or new.notation
            if notation and (old.is_number or new.is_number):
                advice = f"If the string is a {notation}, use `{notation}` with the number's unit."
            else:
                advice = "The schemas do not say how it converts."
            return Suggestion(f"Type: {old.type} in {low}, {new.type} in {high}. {advice}")
        case "opaque":
            declares = old.schema.raw.get("properties") or old.schema.values
            declaring, other = (low, high) if declares else (high, low)
            return Suggestion(f"{declaring} declares its fields, and {other} keeps any.")
        case "enum":
            return _suggest_for_enum(difference, low, high)
        case "default":
            return _suggest_for_default(difference, low, high)


def _suggest_for_enum(difference: Difference, low: str, high: str) -> Suggestion:
    before, after = (each.schema.raw.get("enum") or [] for each in (difference.old, difference.new))
    gone = [value for value in before if value not in after]
    come = [value for value in after if value not in before]
    parts = [f"only {name} lists {show(own, 400)}" for name, own in ((low, gone), (high, come)) if own]
    if not before or not after:
        parts.append(f"{high if before else low} takes any value")
    path, values = difference.new.path, _respelt(gone, come)
    rule = RuleCall("move", {"from_": path, "to": path}, options={"values": values}) if values else None
    return Suggestion(f"Enum: {'; '.join(parts)}.", rule)


def _suggest_for_default(difference: Difference, low: str, high: str) -> Suggestion:
    before, after = difference.old.schema.raw.get("default"), difference.new.schema.raw.get("default")
    remark = f"Default: {_shown(before)} in {low}, {_shown(after)} in {high}."
    path = difference.new.path
    both_have_one = before is not None and after is not None
    is_item = bool(path) and isinstance(path[-1], Every)
    if both_have_one or is_item:
        return Suggestion(f"{remark} Give both schemas the same one if you can.")
    version, default = (low, before) if after is None else (high, after)
    return Suggestion(remark, RuleCall("fill", {"path": path}, {"version": version, "value": default}))


def _shown(default: Any) -> str:
    return "none" if default is None else show(default)


def _respelt(gone: list[Any], come: list[Any]) -> dict[str, str]:
    free = {value.lower(): value for value in come if isinstance(value, str)}
    pairs = {}
    # Changes of case go first, so that a near miss cannot take their match.
    for value in sorted((v for v in gone if isinstance(v, str)), key=lambda v: v.lower() not in free):
        for match in get_close_matches(value.lower(), free, n=1):
            pairs[value] = free.pop(match)
    return pairs
