"""The values worth trying in a field: by its type, its format, its pattern and its CEL rules."""

import math
import re
import string
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import chain
from random import Random
from typing import Any

from crdbridge.verify.converter_reads import cel_literal
from crdbridge_converters.rules.narrowing import bounds_of
from crdbridge_converters.schema.cel_text import CelRule, rules_of
from crdbridge_converters.schema.comparison.patterns import (
    Characters,
    Group,
    Repetition,
    Term,
    UnsupportedPattern,
    parse_pattern,
)
from crdbridge_converters.schema.formats import format_of
from crdbridge_converters.schema.node import CEL, INT_OR_STRING, Schema
from crdbridge_converters.schema.pruning import pruned_places
from crdbridge_converters.schema.validation import is_pattern, violations
from crdbridge_converters.values import Object, canonical, encode

_PAST_INT32 = "999999h"
"""A valid duration with more seconds than an int32 holds."""
# With the shapes that converters parse, which a schema often leaves unsaid.
_STRINGS = (
    *("", "a", "b", "0", "1", "true", "50%", "90s", "0s", "1m30s", "1.5h", "a:1", "a:b", "a/b", "a=b", "a,b"),
    *("A b", " a ", "é世", "a\nb", "1Gi", "* * * * *", "0 3 * * 1", "10.0.0.1", "https://example.com/a"),
    _PAST_INT32,
)
_TIMES = ("2024-02-29T12:00:00Z", "1970-01-01T00:00:00Z", "2030-12-31T23:59:59.5+02:00")
_FORMATTED = {
    "byte": ("YQ==", "/+8="),
    "bsonobjectid": ("0123456789abcdef01234567",),
    "cidr": ("10.0.0.0/8", "0.0.0.0/0", "2001:db8::/32"),
    "creditcard": ("4111111111111111",),
    "date": ("2024-02-29", "1970-01-01"),
    "datetime": _TIMES,
    "duration": ("0s", "1s", "90s", "1m30s", "1.5h", "100ms", "1d", _PAST_INT32),
    "email": ("a@example.com", "a.b+c@example.org"),
    "hexcolor": ("#fff", "#00ff00"),
    "hostname": ("a", "example.com", "db-1.example.com"),
    "ipv4": ("10.0.0.1", "0.0.0.0"),
    "ipv6": ("::1", "2001:db8::1"),
    "isbn": ("0321751043",),
    "isbn10": ("0321751043",),
    "isbn13": ("978-0321751041",),
    "k8slongname": ("a", "a.b-c"),
    "k8sshortname": ("a", "a-b"),
    "mac": ("02:00:00:00:00:01", "02-00-00-00-00-0A"),
    "rgbcolor": ("rgb(0,0,0)",),
    "ssn": ("000-00-0000",),
    "uri": ("/a", "https://example.com", "https://example.com:8443/a?b=c#d"),
    **{
        f"uuid{n}": tuple(f"00000000-0000-{n or 4}000-8000-00000000000{i}" for i in "0a")
        for n in ("", 3, 4, 5)
    },
}
_ANY: tuple[Any, ...] = ({}, "a", 0, False, [], {"a": "a"}, {"a": {"b": [1.5, None]}})
_LONGEST_STRING = 4096
_NOT_CONSTRAINTS = ("description", "title", CEL, "properties", "items", "additionalProperties")
_BY_FUNCTION = {
    **dict.fromkeys(("isCIDR", "cidr"), "10.0.0.0/8"),
    **dict.fromkeys(("isIP", "ip"), "2001:db8::1"),
    **dict.fromkeys(("isSemver", "semver"), "1.2.3"),
    "timestamp": "2024-02-29T12:00:00Z",
}
_LONGEST_HINT = 256
_ALPHABET = string.digits + string.ascii_letters + string.punctuation + " \t\né世"
_PATTERN_EXAMPLES = 30


def size(value: Any) -> tuple[int, bytes]:
    text = encode(value)
    return len(text), text


def constraints(node: Schema) -> Object:
    """What a node asks of its own value, apart from its children's."""
    return {key: value for key, value in node.raw.items() if key not in _NOT_CONSTRAINTS}


def just_out_of_bounds(node: Schema) -> list[Any]:
    return [bound + step for bound, step in zip(bounds_of(node), (-1, 1), strict=True) if bound is not None]


class FieldValues:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._by_constraints: dict[bytes, list[Any]] = {}
        self.of = cache(self._of)
        self.hinted = cache(self._hinted)

    def _of(self, node: Schema) -> list[Any]:
        """Valid values, the plainest first. For an object or a list, those that need no children."""
        raw = constraints(node)
        key = canonical([raw, node.open, bool(node.children)])
        if key not in self._by_constraints:
            found = _of_its_type(node, raw, self._seed)
            if raw.get("nullable"):
                found.append(None)
            if "default" in raw:
                found.append(raw["default"])
            self._by_constraints[key] = valid(Schema(raw), found)
        if node.children or not (rules := rules_of(node)):
            return self._by_constraints[key]
        hinted = [value for rule in rules for value in self.hinted(node, rule)]
        return valid(node, self._by_constraints[key] + hinted)

    def _hinted(self, node: Schema, rule: CelRule) -> list[Any]:
        """The values that a CEL rule suggests, and that the node's other keywords allow."""
        return valid(Schema(constraints(node)), _hinted_values(rule, self._seed))


