"""A difference between two schemas as a remark, and the rule that would deal with it."""

from difflib import get_close_matches
from typing import Any

from crdbridge.scaffold.differences import Difference
from crdbridge.scaffold.grouping import grouped
from crdbridge.scaffold.rule_call import RuleCall, Suggestion
from crdbridge_converters.schema.paths import MAX_LENGTH, Every, render
from crdbridge_converters.values import show


def suggestions_for(differences: list[Difference], low: str, high: str) -> list[Suggestion]:
    suggestions = []
    for difference in differences:
        suggestion = _suggest(difference, low, high)
        if suggestion.rule and all(0 < len(render(path)) <= MAX_LENGTH for path in suggestion.rule.paths):
            suggestions.append(suggestion)
        else:
            suggestions.append(Suggestion(described(difference, low, high)))
    return grouped(suggestions)


def described(difference: Difference, low: str, high: str) -> str:
    """The remark with its paths, to stand without a rule."""
    suggestion = _suggest(difference, low, high)
    paths = suggestion.rule.paths if suggestion.rule else [difference.new.path]
    return f"{', '.join(dict.fromkeys(map(render, paths))) or 'The whole object'}: {suggestion.remark}"


def _suggest(difference: Difference, low: str, high: str) -> Suggestion:
    old, new = difference.old, difference.new
    match difference.kind:
        case "moved" | "changed":
            moved = RuleCall("move", {"from_": old.path, "to": new.path})
            return difference.change or Suggestion("Likely renamed or moved.", moved)
        case "removed" | "added":
            version = low if difference.kind == "removed" else high
            values = new.schema.raw.get("enum") or []
            if new.required and len(values) == 1 and values[0] is not None:
                rule = RuleCall("fill", {"path": new.path}, {"version": version, "value": values[0]})
                return Suggestion(f"Only in {version}, which requires this one value.", rule)
            return Suggestion(
                f"Only in {version}.", RuleCall("only", {"path": new.path}, {"version": version})
            )
        case "type":
            notation = old.notation or new.notation
            if notation and (old.is_number or new.is_number):
                advice = f"If the string is a {notation}, use `{notation}` with the number's unit."
            else:
                advice = "The schemas do not say how it converts."
            return Suggestion(f"Type: {old.type} in {low}, {new.type} in {high}. {advice}")
        case "opaque":
            declares = old.schema.raw.get("properties") or old.schema.values
            declaring, other = (low, high) if declares else (high, low)
            return Suggestion(f"{declaring} declares its fields, and {other} keeps any.")
        case "enum":
            return _suggest_for_enum(difference, low, high)
        case "default":
            return _suggest_for_default(difference, low, high)


def _suggest_for_enum(difference: Difference, low: str, high: str) -> Suggestion:
    before, after = (each.schema.raw.get("enum") or [] for each in (difference.old, difference.new))
    gone = [value for value in before if value not in after]
    come = [value for value in after if value not in before]
    parts = [f"only {name} lists {show(own, 400)}" for name, own in ((low, gone), (high, come)) if own]
    if not before or not after:
        parts.append(f"{high if before else low} takes any value")
    path, values = difference.new.path, _respelt(gone, come)
    rule = RuleCall("move", {"from_": path, "to": path}, options={"values": values}) if values else None
    return Suggestion(f"Enum: {'; '.join(parts)}.", rule)


def _suggest_for_default(difference: Difference, low: str, high: str) -> Suggestion:
    before, after = difference.old.schema.raw.get("default"), difference.new.schema.raw.get("default")
    remark = f"Default: {_shown(before)} in {low}, {_shown(after)} in {high}."
    path = difference.new.path
    both_have_one = before is not None and after is not None
    is_item = bool(path) and isinstance(path[-1], Every)
    if both_have_one or is_item:
        return Suggestion(f"{remark} Give both schemas the same one if you can.")
    version, default = (low, before) if after is None else (high, after)
    return Suggestion(remark, RuleCall("fill", {"path": path}, {"version": version, "value": default}))


def _shown(default: Any) -> str:
    return "none" if default is None else show(default)


def _respelt(gone: list[Any], come: list[Any]) -> dict[str, str]:
    free = {value.lower(): value for value in come if isinstance(value, str)}
    pairs = {}
    # Changes of case go first, so that a near miss cannot take their match.
    for value in sorted((v for v in gone if isinstance(v, str)), key=lambda v: v.lower() not in free):
        for match in get_close_matches(value.lower(), free, n=1):
            pairs[value] = free.pop(match)
    return pairs
