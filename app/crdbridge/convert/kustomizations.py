"""Finding kustomize's patches and replacements, and their lines that are for another version."""

import os
import pathlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import Any, NamedTuple

from crdbridge.convert.effects import followed
from crdbridge.documents.reading import STDIN, Document, Text, any_documents_in, read_text
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import InputError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path, render, walk
from crdbridge_converters.values import Place, dig

NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")

_EMBEDDED: dict[tuple[str, str], Place] = {
    ("kustomize.toolkit.fluxcd.io", "Kustomization"): ("spec",),
    ("argoproj.io", "Application"): ("spec", "source", "kustomize"),
    ("argoproj.io", "ApplicationSet"): ("spec", "template", "spec", "source", "kustomize"),
}
"""Where objects of other tools hold inline patches, by group and kind."""


@dataclass(frozen=True)
class WrittenValue:
    """A value in a file. One that is absent, or not of the shape that is asked for, has nothing in it."""

    document: Document
    place: Place = ()

    @property
    def value(self) -> Any:
        return dig(self.document.value, *self.place)

    def at(self, *place: str | int) -> "WrittenValue":
        return replace(self, place=(*self.place, *place))

    def items(self) -> list["WrittenValue"]:
        return [self.at(index) for index in range(len(self.value))] if isinstance(self.value, list) else []

    def where(self) -> str:
        return self.document.where(self.place)


_PatchedFields = Iterator[tuple[Place, WrittenValue]]
"""Each field of an object that a patch names, and where the patch does so."""


class KustomizePatch(NamedTuple):
    """Or one end of a replacement."""

    what: str
    selector: WrittenValue | None
    body: WrittenValue | None = None
    """A JSON patch, or a strategic merge patch. That has an apiVersion, a kind and a name of its own."""
    field_paths: Sequence[WrittenValue] = ()
    """A replacement's."""

    def fields(self) -> _PatchedFields:
        for path in self.field_paths:
            if isinstance(path.value, str):
                yield _dotted(path.value), path
        if self.body and isinstance(self.body.value, list):
            for operation in self.body.items():
                yield from _operation_fields(operation)
        elif self.body:
            yield from _leaves(self.body, ())


