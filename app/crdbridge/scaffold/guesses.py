"""Whether a field of one version is a field of the next, renamed or rewritten, and by which rule."""

import re
from collections import defaultdict
from fractions import Fraction
from typing import Any, NamedTuple

from crdbridge.scaffold.described_field import DescribedField, words_in
from crdbridge.scaffold.suggestions import RuleCall, Suggestion
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path, Segment

_TEXT = ("string", "int-or-string")
_SCALARS = (*_TEXT, "integer", "number", "boolean")
_SEPARATORS = {"comma": ",", "semicolon": ";", "space": " ", "colon": ":"}
_SEPARATED = re.compile(
    r"\b(comma|semicolon|space|colon)[- ](?:separated|delimited)"
    r"|(?:separated|delimited) (?:by|with) (?:an? )?(comma|semicolon|space|colon)"
)
_SPELT_OUT = re.compile(r"\b\w+([:/@=|,])\w+(?:\1\w+)*")


class Guess(NamedTuple):
    remark: str
    rule: RuleCall
    contents: tuple[Path, Schema, Schema] | None = None
    """What the rule takes into or out of a list or a map, which may differ too: path, before and after."""


def value_change(old: DescribedField, new: DescribedField) -> Guess | None:
    """The rule that turns one field's value into another's, where their schemas point to one."""
    if old.unit and new.unit and old.unit != new.unit:
        return (
            _scale(old, new, old.unit.size / new.unit.size)
            if old.unit.notation == new.unit.notation
            else None
        )
    if old.type == new.type:
        return None
    if old.type in _SCALARS and new.type in _SCALARS:
        return _text_and_count(old, new) or _cast(old, new)
    if {old.type, new.type} == {"array", "map"}:
        return _index(old, new)
    return _json(old, new) or _separated_list(old, new) or _wrap(old, new)


def _call(name: str, old: DescribedField, new: DescribedField, **options: Any) -> RuleCall:
    return RuleCall(name, {"from_": old.path, "to": new.path}, options=options)


def _scale(old: DescribedField, new: DescribedField, ratio: Fraction) -> Guess:
    factor = ratio.numerator if ratio.denominator == 1 else str(ratio)
    rule = RuleCall("scale", {"from_": old.path, "to": new.path}, {"factor": factor})
    return Guess("Likely a number in another unit.", rule)


def _text_and_count(old: DescribedField, new: DescribedField) -> Guess | None:
    text, count = (new, old) if old.is_number else (old, new)
    unit = count.unit
    if unit is None or text.type not in _TEXT:
        return None
    # As from `wait` to `waitSeconds`. A string that is named `waitSeconds` holds digits.
    unit_left_the_value = count.named_unit and not text.named_unit and text.notation is None
    if text.notation != unit.notation and not unit_left_the_value:
        return None
    usual = "s" if unit.notation == "duration" else ""
    options = {} if unit.suffix == usual else {"unit": unit.suffix}
    was, became = (unit.notation, "number") if text is old else ("number", unit.notation)
    remark = f"Likely a {was} that became a {became}."
    if unit.suffix in ("k", "M", "G"):
        remark += f" If it counts in 1024s, the unit is {unit.suffix.upper()}i."
    return Guess(remark, _call(unit.notation, old, new, **options))


def _cast(old: DescribedField, new: DescribedField) -> Guess | None:
    for one, other in ((old, new), (new, old)):
        if one.type == "boolean" and other.type != "string":
            return None
        if one.type in _TEXT and other.type not in _TEXT and not _may_spell(one, other.type):
            return None
    return Guess("Likely the same value in another type.", _call("cast", old, new))


def _may_spell(text: DescribedField, type_: str) -> bool:
    """Not if the string has a unit, or lists words of its own."""
    plain = "true|false" if type_ == "boolean" else r"-?[0-9]+(\.[0-9]+)?"
    raw = text.schema.raw
    known = [*(raw.get("enum") or ()), *([raw["default"]] if "default" in raw else ())]
    is_plain = all(re.fullmatch(plain, str(value).lower()) for value in known)
    return is_plain and text.notation is None and raw.get("format") not in ("date", "date-time")


