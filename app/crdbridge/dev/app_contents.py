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


class Survey(msgspec.Struct):
    error: str | None = None
    crds: list[str] = []
    files: set[str] = set()
    folders: set[str] = set()
    digest: str = ""


def survey(app: str) -> Survey:
    with tempfile.NamedTemporaryFile() as report:
        command = [sys.executable, "-P", "-m", __name__, app, report.name]
        status = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL).returncode
        if status or not (written := report.read()):
            return Survey(error=f"{app}: loading it ended Python with status {status}")
        return msgspec.json.decode(written, type=Survey)


def _load(app: str) -> Survey:
    opened: list[str] = []

    def note(event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(args[0], str) and not args[2] & (os.O_WRONLY | os.O_RDWR):
            opened.append(args[0])

    # A CRD or an imported module may be anywhere, so note what the load really reads.
    sys.addaudithook(note)
    found = Survey()
    digest = hashlib.sha256()
    try:
        for resource in load_app(app):
            crd = registry_of(resource).crd
            found.crds.append(crd.name)
            digest.update(msgspec.json.encode(crd.raw))
        found.folders = {str(folder.resolve()) for folder in app_paths(app)}
    except CrdbridgeError as error:
        found.error = str(error)
    for path in sorted(_users_files(opened)):
        found.files.add(str(path))
        found.folders.add(str(path.parent))
        digest.update(_behaviour_in(path))
    found.digest = digest.hexdigest()
    return found


def _users_files(opened: list[str]) -> set[Path]:
    foreign = [Path(root).resolve() for root in (sys.prefix, sys.base_prefix)]
    foreign = [root / "lib" for root in foreign] + [Path("/proc"), Path("/sys")]
    paths = {Path(source_from_cache(name) if name.endswith(_CACHED) else name).resolve() for name in opened}
    return {path for path in paths if path.is_file() and not any(map(path.is_relative_to, foreign))}


def _behaviour_in(path: Path) -> bytes:
    """A folder's manifests are read only to be skipped, so editing one must not interrupt the webhook."""
    content = path.read_bytes()
    is_manifest = path.suffix != ".py" and b"apiVersion" in content and b"steps" not in content
    return b"" if is_manifest else content


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(msgspec.json.encode(_load(sys.argv[1])))
