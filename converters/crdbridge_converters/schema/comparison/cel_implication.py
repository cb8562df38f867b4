"""Does a CEL rule follow from the old ones? Only plain cases are seen; any other rule counts as new."""

from collections.abc import Callable
from dataclasses import dataclass

from crdbridge_converters.schema.cel_text import CelRule, Tokens, operands

IsAbsent = Callable[[str], bool]
"""Says that no object has a field of that name yet."""


def new_rules(old: list[CelRule], new: list[CelRule], is_absent: IsAbsent) -> list[CelRule]:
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
