"""Field paths: `a.b`, `a[]`, `a.*`, `a["b.c"]`, `a[type=Ready]` and `a(.b[])*.c`."""

import enum
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from crdbridge_converters.values import Place, same


class Every(enum.Enum):
    ITEM = "[]"
    VALUE = "*"
    __hash__ = object.__hash__  # Enum's own is written in Python, and paths are hashed all the time.


@dataclass(frozen=True)
class Repeat:
    """Zero or more passes through `body`."""

    body: "Path"


@dataclass(frozen=True)
class Where:
    """The items of a list in which a field has a value."""

    field: str
    value: str | int | bool

    def matches(self, item: Any) -> bool:
        return type(item) is dict and self.field in item and same(item[self.field], self.value)

    def __str__(self) -> str:
        is_word = (
            isinstance(self.value, str) and _WORD.fullmatch(self.value) and _typed(self.value) == self.value
        )
        return f"[{self.field}={self.value if is_word else json.dumps(self.value)}]"


Segment = str | Every | Repeat | Where
Path = tuple[Segment, ...]

MAX_LENGTH = 1000
_NAME = re.compile(r'[^.\[\]()*"\s\x00-\x1f\x7f-\x9f]+')
_JSON_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_WORD = re.compile(r"[-\w./:]+")
_TOKEN = re.compile(
    rf"\.(?P<name>{_NAME.pattern})|\.?\[(?P<quoted>{_JSON_STRING})\]|(?P<every>\[\]|\.\*)|(?P<mark>\(|\)\*)"
    rf"|\[(?P<field>[-\w]+)=(?:(?P<word>{_WORD.pattern})|(?P<text>{_JSON_STRING}))\]"
)


def parse(text: str) -> Path:
    """Raises ValueError, with the column."""
    if not isinstance(text, str) or not 0 < len(text) <= MAX_LENGTH:
        raise ValueError(f"a path is a string of 1 to {MAX_LENGTH} characters, such as spec.replicas")
    dotted = "." + text
    outer: list[Segment] | None = None
    segments: list[Segment] = []
    at = 0
    while at < len(dotted):
        token = _TOKEN.match(dotted, at)
        mark = token and token["mark"]
        misplaced = (mark == "(" and outer is not None) or (mark == ")*" and not (outer and segments))
        if token is None or misplaced:
            raise ValueError(f"cannot read the path {json.dumps(text)} from column {max(at, 1)}")
        if mark == "(":
            outer, segments = segments, []
        elif outer and mark:
            segments = [*outer, Repeat(tuple(segments))]
            outer = None
        elif token["field"]:
            value = _typed(token["word"]) if token["word"] else json.loads(token["text"])
            segments.append(Where(token["field"], value))
        elif token["every"]:
            segments.append(Every(token["every"].lstrip(".")))
        else:
            segments.append(token["name"] or json.loads(token["quoted"]))
        at = token.end()
    if outer is not None:
        raise ValueError(f"the path {json.dumps(text)} has a ( with no )*")
    return tuple(segments)


def _typed(word: str) -> str | int | bool:
    """As in YAML, a number or a truth value is a string only in quotes."""
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})", word):
        return int(word)
    return {"true": True, "false": False}.get(word, word)


def render(path: Iterable[Segment | int]) -> str:
    return _spell(path).removeprefix(".")


def _spell(path: Iterable[Segment | int]) -> str:
    parts = []
    for segment in path:
        if isinstance(segment, str):
            parts.append(f".{segment}" if _NAME.fullmatch(segment) else f"[{json.dumps(segment)}]")
        elif isinstance(segment, Repeat):
            parts.append(f"({_spell(segment.body)})*")
        elif isinstance(segment, Where):
            parts.append(str(segment))
        elif isinstance(segment, Every):
            parts.append("[]" if segment is Every.ITEM else ".*")
        else:
            parts.append(f"[{segment}]")
    return "".join(parts)


def generic(place: Iterable[object]) -> Path:
    """The path of a place, with `[]` for whatever picks an item."""
    return tuple(step if isinstance(step, str) else Every.ITEM for step in place)


def without_picks(path: Path) -> Path:
    """With `[]` for each `[field=value]`."""
    return tuple(Every.ITEM if isinstance(segment, Where) else segment for segment in path)


def select(value: Any, path: Path) -> list[Any]:
    """Everything at a path. What is absent, or of another type, is skipped."""
    found = [value]
    for segment in path:
        if not found:
            break
        if isinstance(segment, str):
            found = [node[segment] for node in found if type(node) is dict and segment in node]
        elif segment is Every.ITEM:
            found = [item for node in found if type(node) is list for item in node]
        elif isinstance(segment, Where):
            found = [item for node in found if type(node) is list for item in node if segment.matches(item)]
        elif isinstance(segment, Repeat):
            for node in found:  # The list grows as it is read, which visits every depth.
                found.extend(select(node, segment.body))
        else:
            found = [item for node in found if type(node) is dict for item in node.values()]
    return found


def selector(path: Path) -> Callable[[Any], list[Any]]:
    """`select` for one path. It is quick for the usual one, which is names and perhaps one `[]`."""
    is_list = path[-1:] == (Every.ITEM,)
    names = path[:-1] if is_list else path
    if not all(isinstance(name, str) for name in names):
        return lambda value: select(value, path)

    def select_in(value: Any) -> list[Any]:
        for name in names:
            if type(value) is not dict or name not in value:
                return []
            value = value[name]
        if is_list:
            return value.copy() if type(value) is list else []
        return [value]

    return select_in


def covered(pattern: Path, path: Path) -> int | None:
    """How many leading segments of `path` the pattern matches, if it does."""
    if not pattern:
        return 0
    at = 0
    for index, segment in enumerate(pattern):
        here = path[at] if at < len(path) else None
        if segment == here or (segment is Every.VALUE and isinstance(here, str)):
            at += 1
        elif isinstance(segment, Repeat):
            return _covered_repeating(segment.body, pattern[index + 1 :], path, at)
        else:
            return None
    return at


def _covered_repeating(body: Path, rest: Path, path: Path, at: int) -> int | None:
    while (tail := covered(rest, path[at:])) is None:
        once = covered(body, path[at:])
        if once is None:
            return None
        at += once
    return at + tail


def walk(value: Any) -> Iterator[tuple[Place, Any]]:
    """Every value in a document with its place, parents first."""
    stack: list[tuple[Place, Any]] = [((), value)]
    while stack:
        place, node = stack.pop()
        yield place, node
        if isinstance(node, dict):
            stack.extend(((*place, key), node[key]) for key in reversed(node))
        elif isinstance(node, list):
            stack.extend(((*place, index), node[index]) for index in reversed(range(len(node))))


def place_of(document: Any, container: Any) -> Place:
    """Where a dict or a list is. Found only after an error, so that conversion need not keep track."""
    return next((place for place, node in walk(document) if node is container), ())


def is_under(inner: Path, outer: Path) -> bool:
    return inner != outer and inner[: len(outer)] == outer


def common_start(paths: Iterable[Path]) -> Path:
    return tuple(each[0] for each in takewhile(lambda each: len(set(each)) == 1, zip(*paths, strict=False)))
