"""The rule that turns one field's value into another's, where their schemas point to one."""

import re
from typing import Any, NamedTuple

from crdbridge.scaffold.field import Field
from crdbridge.scaffold.rule_call import RuleCall
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path

_TEXT = ("string", "int-or-string")
_SCALARS = (*_TEXT, "integer", "number", "boolean")
_SEPARATORS = {"comma": ",", "semicolon": ";", "space": " ", "colon": ":"}
_SEPARATED = re.compile(
    r"\b(comma|semicolon|space|colon)[- ](?:separated|delimited)"
    r"|(?:separated|delimited) (?:by|with) (?:an? )?(comma|semicolon|space|colon)"
)


class Contents(NamedTuple):
    """What a rule takes into or out of a list or a map, which may differ too."""

    path: Path
    old: Schema
    new: Schema


class ValueChange(NamedTuple):
    remark: str
    rule: RuleCall
    contents: Contents | None = None


def value_change(old: Field, new: Field) -> ValueChange | None:
    if old.is_number and new.is_number and old.unit and new.unit and old.unit != new.unit:
        return _scale(old, new)
    if old.type == new.type:
        return None
    if old.type in _SCALARS and new.type in _SCALARS:
        return _text_and_count(old, new) or _cast(old, new)
    if {old.type, new.type} == {"array", "map"}:
        return _index(old, new)
    return _json(old, new) or _separated_list(old, new) or _wrap(old, new)


def _call(name: str, old: Field, new: Field, **options: Any) -> RuleCall:
    return RuleCall(name, {"from_": old.path, "to": new.path}, options=options)


def _scale(old: Field, new: Field) -> ValueChange | None:
    if not old.unit or not new.unit or old.unit.notation != new.unit.notation:
        return None
    ratio = old.unit.size / new.unit.size
    factor = ratio.numerator if ratio.denominator == 1 else str(ratio)
    rule = RuleCall("scale", {"from_": old.path, "to": new.path}, {"factor": factor})
    return ValueChange("Likely a number in another unit.", rule)


def _text_and_count(old: Field, new: Field) -> ValueChange | None:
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
    return ValueChange(remark, _call(unit.notation, old, new, **options))


def _cast(old: Field, new: Field) -> ValueChange | None:
    for one, other in ((old, new), (new, old)):
        if one.type == "boolean" and other.type != "string":
            return None
        if one.type in _TEXT and other.type not in _TEXT and not _may_spell(one, other.type):
            return None
    return ValueChange("Likely the same value in another type.", _call("cast", old, new))


def _may_spell(text: Field, type_: str) -> bool:
    """Not if the string has a unit, or lists words of its own."""
    plain = "true|false" if type_ == "boolean" else r"-?[0-9]+(\.[0-9]+)?"
    raw = text.schema.raw
    known = [*(raw.get("enum") or ()), *([raw["default"]] if "default" in raw else ())]
    is_plain = all(re.fullmatch(plain, str(value).lower()) for value in known)
    return is_plain and text.notation is None and raw.get("format") not in ("date", "date-time")


def _json(old: Field, new: Field) -> ValueChange | None:
    for text, other in ((old, new), (new, old)):
        if text.type == "string" and other.type in ("object", "map", "array") and "JSON" in text.text:
            return ValueChange("Likely the same value as JSON text.", _call("cast", old, new))
    return None


def _separated_list(old: Field, new: Field) -> ValueChange | None:
    text, listed = (old, new) if new.type == "array" else (new, old)
    items, stated = listed.schema.items, _SEPARATED.search(text.text.lower())
    if text.type != "string" or not stated or not items or items.type not in ("string", "integer"):
        return None
    name, target = ("split", "into") if text is old else ("join", "to")
    rule = RuleCall(name, {"from_": old.path, target: new.path}, {"sep": _SEPARATORS[stated[1] or stated[2]]})
    return ValueChange("Likely a list, and its items in one string.", rule)


def _wrap(old: Field, new: Field) -> ValueChange | None:
    single, listed = (old, new) if new.type == "array" else (new, old)
    item = listed.schema.items
    if listed.type != "array" or not item or item.type_name != single.type or single.type == "untyped":
        return None
    if not _have_alike_fields(item, single.schema) or _may_hold_several(single):
        return None
    rule = _call("wrap", old, new)
    if single is old:
        contents = Contents((*new.path, Every.ITEM), old.schema, item)
        return ValueChange("Likely one value that became a list.", rule, contents)
    return ValueChange("Likely a list that became one value.", rule, Contents(new.path, item, new.schema))


def _may_hold_several(text: Field) -> bool:
    """As a string named `tags` may, with a separator that nothing states."""
    is_plural = re.search(r"[^su]s$", str(text.path[-1])) if text.path else None
    return text.type == "string" and bool(is_plural or "list" in text.description)


def _have_alike_fields(one: Schema, other: Schema) -> bool:
    first, second = set(one.properties), set(other.properties)
    return 2 * len(first & second) >= len(first | second)


def _index(old: Field, new: Field) -> ValueChange | None:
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
            contents = Contents((*new.path, Every.VALUE), bare_item, bare_entry)
        else:
            contents = Contents((*new.path, Every.ITEM), bare_entry, bare_item)
        return ValueChange(remark, _call("index", old, new, by=by), contents)
    values = [name for name in rest if name and item.properties[name].type_name == entry.type_name]
    if len(values) == 1 and (len(rest) == 1 or values == ["value"]):
        return ValueChange(remark, _call("index", old, new, by=by, value=values[0]))
    return None


def _key_of(listed: Schema) -> str | None:
    fields = listed.items.properties if listed.items and listed.items.raw.get("properties") else {}
    keys = listed.list_keys or [name for name in ("name", "key") if name in fields]
    if len(keys) == 1 and keys[0] in fields and fields[keys[0]].type in ("string", "integer"):
        return keys[0]
    return None
