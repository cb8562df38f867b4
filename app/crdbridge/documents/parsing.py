"""Parsing YAML and JSON text into values, with the place that each was written in.

Scalars are kubectl's, which are neither YAML 1.1's nor 1.2's as Python's libraries have them.
"""

import base64
import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import yaml

from crdbridge_converters.values import MAX_DEPTH, TOO_DEEP, checked_clone, show

TAG = "tag:yaml.org,2002:"
MAX_ALIASED_TEXT = 16 * 2**20
MAX_ALIASED_VALUES = 250_000
MAX_ALIASED_PER_WRITTEN = 100
"""As in kubectl. It keeps a small file small, of which a folder may have any number."""

_MEANINGS = {
    True: ("y", "yes", "true", "on"),
    False: ("n", "no", "false", "off"),
    None: ("", "~", "null"),
    math.inf: (".inf", "+.inf", "-.inf"),
}
_WORDS: dict[str, Any] = dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan) | {
    form: value
    for value, words in _MEANINGS.items()
    for word in words
    for form in (word, word.title(), word.upper())
}
_DECIMAL = re.compile(r"[-+]?(0|[1-9][0-9]{0,3999})")
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_PREFIXED = re.compile(r"[-+]?0([xX][0-9a-fA-F]+|[oO][0-7]+|[bB][01]+)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_SEPARATOR = re.compile(r"(?<=[0-9])_(?=[0-9])")
_TYPES = {"null": (type(None),), "bool": (bool,), "int": (int,), "float": (int, float)}

_BLANK = re.compile(r"[\s\ufeff]*")
_JOINED_BOM = re.compile(r"^---(\r?\n)\ufeff", re.MULTILINE)
_HINTS = {
    r"^ *\t": "indent with spaces, not tabs",
    r"\xa0": "replace the no-break space (U+00A0) with a space",
    r"^```": "remove the Markdown fence",
    r"^\s*//": "neither JSON nor YAML has // comments",
    r"""[{\[,]\s*(?:\w+: +)?[\w.*()-]+\[""": 'inside {...} or [...], quote a value that has "["',
}
_TEMPLATE = re.compile(r"^(?:[ \t-]*|[^#\n\"']*: +[^#\s\"']*)\{\{", re.MULTILINE)


class Unreadable(Exception):
    """The text is not YAML or JSON that kubectl would accept."""

    def __init__(self, reason: str, line: int) -> None:
        super().__init__(reason)
        self.line = line


@dataclass(slots=True)
class Outline:
    """A value and where it was written. In a mapping, `line` and `start` are those of its key."""

    line: int
    value_line: int
    """For an alias, its anchor's."""
    start: int
    end: int
    value: Any = None
    name: str | int = ""
    """Its key or its index."""
    key: Any = None
    """Its key before that became a string."""
    key_end: int = 0
    flow: bool = False
    """Whether it is written in brackets or braces."""
    aliased: bool = False
    """Whether it has an alias (`*name`) anywhere in it."""
    entries: Sequence["Outline"] = ()
    """As they are written: an alias has none, and `<<` is one."""
    children: dict[str | int, "Outline"] | None = None
    """As the value has them."""


class Parsed(NamedTuple):
    """One document. `span` is its part of the text."""

    value: Any
    span: tuple[int, int]
    outline: Callable[[], Outline]
    """A function, since for JSON it costs many times what the value does."""


def parse(text: str) -> list[Parsed]:
    """As kubectl does, take what starts with a brace for JSON, and for YAML if it is not."""
    try:
        return list(_parse_json(text)) if text.lstrip().startswith("{") else _parse_yaml(text)
    except json.JSONDecodeError as error:
        try:
            return _parse_yaml(text)
        except Unreadable:
            if re.match(r'\s*\{\s*"', text) and "\n---" not in text:
                raise Unreadable(f"not valid JSON: {error.msg}", error.lineno) from None
            raise


def _parse_json(text: str) -> Iterator[Parsed]:
    decoder = json.JSONDecoder(object_pairs_hook=_mapping_without_duplicates)
    line, start, end = 1, 0, 0
    while (blank := _BLANK.match(text, end)) and blank.end() < len(text):
        line += text.count("\n", start, blank.end())
        start = blank.end()
        try:
            value, end = decoder.raw_decode(text, start)
            value = checked_clone(value)
        except json.JSONDecodeError:
            raise
        except RecursionError:
            raise Unreadable(TOO_DEEP, line) from None
        except ValueError as error:
            _json_outline(text[start:], line)  # If it gets that far, it raises with the exact line.
            raise Unreadable(f"the document holds {error}", line) from None
        yield Parsed(value, (start, end), cache(partial(_json_outline, text[start:end], line)))


def _json_outline(text: str, line: int) -> Outline:
    """The JSON parser gives no lines. The YAML parser does, but takes no tabs or surrogate escapes."""
    without_surrogates = re.sub(r"(?<!\\)\\u[dD]", "U+d", text.replace("\t", " "))
    with suppress(yaml.YAMLError):
        return next(_Builder("\n" * (line - 1) + without_surrogates).documents()).outline()
    return Outline(line, line, 0, len(text))


def _mapping_without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"a duplicate key {json.dumps(key)[:80]}")
        mapping[key] = value
    return mapping


