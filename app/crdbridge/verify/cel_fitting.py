"""Editing a generated object until it satisfies its schema's CEL rules."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from random import Random
from typing import Any

from crdbridge.verify.field_values import FieldValues, valid
from crdbridge_converters.schema.cel_rules import BrokenRule, broken_rules
from crdbridge_converters.schema.cel_text import CelRule
from crdbridge_converters.schema.field_paths import path_of
from crdbridge_converters.schema.node import ANYTHING, Schema
from crdbridge_converters.schema.paths import Path
from crdbridge_converters.schema.validation import keyword_violations
from crdbridge_converters.values import Object, Place, clone, dig

_EDITS = 24
_FAILURES_TO_GIVE_UP = 6
_NAME = ("metadata", "name")
_NAME_SCHEMA = Schema({"type": "string", "format": "k8s-long-name"})


@dataclass(frozen=True)
class CelFitter:
    """A random search among the fields that a broken rule mentions."""

    schema: Schema
    field_values: FieldValues
    random: Random
    make: Callable[[Schema], Any]
    """Gives a small value for a field."""
    _failures: Counter[frozenset[Path]] = field(default_factory=Counter)
    """Since the last success, by the fields that were requested together."""
    _nodes: dict[Place, Schema] = field(default_factory=lambda: {_NAME: _NAME_SCHEMA})

    def fit(self, obj: Object, requested: Collection[Path]) -> Object | None:
        """None if the search fails. The fields that were requested stay, and are the last to change."""
        together = frozenset(requested)
        if self._seem_exclusive(together) or keyword_violations(self.schema, obj):
            return None
        fitted = self._search(obj, requested)
        if fitted:
            del self._failures[together]
        elif len(together) > 1:
            self._failures[together] += 1
        return fitted

    def _seem_exclusive(self, paths: frozenset[Path]) -> bool:
        """Two members of a union are never found together, and searching for them is most of the cost."""
        return any(count >= _FAILURES_TO_GIVE_UP and each <= paths for each, count in self._failures.items())

    def _search(self, obj: Object, requested: Collection[Path]) -> Object | None:
        broken = broken_rules(self.schema, obj)
        for turn in range(_EDITS):
            if not broken:
                break
            culprit = self.random.choice(broken)
            places = list(self._mentioned(culprit.rule, culprit.place, dig(obj, *culprit.place)))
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

    def _node(self, place: Place) -> Schema:
        if place not in self._nodes:
            self._nodes[place] = self.schema.at(path_of(self.schema, place)) or ANYTHING
        return self._nodes[place]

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
        is_optional = value is not None and place != _NAME and not self._is_requested(place, requested)
        if is_optional and self.random.random() < 0.4:
            del holder[place[-1]]
        elif self.random.random() < 0.3 and (others := self._values_beside(obj, place, culprit)):
            holder[place[-1]] = self.random.choice(others)
        elif node.items:
            holder[place[-1]] = [*(value or ()), clone(self.make(node.items))]
        elif node.values:
            keys = self.field_values.hinted(Schema({"type": "string"}), culprit.rule)
            holder[place[-1]] = (value or {}) | {
                self.random.choice(keys or "abc"): clone(self.make(node.values))
            }
        elif (hinted := self.field_values.hinted(node, culprit.rule)) and self.random.random() < 0.6:
            holder[place[-1]] = self.random.choice(hinted)
        elif not isinstance(value, dict):
            holder[place[-1]] = clone(self.make(node))
        self.schema.apply_defaults(edited)
        return edited
