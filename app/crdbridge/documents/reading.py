"""Manifests from files, folders and standard input, read as kubectl reads them."""

import gzip
import json
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from crdbridge.documents.parsing import Outline, Parsed, Unreadable, outline_of_json, parse
from crdbridge_converters.crd import KIND, Crd, CrdError
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import Object, Place, dig, show

MAX_BYTES = 64 * 2**20
SUFFIXES = (".yaml", ".yml", ".json")
STDIN = "-"

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Text:
    """A file's content, and what it takes to write it back the same way."""

    source: str
    content: str
    encoding: str = "utf-8"

    def plain(self) -> "Text":
        """As UTF-8 with line feeds."""
        return Text(self.source, re.sub(r"\r\n?", "\n", self.content))


@dataclass(frozen=True, repr=False)
class Document:
    """A document, or with a `prefix` an item of a List in it."""

    value: Object
    text: Text
    parsed: Parsed
    prefix: Place = ()

    @property
    def source(self) -> str:
        return self.text.source

    def outline(self, place: Place = ()) -> Outline:
        """The outline of the place, or of its nearest parent that is written down."""
        start, end = self.parsed.span
        node = self.parsed.outline or outline_of_json(self.text.content[start:end], self.parsed.line)
        for step in (*self.prefix, *place):
            if not node.children or step not in node.children:
                break
            node = node.children[step]
        return node

    def where(self, place: Place = ()) -> str:
        return f"{self.source}:{self.outline(place).line}"

    def objects(self) -> Iterator["Document"]:
        """The document itself, or the items of a List."""
        if not _is_list(self.value):
            yield self
            return
        for index, item in enumerate(self.value["items"] or ()):
            place = ("items", index)
            _expect_object(item, self.where, place)
            yield from replace(self, value=item, prefix=(*self.prefix, *place)).objects()


def _is_list(value: Object) -> bool:
    """A custom kind may end in "List" too, but its objects have names."""
    kind = str(value.get("kind"))
    listing = kind == "List" or (kind.endswith("List") and not dig(value, "metadata", "name"))
    return listing and isinstance(value.get("items", ""), list | None)


def _expect_object(value: Any, where: Callable[[Place], str], place: Place = ()) -> None:
    if not isinstance(value, dict):
        found = "a list" if isinstance(value, list) else "a single value"
        raise InputError(f"{where(place)}: expected an object, with `key: value` lines, but found {found}")


def read_text(path: PathLike) -> Text:
    name = os.fspath(path)
    source = "<stdin>" if name == STDIN else name
    try:
        if name == STDIN:
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with gzip.open(name) if name.endswith(".gz") else open(name, "rb") as file:
                data = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{source}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_BYTES >> 20} MiB")
    encoding = json.detect_encoding(data)
    try:
        return Text(source, data.decode(encoding), encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{source}:{line}: not {error.encoding.upper()} text: save it as UTF-8") from None


def documents_in(text: Text) -> list[Document]:
    try:
        documents = [Document(parsed.value, text, parsed) for parsed in parse(text.content)]
    except Unreadable as error:
        raise InputError(f"{text.source}:{error.line}: {error}") from None
    for document in documents:
        _expect_object(document.value, document.where)
    return documents


def read_documents(path: PathLike) -> list[Document]:
    """The documents of one file, or of standard input for "-", without the empty ones."""
    return documents_in(read_text(path))


def files_in(paths: Iterable[PathLike]) -> Iterator[str]:
    """Each file once, with a folder's manifests, at any depth, in its place."""
    seen = set()
    for path in (os.fspath(path) for path in paths):
        found = list(_manifests_under(path)) if path != STDIN and os.path.isdir(path) else [path]
        if not found:
            raise InputError(f"{path}: the folder has no {', '.join(SUFFIXES)} file")
        for file in found:
            if (real := os.path.realpath(file)) not in seen:
                seen.add(real)
                yield file


def _manifests_under(folder: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().removesuffix(".gz").endswith(SUFFIXES) and not name.startswith("."):
                yield str(Path(parent, name))


def read_objects(paths: Iterable[PathLike]) -> list[Document]:
    return [
        obj for file in files_in(paths) for document in read_documents(file) for obj in document.objects()
    ]


def crd_in(document: Document) -> Crd:
    try:
        return Crd(document.value)
    except CrdError as error:
        raise InputError(f"{document.where(error.place)}: {error}") from None


def holds_no(wanted: str, paths: Iterable[PathLike], objects: list[Document]) -> InputError:
    """The error for files that lack what a command needs. It says what they hold instead."""
    names = [os.fspath(path) for path in paths]
    if not objects:
        return InputError(f"{', '.join(names)}: holds no {wanted}")
    first = objects[0]
    found = f"is of kind {show(kind)}" if (kind := first.value.get("kind")) else "has no kind"
    others = "" if names in ([first.source], [STDIN]) else f", nor does the rest of {', '.join(names)}"
    return InputError(f"{first.where()}: holds no {wanted}{others}. The object here {found}")


def crds_among(objects: list[Document], paths: Iterable[PathLike]) -> list[Document]:
    """Other kinds are skipped. Finding none is an error."""
    if crds := [obj for obj in objects if obj.value.get("kind") == KIND]:
        return crds
    raise holds_no(KIND, paths, objects)


def read_crds(paths: Iterable[PathLike]) -> list[Crd]:
    paths = list(paths)
    return [crd_in(obj) for obj in crds_among(read_objects(paths), paths)]


def read_crd(path: PathLike) -> Crd:
    crds = read_crds([path])
    if len(crds) > 1:
        names = ", ".join(crd.name for crd in crds)
        raise InputError(f"{os.fspath(path)}: expected one {KIND}, but found {len(crds)}: {names}")
    return crds[0]
