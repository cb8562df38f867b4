"""The files and CRDs of an APP, found by loading it in a new process: Python imports a file only once."""

import hashlib
import json
import os
import site
import subprocess
import sys
import tempfile
import traceback
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

import msgspec

import crdbridge
import crdbridge_certs
import crdbridge_converters
from crdbridge.documents.reading import read_documents
from crdbridge.loader import importing, rules_file
from crdbridge.loader.apps import load_app, locate_app
from crdbridge.loader.resource import files_included_by, registry_of
from crdbridge_converters.errors import CrdbridgeError, InputError
from crdbridge_converters.values import canonical

_CACHED = f".{sys.implementation.cache_tag}.pyc"
_SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/usr/share")


class Inventory(msgspec.Struct):
    """Paths are absolute, with links kept as the APP names them."""

    target: str
    """The APP's file or folder."""
    attribute: str
    crds: dict[str, str]
    """By name, a digest of the CRD."""
    rules_files: set[str]
    """With those that they include."""
    files: set[str]
    """All that it needed, which a folder's other manifests are not."""


def take_inventory(app: str, working_folder: Path | None = None) -> Inventory:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [sys.executable, "-B", "-P", "-m", __name__, app, str(report)]
        done = subprocess.run(command, cwd=working_folder, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode or not report.exists():
            raise InputError(f"{app}: loading it ended Python with status {done.returncode}")
        found: Inventory | str = msgspec.convert(json.loads(report.read_bytes()), Inventory | str)
    if isinstance(found, str):
        raise InputError(found)
    return found


def absolute(path: str | Path) -> Path:
    """With no `..`. Links are followed only where one comes before a `..`."""
    short = os.path.abspath(path)
    return Path(short if os.path.realpath(short) == os.path.realpath(path) else os.path.realpath(path))


class _Reads:
    """An audit hook. A CRD or a module may be anywhere, so this records what a load really reads."""

    def __init__(self) -> None:
        self.asked_for: set[str] = set()
        """By the user's Python, or by a rules file."""
        self.scanned: set[str] = set()
        """By the loader, in search of rules."""

    def __call__(self, event: str, args: tuple[Any, ...]) -> None:
        if event != "open" or not isinstance(args[0], str) or args[2] & (os.O_WRONLY | os.O_RDWR):
            return
        path = source_from_cache(args[0]) if args[0].endswith(_CACHED) else args[0]
        callers = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe())}
        is_asked_for = callers & {importing.__name__, rules_file.__name__}
        (self.asked_for if is_asked_for else self.scanned).add(os.path.join(os.getcwd(), path))


def _load(app: str) -> Inventory:
    reads = _Reads()
    sys.addaudithook(reads)
    with importing.separate_imports():
        resources = load_app(app)
        place, attribute = locate_app(app)
    target = absolute(place)
    if _is_installed(target):
        raise InputError(f"{app} is an installed package: give the path of its source")
    needed = _users_files(reads.asked_for, target)
    rules = {file for file in _users_files(reads.scanned, target) if _holds_rules(file)}
    rules.update(str(absolute(file)) for resource in resources for file in files_included_by(resource))
    crds = [registry_of(resource).crd for resource in resources]
    digests = {crd.name: hashlib.sha256(canonical(crd.raw)).hexdigest() for crd in crds}
    return Inventory(str(target), attribute, digests, rules, needed | rules)


def _users_files(opened: set[str], target: Path) -> set[str]:
    home = target if target.is_dir() else target.parent
    files = {absolute(name) for name in list(opened) if os.path.isfile(name)}
    return {
        str(file)
        for file in files
        if not _is_installed(file)
        and (file.is_relative_to(home) or not any(map(file.is_relative_to, _SYSTEM)))
    }


def _is_installed(path: Path) -> bool:
    folders = [
        os.path.dirname(os.__file__),
        *site.getsitepackages(),
        site.getusersitepackages(),
        *crdbridge.__path__,
        *crdbridge_certs.__path__,
        *crdbridge_converters.__path__,
    ]
    return any(path.resolve().is_relative_to(os.path.realpath(folder)) for folder in folders)


def _holds_rules(file: str) -> bool:
    try:
        return bool(rules_file.rules_among(read_documents(file)))
    except InputError:
        return False  # The APP has loaded, so this is a folder's other YAML, such as a template.


def _report(app: str) -> Inventory | str:
    try:
        return _load(app)
    except CrdbridgeError as error:
        return str(error)


if __name__ == "__main__":
    # Unlike msgspec, json can write a path that the locale could not decode.
    Path(sys.argv[2]).write_text(json.dumps(msgspec.to_builtins(_report(sys.argv[1]))))
