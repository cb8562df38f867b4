"""Converting the objects in files, with no cluster."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from crdbridge.documents.crd_objects import refuse_misspelt
from crdbridge.documents.editing import edited
from crdbridge.documents.reading import STDIN, Document, files_in, read_documents
from crdbridge.documents.replacing import replace_files
from crdbridge.loader.resource import Resource, pipeline_of
from crdbridge_converters.errors import ConversionError, CrdbridgeError, InputError
from crdbridge_converters.schema.paths import parse
from crdbridge_converters.values import Object, clone, dig, same, show


class _File(NamedTuple):
    documents: list[Document]
    named: bool
    """Whether the user named the file itself, and not a folder that holds it."""


class FileConverter:
    def __init__(self, resources: Sequence[Resource], target: str) -> None:
        """`target` is a version, or `group/version` to leave other groups alone."""
        group, _, self._version = target.rpartition("/")
        pipelines = [pipeline_of(resource) for resource in resources]
        self._pipelines = [pipeline for pipeline in pipelines if group in ("", pipeline.crd.group)]
        if not any(self._version in pipeline.crd.versions for pipeline in self._pipelines):
            known = "; ".join(f"{each.crd.name} has {', '.join(each.crd.versions)}" for each in pipelines)
            raise InputError(f"--to: no version {show(target)}: {known}")
        self.matched = 0
        """How many objects belonged to one of the resources."""
        self.skipped: list[str] = []
        """A reason for each document in a folder that was no Kubernetes object."""

    def objects(self, paths: Sequence[str]) -> list[Object]:
        """Every object, those of other kinds as they are."""
        converted = []
        for documents, named in _read(paths):
            for document in documents:
                converted += [self._convert(obj) for obj in self._kubernetes_objects(document, named)]
        return converted

    def rewrite(self, paths: Sequence[str]) -> list[str]:
        """Edit the files, once all have converted. Returns those that changed."""
        if STDIN in paths:
            raise InputError("--in-place needs files, not standard input")
        contents = {}
        for documents, named in _read(paths):
            values = [self._convert_document(document, named) for document in documents]
            if not same(values, [document.value for document in documents]):
                contents[documents[0].text] = edited(documents, values)
        replace_files(contents)
        return [text.source for text in contents]

    def _convert_document(self, document: Document, named: bool) -> Object:
        """One object, or a List with its items converted."""
        whole: Object = clone(document.value)
        for obj in self._kubernetes_objects(document, named):
            if not obj.prefix:
                return self._convert(obj)
            *items_place, index = obj.prefix
            dig(whole, *items_place)[index] = self._convert(obj)
        # A typed list, such as a WidgetList, has the apiVersion of its items.
        item = {**whole, "kind": str(whole.get("kind")).removesuffix("List")}
        for pipeline in self._pipelines:
            crd = pipeline.crd
            if crd.version_of(item) in crd.versions and self._version in crd.versions:
                whole["apiVersion"] = f"{crd.group}/{self._version}"
        return whole

    def _kubernetes_objects(self, document: Document, named: bool) -> Iterator[Document]:
        """A folder may hold rules and chart values too. In a named file a missing `kind` is a mistake."""
        for obj in document.objects():
            missing = [key for key in ("apiVersion", "kind") if not _is_name(obj.value.get(key))]
            if not missing:
                yield obj
                continue
            reason = f"{obj.where()}: not a Kubernetes object: it has no {' or '.join(missing)}"
            if named:
                raise InputError(reason)
            self.skipped.append(reason)

    def _convert(self, obj: Document) -> Object:
        for pipeline in self._pipelines:
            if (version := pipeline.crd.version_of(obj.value)) is None:
                refuse_misspelt(obj, pipeline.crd)
                continue
            self.matched += 1
            if version == self._version and version in pipeline.crd.versions:
                break
            try:
                return pipeline.convert(clone(obj.value), self._version)
            except ConversionError as error:
                raise CrdbridgeError(f"{obj.where(_place_of(error.path))}: {error}") from None
        return obj.value


def _is_name(value: object) -> bool:
    return isinstance(value, str) and bool(value)


def _place_of(path: str | None) -> tuple[str, ...]:
    """The fields of an error's path, up to its first list."""
    before_first_index = re.split(r"\[\d", str(path))[0]
    try:
        return tuple(str(segment) for segment in parse(before_first_index))
    except ValueError:
        return ()


def _read(paths: Sequence[str]) -> Iterator[_File]:
    named = {path for path in paths if not os.path.isdir(path)}
    for file in files_in(paths):
        yield _File(read_documents(file), named=file in named)