class KustomizePatches:
    def __init__(self) -> None:
        self.found: list[KustomizePatch] = []
        self.files: dict[str, str] = {}
        """By its real path, each file that holds patches and no whole object, with the line that names it."""
        self.unread: list[str] = []
        """A reason for each patch that could not be read."""
        self._parsed: dict[Text | str, list[WrittenValue]] = {}
        """Aliases and repeated paths can name one patch any number of times, and it is parsed once."""

    def add_those_around(
        self, paths: Sequence[str], files: list[str], is_excluded: Callable[[str], bool]
    ) -> None:
        """Those of the kustomizations that may use the `files`, which were found in the user's `paths`.

        An excluded one is read too, since only it can say that a file beside it is a patch.
        """
        # A folder's manifests do not include the one name that has no suffix.
        unsuffixed = [str(file) for path in paths for file in pathlib.Path(path).rglob("Kustomization")]
        files = [file for file in files if file != STDIN] + list(filterfalse(is_excluded, unsuffixed))
        for file in _kustomizations_around(paths, files):
            try:
                documents = any_documents_in(read_text(file))
            except InputError:
                if is_excluded(file):
                    continue
                raise
            for root in map(WrittenValue, documents):
                self._add_lists(root)
                for entry in root.at("transformers").items():
                    self._add_transformers(entry)

    def add_embedded(self, obj: Document) -> None:
        group = str(obj.value.get("apiVersion")).partition("/")[0]
        if place := _EMBEDDED.get((group, str(obj.value.get("kind")))):
            self._add_lists(WrittenValue(obj, place))

    def _add_lists(self, holder: WrittenValue) -> None:
        for name in ("patches", "patchesJson6902", "patchesStrategicMerge"):
            for entry in holder.at(name).items():
                self._add_patch(entry)
        for entry in holder.at("replacements").items():
            self._add_replacements(entry)

    def _add_transformers(self, entry: WrittenValue) -> None:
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

    def _add_patch(self, entry: WrittenValue) -> None:
        if isinstance(entry.value, str):
            bodies = self._inline(entry) if _is_inline(entry) else self._in_file(entry)
        else:
            bodies = self._inline(entry.at("patch")) + self._in_file(entry.at("path"))
        selector = entry.at("target") if isinstance(entry.at("target").value, dict) else None
        self.found += [KustomizePatch("patch", selector, body) for body in bodies or (None,)]

    def _add_replacements(self, entry: WrittenValue) -> None:
        replacements = [entry]
        for body in self._in_file(entry.at("path")):
            replacements += body.items() or [body]
        for replacement in replacements:
            source = replacement.at("source")
            ends = [("source", source, [source.at("fieldPath")])]
            for target in replacement.at("targets").items():
                ends.append(("target", target.at("select"), target.at("fieldPaths").items()))
                ends += [("reject", rejected, []) for rejected in target.at("reject").items()]
            for end, selector, paths in ends:
                if isinstance(selector.value, dict):
                    self.found.append(KustomizePatch(f"replacement's {end}", selector, field_paths=paths))

    def _inline(self, text: WrittenValue) -> list[WrittenValue]:
        """Lines count from the one after the key, as they do under `|`."""
        if not isinstance(text.value, str):
            return []
        line = text.document.outline(text.place).value_line
        lines_above = line if "\n" in text.value else line - 1
        return self._values_in(Text(text.document.source, "\n" * lines_above + text.value))

    def _in_file(self, name: WrittenValue) -> list[WrittenValue]:
        if not isinstance(name.value, str):
            return []
        self.files.setdefault(os.path.realpath(_file_named(name)), name.where())
        return self._read(name)

    def _read(self, name: WrittenValue) -> list[WrittenValue]:
        file = _file_named(name)
        if not os.path.isfile(file):
            self.unread.append(f"{name.where()}: there is no file {file}")
            return []
        return self._values_in(file)

    def _values_in(self, source: Text | str) -> list[WrittenValue]:
        """Of a text or a file."""
        if source not in self._parsed:
            self._parsed[source] = []
            try:
                text = source if isinstance(source, Text) else read_text(source)
                self._parsed[source] += map(WrittenValue, any_documents_in(text))
            except InputError as error:
                self.unread.append(str(error))
        return self._parsed[source]


def _kustomizations_around(paths: Sequence[str], files: Iterable[str]) -> list[str]:
    """Those beside or above the files, up to a repository's root: kustomize takes patches from below only."""
    folders = set()
    for file in files:
        for folder in pathlib.Path(os.path.abspath(file)).parents:
            if folder in folders:
                break
            folders.add(folder)
            if os.path.exists(folder / ".git"):
                break
    found = [folder / name for folder in sorted(folders) for name in NAMES if os.path.isfile(folder / name)]
    # Messages name them by absolute paths if the user did.
    return [str(file) if all(map(os.path.isabs, paths)) else os.path.relpath(file) for file in found]


def _is_inline(entry: WrittenValue) -> bool:
    """Some lists take a file's name or its content."""
    return isinstance(entry.value, str) and ("\n" in entry.value or entry.value.startswith("{"))


def _file_named(name: WrittenValue) -> str:
    return os.path.normpath(pathlib.Path(name.document.source).parent / str(name.value).replace("\0", ""))


def _operation_fields(operation: WrittenValue) -> _PatchedFields:
    """Of a JSON patch."""
    source, path = operation.at("from"), operation.at("path")
    if isinstance(source.value, str):
        yield _pointed(source.value), source
    if isinstance(path.value, str):
        value = operation.at("value")
        # A value with no fields of its own is reported at the operation's path.
        has_fields = value.value and isinstance(value.value, dict | list)
        yield from _leaves(value if has_fields else path, _pointed(path.value))


