"""Which of an object's managedFields entries move to the storage version, and what their fields become."""

from collections.abc import Collection, Iterable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from crdbridge.state.managed_fields import (
    entries_of,
    identity_of,
    is_of_a_migration,
    is_stale,
    version_in,
    without_entries,
)
from crdbridge_converters.carry.entry import PREFIX
from crdbridge_converters.crd import Crd, in_version_order
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.node import ANYTHING, LIST_TYPE, MAP_TYPE, Schema
from crdbridge_converters.schema.paths import Every, render
from crdbridge_converters.values import Object, canonical, clone, decode, dig, same

FieldPath = tuple[str, ...]
"""Such as ("f:spec", "f:jobs", 'k:{"name":"a"}', "f:timeout")."""

_ATOMIC = Schema({MAP_TYPE: "atomic"})
_IDENTITY = {("f:apiVersion",), ("f:kind",), ("f:metadata", "f:name"), ("f:metadata", "f:namespace")}
_CONVERTED_METADATA = (("f:labels",), ("f:annotations",))


class Ownable(NamedTuple):
    """A part of an object that a manager can own."""

    value: Any
    is_leaf: bool
    implied: bool
    """A parent that an apply does not own merely by setting something in it."""


def parse(tree: Object, at: FieldPath = ()) -> Iterator[FieldPath]:
    for element, below in tree.items():
        if element == ".":
            yield at
            continue
        # Go escapes more characters than we do.
        field = (*at, _element(element[0], decode(element[2:])) if element[0] in "kv" else element)
        yield from parse(below, field) if below else (field,)


def serialise(fields: Collection[FieldPath]) -> Object:
    tree: Object = {}
    inner = parents(fields)
    for field in sorted(fields):
        node = tree
        for element in field:
            node = node.setdefault(element, {})
        if field in inner:
            node.setdefault(".", {})
    return tree


def parents(fields: Iterable[FieldPath]) -> set[FieldPath]:
    return {field[:length] for field in fields for length in range(1, len(field))}


def as_path(field: FieldPath) -> str:
    return render(tuple(element[2:] if element[0] == "f" else Every.ITEM for element in field))


def nodes(value: Any, schema: Schema, at: FieldPath = ()) -> dict[FieldPath, Ownable]:
    found = {}
    for element, key, child in _parts(value, schema):
        below = nodes(value[key], child, (*at, element))
        found[(*at, element)] = Ownable(value[key], not below, bool(below) and key in schema.properties)
        found.update(below)
    return found


def extract(
    value: Any, schema: Schema, wanted: Collection[FieldPath], at: FieldPath = (), keys: Collection[str] = ()
) -> Any:
    """The part of a value that is wanted, and its list items' keys. `wanted` includes its own parents."""
    parts = _parts(value, schema)
    kept = {
        key: extract(value[key], child, wanted, (*at, element), schema.list_keys)
        for element, key, child in parts
        if (*at, element) in wanted or key in keys
    }
    if not parts:
        return value
    return list(kept.values()) if isinstance(value, list) else kept


def _parts(value: Any, schema: Schema) -> list[tuple[str, Any, Schema]]:
    """What can be owned apart: each part's element, its key or index, and its schema."""
    if isinstance(value, dict) and schema.raw.get(MAP_TYPE) != "atomic":
        return [(f"f:{key}", key, schema.child(key) or ANYTHING) for key in value]
    if isinstance(value, list) and schema.raw.get(LIST_TYPE) == "set":
        return [(_element("v", item), index, _ATOMIC) for index, item in enumerate(value)]
    if isinstance(value, list) and schema.list_keys and (items := schema.items):
        return [(_key(item, items, schema.list_keys), index, items) for index, item in enumerate(value)]
    return []


def _key(item: Any, schema: Schema, names: Iterable[str]) -> str:
    given = {name: dig(item, name) for name in names}
    defaults = {name: dig(schema.raw, "properties", name, "default") for name in given}
    return _element("k", {name: defaults[name] if value is None else value for name, value in given.items()})


def _element(kind: str, value: Any) -> str:
    return f"{kind}:{canonical(value).decode()}"


