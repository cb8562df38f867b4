"""A version's structural schema: what the apiserver keeps, and what it fills in."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

from crdbridge_converters.schema.embedded import altered_fields, implicit_fields
from crdbridge_converters.schema.paths import Every, Path, Repeat, Segment, Where
from crdbridge_converters.values import Object, Place, clone, dig, same

PRESERVE = "x-kubernetes-preserve-unknown-fields"
INT_OR_STRING = "x-kubernetes-int-or-string"
EMBEDDED = "x-kubernetes-embedded-resource"
LIST_TYPE = "x-kubernetes-list-type"
LIST_KEYS = "x-kubernetes-list-map-keys"
MAP_TYPE = "x-kubernetes-map-type"
CEL = "x-kubernetes-validations"
TYPES = frozenset(("object", "array", "string", "integer", "number", "boolean"))

_STRINGS = {"type": "object", "additionalProperties": {"type": "string"}}
_METADATA = {"type": "object", PRESERVE: True, "properties": {"labels": _STRINGS, "annotations": _STRINGS}}
_IMPLICIT = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": _METADATA}


def types_of(raw: Object) -> frozenset[str]:
    """What a node's own keywords let through, null aside. `number` stands for those that are not whole."""
    if raw.get(INT_OR_STRING):
        return frozenset({"integer", "string"})
    named = raw.get("type")
    if not named or not isinstance(named, str):
        return TYPES
    return frozenset({"integer", "number"} if named == "number" else {named})