def _json(old: DescribedField, new: DescribedField) -> Guess | None:
    for text, other in ((old, new), (new, old)):
        if text.type == "string" and other.type in ("object", "map", "array") and "JSON" in text.text:
            return Guess("Likely the same value as JSON text.", _call("cast", old, new))
    return None


def _separated_list(old: DescribedField, new: DescribedField) -> Guess | None:
    text, listed = (old, new) if new.type == "array" else (new, old)
    items, stated = listed.schema.items, _SEPARATED.search(text.text.lower())
    if text.type != "string" or not stated or not items or items.type not in ("string", "integer"):
        return None
    name, target = ("split", "into") if text is old else ("join", "to")
    rule = RuleCall(name, {"from_": old.path, target: new.path}, {"sep": _SEPARATORS[stated[1] or stated[2]]})
    return Guess("Likely a list, and its items in one string.", rule)


def _wrap(old: DescribedField, new: DescribedField) -> Guess | None:
    single, listed = (old, new) if new.type == "array" else (new, old)
    item = listed.schema.items
    if listed.type != "array" or not item or item.type_name != single.type or single.type == "untyped":
        return None
    if not _have_alike_fields(item, single.schema) or _may_hold_several(single):
        return None
    rule = _call("wrap", old, new)
    if single is old:
        contents = ((*new.path, Every.ITEM), old.schema, item)
        return Guess("Likely one value that became a list.", rule, contents)
    return Guess("Likely a list that became one value.", rule, (new.path, item, new.schema))


def _may_hold_several(text: DescribedField) -> bool:
    """As a string named `tags` may, with a separator that nothing states."""
    is_plural = re.search(r"[^su]s$", str(text.path[-1])) if text.path else None
    return text.type == "string" and bool(is_plural or "list" in text.description)


def _have_alike_fields(one: Schema, other: Schema) -> bool:
    first, second = set(one.properties), set(other.properties)
    return 2 * len(first & second) >= len(first | second)


def _index(old: DescribedField, new: DescribedField) -> Guess | None:
    listed, mapped = (old, new) if old.type == "array" else (new, old)
    item, entry = listed.schema.items, mapped.schema.values
    by = _key_of(listed.schema)
    if not item or not entry or not by:
        return None
    rest = {name: raw for name, raw in item.raw["properties"].items() if name != by}
    remark = "Likely a list that became a map." if listed is old else "Likely a map that became a list."
    bare_item = Schema({"type": "object", "properties": rest})
    entry_fields = {name: each.raw for name, each in entry.properties.items() if name != by}
    bare_entry = Schema({"type": "object", "properties": entry_fields})
    if entry.type_name == "object" and _have_alike_fields(bare_item, bare_entry):
        if listed is old:
            contents = ((*new.path, Every.VALUE), bare_item, bare_entry)
        else:
            contents = ((*new.path, Every.ITEM), bare_entry, bare_item)
        return Guess(remark, _call("index", old, new, by=by), contents)
    values = [name for name in rest if name and item.properties[name].type_name == entry.type_name]
    if len(values) == 1 and (len(rest) == 1 or values == ["value"]):
        return Guess(remark, _call("index", old, new, by=by, value=values[0]))
    return None


def _key_of(listed: Schema) -> str | None:
    fields = listed.items.properties if listed.items and listed.items.raw.get("properties") else {}
    keys = listed.list_keys or [name for name in ("name", "key") if name in fields]
    if len(keys) == 1 and keys[0] in fields and fields[keys[0]].type in ("string", "integer"):
        return keys[0]
    return None


class _Format(NamedTuple):
    names: list[str]
    sep: str
    absent: str | None = None

    def suggestion(self, whole: Path, parts: list[Path], *, splits: bool) -> Suggestion:
        sep, options = {"sep": self.sep}, {"absent": self.absent} if self.absent else {}
        if splits:
            rule = RuleCall("split", {"from_": whole, "into": parts}, sep, options)
            return Suggestion("Likely a string that became several fields.", rule)
        rule = RuleCall("join", {"from_": parts, "to": whole}, sep, options)
        return Suggestion("Likely fields that became one string.", rule)


_WELL_KNOWN = (
    _Format(["host", "port"], ":"),
    _Format(["minute", "hour", "dayofmonth", "month", "dayofweek"], " ", "*"),
)


