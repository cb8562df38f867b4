"""Whether a field of one version is a field of the next, renamed or rewritten, and by which rule."""

import re
from collections import defaultdict
from collections.abc import Iterator

from crdbridge.scaffold.described_field import DescribedField
from crdbridge.scaffold.suggestions import Suggestion, scaling, two_ended
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path

UNIT_RULES = ("duration", "quantity", "scale")
_TEXT = ("string", "int-or-string")
_SCALARS = (*_TEXT, "integer", "number", "boolean")
_SEPARATORS = {"comma": ",", "semicolon": ";", "space": " ", "colon": ":"}
_SEPARATED = re.compile(
    r"\b(comma|semicolon|space|colon)[- ](?:separated|delimited)"
    r"|(?:separated|delimited) (?:by|with) (?:an? )?(comma|semicolon|space|colon)"
)
_CRON = ["minute", "hour", "dayofmonth", "month", "dayofweek"]
_SPELT_OUT = re.compile(r"\b\w+([:/@=|,])\w+(?:\1\w+)*")


def value_change(old: DescribedField, new: DescribedField) -> Suggestion | None:
    """The rule that turns one field's value into another's, where their schemas point to one."""
    if old.unit and new.unit and old.unit != new.unit:
        if old.unit.notation != new.unit.notation:
            return None
        rule = scaling(old.path, new.path, old.unit.size / new.unit.size)
        return Suggestion("Likely a number in another unit.", rule)
    if old.type == new.type:
        return None
    if old.type in _SCALARS and new.type in _SCALARS:
        return _text_and_count(old, new) or _cast(old, new)
    if {old.type, new.type} == {"array", "map"}:
        return _index(old, new)
    return _json(old, new) or _separated_list(old, new) or _wrap(old, new)


def _text_and_count(old: DescribedField, new: DescribedField) -> Suggestion | None:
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
    return Suggestion(remark, two_ended(unit.notation, old.path, new.path, **options))


def _cast(old: DescribedField, new: DescribedField) -> Suggestion | None:
    for one, other in ((old, new), (new, old)):
        if one.type == "boolean" and other.type != "string":
            return None
        if one.type in _TEXT and other.type not in _TEXT and not _may_spell(one, other.type):
            return None
    return Suggestion("Likely the same value in another type.", two_ended("cast", old.path, new.path))


def _may_spell(text: DescribedField, type_: str) -> bool:
    """Not if the string has a unit, or lists words of its own."""
    plain = "true|false" if type_ == "boolean" else r"-?[0-9]+(\.[0-9]+)?"
    raw = text.schema.raw
    known = [*(raw.get("enum") or ()), *([raw["default"]] if "default" in raw else ())]
    is_plain = all(re.fullmatch(plain, str(value).lower()) for value in known)
    return is_plain and text.notation is None and raw.get("format") not in ("date", "date-time")


def _json(old: DescribedField, new: DescribedField) -> Suggestion | None:
    for text, other in ((old, new), (new, old)):
        if text.type == "string" and other.type in ("object", "map", "array") and "JSON" in text.text:
            return Suggestion("Likely the same value as JSON text.", two_ended("cast", old.path, new.path))
    return None


def _separated_list(old: DescribedField, new: DescribedField) -> Suggestion | None:
    text, listed = (old, new) if new.type == "array" else (new, old)
    items, stated = listed.schema.items, _SEPARATED.search(text.text.lower())
    if text.type != "string" or not stated or not items or items.type not in ("string", "integer"):
        return None
    sep = _SEPARATORS[stated[1] or stated[2]]
    rule = two_ended("split" if text is old else "join", old.path, new.path, sep=sep)
    return Suggestion("Likely a list, and its items in one string.", rule)


def _wrap(old: DescribedField, new: DescribedField) -> Suggestion | None:
    single, listed = (old, new) if new.type == "array" else (new, old)
    item = listed.schema.items
    if listed.type != "array" or not item or item.type_name != single.type or single.type == "untyped":
        return None
    # A string named `tags` may hold several, with a separator that nothing states.
    is_plural = single.path and re.search(r"[^su]s$", str(single.path[-1]))
    may_hold_several = single.type == "string" and (is_plural or "list" in single.description)
    if may_hold_several or not _have_alike_fields(item, single.schema):
        return None
    rule = two_ended("wrap", old.path, new.path)
    if single is old:
        contents = ((*new.path, Every.ITEM), old.schema, item)
        return Suggestion("Likely one value that became a list.", rule, contents=contents)
    return Suggestion("Likely a list that became one value.", rule, contents=(new.path, item, new.schema))


def _have_alike_fields(one: Schema, other: Schema) -> bool:
    first, second = set(one.properties), set(other.properties)
    return 2 * len(first & second) >= len(first | second)