def _of_its_type(node: Schema, raw: Object, seed: int) -> list[Any]:
    if raw.get("enum"):
        return list(raw["enum"])
    if node.is_resource:
        return [{"apiVersion": "v1", "kind": "A"}]
    if node.type == "boolean":
        return [False, True]
    if node.type == "array":
        return [[]]
    if node.type == "object":
        free_form = node.open and node.values is None
        return [value for value in _ANY if isinstance(value, dict)] if free_form else [{}]
    branches = [branch for keyword in ("allOf", "anyOf", "oneOf") for branch in raw.get(keyword) or ()]
    found: list[Any] = []
    for variant in (raw, *(raw | branch for branch in branches if isinstance(branch, dict))):
        found += variant.get("enum") or ()
        if node.type in ("integer", "number") or raw.get(INT_OR_STRING):
            found += _numbers(variant)
        if node.type == "string" or raw.get(INT_OR_STRING):
            found += _strings(variant, seed)
    return found or [value for value in _ANY if not pruned_places(node, value)]


def _strings(raw: Object, seed: int) -> list[str]:
    found = list(_FORMATTED.get(format_of(raw), ()))
    if found and not raw.keys() & {"pattern", "minLength", "maxLength"}:
        return found
    found += _STRINGS
    if raw.get("pattern"):
        found += sorted(_matching(raw["pattern"], seed), key=size)
    stems = [text for text in found if text]
    for keyword in ("minLength", "maxLength"):
        length = int(raw.get(keyword) or 0)
        if 0 < length <= _LONGEST_STRING:
            padded = [(stem.ljust(length, stem[-1]), stem.rjust(length, stem[0])) for stem in stems]
            found += valid(Schema(raw), (text[:length] for text in chain(*padded)))[:2]
    return found


def _numbers(raw: Object) -> list[Any]:
    bits = 31 if raw.get("format") == "int32" else 63
    bounds = [raw[keyword] for keyword in ("minimum", "maximum") if raw.get(keyword) is not None]
    found: list[Any] = [0, 1, -1, 2, 90, 3600]
    for bound in bounds:
        found += [math.floor(bound) + step for step in (0, 1, -1)]
    found += [2**31 - 1, 2**bits - 1, -(2**bits)]
    if step := raw.get("multipleOf"):
        found += [(number // step + up) * step for number in found for up in (0, 1)]
    if raw.get("type") == "number":
        found += [0.5, -1.25, *bounds]
        if len(bounds) == 2:
            found.append(sum(bounds) / 2)
    return [number for number in found if -(2**bits) <= number < 2**bits]


def valid(node: Schema, values: Iterable[Any]) -> list[Any]:
    distinct = {canonical(value): value for value in values}
    return [value for value in distinct.values() if not violations(node, value)]


def _hinted_values(rule: CelRule, seed: int) -> Iterator[Any]:
    """Those that a rule's text names, which may satisfy it or just fail to. They are of any type."""
    for index, token in enumerate(rule.tokens):
        if token in _BY_FUNCTION:
            yield _BY_FUNCTION[token]
        literal = cel_literal(token)
        if isinstance(literal, str):
            function = rule.tokens[max(index - 2, 0)]
            if function.endswith("matches") and is_pattern(literal):
                yield from sorted(_matching(literal, seed))
            else:
                yield from (literal, f"{literal}a", f"a{literal}")
        elif isinstance(literal, int | float):
            yield from (literal, literal + 1, literal - 1, -literal)
            if literal <= _LONGEST_HINT and any(each.endswith("size") for each in rule.tokens):
                yield from ("a" * int(literal), "a" * int(literal + 1))


@lru_cache(maxsize=1024)
def _matching(pattern: str, seed: int) -> tuple[str, ...]:
    """Candidates for a Go pattern, which the caller validates. The first is the plainest."""
    # The parser refuses word boundaries and the flag `m`. Most matches without them still match.
    simpler = re.sub(r"\\[bB]|(\\.)|(\(\?[isU]*)m", r"\1\2", pattern)
    try:
        tree = parse_pattern(simpler)
    except UnsupportedPattern:
        return ()
    random = Random(seed)
    drawn = [_example(tree, random, spread) for spread in range(_PATTERN_EXAMPLES)]
    # Go looks for a pattern anywhere in the string, which a schema's author easily forgets.
    return (*drawn, *(padded for text in drawn[:2] for padded in (f"x{text}", f"{text}x")))


def _example(node: Term, random: Random, spread: int) -> str:
    """`spread` is how often a part may repeat beyond its least. At 0, the first of each choice is taken."""
    match node:
        case Group(alternatives):
            sequence = random.choice(alternatives) if spread else alternatives[0]
            return "".join(_example(each, random, spread) for each in sequence)
        case Repetition(body, least, most):
            room = spread if most is None else min(spread, most - least)
            count = least + random.choice((0, min(1, room), random.randint(0, room), room))
            # Or repetitions within repetitions would multiply.
            inner = min(spread, 1 + spread // max(count, 1))
            return "".join(_example(body, random, inner) for _ in range(count))
        case Characters(ranges) if ranges:
            members = _members(node)
            return random.choice(members) if spread else members[0]
    return ""


@lru_cache(maxsize=1024)
def _members(characters: Characters) -> str:
    """Those that a reader of a finding can read, if it has any."""
    readable = (
        each for each in _ALPHABET if any(low <= ord(each) <= high for low, high in characters.ranges)
    )
    return "".join(readable) or chr(characters.ranges[0][0])
