"""Making an object that holds the fields asked for, and whatever else its schema then requires."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from crdbridge.verify.field_values import FieldValues, valid
from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.cel_rules import BrokenRule, broken_rules, has_rules
from crdbridge_converters.schema.cel_text import CelRule
from crdbridge_converters.schema.field_paths import path_of
from crdbridge_converters.schema.node import ANYTHING, LIST_TYPE, Schema
from crdbridge_converters.schema.paths import Every, Path, Segment, Where
from crdbridge_converters.schema.validation import keyword_violations, violations
from crdbridge_converters.values import Object, Place, canonical, clone, dig

_TRIES = 12
_FITTED_TRIES = 3
_KEYS = ("a", "b", "example.com/c")
_KEY_SCHEMA = Schema({"type": "string"})
_MOST_KEYS = 30
_EDITS = 24
_FAILURES_TO_GIVE_UP = 6
_NAME = ("metadata", "name")
_NAME_SCHEMA = Schema({"type": "string", "format": "k8s-long-name"})

Picked = Sequence[tuple[Schema, Any]]


@dataclass(frozen=True)
class FieldRequest:
    """A field that the object should hold, and the values to pick from."""

    path: Path
    node: Schema
    values: list[Any]
    priority: int = 0

    def with_values(self, values: list[Any]) -> "FieldRequest":
        return FieldRequest(self.path, self.node, values)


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
        self.picked: list[tuple[Schema, Any]] = []
        """The values of the last object."""
        self._partial = self._varied = False
        self._fitter = _CelFitter(schema, field_values, random, lambda node: clone(self._value(node)))

    def build(
        self, requests: Sequence[FieldRequest], *, partial: bool = False, varied: bool = False
    ) -> Object | None:
        """None if no valid object turned up. `varied` gives lists several items, which differ."""
        root = _Wanted()
        for request in requests:
            wanted = root
            for segment in request.path:
                wanted = wanted.below.setdefault(segment, _Wanted())
            wanted.node, wanted.values = request.node, request.values
        self._partial, self._varied = partial, varied
        for attempt in range(_TRIES):
            self.picked = []
            body = self._object(self._schema, root)
            metadata = self._metadata | (body.get("metadata") or {})
            obj: Object = clone(self._head | {"metadata": {}} | body | self._head | {"metadata": metadata})
            if not partial:
                self._schema.apply_defaults(obj)
            if not violations(self._schema, obj, partial=partial):
                return obj
            may_fit = not partial and attempt < _FITTED_TRIES and has_rules(self._schema)
            if may_fit and (fitted := self._fitter.fit(obj, [each.path for each in requests])):
                self.picked = []
                # A rule on the name would otherwise have to be searched for in every object.
                self._metadata["name"] = fitted["metadata"]["name"]
                return fitted
        return None

    def accept(self, picked: Picked) -> None:
        """An object converted. Its values are preferred from now on, since a refusal hides all else."""
        for node, value in picked:
            if value not in (accepted := self._accepted.setdefault(node, [])):
                accepted.append(value)

    def _pick(self, node: Schema, values: list[Any]) -> Any:
        if len(values) != 1 and node in self._accepted and self._random.random() < 0.9:
            values = self._accepted[node]
        value = self._random.choice(values) if values else None
        self.picked.append((node, value))
        return value

    def _value(self, node: Schema, wanted: _Wanted | None = None) -> Any:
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
        count = self._random.randint(1, 3) if self._varied else int(wanted is not None or asked)
        count = max(count, int(node.raw.get("minItems") or 0))
        if (most := node.raw.get("maxItems")) is not None:
            count = min(count, int(most))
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

    def _add_keys(self, node: Schema, item: Object) -> None:
        for key in node.list_keys:
            if key not in item:
                item[key] = self._value(node.at((Every.ITEM, key)) or ANYTHING)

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
                obj[name] = self._value(Schema(_child(node, name).raw | rule))

    def _fill_to_min_properties(self, node: Schema, obj: Object) -> None:
        unused = [name for name in node.raw.get("properties") or () if name not in obj]
        while len(obj) < node.raw.get("minProperties", 0):
            name = unused.pop(self._random.randrange(len(unused))) if unused else f"k{len(obj)}"
            obj[name] = self._value(_child(node, name))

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


@dataclass(frozen=True)
class _CelFitter:
    """Edits an object until its CEL rules hold: a random search among the fields that they mention."""

    schema: Schema
    field_values: FieldValues
    random: Random
    make: Callable[[Schema], Any]
    """Gives a small value for a field."""
    _failures: Counter[frozenset[Path]] = field(default_factory=Counter)
    """Since the last success, by the fields that were requested together."""

    def fit(self, obj: Object, requested: Collection[Path]) -> Object | None:
        """None if the search fails. The fields that were requested stay, and are the last to change."""
        together = frozenset(requested)
        # Two members of a union are never found together, and searching for them is most of the cost.
        exclusive = (paths for paths, count in self._failures.items() if count >= _FAILURES_TO_GIVE_UP)
        if any(paths <= together for paths in exclusive) or keyword_violations(self.schema, obj):
            return None
        fitted = self._search(obj, requested)
        if fitted:
            del self._failures[together]
        elif len(together) > 1:
            self._failures[together] += 1
        return fitted

    def _search(self, obj: Object, requested: Collection[Path]) -> Object | None:
        broken = broken_rules(self.schema, obj)
        for turn in range(_EDITS):
            if not broken:
                break
            culprit = self.random.choice(broken)
            places = list(self._mentioned(culprit.rule, culprit.place, dig(obj, *culprit.place)))
            if rekeyed := self._with_listed_keys(obj, places, culprit):
                obj, broken = rekeyed, broken_rules(self.schema, rekeyed)
                continue
            if turn < _EDITS // 2:
                places = [place for place in places if not self._is_requested(place, requested)]
            if not places:
                continue
            edited = self._edited(obj, self.random.choice(places), culprit, requested)
            if keyword_violations(self.schema, edited):
                continue
            still_broken = broken_rules(self.schema, edited)
            # One more is let through, since a field that one rule asks for may have a rule of its own.
            if len(still_broken) <= len(broken) + (turn % 4 == 3):
                obj, broken = edited, still_broken
        return None if broken else obj

    def _with_listed_keys(self, obj: Object, places: list[Place], culprit: BrokenRule) -> Object | None:
        """For a rule such as `self.all(k, k in ['cpu', 'memory'])`: its maps get keys that satisfy it."""
        maps = [place for place in reversed(places) if self._node(place).values and dig(obj, *place)]

        def with_keys(keys: list[str]) -> Object:
            edited: Object = clone(obj)
            for place in maps:
                dig(edited, *place[:-1])[place[-1]] = dict(
                    zip(keys, dig(edited, *place).values(), strict=False)
                )
            return edited

        hinted = self.field_values.hinted(_KEY_SCHEMA, culprit.rule) if maps else []
        keys = [
            key for key in hinted[:_MOST_KEYS] if culprit not in broken_rules(self.schema, with_keys([key]))
        ]
        rekeyed = with_keys(self.random.sample(keys, len(keys)))
        return rekeyed if keys and not keyword_violations(self.schema, rekeyed) else None

    def _node(self, place: Place) -> Schema:
        return _NAME_SCHEMA if place == _NAME else self.schema.at(path_of(self.schema, place)) or ANYTHING

    def _is_requested(self, place: Place, requested: Collection[Path]) -> bool:
        path = path_of(self.schema, place)
        return any(each[: len(path)] == path for each in requested)

    def _mentioned(self, rule: CelRule, place: Place, value: Any) -> Iterator[Place]:
        node = self._node(place)
        if place == ("metadata",):
            # All else of the metadata is hidden from rules.
            yield _NAME
            return
        if place:
            yield place
        if isinstance(value, list):
            for index, item in enumerate(value):
                yield from self._mentioned(rule, (*place, index), item)
        elif isinstance(value, dict):
            names = filter(rule.mentions, node.properties) if node.properties else value
            for name in names:
                if (*place, name) not in (("apiVersion",), ("kind",)):
                    yield from self._mentioned(rule, (*place, name), value.get(name))

    def _values_beside(self, obj: Object, place: Place, culprit: BrokenRule) -> list[Any]:
        """Those of the rule's other fields, which it may want this one to equal."""
        node = self._node(place)
        if node.type not in ("string", "integer", "number"):
            return []
        places = self._mentioned(culprit.rule, culprit.place, dig(obj, *culprit.place))
        return valid(node, (dig(obj, *other) for other in places if other != place))

    def _edited(self, obj: Object, place: Place, culprit: BrokenRule, requested: Collection[Path]) -> Object:
        edited: Object = clone(obj)
        node, holder, value = self._node(place), dig(edited, *place[:-1]), dig(edited, *place)
        last = place[-1]
        is_optional = value is not None and place != _NAME and not self._is_requested(place, requested)
        if is_optional and self.random.random() < 0.4:
            del holder[last]
        elif self.random.random() < 0.3 and (others := self._values_beside(obj, place, culprit)):
            holder[last] = self.random.choice(others)
        elif node.items:
            holder[last] = [*(value or ()), self.make(node.items)]
        elif node.values:
            keys = self.field_values.hinted(_KEY_SCHEMA, culprit.rule)
            holder[last] = (value or {}) | {self.random.choice(keys or "abc"): self.make(node.values)}
        elif (hinted := self.field_values.hinted(node, culprit.rule)) and self.random.random() < 0.6:
            holder[last] = self.random.choice(hinted)
        elif not isinstance(value, dict):
            holder[last] = self.make(node)
        self.schema.apply_defaults(edited)
        return edited
