"""Converting the objects in files, with no cluster."""

import os
import re
from collections.abc import Iterator, Sequence

from crdbridge.documents.crd_objects import refuse_misspelt
from crdbridge.documents.editing import edited
from crdbridge.documents.reading import STDIN, Document, files_in, read_documents
from crdbridge.documents.replacing import replace_files
from crdbridge.loader.resource import Resource, pipeline_of
from crdbridge_converters.errors import ConversionError, CrdbridgeError, InputError
from crdbridge_converters.schema.paths import parse
from crdbridge_converters.values import Object, clone, dig, same, show


class FileConverter:
    def __init__(self, resources: Sequence[Resource], target: str) -> None:
        """`target` is a version, or `group/version` to leave other groups alone."""
        group, _, self._version = target.rpartition("/")
        every = [pipeline_of(resource) for resource in resources]
        self._pipelines = [pipeline for pipeline in every if group in ("", pipeline.crd.group)]
        if not any(self._version in pipeline.crd.versions for pipeline in self._pipelines):
            known = "; ".join(f"{each.crd.name} has {', '.join(each.crd.versions)}" for each in every)
            raise InputError(f"--to: no version {show(target)}: {known}")
        self.matched = 0
        self.skipped: list[str] = []

    def objects(self, paths: Sequence[str]) -> list[Object]:
        """Every object, those of other kinds as they are."""
        return [
            self._convert(obj)
            for documents, named in _read(paths)
            for document in documents
            for obj in document.objects()
            if self._is_object(obj, named)
        ]

    def rewrite(self, paths: Sequence[str]) -> list[str]:
        """Edit the files, once all have converted. Returns those that changed."""
        if STDIN in paths:
            raise InputError("--in-place needs files, not standard input")
        contents = {}
        for documents, named in _read(paths):
            values = [self._whole(document, named) for document in documents]
            if not same(values, [document.value for document in documents]):
                contents[documents[0].text] = edited(documents, values)
        replace_files(contents)
        return [text.source for text in contents]

    def _whole(self, document: Document, named: bool) -> Object:
        whole: Object = clone(document.value)
        for obj in document.objects():
            if not self._is_object(obj, named):
                continue
            if not obj.prefix:
                return self._convert(obj)
            dig(whole, *obj.prefix[:-1])[obj.prefix[-1]] = self._convert(obj)
        item = {**whole, "kind": str(whole.get("kind")).removesuffix("List")}
        for pipeline in self._pipelines:
            if (
                pipeline.crd.version_of(item) in pipeline.crd.versions
                and self._version in pipeline.crd.versions
            ):
                whole["apiVersion"] = f"{pipeline.crd.group}/{self._version}"
        return whole

    def _is_object(self, obj: Document, named: bool) -> bool:
        """A folder may hold rules and chart values too. In a named file a missing `kind` is a mistake."""
        missing = [key for key in ("apiVersion", "kind") if not _is_name(obj.value.get(key))]
        if not missing:
            return True
        reason = f"{obj.where()}: not a Kubernetes object: it has no {' or '.join(missing)}"
        if named:
            raise InputError(reason)
        self.skipped.append(reason)
        return False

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
                raise CrdbridgeError(f"{obj.where(_place(error.path))}: {error}") from None
        return obj.value


def _is_name(value: object) -> bool:
    return isinstance(value, str) and bool(value)


def _place(path: str | None) -> tuple[str, ...]:
    """The fields of an error's path, up to its first list."""
    try:
        return tuple(map(str, parse(re.split(r"\[\d", str(path))[0])))
    except ValueError:
        return ()


def _read(paths: Sequence[str]) -> Iterator[tuple[list[Document], bool]]:
    named = {path for path in paths if not os.path.isdir(path)}
    for file in files_in(paths):
        yield read_documents(file), file in named
