"""Converting the objects in files, with no cluster."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import product
from pathlib import PurePath

from crdbridge.convert import effects
from crdbridge.convert.kustomizations import NAMES, KustomizePatches, faults_of
from crdbridge.documents.crd_objects import refuse_misspelt
from crdbridge.documents.editing import Moves, commented_places, edited
from crdbridge.documents.reading import Document, files_in, read_documents
from crdbridge.documents.replacing import replace_files
from crdbridge.loader.resource import Resource, pipeline_of
from crdbridge.safety.references import references_in
from crdbridge_converters.errors import ConversionError, CrdbridgeError, InputError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.paths import parse, walk
from crdbridge_converters.values import Object, Place, clone, dig, same, show


def _names_of(file: str, paths: Sequence[str]) -> Iterator[str]:
    """The ways to write the file and its folders. Those above the `paths` of the command do not count."""
    absolute = PurePath(os.path.abspath(file))
    yield absolute.name
    for named, each in product(map(os.path.abspath, paths), (absolute, *absolute.parents)):
        if each.is_relative_to(named):
            yield from (each.name, str(each.relative_to(named)), os.path.relpath(each))


def _matches(name: str, glob: str) -> bool:
    pattern = os.path.relpath(glob) if os.path.isabs(glob) else os.path.normpath(glob)
    # `**/` stands for no folder too.
    return fnmatchcase(name, pattern) or fnmatchcase(name, pattern.replace("**/", ""))


class FileConverter:
    """For one call of `objects` or `rewrite`."""

    def __init__(
        self,
        resources: Sequence[Resource],
        target: str,
        paths: Sequence[str],
        exclude: Sequence[str],
        *,
        carry_spellings: bool,
        explain: Callable[[str], None] | None,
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
        self._paths, self._globs = paths, exclude
        self._used_globs: set[str] = set()
        self._patches = KustomizePatches()
        self._matched: defaultdict[Pipeline, set[str]] = defaultdict(set)
        """The names of the objects that belonged to each resource."""
        self._has_references = False
        self.notes: list[str] = []
        """A line for each thing that was skipped, each value that was lost, and each warning."""

    def objects(self) -> list[Object]:
        """Every object, those of other kinds as they are."""
        converted = []
        for documents, named in self._read():
            for document in documents:
                converted += [self._convert(obj) for obj in self._kubernetes_objects(document, named)]
        return converted

    def rewrite(self) -> list[str]:
        """Edit the files, once all have converted. Returns those that changed."""
        contents = {}
        for documents, named in self._read():
            values = [self._convert_document(document, named) for document in documents]
            if not same(values, [document.value for document in documents]):
                moves = list(map(self._moves, documents, values))
                contents[documents[0].text] = edited(documents, values, moves)
        replace_files(contents)
        self._warn(f"this patch was not checked: {reason}" for reason in self._patches.unread)
        self._warn(
            line
            for pipeline, patch in product(self._pipelines, self._patches.found)
            if self._version in pipeline.versions
            for line in faults_of(patch, pipeline, self._version, self._matched[pipeline])
        )
        return [text.source for text in contents]

    def _warn(self, lines: Iterable[str]) -> None:
        self.notes += [f"warning: {line}" for line in dict.fromkeys(lines)]

    def _is_excluded(self, file: str) -> bool:
        names = set(_names_of(file, self._paths))
        matching = {glob for glob in self._globs if any(_matches(name, glob) for name in names)}
        self._used_globs |= matching
        return bool(matching)

    def _read(self) -> Iterator[tuple[list[Document], bool]]:
        """Each file of whole objects, and whether the user named it and not a folder that holds it."""
        named = set(self._paths)
        files = list(files_in(self._paths, self._is_excluded))
        self._patches.add_those_around(self._paths, files, self._is_excluded)
        for file in files:
            if user := self._patches.files.get(os.path.realpath(file)):
                self.notes.append(f"skipped {file}: not a whole object: {user} uses it as a patch")
                continue
            documents = read_documents(file)
            # A kustomization needs no `kind`, even where a shell's `*.yaml` names it.
            yield documents, file in named and os.path.basename(file) not in NAMES
        unused = (glob for glob in self._globs if glob not in self._used_globs)
        self._warn(f"--exclude {show(glob)} matches no file" for glob in unused)
        if not self._matched and not self._has_references:
            kinds = ", ".join(f"{each.crd.kind}.{each.crd.group}" for each in self._pipelines)
            self._warn([f"nothing to convert: found no {kinds}"])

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

    def _moves(self, document: Document, converted: Object) -> Moves:
        """Of the fields that have comments."""
        if same(document.value, converted) or not (commented := commented_places(document)):
            return {}
        moves: dict[Place, Place | None] = {}
        for obj, pipeline in product(document.objects(), self._pipelines):
            if pipeline.crd.version_of(obj.value) not in (None, self._version):
                prefix = obj.prefix
                places = [place for place, _ in walk(obj.value) if place and prefix + place in commented]
                moved = effects.moves_of(pipeline, obj.value, dig(converted, *prefix), places)
                moves |= {prefix + to: source and prefix + source for to, source in moved.items()}
        return moves

    def _kubernetes_objects(self, document: Document, named: bool) -> Iterator[Document]:
        """A folder may hold rules and chart values too. In a named file a missing `kind` is a mistake."""
        for obj in document.objects():
            missing = [key for key in ("apiVersion", "kind") if not _is_name(obj.value.get(key))]
            if not missing:
                self._patches.add_embedded(obj)
                yield obj
                continue
            reason = f"{obj.where()}: not a Kubernetes object: it has no {' or '.join(missing)}"
            if named:
                raise InputError(reason)
            self.notes.append(f"skipped {reason}")

    def _convert(self, obj: Document) -> Object:
        """With its references to the kinds, too. In an object of one, the rules decide all but its owners."""
        converted: Object = clone(self._convert_own_fields(obj))
        is_ours = any(each.crd.version_of(converted) for each in self._pipelines)
        for crd in (each.crd for each in self._pipelines if self._version in each.versions):
            for place, _ in references_in(converted, crd):
                if not is_ours or place[0] == "metadata":
                    dig(converted, *place)["apiVersion"] = f"{crd.group}/{self._version}"
                    self._has_references = True
        return converted

    def _convert_own_fields(self, obj: Document) -> Object:
        for pipeline in self._pipelines:
            if (version := pipeline.crd.version_of(obj.value)) is None:
                refuse_misspelt(obj, pipeline.crd)
                continue
            self._matched[pipeline].add(str(dig(obj.value, "metadata", "name")))
            self._report(effects.explain_steps(pipeline, obj, self._version))
            converted = obj.value
            if version != self._version or version not in pipeline.versions:
                converted = self._at_target(pipeline, obj)
            left_out = set() if self._carry_spellings else effects.spellings_in(pipeline, converted)
            self._report(effects.explain_carry(pipeline, converted, left_out))
            return effects.without_entries(pipeline, converted, left_out)
        return obj.value

    def _at_target(self, pipeline: Pipeline, obj: Document) -> Object:
        try:
            converted = pipeline.convert(clone(obj.value), self._version)
        except ConversionError as error:
            raise CrdbridgeError(f"{obj.where(_place_of(error.path))}: {error}") from None
        if not pipeline.registry.carry:
            self.notes += effects.dropped_fields(pipeline, obj, converted)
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
