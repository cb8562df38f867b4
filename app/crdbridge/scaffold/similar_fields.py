"""How likely it is that a field of one version is a field of the next, under another name."""

import re
from dataclasses import dataclass
from functools import cached_property

from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Path

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_UNITS = {"seconds": "s", "secs": "s", "milliseconds": "ms", "millis": "ms", "ms": "ms", "minutes": "m"}
_FILLER = {"a", "an", "and", "be", "for", "if", "in", "is", "it", "of", "or", "that", "the", "this", "to"}


def _words(text: object) -> list[str]:
    return [word.lower() for word in _WORD.findall(str(text))]


def _shared(left: set[str], right: set[str]) -> float:
    return len(left & right) / (len(left | right) or 1)


@dataclass(frozen=True, eq=False)
class Field:
    path: Path
    schema: Schema

    @cached_property
    def unit(self) -> str | None:
        """The unit of time that an integer's name ends in."""
        words = _words(self.path[-1])
        return _UNITS.get(words[-1]) if words and self.schema.type == "integer" else None

    @cached_property
    def name(self) -> set[str]:
        words = _words(self.path[-1])
        if self.unit:
            words = words[:-1]
        return {word.removesuffix("s") for word in words}

    @cached_property
    def context(self) -> set[str]:
        """The name with its parent's, so that `keySize` is found in `privateKey.size`."""
        return self.name | {word.removesuffix("s") for word in _words(self.path[-2:-1])}

    @cached_property
    def description(self) -> set[str]:
        return set(_words(self.schema.raw.get("description") or "")) - _FILLER - set(_words(self.path[-1]))

    @cached_property
    def members(self) -> set[str]:
        return set((self.schema.items or self.schema.values or self.schema).properties)


def rename_score(old: Field, new: Field) -> float:
    """Higher where `new` is likelier to be `old` renamed. Zero where that is not worth suggesting."""
    same_type = old.schema.type_name == new.schema.type_name and old.unit == new.unit
    if not same_type and not _is_duration(old, new):
        return 0
    overlap = _Overlap(old, new)
    is_container = old.members or new.members
    likely = overlap.suggests_one_container() if is_container else overlap.suggests_one_value()
    return overlap.score() if likely else 0


def _is_duration(old: Field, new: Field) -> bool:
    """One is text, and the other a number of some unit of time."""
    return bool((old.schema.type == "string" and new.unit) or (new.schema.type == "string" and old.unit))


def _is_nested_as(flat: Field, nested: Field) -> bool:
    """As `keySize` is in `privateKey.size`."""
    return len(flat.name) > 1 and nested.name < flat.name <= nested.context


class _Overlap:
    """The share of their words or members that two fields have in common, each from 0 to 1."""

    def __init__(self, old: Field, new: Field) -> None:
        self._old, self._new = old, new
        self._siblings = old.path[:-1] == new.path[:-1]
        self._described = min(len(old.description), len(new.description)) > 1
        nested = _is_nested_as(old, new) or _is_nested_as(new, old)
        self._name = 0.9 if nested else _shared(old.name, new.name)
        self._description = _shared(old.description, new.description) if self._described else 0
        self._members = _shared(old.members, new.members)

    def suggests_one_container(self) -> bool:
        worded_alike = self._name >= 0.3 or self._description >= 0.6
        if worded_alike:
            return self._members >= 0.4 or (self._siblings and self._members > 0)
        return self._members >= 0.4 and len(self._old.members & self._new.members) > 1

    def suggests_one_value(self) -> bool:
        if self._description >= 0.7 or (self._description >= 0.4 and self._name >= 0.3):
            return True
        described_apart = self._described and self._description < 0.15
        if described_apart:
            return self._name >= 0.9 and _is_duration(self._old, self._new)
        return self._name >= 0.9 or (self._siblings and self._name >= 0.5)

    def score(self) -> float:
        context = _shared(self._old.context, self._new.context)
        return self._name + self._description + self._members + context / 2 + self._siblings / 4