class Translated(NamedTuple):
    owned: Set[FieldPath]
    dropped: Set[FieldPath] = frozenset()
    partly: Set[FieldPath] = frozenset()
    """Those of the owned whose value takes other fields too."""

    @property
    def is_exact(self) -> bool:
        return not self.dropped and not any(field[-1].startswith(f"f:{PREFIX}") for field in self.owned)


def _is_fixed(field: FieldPath) -> bool:
    """No conversion changes it."""
    return field in _IDENTITY or (field[0] == "f:metadata" and field[1:2] not in _CONVERTED_METADATA)


class Translator:
    """Says what a manager owns at the version of one object, from what it owns at another.

    `claimed` is what the object's managers are known to own there already.
    """

    def __init__(
        self, obj: Object, version: str, schema: Schema, pipeline: Pipeline | None, claimed: Set[FieldPath]
    ) -> None:
        self._obj, self._version, self._schema = without_entries(obj), version, schema
        self._pipeline, self._claimed = pipeline, claimed
        self._present = nodes(self._obj, schema)
        # An object's managers mostly share one version.
        self._at, self._outcome = cache(self._object_at), cache(self._outcome_of)

    def translate(self, sets: list[tuple[str, Set[FieldPath]]]) -> list[Translated]:
        """Each is a version, with the fields owned there."""
        found = [self._converted(*each) or self._unchanged(each[1]) for each in sets]
        claimed = self._claimed | {field for each in found for field in each.owned - each.partly}
        leaves = {field for field, node in self._present.items() if node.is_leaf and not _is_fixed(field)}
        return [
            each._replace(owned=each.owned | self._resting_on(*source, leaves - claimed))
            for each, source in zip(found, sets, strict=True)
        ]

    def _unchanged(self, fields: Set[FieldPath]) -> Translated:
        owned, dropped, inner = set(), set(), parents(fields)
        for field in fields:
            if _is_fixed(field) or field in self._present:
                owned.add(field)
            elif whole := next(filter(self._is_atomic, parents([field])), None):
                owned.add(whole)
            elif field not in inner:
                dropped.add(field)
        return Translated(owned, dropped)

    def _is_atomic(self, field: FieldPath) -> bool:
        node = self._present.get(field)
        return bool(node and node.is_leaf and node.value and isinstance(node.value, dict | list))

    def _converted(self, version: str, fields: Set[FieldPath]) -> Translated | None:
        """Convert the manager's part of the object, and see which fields come out."""
        with suppress(ConversionError):
            _, there = self._at(version)
            part = self._outcome(version, frozenset(fields))
            # It takes others' list items to reach a field that is in them.
            borrowed = {field for field in parents(fields) - fields if field in there}
            frame = self._outcome(version, frozenset(field for field in borrowed if not there[field].implied))
            given = nodes(self._part(version, fields), self._schema_of(version))
            others = (frame.keys() | {field for field, node in given.items() if node.is_leaf}) - fields
            owned = {
                field
                for field, node in part.items()
                if field in self._present and not _is_fixed(field) and (not node.implied or field in fields)
            }
            partly = {field for field in owned if not same(part[field].value, self._present[field].value)}
            return Translated((owned - others) | set(filter(_is_fixed, fields)), partly=partly)
        return None

    def _resting_on(self, version: str, fields: Set[FieldPath], unclaimed: Set[FieldPath]) -> Set[FieldPath]:
        """A value that is made from several managers' fields comes out of no one's part alone."""
        if not unclaimed:
            return set()
        with suppress(ConversionError):
            _, there = self._at(version)
            rest = frozenset(field for field, node in there.items() if not (node.is_leaf and field in fields))
            whole, without = self._outcome(version, frozenset(there)), self._outcome(version, rest)
            return {
                field
                for field in unclaimed & whole.keys()
                if field not in without or not same(without[field].value, whole[field].value)
            }
        return set()

    def _object_at(self, version: str) -> tuple[Object, dict[FieldPath, Ownable]]:
        source = self._convert(self._obj, version)
        return source, nodes(source, self._schema_of(version))

    def _part(self, version: str, fields: Set[FieldPath]) -> Object:
        source, _ = self._at(version)
        wanted = fields | _IDENTITY
        part: Object = extract(source, self._schema_of(version), wanted | parents(wanted))
        return part

    def _outcome_of(self, version: str, fields: frozenset[FieldPath]) -> dict[FieldPath, Ownable]:
        return nodes(self._convert(self._part(version, fields), self._version), self._schema)

    def _schema_of(self, version: str) -> Schema:
        assert self._pipeline
        return self._pipeline.schemas[version]

    def _convert(self, obj: Object, version: str) -> Object:
        if self._pipeline is None:
            raise ConversionError("there are no converters")
        return self._pipeline.convert(clone(obj), version)


