"""Finding kustomize's patches and replacements, and the files that hold them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from crdbridge.documents.parsing import Unreadable, parse
from crdbridge.documents.reading import Document, Text, read_text
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import Place, dig

NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")

_EMBEDDED: dict[tuple[str, str], Place] = {
    ("kustomize.toolkit.fluxcd.io", "Kustomization"): ("spec",),
    ("argoproj.io", "Application"): ("spec", "source", "kustomize"),
    ("argoproj.io", "ApplicationSet"): ("spec", "template", "spec", "source", "kustomize"),
}
"""Where objects of other tools hold inline patches, by group and kind."""


@dataclass(frozen=True)
class Node:
    """A value in a file. One that is absent, or not of the shape that is asked for, has nothing in it."""

    document: Document
    place: Place = ()

    @property
    def value(self) -> Any:
        return dig(self.document.value, *self.place)

    def at(self, *place: str | int) -> "Node":
        return replace(self, place=(*self.place, *place))

    def items(self) -> list["Node"]:
        return [self.at(index) for index in range(len(self.value))] if isinstance(self.value, list) else []

    def where(self) -> str:
        return self.document.where(self.place)


class Field(NamedTuple):
    """One that a patch or a replacement names."""

    steps: Place
    where: str


class Patch(NamedTuple):
    """Or one end of a replacement."""

    what: str
    selector: Node | None
    header: Node | None
    """A strategic merge patch, whose own apiVersion, kind and name select where there is no selector."""
    fields: list[Field]


class Patches:
    def __init__(self) -> None:
        self.found: list[Patch] = []
        self.files: dict[str, str] = {}
        """By its real path, each file that holds patches and no whole object, with the line that names it."""
        self.unread: list[str] = []
        """A reason for each patch that could not be read."""

    def add_kustomization(self, file: str) -> None:
        """Raises InputError if the file itself is unreadable."""
        for root in _nodes_in(read_text(file)):
            self._add_lists(root)
            for entry in root.at("transformers").items():
                self._add_transformers(entry)

    def add_embedded(self, obj: Document) -> None:
        group = str(obj.value.get("apiVersion")).partition("/")[0]
        if place := _EMBEDDED.get((group, str(obj.value.get("kind")))):
            self._add_lists(Node(obj, place))

    def _add_lists(self, holder: Node) -> None:
        for name in ("patches", "patchesJson6902", "patchesStrategicMerge"):
            for entry in holder.at(name).items():
                self._add_patch(entry)
        for entry in holder.at("replacements").items():
            self._add_replacements(entry)

    def _add_transformers(self, entry: Node) -> None:
        """The built-in transformers have the options of the lists that stand for them."""
        configs = []
        if _is_inline(entry):
            configs = self._inline(entry)
        elif os.path.isfile(_file_named(entry)):
            configs = self._read(entry)
        for config in configs:
            match config.at("kind").value:
                case "PatchTransformer" | "PatchJson6902Transformer":
                    self._add_patch(config)
                case "PatchStrategicMergeTransformer":
                    for patch in (*config.at("paths").items(), config.at("patches")):
                        self._add_patch(patch)
                case "ReplacementTransformer":
                    self._add_lists(config)

    def _add_patch(self, entry: Node) -> None:
        if isinstance(entry.value, str):
            bodies = self._inline(entry) if _is_inline(entry) else self._in_file(entry)
        else:
            bodies = self._inline(entry.at("patch")) + self._in_file(entry.at("path"))
        selector = entry.at("target") if isinstance(entry.at("target").value, dict) else None
        if selector and not bodies:
            self.found.append(Patch("patch", selector, None, []))
        for body in bodies:
            if isinstance(body.value, list):
                fields = [field for operation in body.items() for field in _operation_fields(operation)]
                self.found.append(Patch("patch", selector, None, fields))
            else:
                self.found.append(Patch("patch", selector, body, list(_leaves(body, ()))))

    def _add_replacements(self, entry: Node) -> None:
        replacements = [entry]
        for body in self._in_file(entry.at("path")):
            replacements += body.items() or [body]
        for replacement in replacements:
            source = replacement.at("source")
            self._add_end("replacement's source", source, [source.at("fieldPath")])
            for target in replacement.at("targets").items():
                self._add_end("replacement's target", target.at("select"), target.at("fieldPaths").items())
                for rejected in target.at("reject").items():
                    self._add_end("replacement's reject", rejected, [])

    def _add_end(self, what: str, selector: Node, paths: list[Node]) -> None:
        if isinstance(selector.value, dict):
            fields = [
                Field(_dotted(path.value), path.where()) for path in paths if isinstance(path.value, str)
            ]
            self.found.append(Patch(what, selector, None, fields))

    def _inline(self, text: Node) -> list[Node]:
        """Lines count from the one after the key, as they do under `|`."""
        if not isinstance(text.value, str):
            return []
        line = text.document.outline(text.place).line
        lines_above = line if "\n" in text.value else line - 1
        try:
            return _nodes_in(Text(text.document.source, "\n" * lines_above + text.value))
        except InputError as error:
            self.unread.append(str(error))
            return []

    def _in_file(self, name: Node) -> list[Node]:
        if not isinstance(name.value, str):
            return []
        self.files.setdefault(os.path.realpath(_file_named(name)), name.where())
        return self._read(name)

    def _read(self, name: Node) -> list[Node]:
        file = _file_named(name)
        if not os.path.isfile(file):
            self.unread.append(f"{name.where()}: there is no file {file}")
            return []
        try:
            return _nodes_in(read_text(file))
        except InputError as error:
            self.unread.append(str(error))
            return []


def kustomizations_around(paths: Sequence[str], files: Iterable[str]) -> list[str]:
    """Those beside or above the files, up to a repository's root: kustomize takes patches from below only."""
    folders = set()
    for file in files:
        for folder in Path(os.path.abspath(file)).parents:
            if folder in folders:
                break
            folders.add(folder)
            if os.path.exists(folder / ".git"):
                break
    return [
        _as_named(folder / name, paths)
        for folder in sorted(folders)
        for name in NAMES
        if os.path.isfile(folder / name)
    ]


