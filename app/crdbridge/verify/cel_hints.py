"""Values that may satisfy a CEL rule, or just fail to: those that its text names."""

import ast
import warnings
from collections.abc import Iterator
from typing import Any

from crdbridge.verify.pattern_strings import matching
from crdbridge_converters.schema.cel_text import CelRule
from crdbridge_converters.schema.validation import is_pattern

_BY_FUNCTION = {
    **dict.fromkeys(("isCIDR", "cidr"), "10.0.0.0/8"),
    **dict.fromkeys(("isIP", "ip"), "2001:db8::1"),
    **dict.fromkeys(("isSemver", "semver"), "1.2.3"),
    "timestamp": "2024-02-29T12:00:00Z",
}
_LONGEST_STRING = 256


def hinted_values(rule: CelRule, seed: int) -> Iterator[Any]:
    """Of any type. The caller keeps those that its field takes."""
    for index, token in enumerate(rule.tokens):
        if token in _BY_FUNCTION:
            yield _BY_FUNCTION[token]
        literal = _literal(token)
        if isinstance(literal, str):
            function = rule.tokens[max(index - 2, 0)]
            if function.endswith("matches") and is_pattern(literal):
                yield from sorted(matching(literal, seed))
            else:
                yield from (literal, f"{literal}a", f"a{literal}")
        elif isinstance(literal, int | float):
            yield from (literal, literal + 1, literal - 1, -literal)
            if literal <= _LONGEST_STRING and any(each.endswith("size") for each in rule.tokens):
                yield from ("a" * int(literal), "a" * int(literal + 1))


def _literal(token: str) -> object:
    """CEL writes strings and numbers as Python does."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.literal_eval(token)
        except (SyntaxError, ValueError):
            return None