@dataclass
class Repair:
    entries: list[Object]
    changed: bool = False
    deferred: bool = False
    """An entry that must move has not, since that would drop something."""
    must_wait: bool = False
    """The object is not to be written: with the webhook gone, the write would be refused."""
    harmed: frozenset[tuple[str, str]] = frozenset()
    """The managers at served versions, with those, that a repair would cost fields. So none was made."""
    dropped: frozenset[tuple[str, str, str]] = frozenset()
    """The version, the manager and the path of what loses its owner."""
    has_new_generation: bool = False
    """Known once it is written."""


def merged(entries: Iterable[Object]) -> list[Object]:
    found: dict[tuple[object, ...], Object] = {}
    for entry in entries:
        if earlier := found.get(identity_of(entry)):
            latest = max(earlier, entry, key=lambda each: each.get("time") or "")
            entry = latest | {"fieldsV1": serialise(_fields(earlier) | _fields(entry))}
        found[identity_of(entry)] = entry
    return [entry for entry in found.values() if entry.get("fieldsV1")]


def _fields(entry: Object) -> set[FieldPath]:
    return set(parse(entry.get("fieldsV1") or {}))


@dataclass(frozen=True)
class Repairer:
    live: Crd
    version: str
    """The one at which the objects were read."""
    pipeline: Pipeline | None
    may_drop: bool = True
    """Otherwise an entry moves whole or not at all."""
    without_webhook: bool = False

    def repair(self, obj: Object) -> Repair:
        """Every entry moves, or none does.

        To store an entry at another version the apiserver calls the webhook, and erases all if that fails.
        """
        live, order = self.live, in_version_order(self.live.versions)
        entries = [entry for entry in entries_of(obj) if not is_of_a_migration(entry)]
        unmoved = Repair(entries, changed=entries != entries_of(obj))
        others = [entry for entry in entries if version_in(entry) != self.version]
        leaving = {version_in(entry) for entry in others if self.without_webhook or is_stale(entry, live)}
        # Likely to go. Their clients may still write, so until then an entry moves only if that is free.
        outgoing = {*order[: order.index(live.storage)], *live.stored_versions} - {live.storage}
        if not leaving and not (others and outgoing.issuperset(map(version_in, others))):
            return unmoved
        here = [entry for entry in entries if entry not in others]
        translated = list(zip(others, self._translate(obj, here, others), strict=True))
        if not leaving and not all(result.is_exact for _, result in translated):
            return unmoved
        dropped = frozenset(
            (version_in(entry), entry.get("manager", ""), as_path(field))
            for entry, result in translated
            for field in result.dropped
        )
        if dropped and not self.may_drop:
            return replace(unmoved, deferred=True, must_wait=self.without_webhook)
        if harmed := frozenset((manager, name) for name, manager, _ in dropped if name not in leaving):
            return Repair(entries, harmed=harmed)
        moved = [
            entry | {"apiVersion": obj["apiVersion"], "fieldsV1": serialise(result.owned)}
            for entry, result in translated
        ]
        return Repair(merged(here + moved), changed=True, dropped=dropped)

    def _translate(self, obj: Object, here: list[Object], others: list[Object]) -> list[Translated]:
        claimed = {field for entry in here for field in _fields(entry)}
        translator = Translator(obj, self.version, self.live.schemas[self.version], self.pipeline, claimed)
        return translator.translate([(version_in(entry), _fields(entry)) for entry in others])
