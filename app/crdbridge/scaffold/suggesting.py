"""A difference between two schemas as a remark, and the rule that would deal with it."""

from difflib import get_close_matches
from typing import Any

from crdbridge.scaffold.differences import Difference
from crdbridge_converters.schema.paths import MAX_LENGTH, Every, render
from crdbridge_converters.values import show

_CASTS = {("integer", "string"): "up=str, down=int", ("string", "integer"): "up=int, down=str"}
_BLANKS = "up=lambda value: value, down=lambda value: value"


def literal(value: Any) -> str:
    """Python source for a JSON value: ASCII, on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if not isinstance(value, str):
        return repr(value)
    quote = "'" if value.count('"') > value.count("'") else '"'
    # In a comment, a `#` could start a linter's directive.
    text = value.encode("unicode_escape").decode().replace("#", r"\x23")
    return quote + text.replace(quote, "\\" + quote) + quote


def suggest(difference: Difference, low: str, high: str) -> tuple[str, str | None]:
    """The rule is Python source, or None where no rule fits. The remark is not escaped."""
    remark, rule = _suggest(difference, low, high)
    path = render(difference.new.path)
    if rule and path and max(len(path), len(render(difference.old.path))) <= MAX_LENGTH:
        return remark, rule
    return f"{path or 'The whole object'}: {remark}", None


def _suggest(difference: Difference, low: str, high: str) -> tuple[str, str | None]:
    old, new = difference.old.schema, difference.new.schema
    path = literal(render(difference.new.path))
    ends = f"{literal(render(difference.old.path))}, {path}"
    match difference.kind:
        case "moved":
            return "Likely renamed or moved.", f"move({ends})"
        case "duration":
            unit = "" if difference.new.unit == "s" else f", unit={literal(difference.new.unit)}"
            return "Likely a duration that became a number.", f"duration({ends}{unit})"
        case "removed" | "added":
            version = low if difference.kind == "removed" else high
            return f"Only in {version}.", f"only({path}, {literal(version)})"
        case "type":
            functions = _CASTS.get((old.type_name, new.type_name), _BLANKS)
            remark = (
                f"Type: {old.type_name} in {low}, {new.type_name} in {high}. Make up and down convert it."
            )
            return remark, f"move({ends}, {functions})"
        case "opaque":
            declaring, other = (low, high) if old.raw.get("properties") or old.values else (high, low)
            return f"{declaring} declares its fields, and {other} keeps any.", None
        case "enum":
            before, after = old.raw.get("enum") or [], new.raw.get("enum") or []
            gone = [value for value in before if value not in after]
            come = [value for value in after if value not in before]
            parts = [
                f"only {name} lists {show(own, 400)}" for name, own in ((low, gone), (high, come)) if own
            ]
            if not before or not after:
                parts.append(f"{high if before else low} takes any value")
            return f"Enum: {'; '.join(parts)}.", f"move({ends}, values={literal(_respelt(gone, come))})"
        case "default":
            return _suggest_for_default(difference, low, high)


def _suggest_for_default(difference: Difference, low: str, high: str) -> tuple[str, str | None]:
    before, after = difference.old.schema.raw.get("default"), difference.new.schema.raw.get("default")
    remark = f"Default: {_shown(before)} in {low}, {_shown(after)} in {high}."
    path = difference.new.path
    both_have_one = before is not None and after is not None
    is_item = bool(path) and isinstance(path[-1], Every)
    if both_have_one or is_item:
        return f"{remark} Give both schemas the same one if you can.", None
    version, default = (low, before) if after is None else (high, after)
    return remark, f"fill({literal(render(path))}, {literal(version)}, {literal(default)})"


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
