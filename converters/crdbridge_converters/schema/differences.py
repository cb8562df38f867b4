"""What differs between two versions' schemas, in an order in which rules can deal with it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path
from crdbridge_converters.schema.similar_fields import Field, likeness, type_of
from crdbridge_converters.values import canonical, same

MAX_PAIRS = 250_000


@dataclass(frozen=True)
class Difference:
    """Paths are as the differences before this one leave them. For a field of one version, old is new."""

    kind: Literal["moved", "duration", "removed", "added", "type", "opaque", "enum", "default"]
    old: Field
    new: Field


def differences(old: Schema, new: Schema, path: Path = ()) -> list[Difference]:
    scope = _Scope()
    scope.compare(path, old, new)
    while scope.pair_off():
        pass
    found = [*scope.found, *_topmost("removed", scope.removed), *_topmost("added", scope.added)]
    for below, old_items, new_items in scope.inner:
        found += differences(old_items, new_items, below)
    return found


class _Scope:
    """The fields of one object or item. A rule cannot move a field into or out of a list or a map."""

    def __init__(self) -> None:
        self.found: list[Difference] = []
        self.removed: list[Field] = []
        self.added: list[Field] = []
        self.inner: list[tuple[Path, Schema, Schema]] = []

    def compare(self, path: Path, old: Schema, new: Schema) -> None:
        ends = Field(path, old), Field(path, new)
        opaque = any(
            a.open and not a.raw.get("properties") and not a.items and not a.values for a in (old, new)
        )
        types = {type_of(old), type_of(new)}
        if opaque and types <= {"object", "map", "untyped"}:
            if any(each.raw.get("properties") or each.values for each in (old, new)):
                self.found.append(Difference("opaque", *ends))
                return
        elif len(types) > 1:
            self.found.append(Difference("type", *ends))
            return
        if _enum(old) != _enum(new):
            self.found.append(Difference("enum", *ends))
        if not same(old.raw.get("default"), new.raw.get("default")):
            self.found.append(Difference("default", *ends))
        for name in {**old.properties, **new.properties}:
            below = (*path, name)
            if name not in new.properties:
                self.removed += _with_descendants(below, old.properties[name])
            elif name not in old.properties:
                self.added += _with_descendants(below, new.properties[name])
            else:
                self.compare(below, old.properties[name], new.properties[name])
        for every in Every:
            if every in old.children and every in new.children:
                self.inner.append(((*path, every), old.children[every], new.children[every]))

    def pair_off(self) -> bool:
        """Take the likeliest pairs, containers first. Comparing them may bring up more fields to pair."""
        if len(self.removed) * len(self.added) > MAX_PAIRS:
            return False
        scored = [(likeness(old, new), old, new) for old in self.removed for new in self.added]
        likely = [pair for pair in scored if pair[0]]
        likely.sort(key=lambda pair: (not pair[1].members, -pair[0]))
        pairs = []
        for _, old, new in likely:
            if old in self.removed and new in self.added:
                self.removed, self.added = _unrelated(self.removed, old), _unrelated(self.added, new)
                pairs.append((old, new))
        for old, new in pairs:
            if old.schema.type == "string" and new.unit:
                self.found.append(Difference("duration", old, new))
            else:
                self.found.append(Difference("moved", old, new))
                self.compare(new.path, old.schema, new.schema)
        return bool(pairs)


def _enum(schema: Schema) -> set[bytes]:
    return set(map(canonical, schema.raw.get("enum") or ()))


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
