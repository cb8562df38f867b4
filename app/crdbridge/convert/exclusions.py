"""`--exclude`: files that `convert` does not read."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath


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
