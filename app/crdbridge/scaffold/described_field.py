"""A field of one version, and what its name, its description and its schema say of it."""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal, NamedTuple

from crdbridge_converters.durations import UNITS
from crdbridge_converters.quantity_text import SUFFIXES
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Path

Notation = Literal["duration", "quantity"]


class Unit(NamedTuple):
    notation: Notation
    suffix: str
    """As the rule named `notation` takes it."""

    @property
    def size(self) -> Fraction:
        return Fraction(UNITS[self.suffix] if self.notation == "duration" else SUFFIXES[self.suffix])


_UNIT_WORDS = {
    Unit("duration", "ns"): "nanoseconds nanos",
    Unit("duration", "us"): "microseconds micros",
    Unit("duration", "ms"): "milliseconds millis ms",
    Unit("duration", "s"): "seconds secs sec",
    Unit("duration", "m"): "minutes mins",
    Unit("duration", "h"): "hours",
    Unit("quantity", "m"): "millicores",
    Unit("quantity", ""): "bytes cores",
    Unit("quantity", "Ki"): "kibibytes kib ki",
    Unit("quantity", "Mi"): "mebibytes mib mi",
    Unit("quantity", "Gi"): "gibibytes gib gi",
    Unit("quantity", "Ti"): "tebibytes tib ti",
    Unit("quantity", "k"): "kilobytes kb",
    Unit("quantity", "M"): "megabytes mb",
    Unit("quantity", "G"): "gigabytes gb",
}
_UNITS = {word: unit for unit, words in _UNIT_WORDS.items() for word in words.split()}
_WORD = re.compile(r"[vV][0-9]+(?:alpha|beta)[0-9]+|[KMGT]iB|[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_FILLER = {"a", "an", "and", "be", "for", "if", "in", "is", "it", "of", "or", "that", "the", "this", "to"}
_USUAL_NAMES: dict[Notation, set[str]] = {
    "duration": {"timeout", "interval", "duration", "period", "delay", "ttl"},
    "quantity": {"memory", "cpu", "storage", "capacity"},
}


def words_in(text: object) -> list[str]:
    return [word.lower() for word in _WORD.findall(str(text))]


@dataclass(frozen=True, eq=False)
class DescribedField:
    path: Path
    schema: Schema
    required: bool = False

    @cached_property
    def type(self) -> str:
        return self.schema.type_name

    @cached_property
    def is_named(self) -> bool:
        """Not the whole object, a list's item or a map's value."""
        return bool(self.path) and isinstance(self.path[-1], str)

    @cached_property
    def is_number(self) -> bool:
        return self.type in ("integer", "number")

    @cached_property
    def text(self) -> str:
        """Its description."""
        return str(self.schema.raw.get("description") or "")

    @cached_property
    def words(self) -> list[str]:
        return words_in(self.path[-1]) if self.is_named else []

    @cached_property
    def named_unit(self) -> Unit | None:
        """The unit that its name ends in."""
        if "cpu" in self.words and self.words[-1] in ("millis", "milli"):
            return _UNITS["millicores"]
        is_rate = self.words[-2:-1] == ["per"]
        return _UNITS.get(self.words[-1]) if self.words and not is_rate else None

    @cached_property
    def unit(self) -> Unit | None:
        """What a number counts, by its name or by words such as "in seconds"."""
        if not self.is_number:
            return None
        stated = {_UNITS.get(word) for word in re.findall(r"\b(?:in|number of) (\w+)", self.text.lower())}
        stated.discard(None)
        return self.named_unit or (stated.pop() if len(stated) == 1 else None)

    @cached_property
    def notation(self) -> Notation | None:
        """How a string seems to be written. The pattern is read, never run."""
        if self.type not in ("string", "int-or-string"):
            return None
        raw = self.schema.raw
        letters = set(re.findall(r"[A-Za-z]", re.sub(r"\\.", "", str(raw.get("pattern", "")))))
        default = str(raw.get("default", ""))
        if {"M", "G", "i"} <= letters <= set("KMGTPEinumke") or re.fullmatch(r"[0-9]+[KMGT]i", default):
            return "quantity"
        has_time_units = bool(letters & set("sh")) and letters <= set("numsh")
        if has_time_units or raw.get("format") == "duration" or re.fullmatch(r"[0-9][0-9hm]*[sh]", default):
            return "duration"
        if self.named_unit:
            return None
        for notation, names in _USUAL_NAMES.items():
            if names & set(self.words[-1:]) or notation in self.text.lower():
                return notation
        return None

    @cached_property
    def name(self) -> set[str]:
        """Its words, without a number's unit."""
        words = self.words[:-1] if self.is_number and self.named_unit else self.words
        return {word.removesuffix("s") for word in words}

    @cached_property
    def context(self) -> set[str]:
        """The name with its parent's, so that `keySize` is found in `privateKey.size`."""
        return self.name | {word.removesuffix("s") for word in words_in(self.path[-2:-1])}

    @cached_property
    def description(self) -> set[str]:
        return set(words_in(self.text)) - _FILLER - set(self.words)

    @cached_property
    def members(self) -> set[str]:
        return set((self.schema.items or self.schema.values or self.schema).properties)