def _leaves(node: WrittenValue, steps: Place) -> _PatchedFields:
    for place, value in walk(node.value):
        if not value or not isinstance(value, dict | list):
            yield (*steps, *place), node.at(*place)


def _pointed(pointer: str) -> Place:
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:])


def _dotted(path: str) -> Place:
    """As in `spec.jobs.[name=a].timeout`, or `metadata.labels.[a.b/c]`."""
    return tuple(step.strip("[]") for step in re.findall(r"\[[^\]]*\]|[^.]+", path))


def faults_of(
    patch: KustomizePatch, pipeline: Pipeline, target: str, names: Collection[str]
) -> Iterator[str]:
    """A line for each thing to change. `names` are those of the CRD's objects in the files."""
    crd, selector = pipeline.crd, patch.selector
    header = patch.body if patch.body and isinstance(patch.body.value, dict) else None
    if selector and not _may_select(selector, crd, names):
        return
    written_for = crd.version_of(header.value) if header else None
    if not selector and not written_for:
        return
    old = [version for version in crd.versions if version != target]
    if selector and not _matches(selector.at("version").value, target):
        old = [version for version in old if _matches(selector.at("version").value, version)]
        if old:
            selects = f"this {patch.what} selects {crd.kind} {', '.join(old)}"
            yield f"{selector.at('version').where()}: {selects}, so it no longer matches at {target}"
    if header and written_for in old:
        old = [str(written_for)]
        where = header.at("apiVersion").where()
        yield f"{where}: this patch is written for {crd.kind} {written_for}, not {target}"
    # A patch that says it is for the new version is taken at its word for fields that exist there.
    is_updated = written_for == target or (selector is not None and selector.at("version").value == target)
    schema = crd.versions[target].schema
    for steps, written in patch.fields():
        if is_updated and schema.at(_path_in(schema, steps)):
            continue
        # Where a version has no step, nothing tells what became of its fields.
        for version in (each for each in old if each in pipeline.versions):
            if fate := _fate_of(pipeline, steps, version, target):
                yield f"{written.where()}: this {patch.what} names a field of {crd.kind} {version}: {fate}"
                break


def _may_select(selector: WrittenValue, crd: Crd, names: Collection[str]) -> bool:
    """At any version. One that names neither group nor kind is held to the names in the files."""
    group, kind, name = (selector.at(key).value for key in ("group", "kind", "name"))
    if group or kind:
        return _matches(group, crd.group) and _matches(kind, crd.kind)
    return any(_matches(name, each) for each in names)


def _matches(pattern: Any, text: str) -> bool:
    """A selector's field is a regular expression for the whole text. Left out, it matches anything."""
    try:
        return not pattern or bool(re.fullmatch(str(pattern), text))
    except re.error:
        return False


def _fate_of(pipeline: Pipeline, steps: Sequence[str | int], source: str, target: str) -> str | None:
    """What became of a source's field, in words. None if the source lacks it, or the target has it as it was.

    A step into a list may be anything that picks items.
    """
    old, new = (pipeline.crd.versions[version].schema for version in (source, target))
    path = _path_in(old, steps)
    before = old.at(path)
    if before is None:
        return None
    moved = followed(pipeline, path, source, target)
    after = new.at(moved)
    if after is None:
        return f"{target} has no {render(path)}"
    if moved != path:
        return f"{render(path)} is {render(moved)} at {target}"
    old_type, new_type = before.raw.get("type"), after.raw.get("type")
    if old_type and new_type and old_type != new_type:
        return f"{render(path)} has the type {new_type} at {target}"
    return None


def _path_in(schema: Schema, steps: Sequence[str | int]) -> Path:
    path: Path = ()
    for step in steps:
        parent = schema.at(path)
        path += (Every.ITEM if parent and parent.items else str(step),)
    return path
