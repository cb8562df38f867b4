"""Does a new pattern match all that an old one does? Both run as automata, over every string at once.

RE2, whose syntax is Go's, shows no tree of a pattern, so its structure is read here. RE2 says whether it is
valid, and what is in each class of characters, so Unicode's classes and case folding need no table of ours.
"""

import re
import sys
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable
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
    body: "Term"
    least: int
    most: int | None


@dataclass(frozen=True)
class Group:
    """Any one of the alternatives, each of which is a sequence."""

    alternatives: list[list["Term"]]


Term = Anchor | Characters | Repetition | Group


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
        alternatives: list[list[Term]] = [[]]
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
                sequence += self._terms(token, flags)
        return Group(alternatives)

    def _terms(self, token: re.Match[str], flags: frozenset[str]) -> list[Term]:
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


_MAX_STATES = 10_000
_MAX_STEPS = 2_000_000
_ANY_CHARACTER = Characters(((0, sys.maxunicode),))

States = frozenset[int]


class _TooLarge(Exception):
    pass


@lru_cache(maxsize=256)
def still_matches(old: str, new: str) -> bool:
    """False too where that cannot be decided."""
    if old == new:
        return True
    try:
        return _includes(_Automaton(old), _Automaton(new))
    except (UnsupportedPattern, _TooLarge, RecursionError):
        return False


class _Automaton:
    """Thompson's construction. A move reads one character, and a jump reads none."""

    def __init__(self, pattern: str) -> None:
        self._size = 0
        self._jumps: dict[int, list[tuple[Anchor | None, int]]] = defaultdict(list)
        self._moves: dict[int, tuple[Characters, int]] = {}
        # A pattern may match anywhere in the text, so anything may come before and after it.
        anything = Repetition(_ANY_CHARACTER, 0, None)
        self._first = self._new_state()
        self._last = self._add(Group([[anything, parse_pattern(pattern), anything]]), self._first)

    def _new_state(self) -> int:
        self._size += 1
        if self._size > _MAX_STATES:
            raise _TooLarge
        return self._size

    def _add(self, term: Term, start: int) -> int:
        """Add the states that match a term from `start`, and return the last of them."""
        end = self._new_state()
        match term:
            case Anchor():
                self._jumps[start].append((term, end))
            case Characters():
                self._moves[start] = (term, end)
            case Group():
                for sequence in term.alternatives:
                    state = self._branch_from(start)
                    for item in sequence:
                        state = self._add(item, state)
                    self._jump(state, end)
            case Repetition():
                self._add_repetition(term, start, end)
        return end

    def _add_repetition(self, term: Repetition, state: int, end: int) -> None:
        for _ in range(term.least):
            state = self._add(term.body, state)
        if term.most is None:
            state = self._branch_from(state)
            self._jump(self._add(term.body, self._branch_from(state)), state)
        else:
            for _ in range(term.most - term.least):
                self._jump(state, end)
                state = self._add(term.body, state)
        self._jump(state, end)

    def _jump(self, source: int, target: int) -> None:
        self._jumps[source].append((None, target))

    def _branch_from(self, source: int) -> int:
        target = self._new_state()
        self._jump(source, target)
        return target

    def _after_jumps(self, states: Iterable[int], *anchors: Anchor) -> States:
        """`anchors` are those that hold at this place in the text."""
        reached = set(states)
        pending = list(reached)
        while pending:
            for anchor, target in self._jumps.get(pending.pop(), ()):
                if target not in reached and (anchor is None or anchor in anchors):
                    reached.add(target)
                    pending.append(target)
        return frozenset(reached)

    def classes(self) -> set[Characters]:
        return {characters for characters, _ in self._moves.values()}

    def at_start(self) -> States:
        return self._after_jumps([self._first], Anchor.START)

    def after(self, states: States, code: int) -> States:
        moves = (self._moves[state] for state in states if state in self._moves)
        return self._after_jumps(target for characters, target in moves if _holds(characters, code))

    def matches_empty_text(self) -> bool:
        return self._last in self._after_jumps([self._first], Anchor.START, Anchor.END)

    def matches_if_text_ends(self, states: States) -> bool:
        return self._last in self._after_jumps(states, Anchor.END)


def _holds(characters: Characters, code: int) -> bool:
    starting_before = bisect_right(characters.ranges, (code, sys.maxunicode))
    return starting_before > 0 and code <= characters.ranges[starting_before - 1][1]


def _alphabet(classes: set[Characters]) -> list[int]:
    """One code point for each set of characters that no class tells apart."""
    edges = {SURROGATES.stop}
    for characters in classes:
        for low, high in characters.ranges:
            edges |= {low, high + 1}
    codes = (code for code in edges if code <= sys.maxunicode and code not in SURROGATES)
    by_membership = {tuple(_holds(each, code) for each in classes): code for code in codes}
    return list(by_membership.values())


def _includes(old: _Automaton, new: _Automaton) -> bool:
    """Look for a text that only `old` matches, shortest first."""
    if old.matches_empty_text() and not new.matches_empty_text():
        return False
    alphabet = _alphabet(old.classes() | new.classes())
    pending = deque([(old.at_start(), new.at_start())])
    seen: set[tuple[States, States]] = set()
    steps = 0
    while pending:
        in_old, in_new = pending.popleft()
        steps += len(alphabet) * (len(in_old) + len(in_new))
        if steps > _MAX_STEPS:
            raise _TooLarge
        following = {(old.after(in_old, code), new.after(in_new, code)) for code in alphabet} - seen
        for in_old, in_new in following:
            if old.matches_if_text_ends(in_old) and not new.matches_if_text_ends(in_new):
                return False
        seen |= following
        pending += following
    return True
