"""Putting new values into a file's documents, and leaving the rest of its text as it was."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from crdbridge.documents.parsing import Unreadable, parse
from crdbridge.documents.reading import Document
from crdbridge.documents.splicing import Moves, splices
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import Object, same

_NEWLINE = re.compile(r"\r\n?|\n")


def edited(documents: Sequence[Document], values: Sequence[Object], moves: Sequence[Moves] = ()) -> str:
    """`documents` are all those of one file, from `read_documents`, with their values unchanged."""
    content = documents[0].text.content
    newline = match[0] if (match := _NEWLINE.search(content)) else "\n"
    moves = moves or [{}] * len(values)
    parts = []
    done = 0
    for document, value, moved in zip(documents, values, moves, strict=True):
        if same(document.value, value):
            continue
        start, end = document.parsed.span
        before = content[done:start].rstrip(" ")
        if not before.endswith("---"):
            start = done + len(before)  # The first key's indent is the document's.
        body = _NEWLINE.sub("\n", content[start:end])
        body = _edited_json(body, document.value, value) or _edited_yaml(body, document, value, moved)
        parts += [content[done:start], body.replace("\n", newline)]
        done = end
    result = "".join(parts) + content[done:]
    if not _reads_as(result, list(values)):
        raise _cannot_edit(documents[0])
    return result


def _edited_yaml(body: str, document: Document, value: Object, moves: Moves) -> str:
    for candidate in splices(body, document.value, value, moves):
        if _reads_as(candidate, [value]):
            return candidate
    raise _cannot_edit(document)


def _edited_json(body: str, old: Object, new: Object) -> str | None:
    """In the style of `body`. None if that is not JSON."""
    try:
        json.loads(body)
    except ValueError:
        return None
    core = body.strip()
    indent = re.search(r"\n([ \t]*)", core)
    text = json.dumps(
        _in_old_key_order(old, new),
        indent=indent[1] if indent else None,
        separators=None if indent or '": ' in core else (",", ":"),
        ensure_ascii=core.isascii() and "\\u" in core,
    )
    return body.replace(core, text)


def _in_old_key_order(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: _in_old_key_order(old.get(key), new[key]) for key in {**old, **new} if key in new}
    if isinstance(old, list) and isinstance(new, list):
        return [*map(_in_old_key_order, old, new), *new[len(old) :]]
    return new


def _reads_as(text: str, values: list[Object]) -> bool:
    with suppress(Unreadable):
        return same([parsed.value for parsed in parse(text)], values)
    return False


def _cannot_edit(document: Document) -> CrdbridgeError:
    return CrdbridgeError(f"{document.where()}: cannot be edited without changing its meaning")
