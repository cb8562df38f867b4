"""What the text of a CEL rule shows, without evaluating it: what it reads, and what follows from it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from crdbridge_converters.cel.values import field_named
from crdbridge_converters.schema.node import CEL, Schema
from crdbridge_converters.values import dig

Tokens = list[str]

_QUOTES = ('"' * 3, "'" * 3, '"', "'")
_TOKEN = re.compile(
    "|".join(
        (
            r"//[^\n]*",
            *(f"[bB]?[rR]{quote}.*?{quote}" for quote in _QUOTES),
            *(rf"[bB]?{quote}(?:\\.|[^\\])*?{quote}" for quote in _QUOTES),
            r"&&|\|\||[<>=!]=|[\d.]+[eE][+-]\d+|[\w.]+|\S",
        )
    ),
    re.S,
)


@dataclass(frozen=True)
class CelRule:
    """One entry of `x-kubernetes-validations`."""

    text: str
    optional_old_self: bool = False

    @cached_property
    def tokens(self) -> Tokens:
        """Without spaces and comments. A dotted name, such as `self.a.b`, is one token."""
        return [token for token in _TOKEN.findall(self.text) if not token.startswith("//")]

    @property
    def runs_on_create(self) -> bool:
        """A rule that compares with the old value runs on updates only, unless that value is optional."""
        reads_old_value = any(token.partition(".")[0] == "oldSelf" for token in self.tokens)
        return self.optional_old_self or not reads_old_value

    def mentions(self, field: str) -> bool:
        """As a name, or as a quoted key."""
        for token in self.tokens:
            if token[0] in "\"'":
                if token[1:-1] == field:
                    return True
            elif field in map(field_named, token.split(".")):
                return True
        return False


def rules_of(schema: Schema) -> list[CelRule]:
    entries = schema.raw.get(CEL) or ()
    return [CelRule(str(dig(each, "rule")), bool(dig(each, "optionalOldSelf"))) for each in entries]


def operands(tokens: Tokens) -> tuple[str, list[Tokens]]:
    """The outermost operator, if it is && or ||, and what it joins. Otherwise "" and the expression."""
    outer = _outside_brackets(tokens)
    is_parenthesised = tokens[:1] == ["("] and outer == [len(tokens) - 1]
    if is_parenthesised:
        return operands(tokens[1:-1])
    # A conditional binds more loosely than either operator.
    if any(tokens[index] == "?" for index in outer):
        return "", [tokens]
    for operator in ("||", "&&"):
        cuts = [index for index in outer if tokens[index] == operator]
        if cuts:
            starts = [0, *(cut + 1 for cut in cuts)]
            ends = [*cuts, len(tokens)]
            return operator, [tokens[start:end] for start, end in zip(starts, ends, strict=True)]
    return "", [tokens]


def _outside_brackets(tokens: Tokens) -> list[int]:
    """The indexes of the tokens after which no bracket is open."""
    depth = 0
    indexes = []
    for index, token in enumerate(tokens):
        if token in ("(", "[", "{"):
            depth += 1
        elif token in (")", "]", "}"):
            depth -= 1
        if depth == 0:
            indexes.append(index)
    return indexes


IsAbsent = Callable[[str], bool]
"""Says that no object has a field of that name yet."""


def new_rules(old: list[CelRule], new: list[CelRule], is_absent: IsAbsent) -> list[CelRule]:
    """Those that do not follow from the old ones. Only plain cases are seen; any other counts as new."""
    found = []
    for rule in new:
        # A rule that runs on updates only vouches for no rule that runs on create.
        given = [each.tokens for each in old if each.runs_on_create or not rule.runs_on_create]
        if not any(_follows(each, rule.tokens, is_absent) for each in (_conjunction(given), *given)):
            found.append(rule)
    return found


def _conjunction(rules: list[Tokens]) -> Tokens:
    tokens: Tokens = []
    for rule in rules:
        if tokens:
            tokens.append("&&")
        tokens += ["(", *rule, ")"]
    return tokens


def _follows(old: Tokens, new: Tokens, is_absent: IsAbsent) -> bool:
    old_operator, old_parts = operands(old)
    new_operator, new_parts = operands(new)
    if new_operator == "&&":
        return all(_follows(old, part, is_absent) for part in new_parts)
    if old_operator == "||":
        return all(_follows(part, new, is_absent) for part in old_parts)
    if new_operator == "||" and any(_follows(old, part, is_absent) for part in new_parts):
        return True
    if old_operator == "&&":
        return any(_follows(part, new, is_absent) for part in old_parts)
    if new_operator:
        return False
    before, after = old_parts[0], new_parts[0]
    return after == before or _always_holds(after, is_absent) or _is_wider(before, after)


def _always_holds(tokens: Tokens, is_absent: IsAbsent) -> bool:
    match tokens:
        case ["true"]:
            return True
        case ["!", "has", "(", selection, ")"]:
            owner, _, field = selection.partition(".")
            return owner == "self" and field.isalnum() and is_absent(field)
    return False


@dataclass(frozen=True)
class _Limit:
    """A comparison with a number, such as `size(self) <= 10`."""

    subject: Tokens
    is_upper: bool
    inclusive: bool
    number: float


def _limit_in(tokens: Tokens) -> _Limit | None:
    match tokens:
        case [*subject, "<" | "<=" | ">" | ">=" as operator, number]:
            if "?" not in subject and number.replace(".", "", 1).isdecimal():
                return _Limit(subject, operator.startswith("<"), operator.endswith("="), float(number))
    return None


def _is_wider(before: Tokens, after: Tokens) -> bool:
    old, new = _limit_in(before), _limit_in(after)
    if old is None or new is None or (old.subject, old.is_upper) != (new.subject, new.is_upper):
        return False
    if old.number == new.number:
        return new.inclusive or not old.inclusive
    return new.number > old.number if old.is_upper else new.number < old.number
