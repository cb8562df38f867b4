"""Making an object that holds the fields asked for, and whatever else its schema then requires."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple

from crdbridge.verify.cel_fitting import CelFitter
from crdbridge.verify.field_values import FieldValues
from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.cel_rules import has_rules
from crdbridge_converters.schema.node import ANYTHING, LIST_TYPE, Schema
from crdbridge_converters.schema.paths import Every, Path, Segment, Where
from crdbridge_converters.schema.validation import violations
from crdbridge_converters.values import Object, canonical, clone, dig

_TRIES = 12
_FITTED_TRIES = 3
_KEYS = ("a", "b", "example.com/c")


class FieldRequest(NamedTuple):
    """A field that the object should hold, and the values to pick from."""

    path: Path
    node: Schema
    values: list[Any]


@dataclass
class _Wanted:
    """The requests, as a tree."""

    node: Schema | None = None
    values: list[Any] = field(default_factory=list)
    below: "dict[Segment, _Wanted]" = field(default_factory=dict)


class ObjectBuilder:
    def __init__(self, crd: Crd, version: str, field_values: FieldValues, random: Random) -> None:
        self._schema = schema = crd.versions[version].schema
        self._field_values, self._random = field_values, random
        self._head = {"apiVersion": f"{crd.group}/{version}", "kind": crd.kind}
        rule = dig(schema.raw, "properties", "metadata", "properties", "name") or {}
        names = (name for name in field_values.of(Schema({"type": "string"} | rule)) if name)
        self._metadata = {"name": next(names, "a")} | ({"namespace": "default"} if crd.namespaced else {})
        self._accepted: dict[Schema, list[Any]] = {}
        self._picked: list[tuple[Schema, Any]] = []
        self._partial = self._varied = False
        self._fitter = CelFitter(schema, field_values, random, lambda node: self._value(node, None))

    def build(
        self, requests: Iterable[FieldRequest], *, partial: bool = False, varied: bool = False
    ) -> Object | None:
        """None if no valid object turned up. `varied` gives lists several items, which differ."""
        root, paths = _Wanted(), []
        for path, node, values in requests:
            paths.append(path)
            wanted = root
            for segment in path:
                wanted = wanted.below.setdefault(segment, _Wanted())
            wanted.node, wanted.values = node, values
        self._partial, self._varied = partial, varied
        for attempt in range(_TRIES):
            self._picked = []
            body = self._object(self._schema, root)
            metadata = self._metadata | (body.get("metadata") or {})
            obj: Object = clone(self._head | {"metadata": {}} | body | self._head | {"metadata": metadata})
            if not partial:
                self._schema.apply_defaults(obj)
            if not violations(self._schema, obj, partial=partial):
                return obj
            may_fit = not partial and attempt < _FITTED_TRIES and has_rules(self._schema)
            if may_fit and (fitted := self._fitter.fit(obj, paths)):
                self._picked = []
                # A rule on the name would otherwise have to be searched for in every object.
                self._metadata["name"] = fitted["metadata"]["name"]
                return fitted
        return None

    def accept(self) -> None:
        """The last object converted. Its values are preferred from now on, since a refusal hides all else."""
        for node, value in self._picked:
            if value not in (accepted := self._accepted.setdefault(node, [])):
                accepted.append(value)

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
        if any(isinstance(segment, Where) for segment in wanted.below):
            return self._list_with_picked(node, wanted)
        if Every.ITEM in wanted.below or (node.type == "array" and not wanted.below):
            return self._list(node, wanted.below.get(Every.ITEM), asked=wanted.node is not None)
        if wanted.below or node.type == "object" or node.is_resource:
            return self._object(node, wanted)
        return self._pick(node, self._field_values.of(node)) if node is not ANYTHING else {}

    def _list(self, node: Schema, wanted: _Wanted | None, asked: bool) -> list[Any]:
        count = self._length(node, filled=wanted is not None or asked)
        unique = node.raw.get(LIST_TYPE) in ("map", "set")
        items: dict[object, Any] = {}
        for attempt in range(count * 5):
            if len(items) == count:
                break
            item = self._value(node.items or ANYTHING, wanted if attempt < count else None)
            if isinstance(item, dict):
                self._add_keys(node, item)
            identity = canonical([dig(item, key) for key in node.list_keys] or item)
            items.setdefault(identity if unique else attempt, item)
        return list(items.values())

    def _list_with_picked(self, node: Schema, wanted: _Wanted) -> list[Any]:
        """An item for each `[field=value]`, after any others that are asked for or required."""
        picked = []
        for where, below in wanted.below.items():
            if isinstance(where, Where):
                item = self._object(node.items or ANYTHING, below) | {where.field: where.value}
                self._add_keys(node, item)
                picked.append(item)
        others = self._list(node, wanted.below.get(Every.ITEM), asked=False)
        room = int(node.raw.get("maxItems", len(others) + len(picked))) - len(picked)
        return others[: max(room, 0)] + picked

    def _length(self, node: Schema, filled: bool) -> int:
        count = 1 if filled else 0
        if self._varied:
            count = self._random.randint(1, 3)
        count = max(count, int(node.raw.get("minItems") or 0))
        most = node.raw.get("maxItems")
        return count if most is None else min(count, int(most))

    def _add_keys(self, node: Schema, item: Object) -> None:
        for key in node.list_keys:
            if key not in item:
                item[key] = self._value(node.at((Every.ITEM, key)) or ANYTHING, None)

    def _object(self, node: Schema, wanted: _Wanted) -> Object:
        below = dict(wanted.below)
        if self._varied and len(below) > 1:
            below = {name: child for name, child in below.items() if self._random.random() < 0.8}
        obj: Object = {"apiVersion": "v1", "kind": "A"} if node.is_resource else {}
        branches = [] if self._partial else self._branches(node.raw, below)
        required = [name for branch in branches for name in branch.get("required") or ()]
        for name in dict.fromkeys([*below, *required]):
            if isinstance(name, str):
                obj[name] = self._value(_child(node, name), below.get(name))
        for branch in branches[1:]:
            self._fit_to_branch(node, branch, obj)
        if Every.VALUE in below:
            keys = self._random.sample(_KEYS, 2) if self._varied else _KEYS[:1]
            for key in keys:
                obj[key] = self._value(node.values or ANYTHING, below[Every.VALUE])
        if not self._partial:
            self._fill_to_min_properties(node, obj)
        # A field with no valid value is left out.
        return {
            name: value
            for name, value in obj.items()
            if value is not None or _child(node, name).raw.get("nullable")
        }

    def _fit_to_branch(self, node: Schema, branch: Object, obj: Object) -> None:
        for name, rule in (branch.get("properties") or {}).items():
            if name in obj and rule and violations(Schema(rule), obj[name]):
                obj[name] = self._value(Schema(_child(node, name).raw | rule), None)

    def _fill_to_min_properties(self, node: Schema, obj: Object) -> None:
        unused = [name for name in node.raw.get("properties") or () if name not in obj]
        while len(obj) < node.raw.get("minProperties", 0):
            name = unused.pop(self._random.randrange(len(unused))) if unused else f"k{len(obj)}"
            obj[name] = self._value(_child(node, name), None)

    def _branches(self, raw: Object, below: dict[Segment, _Wanted]) -> list[Object]:
        """The schemas that an object will satisfy. Takes out of `below` what they rule out."""
        chosen = list(raw.get("allOf") or ())
        for keyword in ("anyOf", "oneOf"):
            if options := raw.get(keyword):
                fitting = [each for each in options if below.keys() & _required(each)]
                choice = self._random.choice(fitting or options)
                chosen.append(choice)
                if keyword == "oneOf":
                    for name in set().union(*map(_required, options)) - _required(choice):
                        below.pop(name, None)
        return [raw, *(branch for each in chosen for branch in self._branches(each, below))]


def _required(branch: Object) -> set[str]:
    return set(branch.get("required") or ())


def _child(node: Schema, name: str) -> Schema:
    return node.child(name) or ANYTHING
