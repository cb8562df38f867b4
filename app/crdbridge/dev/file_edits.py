"""Watching an APP's files for edits."""

from collections.abc import Iterator
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path

from crdbridge.controlplane.dev_extra import dev_extra
from crdbridge.dev.app_contents import AppContents
from crdbridge.documents.reading import SUFFIXES

with dev_extra():
    import watchfiles


class FileWatcher:
    def __init__(self) -> None:
        self._files: set[str] = set()
        self._folders: set[str] = set()
        self._batches: Iterator[set[tuple[watchfiles.Change, str]]] = iter(())

    def watch(self, contents: AppContents) -> None:
        """Watch these files and folders, as well as those of earlier calls."""
        self._files |= contents.files
        if contents.folders <= self._folders:
            return
        self._folders |= contents.folders
        # Folders and not files, because editors save by replacing the file.
        self._batches = watchfiles.watch(
            *(folder for folder in self._folders if Path(folder).is_dir()),
            watch_filter=self._matters,
            recursive=False,
            rust_timeout=100,
            yield_on_timeout=True,
        )
        self.saw_edit()  # the generator starts to watch at its first step

    def saw_edit(self) -> bool:
        """Whether a file changed since the last call. Waits a moment for one."""
        changed = {path for _, path in next(self._batches)}
        for path in changed:
            # Python trusts bytecode while the source has the same size and the same second.
            with suppress(OSError):
                Path(cache_from_source(path)).unlink()
        return bool(changed)

    def _matters(self, _: watchfiles.Change, path: str) -> bool:
        may_join_the_app = path.endswith((".py", *SUFFIXES)) and not Path(path).name.startswith(".")
        return path in self._files or may_join_the_app