class Schema:
    """One node. Children are built on first use, since real schemas reach a megabyte."""

    def __init__(self, raw: Any, *, root: bool = False, prunes: bool = True, open: bool = False) -> None:
        self.raw: Object = raw if isinstance(raw, dict) else {}
        self.type: str | None = self.raw.get("type") or None
        self.open = open or not prunes or self.raw.get(PRESERVE) is True
        self.is_embedded = not root and self.raw.get(EMBEDDED) is True
        self.is_resource = root or self.is_embedded
        self._prunes = prunes

    @cached_property
    def properties(self) -> dict[str, "Schema"]:
        declared = dict(self.raw.get("properties") or {})
        if self.is_resource:
            declared |= implicit_fields(self.raw) if self.is_embedded else _IMPLICIT
        return {name: Schema(raw, prunes=self._prunes) for name, raw in declared.items()}

    @cached_property
    def items(self) -> "Schema | None":
        # Preserving unknown fields on an array preserves them in its items.
        raw = self.raw.get("items")
        return Schema(raw, prunes=self._prunes, open=self.open) if raw is not None else None

    @cached_property
    def values(self) -> "Schema | None":
        raw = self.raw.get("additionalProperties", False)
        raw = {"nullable": True} if raw is True else raw
        return Schema(raw, prunes=self._prunes) if raw not in (False, None) else None

    @cached_property
    def children(self) -> dict[Segment, "Schema"]:
        children: dict[Segment, Schema] = dict(self.properties.items())
        for every, child in ((Every.ITEM, self.items), (Every.VALUE, self.values)):
            if child:
                children[every] = child
        return children

    @property
    def type_name(self) -> str:
        """The type, for a message."""
        if self.raw.get(INT_OR_STRING):
            return "int-or-string"
        if self.values:
            return "map"
        return self.type or ("object" if self.properties else "untyped")

    @cached_property
    def list_keys(self) -> tuple[str, ...]:
        return tuple(self.raw.get(LIST_KEYS) or ())

    def child(self, segment: Segment) -> "Schema | None":
        """None where the apiserver would prune."""
        if found := self.children.get(segment):
            return found
        if isinstance(segment, Repeat):
            return self
        found = self.items if segment is Every.ITEM or isinstance(segment, Where) else self.values
        return found or (ANYTHING if self.open else None)

    def at(self, path: Iterable[Segment]) -> "Schema | None":
        node = self
        for segment in path:
            child = node.child(segment)
            if child is None:
                return None
            node = child
        return node

    def walk(self, path: Path = ()) -> Iterator[tuple[Path, "Schema"]]:
        """Every node with its path, parents first. What every resource has is left out."""
        yield path, self
        for segment, child in self.children.items():
            if not (self.is_resource and segment in _IMPLICIT):
                yield from child.walk((*path, segment))

    def undeclared(self, value: Any) -> list[tuple[Place, Object]]:
        """Each field that the apiserver would not keep as it is: its place, and the dict that holds it."""
        found: list[tuple[Place, Object]] = []
        if not self.declares(value):
            self._undeclared(value, (), found)
        return found

    def is_embedded_field(self, path: Path) -> bool:
        """Is it in the `apiVersion`, `kind` or `metadata` of an embedded resource?"""
        holders = (self.at(path[:at]) for at, segment in enumerate(path) if segment in _IMPLICIT)
        return any(holder and holder.is_embedded for holder in holders)

    @cached_property
    def declares(self) -> Callable[[Any], bool]:
        """Is nothing undeclared? It tracks no places, and each shape of node has its own function."""
        properties = self.properties
        names = None if self.open or self.values else frozenset(properties)
        nested = {name: child for name, child in properties.items() if child._closed}
        others = self.values if self.values and self.values._closed else None
        items = self._closed_items
        item_names = items._flat_names if items else None

        def of_object(value: Any) -> bool:
            if type(value) is not dict:
                return True
            if names is not None and not names.issuperset(value):
                return False
            if nested:
                for name in value:
                    if name in nested and not nested[name].declares(value[name]):
                        return False
            return others is None or all(
                map(others.declares, map(value.get, value.keys() - properties.keys()))
            )

        def of_list(value: Any) -> bool:
            if items is None or type(value) is not list:
                return of_object(value)
            if item_names is None:
                return all(map(items.declares, value))
            for item in value:  # noqa: SIM110, since a generator would double the time.
                if type(item) is dict and not item_names.issuperset(item):
                    return False
            return True

        def of_resource(value: Any) -> bool:
            return of_object(value) and not (type(value) is dict and altered_fields(value))

        if self.is_embedded:
            return of_resource
        return of_list if items else of_object

    @property
    def _flat_names(self) -> frozenset[str] | None:
        """Its fields, if it has no others and nothing under them can be pruned."""
        has_closed_child = self._closed_items or any(child._closed for child in self.children.values())
        if self.open or self.values or has_closed_child:
            return None
        return frozenset(self.properties)

    def _undeclared(self, value: Any, place: Place, found: list[tuple[Place, Object]]) -> None:
        if type(value) is dict:
            properties = self.properties
            for key, item in value.items():
                child = properties.get(key) or self.values
                if child is None:
                    if not self.open:
                        found.append(((*place, key), value))
                elif type(item) in (dict, list) and child._closed:
                    child._undeclared(item, (*place, key), found)
            if self.is_embedded:
                found += [((*place, *each), dig(value, *each[:-1])) for each in altered_fields(value)]
        elif type(value) is list and (items := self._closed_items):
            for index, item in enumerate(value):
                items._undeclared(item, (*place, index), found)

    @cached_property
    def _closed_items(self) -> "Schema | None":
        """A node that declares nothing, as under `additionalProperties: true`, keeps no field of an item."""
        items = self.items if self.type or self.children else self
        return items if items and items._closed else None

    @cached_property
    def _closed(self) -> bool:
        """Can anything under here be pruned? A value of the wrong type is validation's business."""
        if self.type in ("string", "integer", "number", "boolean") or INT_OR_STRING in self.raw:
            return False
        if self.is_embedded or (not self.open and self.items is None and self.values is None):
            return True
        return any(child._closed for child in self.children.values())

    @cached_property
    def _defaulted(self) -> dict[Segment, "Schema"]:
        return {
            name: child for name, child in self.children.items() if "default" in child.raw or child._defaulted
        }

    @cached_property
    def has_defaults(self) -> bool:
        return bool(self._defaulted)

    def is_default(self, value: Any) -> bool:
        """Would the apiserver fill in exactly this, if the field were absent?"""
        if "default" not in self.raw:
            return False
        default = clone(self.raw["default"])
        self.apply_defaults(default)
        return same(default, value)

    def apply_defaults(self, value: Any) -> bool:
        """Fill in defaults, in place. True if any applied."""
        changed = False
        for segment, child in self._defaulted.items():
            below: Iterable[Any] = ()
            if segment is Every.ITEM and type(value) is list:
                below = value
            elif segment is Every.VALUE and type(value) is dict:
                below = value.values()
            elif type(segment) is str and type(value) is dict:
                if "default" in child.raw and value.get(segment) is None:
                    holds_a_null = segment in value and child.raw.get("nullable")
                    if not holds_a_null:
                        value[segment] = clone(child.raw["default"])
                        changed = True
                below = (value.get(segment),)
            for item in below:
                changed |= child.apply_defaults(item)
        return changed


ANYTHING = Schema({PRESERVE: True})
