"""The changes between two versions, each as one rule can deal with it, in an order that works."""

import math
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from crdbridge.scaffold.described_field import DescribedField
from crdbridge.scaffold.guesses import UNIT_RULES, rename_score, split_or_join, value_change
from crdbridge.scaffold.suggestions import RuleCall, Suggestion, two_ended
from crdbridge_converters.crd import Crd
from crdbridge_converters.rules.base import scope_of
from crdbridge_converters.schema.comparison.change import Kind
from crdbridge_converters.schema.comparison.changes import field_changes
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path, Segment
from crdbridge_converters.values import show

MAX_PAIRS = 250_000
_NEEDS_A_RULE = (
    Kind.FIELD_REMOVED,
    Kind.FIELD_DECLARED,
    Kind.PRUNING_ENABLED,
    Kind.TYPE_CHANGED,
    Kind.ENUM_TIGHTENED,
    Kind.DEFAULT_CHANGED,
)


@dataclass
class _Scope:
    """The fields of one object or item. A rule cannot move a field into or out of a list or a map."""

    found: list[Suggestion] = field(default_factory=list)
    removed: list[DescribedField] = field(default_factory=list)
    added: list[DescribedField] = field(default_factory=list)
    kept: list[tuple[DescribedField, DescribedField]] = field(default_factory=list)
    """Those that both versions have at one path, with different members."""