def _as_named(file: Path, paths: Sequence[str]) -> str:
    """Absolute if the user's paths are."""
    return str(file) if all(map(os.path.isabs, paths)) else os.path.relpath(file)


def _nodes_in(text: Text) -> list[Node]:
    """Unlike a manifest, a patch may be a list."""
    try:
        return [Node(Document(parsed.value, text, parsed)) for parsed in parse(text.content)]
    except Unreadable as error:
        raise InputError(f"{text.source}:{error.line}: {error}") from None


def _is_inline(entry: Node) -> bool:
    """Some lists take a file's name or its content."""
    return isinstance(entry.value, str) and ("\n" in entry.value or entry.value.startswith("{"))


def _file_named(name: Node) -> str:
    return os.path.normpath(Path(name.document.source).parent / str(name.value).replace("\0", ""))


def _operation_fields(operation: Node) -> Iterator[Field]:
    """Of a JSON patch."""
    source, path = operation.at("from"), operation.at("path")
    if isinstance(source.value, str):
        yield Field(_pointed(source.value), source.where())
    if isinstance(path.value, str):
        value = operation.at("value")
        if isinstance(value.value, dict | list) and value.value:
            yield from _leaves(value, _pointed(path.value))
        else:
            yield Field(_pointed(path.value), path.where())


def _leaves(node: Node, steps: Place) -> Iterator[Field]:
    if isinstance(node.value, dict) and node.value:
        for name in node.value:
            yield from _leaves(node.at(name), (*steps, name))
    elif items := node.items():
        for index, item in enumerate(items):
            yield from _leaves(item, (*steps, index))
    else:
        yield Field(steps, node.where())


def _pointed(pointer: str) -> Place:
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:])


def _dotted(path: str) -> Place:
    """As in `spec.jobs.[name=a].timeout`, or `metadata.labels.[a.b/c]`."""
    return tuple(step.strip("[]") for step in re.findall(r"\[[^\]]*\]|[^.]+", path))
