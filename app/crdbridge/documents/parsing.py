"""Text to values, with the line of each."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from crdbridge.documents import scalars
from crdbridge_converters.values import MAX_DEPTH, TOO_DEEP, checked_clone, encode, show

MAX_ALIASED = 16 * 2**20

_BLANK = re.compile(r"[\s\ufeff]*")
_JOINED_BOM = re.compile(r"^---(\r?\n)\ufeff", re.MULTILINE)
_HINTS = {
    r"^ *\t": "indent with spaces, not tabs",
    r"\xa0": "replace the no-break space (U+00A0) with a space",
    r"^```": "remove the Markdown fence",
    r"^\s*//": "neither JSON nor YAML has // comments",
}
_TEMPLATE = re.compile(r"^(?:[ \t-]*|[^#\n\"']*: +[^#\s\"']*)\{\{", re.MULTILINE)


class Unreadable(Exception):
    def __init__(self, reason: str, line: int) -> None:
        super().__init__(reason)
        self.line = line


@dataclass(slots=True)
class Outline:
    """Where a value was written. `key` is its key before that became a string."""

    line: int
    key: Any = None
    children: dict[str | int, "Outline"] | None = None


@dataclass(frozen=True)
class Parsed:
    """One document. `span` is its part of the text; JSON has no outline until one is asked for."""

    value: Any
    line: int
    span: tuple[int, int]
    outline: Outline | None


def parse(text: str) -> list[Parsed]:
    """As kubectl does, take what starts with a brace for JSON, and for YAML if it is not."""
    if not text.lstrip().startswith("{"):
        return _parse_yaml(text)
    try:
        return list(_parse_json(text))
    except json.JSONDecodeError as error:
        try:
            return _parse_yaml(text)
        except Unreadable:
            if re.match(r'\s*\{\s*"', text) and "\n---" not in text:
                raise Unreadable(f"not valid JSON: {error.msg}", error.lineno) from None
            raise


def outline_of_json(text: str, line: int) -> Outline:
    try:
        return _as_yaml(text, line)[0].outline or Outline(line)
    except (Unreadable, yaml.YAMLError):
        return Outline(line)


def _as_yaml(text: str, line: int) -> list[Parsed]:
    """The JSON parser gives no lines. The YAML parser does, but takes no tabs or surrogate escapes."""
    return list(_Builder("\n" * (line - 1) + re.sub(r"\t|(?<=\\u)[dD]", _harmless, text)).documents())


def _harmless(match: re.Match[str]) -> str:
    return " " if match[0] == "\t" else "c"


def _parse_json(text: str) -> Iterator[Parsed]:
    decoder = json.JSONDecoder(object_pairs_hook=_unique)
    line, start, end = 1, 0, 0
    while (blank := _BLANK.match(text, end)) and blank.end() < len(text):
        line, start = line + text.count("\n", start, blank.end()), blank.end()
        try:
            value, end = decoder.raw_decode(text, start)
            value = checked_clone(value)
        except json.JSONDecodeError:
            raise
        except RecursionError:
            raise Unreadable(TOO_DEEP, line) from None
        except KeyError as error:
            try:
                _as_yaml(text[start:], line)
            except yaml.YAMLError:
                raise Unreadable(f"duplicate key {show(error.args[0])}", line) from None
            raise Unreadable(f"duplicate key {ascii(error.args[0])[:80]}", line) from None
        except ValueError as error:
            raise Unreadable(f"the document holds {error}", line) from None
        yield Parsed(value, line, (start, end), None)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise KeyError(key.encode(errors="replace").decode())
        mapping[key] = value
    return mapping


def _parse_yaml(text: str) -> list[Parsed]:
    # kubectl parses each document alone, so each may have a BOM. The space keeps every index as it was.
    text = _JOINED_BOM.sub(r"--- \1", text)
    try:
        return list(_Builder(text).documents())
    except Unreadable as error:
        failure, suspect = error, str(error).startswith("a key cannot")
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in str(error.problem):  # libyaml looks ahead, and some builds have a limit too.
            raise Unreadable(TOO_DEEP, line) from None
        context = f", {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        near = "\n".join(text.split("\n")[max(line - 2, 0) : line])
        hint = next((f"; {hint}" for sign, hint in _HINTS.items() if re.search(sign, near, re.MULTILINE)), "")
        failure, suspect = Unreadable(f"not valid YAML: {error.problem}{context}{hint}", line), True
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        failure, suspect = Unreadable(f"not valid YAML: {error.reason}", line), False
    if suspect and (template := _TEMPLATE.search(text)):
        line = text.count("\n", 0, template.end()) + 1
        if abs(line - failure.line) <= 2:
            raise Unreadable("this looks like a Helm template: render it first, with `helm template`", line)
    raise failure


class _Builder:
    """Builds from the C parser's events: its own composer has no depth limit, and crashes the process."""

    def __init__(self, text: str) -> None:
        self._next: Any = yaml.CBaseLoader(text).get_event
        self._anchors: dict[str, tuple[Any, Outline]] = {}
        self._aliased = 0
        self._line = 1

    def documents(self) -> Iterator[Parsed]:
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                first = self._next()
                try:
                    value, outline = self._node(first, 0)
                    if self._anchors:
                        value = checked_clone(value)  # Until now, an alias shared its anchor's value.
                except RecursionError:  # Aliases can nest deeper than the text does.
                    raise Unreadable(TOO_DEEP, self._line) from None
                except ValueError as error:
                    raise Unreadable(str(error), self._line) from None
                span = (first.start_mark.index, self._next().start_mark.index)
                if value is not None:
                    yield Parsed(value, outline.line, span, outline)

    def _node(self, event: Any, depth: int) -> tuple[Any, Outline]:
        self._line = event.start_mark.line + 1
        outline = Outline(self._line)
        kind = type(event)
        if kind is yaml.AliasEvent:
            value, outline.children = self._alias(event.anchor)
            return value, outline
        if depth > MAX_DEPTH:
            raise ValueError(TOO_DEEP)
        if kind is yaml.ScalarEvent:
            if event.tag:
                value = scalars.tagged(event.value, event.tag)
            else:
                value = event.value if event.style else scalars.plain(event.value)
            if type(value) is float and not math.isfinite(value):
                raise ValueError(f"JSON cannot hold {event.value}: if it is text, quote it")
        elif event.tag not in (None, "!", scalars.TAG + "map", scalars.TAG + "seq"):
            raise scalars.unknown_tag(event.tag)
        elif kind is yaml.MappingStartEvent:
            value, outline.children = self._mapping(depth + 1)
        else:
            value, outline.children = [], {}
            while type(item_event := self._next()) is not yaml.SequenceEndEvent:
                item, outline.children[len(value)] = self._node(item_event, depth + 1)
                value.append(item)
        if event.anchor:
            self._anchors[event.anchor] = (value, outline)
        return value, outline

    def _alias(self, name: str) -> tuple[Any, dict[str | int, Outline] | None]:
        if name not in self._anchors:
            raise ValueError(f"the alias *{name} has no finished anchor before it in this document")
        value, outline = self._anchors[name]
        self._aliased += len(encode(value))
        if self._aliased > MAX_ALIASED:
            raise ValueError(f"aliases expand past the limit of {MAX_ALIASED >> 20} MiB")
        return value, outline.children

    def _mapping(self, depth: int) -> tuple[dict[str, Any], dict[str | int, Outline]]:
        mapping: dict[str, Any] = {}
        children: dict[str | int, Outline] = {}
        written: dict[str, int] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key, at = self._node(event, depth)
            name = scalars.key_text(key)
            if name in written and name != "<<":
                raise ValueError(f"duplicate key {show(name)}, first on line {written[name]}")
            value, outline = self._node(self._next(), depth)
            if name != "<<" or getattr(event, "style", None):
                written[name], mapping[name] = at.line, value
                children[name] = Outline(at.line, key, outline.children)
                continue
            # In kubectl a merge overrides the keys written above it.
            many = isinstance(value, list)
            sources = (
                zip(value, (outline.children or {}).values(), strict=True) if many else [(value, outline)]
            )
            for source, inner in reversed(list(sources)):
                if not isinstance(source, dict):
                    raise ValueError("<< merges a mapping, or a list of mappings")
                mapping.update(source)
                children.update(inner.children or {})
        return mapping, children