class Comparison:
    """Of the versions `low` and `high`. `filled` are the paths that a `fill` rule has already decided."""

    def __init__(self, crd: Crd, low: str, high: str, filled: Container[Path] = ()) -> None:
        self._low, self._high, self._filled = low, high, filled
        before, after = (crd.versions[each].scale for each in (low, high))
        self._renamed = [
            tuple(tuple(str(each[key]).lstrip(".").split(".")) for each in (before, after))
            for key in before.keys() & after.keys()
        ]
        """The paths that the scale subresource gives one value at the two versions."""
        self._scopes: defaultdict[Path, _Scope] = defaultdict(_Scope)

    def differences(self, old: Schema, new: Schema) -> list[Suggestion]:
        self._add_changes((), old, new)
        found = []
        while self._scopes:
            path, scope = next(iter(self._scopes.items()))
            self._take_replacements(scope)
            _take_splits(scope)
            # The fields inside a renamed one may have been renamed too.
            while renames := _take_likely_renames(scope, self._renamed):
                for before, after in renames:
                    if not self._add_value_change(before, after):
                        self._add_move(before, after)
            found += scope.found
            removed = [each for each in _topmost(scope.removed) if each.path not in self._filled]
            found += [one for each in removed for one in _only(each, self._low, is_later=False)]
            found += [one for each in _topmost(scope.added) for one in _only(each, self._high, is_later=True)]
            del self._scopes[path]
        return found

    def _add(self, path: Path, remark: str, rule: RuleCall | None = None) -> None:
        self._scopes[scope_of(path)].found.append(Suggestion(remark, rule, path))

    def _add_changes(self, start: Path, old: Schema, new: Schema) -> None:
        """Rules run both ways, so a change in either direction counts."""
        changed: dict[Path, set[Kind]] = defaultdict(set)
        for change in (*field_changes(old, new), *field_changes(new, old)):
            if change.kind in _NEEDS_A_RULE:
                changed[change.path].add(change.kind)
        rescaled = _rescaled(old, new)
        on_the_way = {path[:length] for path in (*changed, *rescaled) for length in range(len(path) + 1)}

        def visit(below: Path, before: Schema, after: Schema) -> None:
            path = (*start, *below)
            scope = self._scopes[scope_of(path)]
            was, now = DescribedField(path, before), DescribedField(path, after)
            if self._add_type_change(was, now) or (below in rescaled and self._add_value_change(was, now)):
                return
            if was.is_named and was.members != now.members:
                scope.kept.append((was, now))
            if Kind.ENUM_TIGHTENED in changed[below]:
                self._add_enum_change(path, before.raw.get("enum") or [], after.raw.get("enum") or [])
            if Kind.DEFAULT_CHANGED in changed[below] and path not in self._filled:
                self._add_default_change(path, before.raw.get("default"), after.raw.get("default"))
            for segment in before.children | after.children:
                if (*below, segment) not in on_the_way:
                    continue
                if segment in before.children and segment in after.children:
                    visit((*below, segment), before.children[segment], after.children[segment])
                elif _both_hold_embedded(before, after, segment):
                    continue
                elif segment in before.properties:
                    scope.removed += _with_descendants(path, before, str(segment))
                elif segment in after.properties:
                    scope.added += _with_descendants(path, after, str(segment))

        if on_the_way:
            visit((), old, new)

    def _add_move(self, old: DescribedField, new: DescribedField) -> None:
        self._add(new.path, "Likely renamed or moved.", two_ended("move", old.path, new.path))
        self._add_changes(new.path, old.schema, new.schema)

    def _add_value_change(self, old: DescribedField, new: DescribedField) -> bool:
        """False if the schemas point to no rule."""
        change = value_change(old, new)
        # A rule for an item as a whole cannot change what kind of container it is.
        if not change or not change.rule or not (new.is_named or change.rule.name in ("cast", *UNIT_RULES)):
            return False
        self._add(new.path, change.remark, change.rule)
        if change.contents:
            self._add_changes(*change.contents)
        return True

    def _add_type_change(self, old: DescribedField, new: DescribedField) -> bool:
        """False if both hold the same kind of value, so that what is inside them can be compared."""
        if _either_is_free_form(old.schema, new.schema):
            for each, version, other in ((old, self._low, self._high), (new, self._high, self._low)):
                if _declares_fields(each.schema):
                    self._add(new.path, f"{version} declares its fields, and {other} keeps any.")
                    return True
            return False
        if old.type == new.type:
            return False
        if not self._add_value_change(old, new) and not self._add_split_in_place(old, new):
            advice = "The schemas do not say how it converts."
            if (notation := old.notation or new.notation) and (old.is_number or new.is_number):
                advice = f"If the string is a {notation}, use `{notation}` with the number's unit."
            self._add(new.path, f"Type: {old.type} in {self._low}, {new.type} in {self._high}. {advice}")
        return True

    def _add_split_in_place(self, old: DescribedField, new: DescribedField) -> bool:
        """False unless one is a string, and the other an object with just its parts."""
        whole, other = (old, new) if old.type == "string" else (new, old)
        members = [DescribedField((*new.path, name), each) for name, each in other.schema.properties.items()]
        parts, suggestion = split_or_join(whole, members, splits=whole is old)
        if not suggestion or len(parts) < len(members):
            return False
        self._add(new.path, suggestion.remark, suggestion.rule)
        return True

    def _add_enum_change(self, path: Path, before: list[Any], after: list[Any]) -> None:
        gone = [value for value in before if value not in after]
        come = [value for value in after if value not in before]
        lists = ((self._low, gone), (self._high, come))
        parts = [f"only {version} lists {show(own, 400)}" for version, own in lists if own]
        if not before or not after:
            parts.append(f"{self._high if before else self._low} takes any value")
        values = _respelt(gone, come)
        rule = two_ended("move", path, path, values=values) if values else None
        self._add(path, f"Enum: {'; '.join(parts)}.", rule)

    def _add_default_change(self, path: Path, before: Any, after: Any) -> None:
        was, now = ("none" if each is None else show(each) for each in (before, after))
        remark = f"Default: {was} in {self._low}, {now} in {self._high}."
        is_item = bool(path) and isinstance(path[-1], Every)
        if is_item or (before is not None and after is not None):
            self._add(path, f"{remark} Give both schemas the same one if you can.")
        else:
            version, default = (self._low, before) if after is None else (self._high, after)
            self._add(path, remark, RuleCall("fill", {"path": path}, {"version": version, "value": default}))

    def _take_replacements(self, scope: _Scope) -> None:
        """Where what a path held has moved away, and another field has taken its place."""
        for was, now in list(scope.kept):
            went, came = _only_match(scope.added, was), _only_match(scope.removed, now)
            if not went or not came or (was, now) not in scope.kept:
                continue
            for inner in [path for path in self._scopes if _is_within(path, was)]:
                del self._scopes[inner]
            scope.found = [each for each in scope.found if not _is_within(each.path, was)]
            scope.kept = [pair for pair in scope.kept if not _is_within(pair[0].path, was)]
            scope.removed = _unrelated(scope.removed, was, came)
            scope.added = _unrelated(scope.added, now, went)
            self._add_move(was, went)
            self._add_move(came, now)


def _only_match(fields: list[DescribedField], held: DescribedField) -> DescribedField | None:
    """The one field that has the same members as `held`, unless it is inside that."""
    same = [each for each in fields if (each.type, each.members) == (held.type, held.members)]
    is_telling = len(same) == 1 and len(held.members) > 1
    return same[0] if is_telling and not _is_within(same[0].path, held) else None


