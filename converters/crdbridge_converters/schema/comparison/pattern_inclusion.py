"""Does a new pattern match all that an old one does? Both run as automata, over every string at once."""

import sys
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable
from functools import lru_cache

from crdbridge_converters.schema.comparison.pattern_syntax import (
    SURROGATES,
    Anchor,
    Characters,
    Group,
    Node,
    Repetition,
    UnsupportedPattern,
    parse_pattern,
)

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

    def _add(self, node: Node, start: int) -> int:
        """Add the states that match a node from `start`, and return the last of them."""
        end = self._new_state()
        match node:
            case Anchor():
                self._jumps[start].append((node, end))
            case Characters():
                self._moves[start] = (node, end)
            case Group():
                for sequence in node.alternatives:
                    state = self._branch_from(start)
                    for item in sequence:
                        state = self._add(item, state)
                    self._jump(state, end)
            case Repetition():
                self._add_repetition(node, start, end)
        return end

    def _add_repetition(self, node: Repetition, state: int, end: int) -> None:
        for _ in range(node.least):
            state = self._add(node.body, state)
        if node.most is None:
            state = self._branch_from(state)
            self._jump(self._add(node.body, self._branch_from(state)), state)
        else:
            for _ in range(node.most - node.least):
                self._jump(state, end)
                state = self._add(node.body, state)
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
