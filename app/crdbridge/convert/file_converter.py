"""Converting the objects in files, with no cluster."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from crdbridge.convert.explanation import explain_carry, explain_steps
from crdbridge.convert.kustomizations import faults_of
from crdbridge.convert.losses import dropped_fields, spellings_in, without_entries
from crdbridge.convert.manifest_files import ManifestFiles
from crdbridge.documents.crd_objects import refuse_misspelt
from crdbridge.documents.editing import edited
from crdbridge.documents.reading import Document
from crdbridge.documents.replacing import replace_files
from crdbridge.loader.resource import Resource, pipeline_of
from crdbridge_converters.errors import ConversionError, CrdbridgeError, InputError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.paths import parse
from crdbridge_converters.values import Object, clone, dig, same, show


class FileConverter:
    def __init__(
        self,
        resources: Sequence[Resource],
        target: str,
        *,
        carry_spellings: bool = True,
        explain: Callable[[str], None] | None = None,
    ) -> None:
        """`target` is a version, or `group/version` to leave other groups alone.

        `explain` gets each line of an explanation as it is made, so a failure keeps those before it.
        """
        self._carry_spellings, self._explain = carry_spellings, explain
        group, _, self._version = target.rpartition("/")
        pipelines = [pipeline_of(resource) for resource in resources]
        self._pipelines = [pipeline for pipeline in pipelines if group in ("", pipeline.crd.group)]
        if not any(self._version in pipeline.crd.versions for pipeline in self._pipelines):
            known = "; ".join(f"{each.crd.name} has {', '.join(each.crd.versions)}" for each in pipelines)
            raise InputError(f"--to: no version {show(target)}: {known}")
        if not any(self._version in pipeline.versions for pipeline in self._pipelines):
            raise InputError(
                f"--to: {show(target)} is not served and has no step, so nothing converts to it: add a step"
            )
        self.matched: defaultdict[Pipeline, set[str]] = defaultdict(set)
        """The names of the objects that belonged to each resource."""
        self.dropped: list[str] = []
        """A line for each value that was lost because carry is off."""
        self.skipped: list[str] = []
        """A reason for each document in a folder that was no Kubernetes object."""

    def objects(self, files: ManifestFiles) -> list[Object]:
        """Every object, those of other kinds as they are."""
        converted = []
        for documents, named in files.read():
            for document in documents:
                converted += [self._convert(obj) for obj in self._kubernetes_objects(document, named)]
        return converted

    def rewrite(self, files: ManifestFiles) -> list[str]:
        """Edit the files, once all have converted. Returns those that changed."""
        contents = {}
        for documents, named in files.read():
            values = [self._convert_document(document, named) for document in documents]
            if not same(values, [document.value for document in documents]):
                contents[documents[0].text] = edited(documents, values)
        replace_files(contents)
        return [text.source for text in contents]

    def stale_patches(self, files: ManifestFiles) -> list[str]:
        """After converting, a line for each place in a kustomize patch that is for another version."""
        lines = [f"this patch was not checked: {reason}" for reason in files.patches.unread]
        for pipeline in self._pipelines:
            if self._version in pipeline.versions:
                for patch in files.patches.found:
                    lines += faults_of(patch, pipeline, self._version, self.matched.get(pipeline, ()))
        return list(dict.fromkeys(lines))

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
            if crd.version_of(item) in pipeline.versions and self._version in pipeline.versions:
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
            self.matched[pipeline].add(str(dig(obj.value, "metadata", "name")))
            self._report(explain_steps(pipeline, obj, self._version))
            converted = obj.value
            if version != self._version or version not in pipeline.versions:
                converted = self._at_target(pipeline, obj)
            left_out = set() if self._carry_spellings else spellings_in(pipeline, converted)
            self._report(explain_carry(pipeline, converted, left_out))
            return without_entries(pipeline, converted, left_out)
        return obj.value

    def _at_target(self, pipeline: Pipeline, obj: Document) -> Object:
        try:
            converted = pipeline.convert(clone(obj.value), self._version)
        except ConversionError as error:
            raise CrdbridgeError(f"{obj.where(_place_of(error.path))}: {error}") from None
        if not pipeline.registry.carry:
            self.dropped += dropped_fields(pipeline, obj, converted)
        return converted

    def _report(self, explanation: Iterator[str]) -> None:
        """The explanation is a generator, which does no work unless it is read."""
        if self._explain:
            for line in explanation:
                self._explain(line)


def _is_name(value: object) -> bool:
    return isinstance(value, str) and bool(value)


def _place_of(path: str | None) -> tuple[str, ...]:
    """The fields of an error's path, up to its first list."""
    before_first_index = re.split(r"\[\d", str(path))[0]
    try:
        return tuple(str(segment) for segment in parse(before_first_index))
    except ValueError:
        return ()