def _take_splits(scope: _Scope) -> None:
    if len(scope.removed) * len(scope.added) > MAX_PAIRS:
        return
    for wholes, others in ((scope.removed, scope.added), (scope.added, scope.removed)):
        for whole in list(wholes):
            parts, suggestion = split_or_join(whole, others, splits=wholes is scope.removed)
            if suggestion:
                scope.found.append(suggestion)
                wholes[:] = _unrelated(wholes, whole)
                others[:] = _unrelated(others, *parts)


def _take_likely_renames(
    scope: _Scope, known: Container[tuple[Path, ...]]
) -> list[tuple[DescribedField, DescribedField]]:
    """Containers go first, then the likeliest. Their fields leave `removed` and `added`."""
    if len(scope.removed) * len(scope.added) > MAX_PAIRS:
        return []
    scores = {(old, new): rename_score(old, new) for old in scope.removed for new in scope.added}
    scores |= {(old, new): math.inf for old, new in scores if (old.path, new.path) in known}
    likely = [pair for pair, score in scores.items() if score]
    likely.sort(key=lambda pair: (not pair[0].members, -scores[pair]))
    taken = []
    for old, new in likely:
        if old in scope.removed and new in scope.added:
            scope.removed = _unrelated(scope.removed, old)
            scope.added = _unrelated(scope.added, new)
            taken.append((old, new))
    return taken


def _rescaled(old: Schema, new: Schema) -> set[Path]:
    """Numbers that keep their name, and whose descriptions give them different units."""
    found = set()
    for path, before in old.walk():
        unit, after = DescribedField(path, before).unit, new.at(path)
        if unit and after and DescribedField(path, after).unit not in (None, unit):
            found.add(path)
    return found


def _declares_fields(schema: Schema) -> bool:
    return bool(schema.raw.get("properties") or schema.values)


def _either_is_free_form(old: Schema, new: Schema) -> bool:
    """Both hold objects, and one of them takes any fields."""
    if not {old.type_name, new.type_name} <= {"object", "map", "untyped"}:
        return False
    return any(each.open and not each.items and not _declares_fields(each) for each in (old, new))


def _is_within(path: Path, outer: DescribedField) -> bool:
    return path[: len(outer.path)] == outer.path


def _with_descendants(path: Path, parent: Schema, name: str) -> Iterator[DescribedField]:
    schema = parent.properties[name]
    yield DescribedField((*path, name), schema, required=name in (parent.raw.get("required") or ()))
    for inner in schema.raw.get("properties") or ():
        yield from _with_descendants((*path, name), schema, inner)


def _unrelated(fields: list[DescribedField], *taken: DescribedField) -> list[DescribedField]:
    """Without those taken, their parents and their children."""
    for other in taken:
        fields = [each for each in fields if each.path[: len(other.path)] != other.path[: len(each.path)]]
    return fields


def _topmost(fields: list[DescribedField]) -> list[DescribedField]:
    paths = {each.path for each in fields}
    return [each for each in fields if each.path[:-1] not in paths]


def _only(own: DescribedField, version: str, is_later: bool) -> list[Suggestion]:
    def fill(value: Any) -> RuleCall:
        return RuleCall("fill", {"path": own.path}, {"version": version, "value": value})

    only = RuleCall("only", {"path": own.path}, {"version": version})
    values, default = own.schema.raw.get("enum") or [], own.schema.raw.get("default")
    if own.required and len(values) == 1 and values[0] is not None:
        return [Suggestion(f"Only in {version}, which requires this one value.", fill(values[0]))]
    if default is None:
        return [Suggestion(f"Only in {version}.", only)]
    rules = (only, fill(default)) if is_later else (fill(default), only)
    return [Suggestion(f"Only in {version}, which has a default for it.", each) for each in rules]


def _respelt(gone: list[Any], come: list[Any]) -> dict[str, str]:
    free = {value.lower(): value for value in come if isinstance(value, str)}
    pairs = {}
    # Changes of case go first, so that a near miss cannot take their match.
    for value in sorted((v for v in gone if isinstance(v, str)), key=lambda v: v.lower() not in free):
        for match in get_close_matches(value.lower(), free, n=1):
            pairs[value] = free.pop(match)
    return pairs


def _both_hold_embedded(old: Schema, new: Schema, name: Segment) -> bool:
    """A free-form object holds a resource's apiVersion, kind and metadata without declaring them."""
    return any(one.is_embedded_field((name,)) and other.open for one, other in ((old, new), (new, old)))
