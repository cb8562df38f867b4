"""Edits to an APP's files."""

from collections.abc import Iterator
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path

from crdbridge.controlplane.dev_extra import dev_extra
from crdbridge.dev.app_contents import Survey
from crdbridge.documents.reading import SUFFIXES

with dev_extra():
    import watchfiles


class Edits:
    def __init__(self) -> None:
        self._files: set[str] = set()
        self._folders: set[str] = set()
        self._batches: Iterator[set[tuple[watchfiles.Change, str]]] = iter(())

    def follow(self, found: Survey) -> None:
        self._files |= found.files
        if found.folders <= self._folders:
            return
        self._folders |= found.folders
        # Folders and not files, because editors save by replacing the file.
        self._batches = watchfiles.watch(
            *(folder for folder in self._folders if Path(folder).is_dir()),
            watch_filter=self._matters,
            recursive=False,
            rust_timeout=100,
            yield_on_timeout=True,
        )
        self.happened()  # the generator starts to watch at its first step

    def happened(self) -> bool:
        """Whether a file changed since the last call. Waits a moment for one."""
        changed = {path for _, path in next(self._batches)}
        for path in changed:
            # Python trusts bytecode while the source has the same size and the same second.
            with suppress(OSError):
                Path(cache_from_source(path)).unlink()
        return bool(changed)

    def _matters(self, _: watchfiles.Change, path: str) -> bool:
        return path in self._files or (path.endswith((".py", *SUFFIXES)) and Path(path).name[0] != ".")
