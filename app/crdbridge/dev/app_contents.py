"""What an APP is made of, found by loading it in a new process: Python imports a file only once."""

import hashlib
import os
import subprocess
import sys
import tempfile
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

import msgspec

from crdbridge.loader.apps import app_paths, load_app
from crdbridge.loader.resource import registry_of
from crdbridge_converters.errors import CrdbridgeError

_CACHED = f".{sys.implementation.cache_tag}.pyc"


class AppContents(msgspec.Struct):
    """The CRDs that an APP converts, and the files that loading it read."""

    error: str | None = None
    crds: list[str] = []
    files: set[str] = set()
    folders: set[str] = set()
    digest: str = ""
    """Changes when an edit may change what the webhook does."""


def read_app_contents(app: str) -> AppContents:
    with tempfile.NamedTemporaryFile() as report:
        command = [sys.executable, "-P", "-m", __name__, app, report.name]
        status = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL).returncode
        if status or not (written := report.read()):
            return AppContents(error=f"{app}: loading it ended Python with status {status}")
        return msgspec.json.decode(written, type=AppContents)


def _load(app: str) -> AppContents:
    opened: list[str] = []

    def record_read(event: str, args: tuple[Any, ...]) -> None:
        if event != "open":
            return
        path, _mode, flags = args
        if isinstance(path, str) and not flags & (os.O_WRONLY | os.O_RDWR):
            opened.append(path)

    # A CRD or an imported module may be anywhere, so record what the load really reads.
    sys.addaudithook(record_read)
    contents = AppContents()
    digest = hashlib.sha256()
    try:
        for resource in load_app(app):
            crd = registry_of(resource).crd
            contents.crds.append(crd.name)
            digest.update(msgspec.json.encode(crd.raw))
        contents.folders = {str(folder.resolve()) for folder in app_paths(app)}
    except CrdbridgeError as error:
        contents.error = str(error)
    for path in sorted(_users_files(opened)):
        contents.files.add(str(path))
        contents.folders.add(str(path.parent))
        digest.update(_content_for_digest(path))
    contents.digest = digest.hexdigest()
    return contents


def _users_files(opened: list[str]) -> set[Path]:
    libraries = [Path(root).resolve() / "lib" for root in (sys.prefix, sys.base_prefix)]
    not_the_users = [*libraries, Path("/proc"), Path("/sys")]
    paths = {Path(source_from_cache(name) if name.endswith(_CACHED) else name).resolve() for name in opened}
    return {path for path in paths if path.is_file() and not any(map(path.is_relative_to, not_the_users))}


def _content_for_digest(path: Path) -> bytes:
    """A folder's manifests are read only to be skipped, so editing one must not interrupt the webhook."""
    content = path.read_bytes()
    is_manifest = path.suffix != ".py" and b"apiVersion" in content and b"steps" not in content
    return b"" if is_manifest else content


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(msgspec.json.encode(_load(sys.argv[1])))