def _parse_yaml(text: str) -> list[Parsed]:
    # kubectl parses each document alone, so each may have a BOM. The space keeps every index as it was.
    text = _JOINED_BOM.sub(r"--- \1", text)
    try:
        return [parsed for parsed in _Builder(text).documents() if parsed.value is not None]
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(text, error) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        hint = "; if this is text, save it as UTF-8" if "\0" in text else ""
        raise Unreadable(f"not valid YAML: {error.reason}{hint}", line) from None


def _syntax_error(text: str, error: yaml.MarkedYAMLError) -> Unreadable:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    # libyaml looks ahead, and some builds have a depth limit too. It has no type or code for that error.
    if "nesting depth" in str(error.problem):
        return Unreadable(TOO_DEEP, line)
    if template_error := _template_error(text, line):
        return template_error
    reason = f"not valid YAML: {error.problem}"
    if error.context_mark:
        reason += f", {error.context} from line {error.context_mark.line + 1}"
    lines = text.split("\n")
    # What is no YAML at the top can pass for the start of a string, and fail only further down.
    suspects = "\n".join([lines[0], *lines[max(line - 2, 0) : line]])
    for sign, hint in _HINTS.items():
        if re.search(sign, suspects, re.MULTILINE):
            return Unreadable(f"{reason}; {hint}", line)
    return Unreadable(reason, line)


def _template_error(text: str, failed_line: int) -> Unreadable | None:
    """A better explanation, if parsing failed close to a template's `{{`."""
    template = _TEMPLATE.search(text)
    if not template:
        return None
    line = text.count("\n", 0, template.end()) + 1
    if abs(line - failed_line) > 2:
        return None
    return Unreadable("this looks like a Helm template: render it first, with `helm template`", line)


