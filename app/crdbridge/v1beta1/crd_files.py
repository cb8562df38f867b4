"""`modernize` and `bundle`, from files to text."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from crdbridge.documents.editing import edited
from crdbridge.documents.reading import Document, Text, crd_in, crds_among, documents_in, files_in, read_text
from crdbridge.documents.writing import dump_yaml
from crdbridge.v1beta1.backporting import backport
from crdbridge.v1beta1.modernizing import modernize
from crdbridge.v1beta1.rewritten_crd import Rewrite
from crdbridge_converters.crd import KIND, V1, V1BETA1, Crd
from crdbridge_converters.errors import CrdbridgeError, InputError
from crdbridge_converters.values import Object, Place, clone, dig, show

Report = Callable[[str], None]
_NAME = re.compile(r"[a-z0-9][-a-z0-9]*(\.[-a-z0-9]+)+")
_LEADING_SEPARATOR = re.compile(r"\A(\s*^(---|\.\.\.)[ \t]*\n)+", re.MULTILINE)


class Sources:
    def __init__(self, paths: list[str]) -> None:
        texts = [read_text(file).plain() for file in files_in(paths)]
        self._files = {text: documents_in(text) for text in texts}
        objects = [obj for documents in self._files.values() for each in documents for obj in each.objects()]
        self.crds = [_crd_in(obj) for obj in crds_among(objects, paths)]

    def rewritten(self, change: Callable[[Crd], Rewrite], report: Report) -> str:
        """As one stream. kubectl cannot read JSON joined by `---`, so among several files it becomes YAML."""
        texts = []
        for text, documents in self._files.items():
            values, content = _rewritten(text, documents, change, report)
            texts.append(dump_yaml(values) if _is_json(content) and len(self._files) > 1 else content)
        return "---\n".join(text.removesuffix("\n") + "\n" for text in texts if text)

    def bundle(self, out: Path, report: Report) -> list[Path]:
        """One file for each CRD in each tree. Nothing is written until all are made."""
        contents: dict[Path, str] = {}
        for document in (each for documents in self._files.values() for each in documents):
            for obj in document.objects():
                if obj.value.get("kind") != KIND:
                    report(f"{obj.where()}: skipped {show(obj.value.get('kind'))}, which is no CRD")
                    continue
                crd = Crd(obj.value)
                if not _NAME.fullmatch(str(crd.name)):
                    raise InputError(f"{obj.where(('metadata', 'name'))}: {show(crd.name)} is no CRD's name")
                for tree, change in (("v1", modernize), ("v1beta1", backport)):
                    rewrite, target = change(crd), out / tree / f"{crd.name}.yaml"
                    if target in contents:
                        raise InputError(f"{obj.where()}: a second CRD is named {crd.name}: keep one")
                    if any(target.resolve() == Path(text.source).resolve() for text in self._files):
                        raise InputError(
                            f"{target} is a source, and would be overwritten: choose another --out"
                        )
                    _report(obj, crd, rewrite, report, f" in {tree}")
                    contents[target] = self._alone(obj, rewrite)
        try:
            for target, content in contents.items():
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_text(content, encoding="utf-8", newline="\n")
        except OSError as error:
            raise CrdbridgeError(f"{error.filename or out}: cannot be written: {error.strerror}") from None
        return list(contents)

    def _alone(self, obj: Document, rewrite: Rewrite) -> str:
        if obj.prefix or _is_json(obj.text.content):
            return dump_yaml([rewrite.value])
        ends = [0, *(each.parsed.span[1] for each in self._files[obj.text])]
        end = obj.parsed.span[1]
        content = _LEADING_SEPARATOR.sub("", obj.text.content[max(each for each in ends if each < end) : end])
        return edited(documents_in(Text(obj.source, content)), [rewrite.value], [rewrite.moves])


def _is_json(content: str) -> bool:
    return content.lstrip().startswith("{")


def _crd_in(obj: Document) -> Crd:
    if (given := obj.value.get("apiVersion")) not in (V1, V1BETA1):
        raise InputError(f"{obj.where(('apiVersion',))}: a CRD is {V1} or {V1BETA1}, not {show(given)}")
    return crd_in(obj)


def _report(obj: Document, crd: Crd, rewrite: Rewrite, report: Report, tree: str = "") -> None:
    for note, place in rewrite.notes.items():
        report(f"{obj.where(place)}: {crd.name}{tree}, {note}")


def _rewritten(
    text: Text, documents: Iterable[Document], change: Callable[[Crd], Rewrite], report: Report
) -> tuple[list[Object], str]:
    documents, values, moves = list(documents), [], []
    for document in documents:
        value, moved = clone(document.value), dict[Place, Place]()
        for obj in (each for each in document.objects() if each.value.get("kind") == KIND):
            rewrite, target = change(crd := Crd(obj.value)), dig(value, *obj.prefix)
            _report(obj, crd, rewrite, report)
            target.update(rewrite.value)
            moved |= {(*obj.prefix, *to): (*obj.prefix, *source) for to, source in rewrite.moves.items()}
        values.append(value)
        moves.append(moved)
    return values, edited(documents, values, moves) if documents else text.content