def _index(old: DescribedField, new: DescribedField) -> Suggestion | None:
    listed, mapped = (old, new) if old.type == "array" else (new, old)
    item, entry = listed.schema.items, mapped.schema.values
    if not item or not entry or not (by := _key_of(listed.schema, item)):
        return None
    remark = "Likely a list that became a map." if listed is old else "Likely a map that became a list."
    bare_item, bare_entry = _without(item, by), _without(entry, by)
    if entry.type_name == "object" and _have_alike_fields(bare_item, bare_entry):
        if listed is old:
            contents = ((*new.path, Every.VALUE), bare_item, bare_entry)
        else:
            contents = ((*new.path, Every.ITEM), bare_entry, bare_item)
        return Suggestion(remark, two_ended("index", old.path, new.path, by=by), contents=contents)
    rest = bare_item.properties
    values = [name for name in rest if name and rest[name].type_name == entry.type_name]
    if len(values) == 1 and (len(rest) == 1 or values == ["value"]):
        return Suggestion(remark, two_ended("index", old.path, new.path, by=by, value=values[0]))
    return None


def _without(node: Schema, key: str) -> Schema:
    rest = {name: raw for name, raw in (node.raw.get("properties") or {}).items() if name != key}
    return Schema({"type": "object", "properties": rest})


def _key_of(listed: Schema, item: Schema) -> str | None:
    fields = item.properties if item.raw.get("properties") else {}
    keys = listed.list_keys or [name for name in ("name", "key") if name in fields]
    if len(keys) == 1 and keys[0] in fields and fields[keys[0]].type in ("string", "integer"):
        return keys[0]
    return None


def split_or_join(
    whole: DescribedField, others: list[DescribedField], *, splits: bool
) -> tuple[list[DescribedField], Suggestion | None]:
    """The fields that a string is split into or joined from, and the rule.

    They are beside the string, or in an object beside it or in its place.
    """
    if whole.type != "string" or not whole.is_named:
        return [], None
    by_parent: defaultdict[Path, dict[str, DescribedField]] = defaultdict(dict)
    for each in others:
        if each.type in ("string", "integer") and whole.path[:-1] in (each.path[:-1], each.path[:-2]):
            by_parent[each.path[:-1]][str(each.path[-1]).lower()] = each
    for parent, fields in by_parent.items():
        for names, sep, options in _formats(whole, replacing=set(fields) if parent == whole.path else set()):
            if len(set(names) & set(fields)) < len(names):
                continue
            parts = [fields[name] for name in names]
            paths = [each.path for each in parts]
            if splits:
                rule = two_ended("split", whole.path, paths, sep=sep, **options)
                return parts, Suggestion("Likely a string that became several fields.", rule, whole.path)
            rule = two_ended("join", paths, whole.path, sep=sep, **options)
            return parts, Suggestion("Likely fields that became one string.", rule, whole.path)
    return [], None


def _formats(whole: DescribedField, replacing: set[str]) -> Iterator[tuple[list[str], str, dict[str, str]]]:
    """The parts' names, their separator and the rule's options: from `<namespace>/<name>`, or well known."""
    for found in _SPELT_OUT.finditer(re.sub(r"[<>{}]", "", whole.text.lower())):
        yield found[0].split(found[1]), found[1], {}
    for names, sep, options in ((["host", "port"], ":", {}), (_CRON, " ", {"absent": "*"})):
        if names == whole.words or set(names) == replacing:
            yield names, sep, options


def _shared(left: set[str], right: set[str]) -> float:
    return len(left & right) / (len(left | right) or 1)


def rename_score(old: DescribedField, new: DescribedField) -> float:
    """Higher where `new` is likelier to be `old` renamed. Zero where that is not worth suggesting."""
    # The share of their words or members that the two have in common, each from 0 to 1.
    name = 0.9 if _is_nested_as(old, new) or _is_nested_as(new, old) else _shared(old.name, new.name)
    described = min(len(old.description), len(new.description)) > 1
    description = _shared(old.description, new.description) if described else 0
    members = _shared(old.members, new.members)
    described_apart = described and description < 0.15
    siblings = old.path[:-1] == new.path[:-1]
    # A unit that only a description states may just have been left unsaid in the other.
    units = (old.unit, new.unit) if old.unit and new.unit else (old.named_unit, new.named_unit)
    if old.type != new.type or (old.is_number and units[0] != units[1]):
        # Both the path and the value are guesses, so it takes more than for a rename.
        worded_alike = name >= 0.9 or (description >= 0.4 and name >= 0.5)
        change = value_change(old, new) if worded_alike else None
        if change is None or change.rule is None:
            return 0
        likely = change.rule.name in UNIT_RULES or description >= 0.4 or (siblings and not described_apart)
    elif not old.members and not new.members:
        named_alike = not described_apart and name >= (0.5 if siblings else 0.9)
        likely = named_alike or description >= (0.4 if name >= 0.3 else 0.7)
    elif name >= 0.3 or description >= 0.6:
        likely = members >= 0.4 or (siblings and members > 0)
    else:
        likely = members >= 0.4 and len(old.members & new.members) > 1
    score = name + description + members + _shared(old.context, new.context) / 2 + siblings / 4
    return score if likely else 0


def _is_nested_as(flat: DescribedField, nested: DescribedField) -> bool:
    """As `keySize` is in `privateKey.size`."""
    return len(flat.name) > 1 and nested.name < flat.name <= nested.context
