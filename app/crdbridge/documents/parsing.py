"""Parsing YAML and JSON text into values as kubectl does, with the place that each was written in."""

import base64
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from crdbridge_converters.values import MAX_DEPTH, TOO_DEEP, checked_clone, encode, show

TAG = "tag:yaml.org,2002:"
MAX_ALIASED = 16 * 2**20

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


def _spellings(*words: str) -> list[str]:
    return [form for word in words for form in (word, word.title(), word.upper())]


_WORDS: dict[str, Any] = {
    **dict.fromkeys(_spellings("y", "yes", "true", "on"), True),
    **dict.fromkeys(_spellings("n", "no", "false", "off"), False),
    **dict.fromkeys(_spellings("", "~", "null"), None),
    **dict.fromkeys(_spellings(".inf", "+.inf", "-.inf"), math.inf),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
}
_DECIMAL = re.compile(r"[-+]?(0|[1-9][0-9]{0,3999})")
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_PREFIXED = re.compile(r"[-+]?0([xX][0-9a-fA-F]+|[oO][0-7]+|[bB][01]+)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_SEPARATOR = re.compile(r"(?<=[0-9])_(?=[0-9])")
_TYPES = {"null": (type(None),), "bool": (bool,), "int": (int,), "float": (int, float)}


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


def tagged(text: str, tag: str) -> Any:
    """The value of a scalar with a tag, such as `!!str`. Raises ValueError."""
    name = tag.removeprefix(TAG)
    if name in ("str", "timestamp", "!"):
        return text
    if name == "binary":
        return base64.b64decode(text).decode()
    if name not in _TYPES:
        raise unknown_tag(tag)
    if type(value := plain(text)) not in _TYPES[name]:
        raise ValueError(f"{show(text)} is not a !!{name}")
    return value


def unknown_tag(tag: str) -> ValueError:
    return ValueError(f"unknown tag {tag.replace(TAG, '!!')}: if it is text, quote it")


def key_text(key: Any) -> str:
    """JSON keys are strings, so `on:` is the key "true". Raises ValueError."""
    if key is None or isinstance(key, dict | list):
        raise ValueError(f"a key cannot be {show(key)}")
    return key if isinstance(key, str) else str(key).lower()


class Unreadable(Exception):
    """The text is not YAML or JSON that kubectl would accept."""

    def __init__(self, reason: str, line: int) -> None:
        super().__init__(reason)
        self.line = line


class _UnusableKey(Unreadable):
    """A key is null, a list or a mapping, as YAML takes `{{ .Values.name }}` to be."""


class _DuplicateJsonKey(Exception):
    def __init__(self, key: str) -> None:
        super().__init__(key)
        self.key = key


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
        return _parse_json_as_yaml(text, line)[0].outline or Outline(line)
    except (Unreadable, yaml.YAMLError):
        return Outline(line)


def _parse_json_as_yaml(text: str, line: int) -> list[Parsed]:
    """The JSON parser gives no lines. The YAML parser does, but takes no tabs or surrogate escapes."""
    yaml_safe = re.sub(r"\t|(?<=\\u)[dD]", _yaml_safe_stand_in, text)
    lines_above = "\n" * (line - 1)
    return list(_Builder(lines_above + yaml_safe).documents())


def _yaml_safe_stand_in(match: re.Match[str]) -> str:
    """A space for a tab, and a "c" for the "d" that starts a surrogate's number."""
    return " " if match[0] == "\t" else "c"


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
        except _DuplicateJsonKey as error:
            # Only the YAML parser can name the key's line, which it does by raising Unreadable.
            try:
                _parse_json_as_yaml(text[start:], line)
            except yaml.YAMLError:
                raise Unreadable(f"duplicate key {show(error.key)}", line) from None
            raise Unreadable(f"duplicate key {ascii(error.key)[:80]}", line) from None
        except ValueError as error:
            raise Unreadable(f"the document holds {error}", line) from None
        yield Parsed(value, line, (start, end), None)


def _mapping_without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise _DuplicateJsonKey(key.encode(errors="replace").decode())
        mapping[key] = value
    return mapping


def _parse_yaml(text: str) -> list[Parsed]:
    # kubectl parses each document alone, so each may have a BOM. The space keeps every index as it was.
    text = _JOINED_BOM.sub(r"--- \1", text)
    try:
        return list(_Builder(text).documents())
    except _UnusableKey as error:
        raise _template_error(text, error.line) or error from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(text, error) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise Unreadable(f"not valid YAML: {error.reason}", line) from None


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
    last_two_lines = "\n".join(text.split("\n")[max(line - 2, 0) : line])
    for sign, hint in _HINTS.items():
        if re.search(sign, last_two_lines, re.MULTILINE):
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
        self._next_event: Any = yaml.CBaseLoader(text).get_event
        self._anchors: dict[str, tuple[Any, Outline]] = {}
        self._aliased_bytes = 0
        self._line = 1

    def documents(self) -> Iterator[Parsed]:
        while not isinstance(event := self._next_event(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                first = self._next_event()
                try:
                    value, outline = self._node(first, 0)
                    if self._anchors:
                        value = checked_clone(value)  # Until now, an alias shared its anchor's value.
                except RecursionError:  # Aliases can nest deeper than the text does.
                    raise Unreadable(TOO_DEEP, self._line) from None
                except ValueError as error:
                    raise Unreadable(str(error), self._line) from None
                span = (first.start_mark.index, self._next_event().start_mark.index)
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
                value = tagged(event.value, event.tag)
            else:
                value = event.value if event.style else plain(event.value)
            if type(value) is float and not math.isfinite(value):
                raise ValueError(f"JSON cannot hold {event.value}: if it is text, quote it")
        elif event.tag not in (None, "!", TAG + "map", TAG + "seq"):
            raise unknown_tag(event.tag)
        elif kind is yaml.MappingStartEvent:
            value, outline.children = self._mapping(depth + 1)
        else:
            value, outline.children = self._sequence(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = (value, outline)
        return value, outline

    def _alias(self, name: str) -> tuple[Any, dict[str | int, Outline] | None]:
        if name not in self._anchors:
            raise ValueError(f"the alias *{name} has no finished anchor before it in this document")
        value, outline = self._anchors[name]
        self._aliased_bytes += len(encode(value))
        if self._aliased_bytes > MAX_ALIASED:
            raise ValueError(f"aliases expand past the limit of {MAX_ALIASED >> 20} MiB")
        return value, outline.children

    def _sequence(self, depth: int) -> tuple[list[Any], dict[str | int, Outline]]:
        items: list[Any] = []
        children: dict[str | int, Outline] = {}
        while type(event := self._next_event()) is not yaml.SequenceEndEvent:
            item, outline = self._node(event, depth)
            children[len(items)] = outline
            items.append(item)
        return items, children

    def _mapping(self, depth: int) -> tuple[dict[str, Any], dict[str | int, Outline]]:
        mapping: dict[str, Any] = {}
        children: dict[str | int, Outline] = {}
        written: dict[str, int] = {}
        while type(event := self._next_event()) is not yaml.MappingEndEvent:
            key, at = self._node(event, depth)
            try:
                name = key_text(key)
            except ValueError as error:
                raise _UnusableKey(str(error), self._line) from None
            if name in written and name != "<<":
                raise ValueError(f"duplicate key {show(name)}, first on line {written[name]}")
            value, outline = self._node(self._next_event(), depth)
            if name != "<<" or getattr(event, "style", None):
                written[name] = at.line
                mapping[name] = value
                children[name] = Outline(at.line, key, outline.children)
                continue
            # In kubectl a merge overrides the keys written above it.
            for source, inner in reversed(_merge_sources(value, outline)):
                if not isinstance(source, dict):
                    raise ValueError("<< merges a mapping, or a list of mappings")
                mapping.update(source)
                children.update(inner.children or {})
        return mapping, children


def _merge_sources(value: Any, outline: Outline) -> list[tuple[Any, Outline]]:
    """`<<` takes one mapping or a list of them."""
    if isinstance(value, list):
        return list(zip(value, (outline.children or {}).values(), strict=True))
    return [(value, outline)]