def parts_of(
    whole: DescribedField, others: list[DescribedField], *, splits: bool
) -> tuple[list[DescribedField], Suggestion | None]:
    """The fields that a string is split into or joined from, and the rule.

    They are beside the string, or in an object beside it or in its place.
    """
    if whole.type != "string" or not whole.path or not isinstance(whole.path[-1], str):
        return [], None
    by_parent: defaultdict[Path, dict[Segment, DescribedField]] = defaultdict(dict)
    for each in others:
        if each.type in ("string", "integer") and whole.path[:-1] in (each.path[:-1], each.path[:-2]):
            by_parent[each.path[:-1]][str(each.path[-1]).lower()] = each
    for parent, fields in by_parent.items():
        replacing = set(fields) if parent == whole.path else None
        known = [
            each
            for each in _WELL_KNOWN
            if each.names == words_in(whole.path[-1]) or set(each.names) == replacing
        ]
        for format in (*_formats_in(whole.text), *known):
            if len(set(format.names) & set(fields)) == len(format.names):
                parts = [fields[name] for name in format.names]
                return parts, format.suggestion(whole.path, [each.path for each in parts], splits=splits)
    return [], None


def _formats_in(description: str) -> list[_Format]:
    """Such as `host:port` and `<namespace>/<name>`."""
    bare = re.sub(r"[<>{}]", "", description.lower())
    return [_Format(found[0].split(found[1]), found[1]) for found in _SPELT_OUT.finditer(bare)]


def _shared(left: set[str], right: set[str]) -> float:
    return len(left & right) / (len(left | right) or 1)


def rename_score(old: DescribedField, new: DescribedField) -> float:
    """Higher where `new` is likelier to be `old` renamed. Zero where that is not worth suggesting."""
    overlap = _Overlap(old, new)
    if old.type != new.type or not _count_alike(old, new):
        return overlap.score() if overlap.suggests_a_changed_value() else 0
    is_container = old.members or new.members
    likely = overlap.suggests_one_container() if is_container else overlap.suggests_one_value()
    return overlap.score() if likely else 0


def _count_alike(old: DescribedField, new: DescribedField) -> bool:
    """A unit that only a description states may just have been left unsaid in the other."""
    if old.unit and new.unit:
        return old.unit == new.unit
    return not old.is_number or old.named_unit == new.named_unit


def _is_nested_as(flat: DescribedField, nested: DescribedField) -> bool:
    """As `keySize` is in `privateKey.size`."""
    return len(flat.name) > 1 and nested.name < flat.name <= nested.context


class _Overlap:
    """The share of their words or members that two fields have in common, each from 0 to 1."""

    def __init__(self, old: DescribedField, new: DescribedField) -> None:
        self._old, self._new = old, new
        self._siblings = old.path[:-1] == new.path[:-1]
        self._described = min(len(old.description), len(new.description)) > 1
        nested = _is_nested_as(old, new) or _is_nested_as(new, old)
        self._name = 0.9 if nested else _shared(old.name, new.name)
        self._description = _shared(old.description, new.description) if self._described else 0
        self._described_apart = self._described and self._description < 0.15
        self._members = _shared(old.members, new.members)

    def suggests_one_container(self) -> bool:
        worded_alike = self._name >= 0.3 or self._description >= 0.6
        if worded_alike:
            return self._members >= 0.4 or (self._siblings and self._members > 0)
        return self._members >= 0.4 and len(self._old.members & self._new.members) > 1

    def suggests_one_value(self) -> bool:
        if self._description >= 0.7 or (self._description >= 0.4 and self._name >= 0.3):
            return True
        if self._described_apart:
            return False
        return self._name >= 0.9 or (self._siblings and self._name >= 0.5)

    def suggests_a_changed_value(self) -> bool:
        """Both the path and the value are guesses, so it takes more than for a rename."""
        worded_alike = self._name >= 0.9 or (self._description >= 0.4 and self._name >= 0.5)
        change = value_change(self._old, self._new) if worded_alike else None
        if change is None:
            return False
        if change.rule.name in ("duration", "quantity", "scale"):
            return True
        return self._description >= 0.4 or (self._siblings and not self._described_apart)

    def score(self) -> float:
        context = _shared(self._old.context, self._new.context)
        return self._name + self._description + self._members + context / 2 + self._siblings / 4
