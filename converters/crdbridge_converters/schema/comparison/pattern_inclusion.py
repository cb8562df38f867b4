"""Does a new pattern match all that an old one does? Both run as automata, over every string at once."""

import re
import warnings
from collections import defaultdict, deque
from collections.abc import Iterable
from functools import lru_cache
from importlib import import_module
from typing import Any

# RE2 shows no syntax tree. Python's parser gives one, and _GO_ONLY is what it would misread.
_parse = import_module("re._parser").parse
_GO_ONLY = re.compile(r"\[:|\{,|\(\?[^:P]")
_MAX_STATES = 5000
_MAX_STEPS = 2_000_000
_LAST = 0x10FFFF

Ranges = list[tuple[int, int]]
_CLASSES: dict[str, Ranges] = {
    "DIGIT": [(48, 57)],
    "SPACE": [(9, 10), (12, 13), (32, 32)],
    "WORD": [(48, 57), (65, 90), (95, 95), (97, 122)],
}


class _Undecided(Exception):
    pass


def _others(ranges: Ranges) -> Ranges:
    gaps, start = [], 0
    for low, high in sorted(ranges):
        gaps.append((start, low - 1))
        start = max(start, high + 1)
    return [(low, high) for low, high in (*gaps, (start, _LAST)) if low <= high]


def _characters(op: str, arg: Any) -> Ranges:
    match op:
        case "LITERAL" | "RANGE":
            return [arg if op == "RANGE" else (arg, arg)]
        case "NOT_LITERAL" | "ANY":
            return _others([(10, 10) if op == "ANY" else (arg, arg)])
        case "CATEGORY":
            ranges = _CLASSES[str(arg).rpartition("_")[2]]
            return _others(ranges) if "NOT" in str(arg) else ranges
        case "IN":
            ranges = [each for op, of in arg if str(op) != "NEGATE" for each in _characters(str(op), of)]
            return _others(ranges) if str(arg[0][0]) == "NEGATE" else ranges
    raise _Undecided


class _Automaton:
    """State 0 skips what comes before a match, and `end` what comes after."""

    def __init__(self, pattern: str) -> None:
        if _GO_ONLY.search(pattern):
            raise _Undecided
        with warnings.catch_warnings(action="ignore"):
            tree = _parse(pattern)
        self._size = 1
        self._jumps: dict[int, list[tuple[str, int]]] = defaultdict(list)
        self.moves: dict[int, list[tuple[Ranges, int]]] = defaultdict(list)
        self.end = self._jump(self._sequence(tree, self._jump(0)))
        for state in (0, self.end):
            self.moves[state].append(([(0, _LAST)], state))

    def _state(self) -> int:
        self._size += 1
        if self._size > _MAX_STATES:
            raise _Undecided
        return self._size

    def _jump(self, source: int, target: int | None = None, anchor: str = "") -> int:
        target = target or self._state()
        self._jumps[source].append((anchor, target))
        return target

    def _sequence(self, tree: Any, state: int) -> int:
        for op, arg in tree:
            state = self._item(str(op), arg, state)
        return state

    def _item(self, op: str, arg: Any, state: int) -> int:
        end = self._state()
        if op == "SUBPATTERN":
            self._jump(self._sequence(arg[3], state), end)
        elif op == "BRANCH":
            for branch in arg[1]:
                self._jump(self._sequence(branch, self._jump(state)), end)
        elif op in ("MAX_REPEAT", "MIN_REPEAT"):
            least, most, body = arg
            endless = str(most) == "MAXREPEAT"
            for count in range(least + 1 if endless else most):
                start = self._jump(state)
                state = self._sequence(body, start)
                if count >= least:
                    self._jump(start, end)
            self._jump(state, start if endless else end)
        elif op == "AT" and "BOUNDARY" not in str(arg):
            self._jump(state, end, "^" if "BEGINNING" in str(arg) else "$")
        else:
            self.moves[state].append((_characters(op, arg), end))
        return end

    def closure(self, states: Iterable[int], anchors: str) -> frozenset[int]:
        seen = set(states)
        queue = list(seen)
        while queue:
            for anchor, target in self._jumps.get(queue.pop(), ()):
                if anchor in anchors and target not in seen:
                    seen.add(target)
                    queue.append(target)
        return frozenset(seen)

    def after(self, states: frozenset[int], code: int) -> frozenset[int]:
        moves = (move for state in states for move in self.moves.get(state, ()))
        return self.closure((to for ranges, to in moves if any(a <= code <= b for a, b in ranges)), "")


@lru_cache(maxsize=256)
def still_matches(old: str, new: str) -> bool:
    """False too where that cannot be decided."""
    if old == new:
        return True
    try:
        return _includes(_Automaton(old), _Automaton(new))
    except (_Undecided, re.error, RecursionError, OverflowError):
        return False


def _includes(old: _Automaton, new: _Automaton) -> bool:
    moves = (move for each in (old, new) for moves in each.moves.values() for move in moves)
    alphabet = {code for ranges, _ in moves for low, high in ranges for code in (low, high + 1)} - {_LAST + 1}
    queue = deque([(old.closure([0], "^"), new.closure([0], "^"), "^$")])
    seen, steps = set(queue), 0
    while queue:
        left, right, anchors = queue.popleft()
        if old.end in old.closure(left, anchors) and new.end not in new.closure(right, anchors):
            return False
        steps += len(alphabet) * (len(left) + len(right))
        if steps > _MAX_STEPS:
            raise _Undecided
        following = {(old.after(left, code), new.after(right, code), "$") for code in alphabet} - seen
        seen |= following
        queue += following
    return True
