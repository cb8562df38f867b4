"""Walking a schema's nodes: their keywords, and notes on what is changed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from crdbridge_converters.schema.node import (
    CEL,
    EMBEDDED,
    INT_OR_STRING,
    LIST_KEYS,
    LIST_TYPE,
    MAP_TYPE,
    PRESERVE,
    TYPES,
)
from crdbridge_converters.schema.paths import Every, Path, Segment, render
from crdbridge_converters.schema.validation import is_pattern
from crdbridge_converters.values import Object, Place, dig, show

JUNCTORS = ("allOf", "anyOf", "oneOf")
"""Kubernetes' word for the keywords that combine schemas. `not` is one too, but holds no list."""
EXTENSIONS = (PRESERVE, EMBEDDED, INT_OR_STRING, LIST_TYPE, LIST_KEYS, MAP_TYPE, CEL)
_KEYWORDS = {
    *("type", "format", "title", "description", "default", "example", "externalDocs", "nullable", "enum"),
    *("pattern", "required", "properties", "additionalProperties", "items", "not", *JUNCTORS, *EXTENSIONS),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "uniqueItems"),
    *(bound + what for bound in ("min", "max") for what in ("Length", "Items", "Properties")),
}
_UNSUPPORTED = {
    "$ref",
    "$schema",
    "id",
    "definitions",
    "dependencies",
    "patternProperties",
    "additionalItems",
}


@dataclass
class Rewrite:
    value: Object
    notes: dict[str, Place] = field(default_factory=dict)
    """Each change of meaning, with its place in the source."""
    moves: dict[Place, Place] = field(default_factory=dict)
    """Where each moved part came from, so that its comments follow."""

    def source_of(self, *place: str | int) -> Place:
        """Where a part of the value is in the source."""
        if not place:
            return ()
        return self.moves.get(place) or (*self.source_of(*place[:-1]), place[-1])

    def note(self, message: str, *place: str | int) -> None:
        source = self.source_of(*place)
        self.notes[f"{render(source)}: {message}"] = source


@dataclass(frozen=True)
class SchemaLocation:
    """A schema node: its place in the CRD, and the path that it describes in objects."""

    rewrite: Rewrite
    place: Place
    path: Path = ()

    def below(self, segment: Segment) -> "SchemaLocation":
        return SchemaLocation(self.rewrite, (*self.place, *keys_of(segment)), (*self.path, segment))

    def branch(self, *keys: str | int) -> "SchemaLocation":
        """A junctor's branch describes the same path."""
        return SchemaLocation(self.rewrite, (*self.place, *keys), self.path)

    def note(self, message: str, *keys: str) -> None:
        """Tell the CRD's author of a change of meaning at this node, or at its keyword `keys`."""
        self.rewrite.notes.setdefault(f"{render(self.path) or '(root)'}: {message}", (*self.place, *keys))


def keys_of(segment: Segment) -> tuple[str, ...]:
    """The keys that lead from a schema node to its child."""
    if isinstance(segment, str):
        return "properties", segment
    return ("items",) if segment is Every.ITEM else ("additionalProperties",)


def children(node: Object) -> dict[Segment, Object]:
    segments: list[Segment] = [*(node.get("properties") or ()), *Every]
    return {each: child for each in segments if isinstance(child := dig(node, *keys_of(each)), dict)}


def branches(node: Object) -> dict[Place, Object]:
    """Each schema inside the node's junctors, by the keys that lead to it."""
    places: list[Place] = [(name, index) for name in JUNCTORS for index in range(len(node.get(name) or ()))]
    return {place: branch for place in (*places, ("not",)) if (branch := dig(node, *place)) is not None}


def nodes(node: Object, location: SchemaLocation) -> Iterator[tuple[Object, SchemaLocation]]:
    """Parents first, so that the caller may change one before its children are found."""
    yield node, location
    for segment, child in children(node).items():
        yield from nodes(child, location.below(segment))
    for keys, branch in branches(node).items():
        yield from nodes(branch, location.branch(*keys))


def drop_invalid_keywords(root: Object, location: SchemaLocation) -> None:
    for node, here in nodes(root, location):
        for key, value in list(node.items()):
            reason = _reason_to_drop(key, value)
            if reason:
                here.note(reason, key)
            if reason or value is None or (key in (PRESERVE, "properties") and not value):
                del node[key]
        for name, child in node.get("properties", {}).items():
            node["properties"][name] = child or {}


def _reason_to_drop(key: str, value: Any) -> str | None:
    demands_unique_items = key == "uniqueItems" and value
    lists_item_schemas = key == "items" and isinstance(value, list)
    if key in _UNSUPPORTED or demands_unique_items or lists_item_schemas:
        return f"v1 cannot express this {key}, so it is dropped"
    if key not in _KEYWORDS:
        return f"{show(key)} is no schema keyword and had no effect, so it is dropped"
    is_bad_type = key == "type" and value and value not in TYPES
    is_bad_pattern = key == "pattern" and value and not is_pattern(value)
    if is_bad_type or is_bad_pattern:
        return f"{show(value)} is no valid {key} and refused every value, so it is dropped"
    return None


def drop_unusable_list_type(node: Object, location: SchemaLocation) -> None:
    """From Kubernetes 1.18, what identifies an item must always be there."""
    items = node.get("items") or {}
    if node.get(LIST_TYPE) == "map":
        keys = {key: dig(items, "properties", key) or {} for key in node.get(LIST_KEYS) or ()}
        usable = all(
            (key in items.get("required", ()) or "default" in schema) and not schema.get("nullable")
            for key, schema in keys.items()
        )
    elif node.get(LIST_TYPE) == "set":
        usable = items.get("type") != "object" or items.get(MAP_TYPE) == "atomic"
    else:
        return
    if not usable or items.get("nullable"):
        location.note(
            f"its items lack what {LIST_TYPE}: {node[LIST_TYPE]} needs, so it becomes atomic", LIST_TYPE
        )
        node[LIST_TYPE] = "atomic"
        node.pop(LIST_KEYS, None)
