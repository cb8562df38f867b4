"""The input and output of `modernize` and `bundle`: CRDs with their comments, and real objects."""

import re
from collections.abc import Callable
from itertools import chain
from pathlib import Path

from crdbridge.cluster.client import Cluster
from crdbridge.documents.crd_objects import objects_by_crd
from crdbridge.documents.editing import edited
from crdbridge.documents.reading import (
    Document,
    Text,
    crd_in,
    crds_among,
    documents_in,
    files_in,
    read_objects,
    read_text,
)
from crdbridge.documents.replacing import replace_files
from crdbridge.documents.writing import dump_yaml
from crdbridge.state.live_crds import read_crd, stored_objects
from crdbridge.v1beta1.modernizing import backport, modernize
from crdbridge.v1beta1.schema_nodes import Rewrite
from crdbridge.v1beta1.structural import ObservedField
from crdbridge_converters.crd import KIND, V1, V1BETA1, Crd
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import clone, dig, show

Report = Callable[[str], None]
_NAME = re.compile(r"[a-z0-9][-a-z0-9]*(\.[-a-z0-9]+)+")
_LEADING_SEPARATOR = re.compile(r"\A(\s*^(---|\.\.\.)[ \t]*\n)+", re.MULTILINE)


class Sources:
    """The files that a command was given, and the CRDs in them."""

    def __init__(self, paths: list[str]) -> None:
        texts = [read_text(file).plain() for file in files_in(paths)]
        self._files = {text: documents_in(text) for text in texts}
        documents = chain.from_iterable(self._files.values())
        self._objects = [obj for document in documents for obj in document.objects()]
        self.crds = [_crd_in(obj) for obj in crds_among(self._objects, paths)]

    def rewritten(self, change: Callable[[Crd], Rewrite], report: Report) -> str:
        """As one stream. kubectl cannot read JSON joined by `---`, so among several files it becomes YAML."""
        texts = []
        for text, documents in self._files.items():
            rewrites = [_rewritten(document, change, report) for document in documents]
            values, moves = [each.value for each in rewrites], [each.moves for each in rewrites]
            content = edited(documents, values, moves) if documents else text.content
            texts.append(dump_yaml(values) if _is_json(content) and len(self._files) > 1 else content)
        return "---\n".join(text.removesuffix("\n") + "\n" for text in texts if text)

    def bundle(self, out: Path, report: Report) -> list[Path]:
        """One file for each CRD in each tree. Nothing is written until all are made."""
        contents: dict[Path, str] = {}
        for obj in self._objects:
            if obj.value.get("kind") != KIND:
                report(f"{obj.where()}: skipped {show(obj.value.get('kind'))}, which is no CRD")
                continue
            crd = Crd(obj.value)
            if not _NAME.fullmatch(str(crd.name)):
                raise InputError(f"{obj.where(('metadata', 'name'))}: {show(crd.name)} is no CRD's name")
            for tree, change in (("v1", modernize), ("v1beta1", backport)):
                rewrite = change(crd)
                target = out / tree / f"{crd.name}.yaml"
                if target in contents:
                    raise InputError(f"{obj.where()}: a second CRD is named {crd.name}: keep one")
                if any(target.resolve() == Path(text.source).resolve() for text in self._files):
                    raise InputError(f"{target} is a source, and would be overwritten: choose another --out")
                _report_notes(obj, rewrite, report, f" in {tree}")
                contents[target] = self._as_own_file(obj, rewrite)
        replace_files({Text(str(target), ""): content for target, content in contents.items()})
        return list(contents)

    def _as_own_file(self, obj: Document, rewrite: Rewrite) -> str:
        """The rewritten CRD, with the comments between the previous document and its own end."""
        if obj.prefix or _is_json(obj.text.content):
            return dump_yaml([rewrite.value])
        _, end = obj.parsed.span
        document_ends = [document.parsed.span[1] for document in self._files[obj.text]]
        start = max((other for other in document_ends if other < end), default=0)
        content = _LEADING_SEPARATOR.sub("", obj.text.content[start:end])
        return edited(documents_in(Text(obj.source, content)), [rewrite.value], [rewrite.moves])


def _is_json(content: str) -> bool:
    return content.lstrip().startswith("{")


def _crd_in(obj: Document) -> Crd:
    if (given := obj.value.get("apiVersion")) not in (V1, V1BETA1):
        raise InputError(f"{obj.where(('apiVersion',))}: a CRD is {V1} or {V1BETA1}, not {show(given)}")
    return crd_in(obj)


def _report_notes(obj: Document, rewrite: Rewrite, report: Report, tree: str = "") -> None:
    for note, place in rewrite.notes.items():
        report(f"{obj.where(place)}: {Crd(obj.value).name}{tree}, {note}")


def _rewritten(document: Document, change: Callable[[Crd], Rewrite], report: Report) -> Rewrite:
    """The document with each CRD in it changed."""
    whole = Rewrite(clone(document.value))
    for obj in document.objects():
        if obj.value.get("kind") == KIND:
            rewrite = change(Crd(obj.value))
            _report_notes(obj, rewrite, report)
            dig(whole.value, *obj.prefix).update(rewrite.value)
            whole.moves |= {obj.prefix + to: obj.prefix + source for to, source in rewrite.moves.items()}
    return whole


def observe(crds: list[Crd], files: list[str], cluster: Cluster | None) -> dict[str, ObservedField]:
    """By the name of each CRD."""
    observed = {crd.name: ObservedField() for crd in crds}
    given = objects_by_crd(files, read_objects(files), ((crd, crd.versions) for crd in crds))
    for name, field in observed.items():
        stored = stored_objects(cluster, read_crd(cluster, name)) if cluster else ()
        for obj in chain(given.get(name, ()), stored):
            field.add(obj)
    return observed
