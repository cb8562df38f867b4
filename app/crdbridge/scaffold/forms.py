"""Suggestions as the lines of a step, in Python and in a rules file."""

import re
import textwrap
from collections.abc import Callable
from typing import Any

from crdbridge.documents.writing import dump_value
from crdbridge.loader.rules_models import keys_of
from crdbridge.scaffold.rule_call import RuleCall, Suggestion

Form = Callable[[RuleCall], list[str]]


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


def flow(value: list[Any] | dict[str, Any]) -> str:
    """YAML on one line."""
    return dump_value(value, flow=True, blocks=False).removesuffix("\n")


def as_python(rule: RuleCall) -> list[str]:
    if rule.rules:
        paths = [f"        {literal(path)}," for path in rule.positional["paths"]]
        inner = [f"    {line}" for each in rule.rules for line in as_python(each)]
        return [f"{rule.name}(", "    [", *paths, "    ],", *inner, "),"]
    named = [f"{name}={literal(value)}" for name, value in rule.options.items()]
    return [f"{rule.name}({', '.join([*map(literal, rule.positional.values()), *named])}),"]


def as_yaml(rule: RuleCall) -> list[str]:
    if rule.rules:
        paths = [f"      - {flow([path])[1:-1]}" for path in rule.positional["paths"]]
        inner = [f"      {line}" for each in rule.rules for line in as_yaml(each)]
        return [f"- {rule.name}:", "    paths:", *paths, "    rules:", *inner]
    options = {keys_of(name)[0]: value for name, value in (rule.positional | rule.options).items()}
    return [f"- {rule.name}: {flow(options)}"]


def step_lines(suggestions: list[Suggestion], form: Form, *, commented: bool) -> list[str]:
    """Commented lines are for a file, so their remarks are wrapped."""
    lines = []
    last = None
    for suggestion in suggestions:
        if suggestion.remark != last:
            lines += wrapped_remark(suggestion.remark) if commented else [remark(suggestion.remark)]
        if suggestion.rule:
            lines += [f"# {line}" if commented else line for line in form(suggestion.rule)]
        last = suggestion.remark
    return lines


def remark(text: str) -> str:
    """With two marks, so that it is still a comment after an editor uncomments the whole step."""
    # A `#` in the CRD's text could start a linter's directive.
    return "## " + re.sub(r"[^ -~]|#", lambda match: ascii(match[0])[1:-1].replace("#", r"\x23"), text)


def wrapped_remark(text: str) -> list[str]:
    return textwrap.wrap(
        remark(text), 83, subsequent_indent="## ", break_long_words=False, break_on_hyphens=False
    )


def python_import(suggestions: list[Suggestion]) -> str | None:
    rules = [each.rule for each in suggestions if each.rule]
    names = sorted({each.name for rule in rules for each in (rule, *rule.rules)})
    return f"from crdbridge.rules import {', '.join(names)}" if names else None
