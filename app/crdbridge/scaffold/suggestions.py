"""Suggested rules, and their lines in Python and in a rules file."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

from crdbridge.documents.writing import one_line
from crdbridge.loader.rules_models import keys_of
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import MAX_LENGTH, Path, is_under, render

_FEWEST_GROUPED = 3
_LONG_RULE = 100
Form = Callable[["RuleCall"], list[str]]


@dataclass(frozen=True)
class RuleCall:
    """A suggested rule, before it is written as Python or as YAML."""

    name: str
    """Of a function in `crdbridge.rules`. The dicts are by its parameters, in their order."""
    places: dict[str, Path | list[Path]]
    arguments: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    """Those that Python writes with their names."""
    rules: tuple["RuleCall", ...] = ()

    @property
    def paths(self) -> list[Path]:
        listed = [each if isinstance(each, list) else [each] for each in self.places.values()]
        return [path for paths in listed for path in paths]

    @property
    def positional(self) -> dict[str, Any]:
        return self._places_through(render) | self.arguments

    def without_prefix(self, length: int) -> "RuleCall":
        return replace(self, places=self._places_through(lambda path: path[length:]))

    def _places_through(self, change: Callable[[Path], Any]) -> dict[str, Any]:
        return {
            name: list(map(change, each)) if isinstance(each, list) else change(each)
            for name, each in self.places.items()
        }


def two_ended(name: str, old: Path | list[Path], new: Path | list[Path], **given: Any) -> RuleCall:
    arguments: dict[str, Any] = {key: given.pop(key) for key in ("sep", "factor") if key in given}
    return RuleCall(name, {"from_": old, "into" if name == "split" else "to": new}, arguments, given)


def scaling(old: Path, new: Path, factor: Fraction) -> RuleCall:
    return two_ended("scale", old, new, factor=factor.numerator if factor.denominator == 1 else str(factor))


@dataclass(frozen=True)
class Suggestion:
    remark: str
    """It is not escaped."""
    rule: RuleCall | None = None
    path: Path = ()
    """Of the field, as the suggestions before this one leave it."""
    contents: tuple[Path, Schema, Schema] | None = None
    """What the rule takes into or out of a list or a map, which may differ too: path, before and after."""

    def described(self) -> str:
        """The remark with its paths, to stand without a rule."""
        paths = dict.fromkeys(map(render, self.rule.paths if self.rule else [self.path]))
        return f"{', '.join(paths) or 'The whole object'}: {self.remark}"


def grouped(differences: list[Suggestion]) -> list[Suggestion]:
    """With those that repeat in several places as one `under`, and a remark for each unwritable rule.

    Each `under` goes last, so it takes only rules that no later rule depends on.
    """
    suggestions = [each if _is_writable(each.rule) else Suggestion(each.described()) for each in differences]
    places: defaultdict[str, dict[int, Path]] = defaultdict(dict)
    relative: dict[str, tuple[str, RuleCall]] = {}
    for index, rule in _independent(suggestions).items():
        if prefix := _prefix_of(rule.paths):
            inner = suggestions[index].remark, rule.without_prefix(len(prefix))
            places[repr(inner)][index] = prefix
            relative[repr(inner)] = inner
    by_places: defaultdict[tuple[Path, ...], list[str]] = defaultdict(list)
    for key, found in places.items():
        by_places[tuple(found.values())].append(key)
    groups, taken = [], set[int]()
    for prefixes, keys in by_places.items():
        if len(prefixes) > 1 and len(prefixes) * len(keys) >= _FEWEST_GROUPED:
            remarks, rules = zip(*(relative[key] for key in keys), strict=True)
            remark = (
                " ".join([f"In {len(prefixes)} places:", *dict.fromkeys(remarks)]) if any(remarks) else ""
            )
            groups.append(Suggestion(remark, RuleCall("under", {"paths": list(prefixes)}, rules=rules)))
            taken.update(*(places[key] for key in keys))
    return [each for index, each in enumerate(suggestions) if index not in taken] + groups


def _is_writable(rule: RuleCall | None) -> bool:
    return rule is not None and all(0 < len(render(path)) <= MAX_LENGTH for path in rule.paths)


def _independent(suggestions: list[Suggestion]) -> dict[int, RuleCall]:
    """By position, the rules whose paths no later rule names, enters or contains."""
    found = {}
    later: set[Path] = set()
    above_later: set[Path] = set()
    for index, suggestion in reversed(list(enumerate(suggestions))):
        if rule := suggestion.rule:
            above = {path[:length] for path in rule.paths for length in range(len(path) + 1)}
            if later.isdisjoint(above) and above_later.isdisjoint(rule.paths):
                found[index] = rule
            later.update(rule.paths)
            above_later |= above
    return dict(reversed(found.items()))


def _prefix_of(paths: list[Path]) -> Path:
    """The deepest that leaves each path starting with a field's name."""
    prefix = min(paths, key=len)[:-1]
    while prefix and not all(is_under(path, prefix) and isinstance(path[len(prefix)], str) for path in paths):
        prefix = prefix[:-1]
    return prefix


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


def as_python(rule: RuleCall) -> list[str]:
    if rule.rules:
        paths = [f"        {literal(path)}," for path in rule.positional["paths"]]
        inner = [f"    {line}" for each in rule.rules for line in as_python(each)]
        return [f"{rule.name}(", "    [", *paths, "    ],", *inner, "),"]
    named = [f"{name}={literal(value)}" for name, value in rule.options.items()]
    return [f"{rule.name}({', '.join([*map(literal, rule.positional.values()), *named])}),"]


def as_yaml(rule: RuleCall) -> list[str]:
    options = {keys_of(name)[0]: value for name, value in (rule.positional | rule.options).items()}
    line = f"- {rule.name}: {one_line(options)}"
    if not rule.rules and (len(line) <= _LONG_RULE or not isinstance(options.get("path"), list)):
        return [line]
    key = "paths" if rule.rules else "path"
    paths = [f"      - {one_line([path])[1:-1]}" for path in options.pop(key)]
    others = [f"    {one_line({name: value})[1:-1]}" for name, value in options.items()]
    lines = [f"- {rule.name}:", *others, f"    {key}:", *paths]
    inner = [f"      {line}" for each in rule.rules for line in as_yaml(each)]
    return [*lines, "    rules:", *inner] if inner else lines


def step_lines(suggestions: list[Suggestion], form: Form, *, commented: bool) -> list[str]:
    """Commented lines are for a file, so their remarks are wrapped."""
    lines = []
    last = None
    for suggestion in suggestions:
        if suggestion.remark and suggestion.remark != last:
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
