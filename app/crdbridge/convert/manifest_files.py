"""Which of the files that `convert` is given hold whole objects."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import NamedTuple

from crdbridge.convert.kustomizations import NAMES, KustomizePatches, kustomizations_around
from crdbridge.documents.reading import STDIN, Document, files_in, read_documents
from crdbridge_converters.errors import InputError


class Exclusions:
    def __init__(self, globs: Sequence[str], paths: Sequence[str]) -> None:
        """`paths` are the files and folders that the user named."""
        self._globs = globs
        self._paths = [PurePath(os.path.abspath(path)) for path in paths]
        self._used: set[str] = set()

    def cover(self, file: str) -> bool:
        names = set(self._names_of(PurePath(os.path.abspath(file))))
        matching = {glob for glob in self._globs if any(_matches(name, glob) for name in names)}
        self._used |= matching
        return bool(matching)

    def unused(self) -> list[str]:
        return [glob for glob in self._globs if glob not in self._used]

    def _names_of(self, file: PurePath) -> Iterator[str]:
        """The ways to write the file and its folders. Those above what the user named do not count."""
        yield file.name
        for named in self._paths:
            for each in (file, *file.parents):
                if each.is_relative_to(named):
                    yield from (each.name, str(each.relative_to(named)), os.path.relpath(each))


def _matches(name: str, glob: str) -> bool:
    pattern = os.path.relpath(glob) if os.path.isabs(glob) else os.path.normpath(glob)
    # `**/` stands for no folder too.
    return fnmatchcase(name, pattern) or fnmatchcase(name, pattern.replace("**/", ""))


class ManifestFile(NamedTuple):
    documents: list[Document]
    named: bool
    """Whether the user named the file itself, and not a folder that holds it."""


class ManifestFiles:
    def __init__(self, paths: Sequence[str], exclude: Sequence[str]) -> None:
        self._paths = paths
        self.exclusions = Exclusions(exclude, paths)
        self.patches = KustomizePatches()
        """Complete once `read` has run to its end."""
        self.skipped: list[str] = []
        """A reason for each file that holds a patch."""

    def read(self) -> Iterator[ManifestFile]:
        named = {path for path in self._paths if not os.path.isdir(path)}
        files = [file for file in files_in(self._paths) if file == STDIN or not self.exclusions.cover(file)]
        self._find_patches([file for file in files if file != STDIN])
        for file in files:
            if user := self.patches.files.get(os.path.realpath(file)):
                self.skipped.append(f"{file}: not a whole object: {user} uses it as a patch")
                continue
            documents = read_documents(file)
            for document in documents:
                for obj in document.objects():
                    self.patches.add_embedded(obj)
            # A kustomization needs no `kind`, even where a shell's `*.yaml` names it.
            yield ManifestFile(documents, named=file in named and os.path.basename(file) not in NAMES)

    def _find_patches(self, files: list[str]) -> None:
        """An excluded kustomization is read too, since only it can say that a file beside it is a patch."""
        # A folder's manifests do not include the one name that has no suffix.
        unsuffixed = [str(file) for path in self._paths for file in Path(path).rglob("Kustomization")]
        files = files + [file for file in unsuffixed if not self.exclusions.cover(file)]
        for file in kustomizations_around(self._paths, files):
            try:
                self.patches.add_kustomization(file)
            except InputError:
                if not self.exclusions.cover(file):
                    raise
