"""Does a CEL rule follow from the old ones? Only plain cases are seen; any other rule counts as new."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from crdbridge_converters.values import dig

_TOKEN = re.compile(r"""//.*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|&&|\|\||[<>=!]=|[\w.]+|\S""")
_UNSET = re.compile(r"! has \( self\.([A-Za-z0-9]+) \)")
_LIMIT = re.compile(r"(.+) ([<>]=?) (\d+(?:\.\d+)?)")

Tokens = list[str]


def new_rules(old: Iterable[Any], new: Iterable[Any], is_absent: Callable[[str], bool]) -> list[str]:
    """`is_absent` says that no object has a field of that name yet."""
    given = [(dig(entry, "optionalOldSelf"), _tokens(entry)) for entry in old]
    found = []
    for entry in new:
        # A rule about oldSelf runs on updates only, so it vouches for no rule that runs on create.
        rule, optional = _tokens(entry), dig(entry, "optionalOldSelf")
        on_create = optional or not _is_transition(rule)
        usable = [each for always, each in given if always or not on_create or not _is_transition(each)]
        if not any(_follows(each, rule, is_absent) for each in (_joined(usable), *usable)):
            found.append(str(dig(entry, "rule")))
    return found


def _tokens(entry: Any) -> Tokens:
    return [token for token in _TOKEN.findall(str(dig(entry, "rule"))) if not token.startswith("//")]


def _is_transition(rule: Tokens) -> bool:
    return any(token.partition(".")[0] == "oldSelf" for token in rule)


def _joined(rules: list[Tokens]) -> Tokens:
    return [token for rule in rules for token in ("&&", "(", *rule, ")")][1:]


def _operands(rule: Tokens) -> tuple[str, list[Tokens]]:
    """The outermost operator, if it is && or ||, and what it joins."""
    depth, outer = 0, []
    for index, token in enumerate(rule):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if depth == 0:
            outer.append(index)
    if rule[:1] == ["("] and outer == [len(rule) - 1]:
        return _operands(rule[1:-1])
    for operator in ("||", "&&") if all(rule[index] != "?" for index in outer) else ():
        if cuts := [index for index in outer if rule[index] == operator]:
            return operator, [rule[a + 1 : b] for a, b in zip([-1, *cuts], [*cuts, len(rule)], strict=True)]
    return "", [rule]


def _follows(old: Tokens, new: Tokens, is_absent: Callable[[str], bool]) -> bool:
    (had, olds), (has, news) = _operands(old), _operands(new)
    if has == "&&":
        return all(_follows(old, each, is_absent) for each in news)
    if had == "||":
        return all(_follows(each, new, is_absent) for each in olds)
    if has == "||" and any(_follows(old, each, is_absent) for each in news):
        return True
    if had == "&&":
        return any(_follows(each, new, is_absent) for each in olds)
    if has:
        return False
    before, after = " ".join(olds[0]), " ".join(news[0])
    unset = _UNSET.fullmatch(after)
    return after in (before, "true") or bool(unset and is_absent(unset[1])) or _is_wider(before, after)


def _is_wider(before: str, after: str) -> bool:
    old, new = _LIMIT.fullmatch(before), _LIMIT.fullmatch(after)
    if not (old and new) or (old[1], old[2][0]) != (new[1], new[2][0]) or "?" in old[1]:
        return False
    sign = 1 if old[2][0] == "<" else -1
    return (sign * float(old[3]), old[2]) <= (sign * float(new[3]), new[2])
