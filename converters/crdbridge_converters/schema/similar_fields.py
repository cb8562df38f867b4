"""How likely it is that a field of one version is a field of the next, under another name."""

import re
from dataclasses import dataclass
from functools import cached_property

from crdbridge_converters.schema.node import INT_OR_STRING, Schema
from crdbridge_converters.schema.paths import Path

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_UNITS = {"seconds": "s", "secs": "s", "milliseconds": "ms", "millis": "ms", "ms": "ms", "minutes": "m"}
_FILLER = {"a", "an", "and", "be", "for", "if", "in", "is", "it", "of", "or", "that", "the", "this", "to"}


def type_of(schema: Schema) -> str:
    if schema.raw.get(INT_OR_STRING):
        return "int-or-string"
    return "map" if schema.values else schema.type or ("object" if schema.properties else "untyped")


def _words(text: object) -> list[str]:
    return [word.lower() for word in _WORD.findall(str(text))]


def _overlap(left: set[str], right: set[str]) -> float:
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
        return {word.removesuffix("s") for word in (words[:-1] if self.unit else words)}

    @cached_property
    def context(self) -> set[str]:
        """The name with its parent's, so that `keySize` is found in `privateKey.size`."""
        return self.name | {word.removesuffix("s") for word in _words(self.path[-2:-1])}

    @cached_property
    def prose(self) -> set[str]:
        return set(_words(self.schema.raw.get("description") or "")) - _FILLER - set(_words(self.path[-1]))

    @cached_property
    def members(self) -> set[str]:
        return set((self.schema.items or self.schema.values or self.schema).properties)


def likeness(old: Field, new: Field) -> float:
    """Zero where the two are not worth suggesting."""
    timed = (old.schema.type == "string" and new.unit) or (new.schema.type == "string" and old.unit)
    if not timed and (type_of(old.schema) != type_of(new.schema) or old.unit != new.unit):
        return 0
    siblings = old.path[:-1] == new.path[:-1]
    name = _overlap(old.name, new.name)
    if any(len(a.name) > 1 and b.name < a.name <= b.context for a, b in ((old, new), (new, old))):
        name = 0.9
    described = min(len(old.prose), len(new.prose)) > 1
    prose = _overlap(old.prose, new.prose) if described else 0
    members = _overlap(old.members, new.members)
    if old.members or new.members:
        hinted = name >= 0.3 or prose >= 0.6
        likely = (members >= 0.4 and (hinted or len(old.members & new.members) > 1)) or (
            siblings and hinted and members > 0
        )
    else:
        likely = (
            prose >= 0.7
            or (name >= 0.9 and (prose >= 0.15 or not described or bool(timed)))
            or (name >= 0.3 and prose >= 0.4)
            or (siblings and name >= 0.5 and (prose >= 0.15 or not described))
        )
    return name + prose + members + _overlap(old.context, new.context) / 2 + siblings / 4 if likely else 0
