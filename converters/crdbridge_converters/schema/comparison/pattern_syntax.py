"""A pattern in RE2's syntax, which is Go's, as a tree. RE2 itself shows none.

Only the structure is read here. RE2 says whether the pattern is valid, and what is in each class of
characters, so Unicode's classes and case folding need no table of ours.
"""

import re
import sys
from dataclasses import dataclass
from enum import Enum
from functools import cache, lru_cache

import re2

from crdbridge_converters.schema.validation import is_pattern

SURROGATES = range(0xD800, 0xE000)
"""Code points that no text holds."""

_TOKEN = re.compile(
    r"\(\?(?P<flags>[-imsU]*)\)"
    r"|\(\?(?P<group_flags>[-imsU]*):"
    r"|(?P<group>\((?:\?P?<[^>]*>)?)"
    r"|(?P<repeat>[*+?]|\{(?:0|[1-9][0-9]{0,3})(?:,(?:0|[1-9][0-9]{0,3})?)?\})\??"
    r"|\\Q(?P<quoted>.*?)(?:\\E|\Z)"
    r"|(?P<anchor>[$^]|\\[Az])"
    r"|(?P<unsupported>\\[bBC])"
    r"|(?P<set>\[)"
    r"|(?P<escape>\.|\\(?:[xpP]\{[^}]*\}|x..|[pP].|[0-7]{1,3}|[A-Za-z]))"
    r"|\\?(?P<literal>.)",
    re.DOTALL,
)
_COUNTS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


class UnsupportedPattern(Exception):
    """The pattern is invalid, or looks at bytes, word boundaries or the ends of lines."""


class Anchor(Enum):
    START = "^"
    END = "$"


@dataclass(frozen=True)
class Characters:
    """Any one character of some ranges of code points, which are sorted and inclusive."""

    ranges: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Repetition:
    body: "Node"
    least: int
    most: int | None


@dataclass(frozen=True)
class Group:
    """Any one of the alternatives, each of which is a sequence."""

    alternatives: list[list["Node"]]


Node = Anchor | Characters | Repetition | Group


def parse_pattern(pattern: str) -> Group:
    if not is_pattern(pattern):
        raise UnsupportedPattern
    return _Parser(pattern).group(frozenset())


class _Parser:
    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._at = 0

    def group(self, flags: frozenset[str]) -> Group:
        """Read up to the closing parenthesis, or the end."""
        alternatives: list[list[Node]] = [[]]
        while token := _TOKEN.match(self._pattern, self._at):
            self._at = token.end()
            sequence = alternatives[-1]
            if token[0] == ")":
                break
            if token[0] == "|":
                alternatives.append([])
            elif token.lastgroup == "flags":
                flags = _changed(flags, token["flags"])
            elif token.lastgroup == "repeat":
                sequence.append(Repetition(sequence.pop(), *_counts(token["repeat"])))
            else:
                sequence += self._nodes(token, flags)
        return Group(alternatives)

    def _nodes(self, token: re.Match[str], flags: frozenset[str]) -> list[Node]:
        text = token[token.lastgroup or 0]
        match token.lastgroup:
            case "group":
                return [self.group(flags)]
            case "group_flags":
                return [self.group(_changed(flags, text))]
            case "literal" | "quoted":
                return [_literal(character, flags) for character in text]
            case "escape":
                return [_members(text, flags)]
            case "set":
                return [_members(self._set_from(token.start()), flags)]
            case "anchor":
                return [_anchor(text, flags)]
        raise UnsupportedPattern

    def _set_from(self, start: int) -> str:
        """A set ends at the first `]` that makes it valid, since `[]a]` and `[[:digit:]]` hold others."""
        while not is_pattern(self._pattern[start : self._at]):
            self._at = self._pattern.index("]", self._at) + 1
        return self._pattern[start : self._at]


def _changed(flags: frozenset[str], change: str) -> frozenset[str]:
    turned_on, _, turned_off = change.partition("-")
    return flags.union(turned_on).difference(turned_off)


def _counts(operator: str) -> tuple[int, int | None]:
    if operator in _COUNTS:
        return _COUNTS[operator]
    least, comma, most = operator.strip("{}").partition(",")
    if not comma:
        return int(least), int(least)
    return int(least), int(most) if most else None


def _anchor(text: str, flags: frozenset[str]) -> Anchor:
    if "m" in flags and text in ("^", "$"):
        raise UnsupportedPattern
    return Anchor.START if text in ("^", r"\A") else Anchor.END


def _literal(character: str, flags: frozenset[str]) -> Characters:
    code = ord(character)
    if "i" in flags:
        return _members(rf"\x{{{code:x}}}", flags)
    return Characters(((code, code),))


@lru_cache(maxsize=1024)
def _members(one_character: str, flags: frozenset[str]) -> Characters:
    """Each run that RE2 finds in a text of all characters is one range."""
    runs = f"(?{''.join(flags)}:{one_character})+"
    ranges = []
    for run in re2.finditer(runs.encode(), _all_characters()):
        text = run.group().decode()
        ranges.append((ord(text[0]), ord(text[-1])))
    return Characters(tuple(ranges))


@cache
def _all_characters() -> bytes:
    codes = (code for code in range(sys.maxunicode + 1) if code not in SURROGATES)
    return "".join(map(chr, codes)).encode()
