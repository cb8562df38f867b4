"""Making an object that holds the fields asked for, and whatever else its schema then requires."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from random import Random
from typing import Any

from crdbridge.verify.pools import Pools
from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.node import ANYTHING, LIST_TYPE, Schema
from crdbridge_converters.schema.paths import Every, Path, Segment
from crdbridge_converters.schema.validation import violations
from crdbridge_converters.values import Object, canonical, clone, dig

Wish = tuple[Path, Schema, list[Any]]
"""A field, and the values to pick from."""
_TRIES = 12
_KEYS = ("a", "b", "example.com/c")


@dataclass
class _Wanted:
    node: Schema | None = None
    values: list[Any] = field(default_factory=list)
    below: "dict[Segment, _Wanted]" = field(default_factory=dict)


class Builder:
    def __init__(self, crd: Crd, version: str, pools: Pools, random: Random) -> None:
        self._schema = schema = crd.versions[version].schema
        self._pools, self._random = pools, random
        self._head = {"apiVersion": f"{crd.group}/{version}", "kind": crd.kind}
        rule = dig(schema.raw, "properties", "metadata", "properties", "name") or {}
        names = (name for name in pools.of(Schema({"type": "string"} | rule)) if name)
        self._metadata = {"name": next(names, "a")} | ({"namespace": "default"} if crd.namespaced else {})
        self._accepted: dict[Schema, list[Any]] = {}
        self._picked: list[tuple[Schema, Any]] = []
        self._partial = self._varied = False

    def build(self, wishes: Iterable[Wish], *, partial: bool = False, varied: bool = False) -> Object | None:
        """None if no valid object turned up. `varied` gives lists several items, which differ."""
        root = _Wanted()
        for path, node, values in wishes:
            wanted = root
            for segment in path:
                wanted = wanted.below.setdefault(segment, _Wanted())
            wanted.node, wanted.values = node, values
        self._partial, self._varied = partial, varied
        for _ in range(_TRIES):
            self._picked = []
            body = self._object(self._schema, root)
            metadata = self._metadata | (body.get("metadata") or {})
            obj: Object = clone(self._head | {"metadata": {}} | body | self._head | {"metadata": metadata})
            if not partial:
                self._schema.apply_defaults(obj)
            if not violations(self._schema, obj, partial=partial):
                return obj
        return None

    def accept(self) -> None:
        """The last object converted. Its values are preferred from now on, since a refusal hides all else."""
        for node, value in self._picked:
            if value not in (known := self._accepted.setdefault(node, [])):
                known.append(value)

    def _pick(self, node: Schema, values: list[Any]) -> Any:
        if len(values) != 1 and node in self._accepted and self._random.random() < 0.9:
            values = self._accepted[node]
        value = self._random.choice(values) if values else None
        self._picked.append((node, value))
        return value

    def _value(self, node: Schema, wanted: _Wanted | None) -> Any:
        wanted = wanted or _Wanted()
        node = wanted.node or node
        if not wanted.below and wanted.values:
            value = self._pick(node, wanted.values)
            if value != {}:
                return value
        if Every.ITEM in wanted.below or (node.type == "array" and not wanted.below):
            return self._list(node, wanted.below.get(Every.ITEM), asked=wanted.node is not None)
        if wanted.below or node.type == "object" or node.is_resource:
            return self._object(node, wanted)
        return self._pick(node, self._pools.of(node)) if node is not ANYTHING else {}

    def _list(self, node: Schema, wanted: _Wanted | None, asked: bool) -> list[Any]:
        least = int(node.raw.get("minItems") or 0)
        count = self._random.randint(1, 3) if self._varied else int(wanted is not None or asked)
        count = int(min(max(count, least), node.raw.get("maxItems", count + least)))
        unique = node.raw.get(LIST_TYPE) in ("map", "set")
        items: dict[object, Any] = {}
        for attempt in range(count * 5):
            if len(items) == count:
                break
            item = self._value(node.items or ANYTHING, wanted if attempt < count else None)
            for key in node.list_keys if isinstance(item, dict) else ():
                if key not in item:
                    item[key] = self._value(node.at((Every.ITEM, key)) or ANYTHING, None)
            identity = canonical([dig(item, key) for key in node.list_keys] or item)
            items.setdefault(identity if unique else attempt, item)
        return list(items.values())

    def _object(self, node: Schema, wanted: _Wanted) -> Object:
        below = {
            name: child
            for name, child in wanted.below.items()
            if not self._varied or len(wanted.below) == 1 or self._random.random() < 0.8
        }
        obj: Object = {"apiVersion": "v1", "kind": "A"} if node.is_resource else {}
        branches = [] if self._partial else self._branches(node.raw, below)
        required = [name for branch in branches for name in branch.get("required") or ()]
        for name in dict.fromkeys([*below, *required]):
            if isinstance(name, str):
                obj[name] = self._value(node.child(name) or ANYTHING, below.get(name))
        for branch in branches[1:]:
            for name, rule in (branch.get("properties") or {}).items():
                if name in obj and rule and violations(Schema(rule), obj[name]):
                    merged = Schema((node.child(name) or ANYTHING).raw | rule)
                    obj[name] = self._value(merged, None)
        if Every.VALUE in below:
            for key in self._random.sample(_KEYS, 2) if self._varied else _KEYS[:1]:
                obj[key] = self._value(node.values or ANYTHING, below[Every.VALUE])
        spare = [name for name in node.raw.get("properties") or () if name not in obj]
        while not self._partial and len(obj) < node.raw.get("minProperties", 0):
            name = spare.pop(self._random.randrange(len(spare))) if spare else f"k{len(obj)}"
            obj[name] = self._value(node.child(name) or ANYTHING, None)
        # A field with no valid value is left out.
        return {
            k: v for k, v in obj.items() if v is not None or (node.child(k) or ANYTHING).raw.get("nullable")
        }

    def _branches(self, raw: Object, below: dict[Segment, _Wanted]) -> list[Object]:
        """The schemas that an object will satisfy. Takes out of `below` what they rule out."""
        chosen = list(raw.get("allOf") or ())
        for keyword in ("anyOf", "oneOf"):
            if options := raw.get(keyword):
                fitting = [each for each in options if below.keys() & set(each.get("required") or ())]
                choice = self._random.choice(fitting or options)
                chosen.append(choice)
                for other in options if keyword == "oneOf" else ():
                    for name in set(other.get("required") or ()) - set(choice.get("required") or ()):
                        below.pop(name, None)
        return [raw, *(branch for each in chosen for branch in self._branches(each, below))]
