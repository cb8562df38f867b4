"""The named lists of rules that a rules file can use: its own, and those of the files that it includes."""

import os
from pathlib import Path

from crdbridge.documents.reading import SUFFIXES, Document, read_documents
from crdbridge.loader.rules_models import Definitions, File, validated
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import show

MAX_NESTING = 32


def is_definitions(document: Document) -> bool:
    """Does it have `define` or `include`, and nothing else?"""
    return bool(document.value) and document.value.keys() <= Definitions.model_fields.keys()


class Namespace:
    """The documents of a file share one, with every file that they include."""

    def __init__(self, documents: list[Document]) -> None:
        self.defined: dict[str, Document] = {}
        """By name, the document that defines it."""
        self.included: list[str] = []
        self._seen: set[str] = set()
        for document in documents:
            self._add(document, (document.source,))

    def _add(self, document: Document, including: tuple[str, ...]) -> None:
        if "kind" in document.value:
            raise InputError(
                f"{document.where()}: this is a {show(document.value['kind'])}, not a rules file, "
                "which has `crd` and `steps`"
            )
        is_resource = not document.value.keys().isdisjoint({"crd", "steps"})
        has_definitions = not document.value.keys().isdisjoint(Definitions.model_fields)
        content = validated(Definitions if has_definitions and not is_resource else File, document, ())
        for index, name in enumerate(content.include or ()):
            self._include(name, document.where(("include", index)), including)
        for name in content.define or ():
            if first := self.defined.get(name):
                raise InputError(
                    f"{document.where(('define', name))}: {show(name)} is already defined, "
                    f"at {first.where(('define', name))}"
                )
            self.defined[name] = document

    def _include(self, name: str, where: str, including: tuple[str, ...]) -> None:
        """`including` is the chain of files that led here."""
        path = _file_in(Path(including[-1]).parent, name, where)
        real = os.path.realpath(path)
        if real in map(os.path.realpath, including):
            chain = " -> ".join(Path(file).name for file in (*including, path))
            raise InputError(f"{where}: a file cannot include itself: {chain}")
        if len(including) > MAX_NESTING:
            raise InputError(f"{where}: includes nest deeper than the limit of {MAX_NESTING}")
        if real in self._seen:
            return
        self._seen.add(real)
        self.included.append(path)
        for document in read_documents(path):
            self._add(document, (*including, path))


def _file_in(folder: Path, name: str, where: str) -> str:
    refusal = f"{where}: cannot include {show(name)}"
    if "\0" in name or not name.lower().endswith(SUFFIXES):
        raise InputError(f"{refusal}: expected the name of a {', '.join(SUFFIXES)} file")
    path = folder / name
    # Links are followed, not refused: a mounted ConfigMap's files are links to a folder inside the mount.
    leads_out = not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))
    if leads_out or Path(name).is_absolute() or ".." in Path(name).parts:
        raise InputError(f"{refusal}: an include is a relative path that stays in this file's folder")
    if not os.path.isfile(path):
        raise InputError(f"{refusal}: no such file")
    return str(path)
