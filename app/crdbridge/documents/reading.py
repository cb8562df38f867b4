"""Manifests from files, folders and standard input, read as kubectl reads them."""

import gzip
import logging
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from crdbridge.documents.parsing import Outline, Parsed, Unreadable, parse
from crdbridge_converters.crd import KIND, Crd, CrdError
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import Object, Place, dig, show
from crdbridge_converters.xrd import XRD

MAX_BYTES = 64 * 2**20
SUFFIXES = (".yaml", ".yml", ".json")
STDIN = "-"

PathLike = str | os.PathLike[str]
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Text:
    """A file's content, and what it takes to write it back the same way."""

    source: str
    content: str
    encoding: str = "utf-8"
    byte_order_mark: str = ""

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
        node = self.parsed.outline()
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
            yield from _as_object(replace(self, value=item, prefix=(*self.prefix, "items", index))).objects()


def _is_list(value: Object) -> bool:
    """A custom kind may end in "List" too, but its objects have names."""
    kind = str(value.get("kind"))
    listing = kind == "List" or (kind.endswith("List") and not dig(value, "metadata", "name"))
    return listing and isinstance(value.get("items", ""), list | None)


def _as_object(document: Document) -> Document:
    if isinstance(document.value, dict):
        return document
    found = "a list" if isinstance(document.value, list) else "a single value"
    raise InputError(f"{document.where()}: expected an object, with `key: value` lines, but found {found}")


class _Decoder(yaml.reader.Reader):
    """PyYAML's, which reads UTF-8, and UTF-16 with a byte order mark, as kubectl does."""

    def check_printable(self, data: str) -> None:
        """JSON allows characters that YAML does not, so that is left to each parser."""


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
    try:
        decoder = _Decoder(data)
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise InputError(f"{source}:{line}: not {error.encoding.upper()} text: save it as UTF-8") from None
    content = decoder.buffer.removesuffix("\0")
    mark = "\ufeff" if content.startswith("\ufeff") else ""
    return Text(source, content.removeprefix(mark), str(decoder.encoding), mark)


def any_documents_in(text: Text) -> list[Document]:
    """Even those that are not objects, such as a JSON patch."""
    try:
        return [Document(parsed.value, text, parsed) for parsed in parse(text.content)]
    except Unreadable as error:
        raise InputError(f"{text.source}:{error.line}: {error}") from None


def documents_in(text: Text) -> list[Document]:
    return [_as_object(document) for document in any_documents_in(text)]


def read_documents(path: PathLike) -> list[Document]:
    """The documents of one file, or of standard input for "-", without the empty ones."""
    return documents_in(read_text(path))


def files_in(paths: Iterable[PathLike], is_excluded: Callable[[str], bool] | None = None) -> Iterator[str]:
    """Each file once, with a folder's manifests, at any depth, in its place."""
    seen = set()
    for path in (os.fspath(path) for path in paths):
        is_folder = path != STDIN and os.path.isdir(path)
        found = list(_manifests_under(path)) if is_folder else [path]
        if not found:
            raise InputError(f"{path}: the folder has no {', '.join(SUFFIXES)} file")
        for file in found:
            if (real := os.path.realpath(file)) in seen:
                continue
            seen.add(real)
            if file != STDIN and is_excluded and is_excluded(file):
                continue
            if is_folder:
                expect_regular_file(file)
            yield file


def expect_regular_file(file: PathLike) -> None:
    """For one that was found in a folder. Nothing may ever write to a FIFO that the user did not name."""
    if not os.path.isfile(file):
        what = "not a regular file" if os.path.exists(file) else "a link that leads nowhere"
        raise InputError(f"{os.fspath(file)}: cannot be read: it is {what}")


def _manifests_under(folder: str) -> Iterator[str]:
    """Links to folders are followed last, so that a file which needs none is found under its own name."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}")

    tops, walked = [Path(folder)], set()
    for top in tops:  # The list grows as it is read.
        if top.resolve() in Path(folder).resolve().parents:
            _logger.warning("skipped %r: a link to a folder above the one that is read", str(top))
            continue
        for parent, folders, names in os.walk(top, onerror=refuse):
            if (real := os.path.realpath(parent)) in walked:
                folders.clear()
                continue
            walked.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            tops += [Path(parent, name) for name in folders if Path(parent, name).is_symlink()]
            for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
                if path.name.lower().removesuffix(".gz").endswith(SUFFIXES):
                    yield str(path)
                elif not os.path.exists(path):
                    _logger.warning("skipped %r: a link that leads nowhere", str(path))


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
    if crds := [obj for obj in objects if obj.value.get("kind") in (KIND, XRD)]:
        return crds
    raise holds_no(KIND, paths, objects)


def read_crds(paths: Iterable[PathLike]) -> list[Crd]:
    paths = list(paths)
    crds = map(crd_in, crds_among(read_objects(paths), paths))
    return [each for crd in crds for each in (crd, crd.claim) if each]


def read_crd(path: PathLike) -> Crd:
    crds = [crd_in(obj) for obj in crds_among(read_objects([path]), [path])]
    if len(crds) > 1:
        names = ", ".join(crd.name for crd in crds)
        raise InputError(f"{os.fspath(path)}: expected one {KIND}, but found {len(crds)}: {names}")
    return crds[0]