class _Builder:
    """Builds from the C parser's events: its own composer has no depth limit, and crashes the process."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._next_event: Any = yaml.CBaseLoader(text).get_event
        self._anchors: dict[str, Outline] = {}
        self._written_values = self._aliased_values = self._aliased_text = 0
        self._line = 1

    def documents(self) -> Iterator[Parsed]:
        while not isinstance(event := self._next_event(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                yield self._document()

    def _document(self) -> Parsed:
        self._anchors.clear()
        try:
            root = self._node(self._next_event(), 0)
        except ValueError as error:
            raise Unreadable(str(error), self._line) from None
        return Parsed(root.value, (root.start, self._next_event().start_mark.index), lambda: root)

    def _node(self, event: Any, depth: int) -> Outline:
        self._line = event.start_mark.line + 1
        node = Outline(self._line, self._line, event.start_mark.index, event.end_mark.index)
        kind = type(event)
        aliased_before = self._aliased_values
        if depth > MAX_DEPTH:
            raise ValueError(TOO_DEEP)
        if kind is yaml.AliasEvent:
            if not (anchor := self._anchors.get(event.anchor)):
                raise ValueError(
                    f"the alias *{event.anchor} has no finished anchor before it in this document"
                )
            node.value = self._copy(anchor.value, depth)
            node.value_line, node.children = anchor.value_line, anchor.children
        elif kind is yaml.ScalarEvent:
            node.value = _scalar(event)
            self._written_values += event.value.count("\n")
        elif event.tag not in (None, "!", TAG + "map", TAG + "seq"):
            raise _unknown_tag(event.tag)
        else:
            self._fill(node, event, depth + 1)
        self._written_values += 1
        node.aliased = self._aliased_values > aliased_before
        if event.anchor and kind is not yaml.AliasEvent:
            self._anchors[event.anchor] = node
        return node

    def _copy(self, value: Any, depth: int) -> Any:
        """What an alias stands for. Each value takes memory, even an empty one, and so does each line."""
        self._aliased_values += 1 + (value.count("\n") if isinstance(value, str) else 0)
        limit = min(self._written_values * MAX_ALIASED_PER_WRITTEN, self._written_values + MAX_ALIASED_VALUES)
        if self._aliased_values > limit:
            raise ValueError(f"aliases expand past the limit of {limit:,} values for a file of this size")
        if depth > MAX_DEPTH:
            raise ValueError(TOO_DEEP)
        if isinstance(value, dict):
            return {self._copy(key, depth): self._copy(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [self._copy(item, depth + 1) for item in value]
        self._aliased_text += len(str(value))
        if self._aliased_text > MAX_ALIASED_TEXT:
            raise ValueError(f"aliases expand past the limit of {MAX_ALIASED_TEXT >> 20} MiB")
        return value

    def _fill(self, node: Outline, opening: Any, depth: int) -> None:
        """Read the entries of a mapping or a list."""
        is_mapping = type(opening) is yaml.MappingStartEvent
        entries: list[Outline] = []
        children: dict[str | int, Outline] = {}
        written: dict[str | int, int] = {}
        while not isinstance(event := self._next_event(), yaml.CollectionEndEvent):
            entry = self._node(event, depth)
            if is_mapping:
                entry = self._value_after(entry, depth)
            else:
                entry.name = len(entries)
            entries.append(entry)
            if entry.name == "<<" and not getattr(event, "style", None):
                children.update(_merged(entry))  # In kubectl a merge overrides the keys written above it.
                continue
            if entry.name in written:
                self._line = entry.line
                raise ValueError(f"duplicate key {show(entry.name)}, first on line {written[entry.name]}")
            written[entry.name] = entry.line
            children[entry.name] = entry
        if is_mapping:
            node.value = {name: child.value for name, child in children.items()}
        else:
            node.value = [entry.value for entry in entries]
        node.entries, node.children, node.flow = entries, children, bool(opening.flow_style)
        closing: Any = event.end_mark
        node.end = closing.index if node.flow else entries[-1].end

    def _value_after(self, key: Outline, depth: int) -> Outline:
        if key.value is None or isinstance(key.value, dict | list):
            # YAML takes a template's `{{ .Values.name }}` for a key that is a mapping.
            raise _template_error(self._text, self._line) or ValueError(f"a key cannot be {show(key.value)}")
        entry = self._node(self._next_event(), depth)
        entry.line, entry.start, entry.key, entry.key_end = key.line, key.start, key.value, key.end
        # JSON keys are strings, so `on:` is the key "true".
        entry.name = key.value if isinstance(key.value, str) else str(key.value).lower()
        return entry


def _merged(entry: Outline) -> dict[str | int, Outline]:
    """`<<` takes one mapping, or a list of them in which the first wins."""
    values = entry.value if isinstance(entry.value, list) else [entry.value]
    sources = list((entry.children or {}).values()) if isinstance(entry.value, list) else [entry]
    children: dict[str | int, Outline] = {}
    for source, value in zip(reversed(sources), reversed(values), strict=True):
        if not isinstance(value, dict):
            raise ValueError("<< merges a mapping, or a list of mappings")
        # An alias's children are its anchor's, but its values are copies.
        for name, child in (source.children or {}).items():
            children[name] = replace(child, value=value[name])
    return children


def _scalar(event: Any) -> Any:
    if event.tag:
        value = _tagged(event.value, event.tag)
    else:
        value = event.value if event.style else plain(event.value)
    if type(value) is float and not math.isfinite(value):
        raise ValueError(f"JSON cannot hold {event.value}: if it is text, quote it")
    return value


def plain(text: str) -> Any:
    """The value of a scalar that has no quotes and no tag."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = _SEPARATOR.sub("", text) if text[0] == "." else text.replace("_", "")
    if _DECIMAL.fullmatch(digits):
        return int(digits)
    base = 8 if _OCTAL.fullmatch(digits) else 0
    if (base or _PREFIXED.fullmatch(digits)) and -(2**63) <= (whole := int(digits, base)) < 2**64:
        return whole
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        # kubectl sends `1e3` and `1000.0` as `1000`.
        return int(number) if number.is_integer() and abs(number) <= 2**53 else number
    return text


def _tagged(text: str, tag: str) -> Any:
    """The value of a scalar with a tag, such as `!!str`. Raises ValueError."""
    name = tag.removeprefix(TAG)
    if name in ("str", "timestamp", "!"):
        return text
    if name == "binary":
        return base64.b64decode(text).decode()
    if name not in _TYPES:
        raise _unknown_tag(tag)
    if type(value := plain(text)) not in _TYPES[name]:
        raise ValueError(f"{show(text)} is not a !!{name}")
    return value


def _unknown_tag(tag: str) -> ValueError:
    return ValueError(f"unknown tag {tag.replace(TAG, '!!')}: if it is text, quote it")
