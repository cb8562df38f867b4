"""A digest of the code that converts, by which replicas know that they convert alike."""

import hashlib
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

from crdbridge.loader.apps import app_paths, load_app
from crdbridge.loader.resource import Resource, files_included_by, registry_of
from crdbridge_converters.values import canonical

_OWN_PACKAGES = ("crdbridge", "crdbridge_converters", "crdbridge_certs")
# Not the scripts, under "..", nor the bytecode: they name the folder that they were installed in.
_RECORDED_CODE = re.compile(r"^(\w[^,\n]*\.(?:py|so)),([^,\n]*)", re.MULTILINE)


def load_with_fingerprint(*specs: str) -> tuple[list[Resource], str]:
    """It covers the APP's CRDs, rules files and modules, crdbridge's source, Python and every library.

    No number has to be raised by hand. Only contents count, so a copy in another folder has the same.
    """
    imported_before = set(sys.modules)
    resources = load_app(*specs)
    libraries, library_files = _installed_libraries()
    app_files = {file for resource in resources for file in _files_with_steps(resource)}
    app_files |= set(_app_modules(app_paths(*specs), imported_before)) - library_files
    parts = {
        "python": sys.version_info[:3],
        "libraries": sorted(libraries),
        "crdbridge": dict(_own_source()),
        "crds": sorted(canonical(registry_of(resource).crd.raw) for resource in resources),
        "app": sorted({_digest(Path(file)) for file in app_files}),
    }
    return resources, hashlib.sha256(canonical(parts)).hexdigest()[:16]


def _own_source() -> Iterator[tuple[str, bytes]]:
    for package in _OWN_PACKAGES:
        spec = find_spec(package)
        assert spec and spec.origin
        folder = Path(spec.origin).parent
        for file in folder.rglob("*.py"):
            yield file.relative_to(folder.parent).as_posix(), _digest(file)


def _installed_libraries() -> tuple[set[str], set[str]]:
    """For each, its metadata and the hashes that its installer recorded for its code. Then that code's files.

    All count, imported or not: a converter may call any of them, and a list of ours could be forgotten.
    """
    libraries: set[str] = set()
    files: set[str] = set()
    for library in distributions():
        code = sorted(_RECORDED_CODE.findall(library.read_text("RECORD") or ""))
        libraries.add(f"{library.read_text('METADATA') or library.read_text('PKG-INFO')} {code}")
        folder = str(library.locate_file(""))
        files.update(os.path.join(folder, file) for file, _ in code)
    return libraries, files


def _app_modules(folders: list[Path], imported_before: set[str]) -> Iterator[str]:
    """The files of those in the APP's folders, and of any other that loading it brought in."""
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not file or name.partition(".")[0] in (*_OWN_PACKAGES, "__main__"):
            continue
        if file.startswith(sysconfig.get_path("stdlib")) and "site-packages" not in file:
            continue
        if name not in imported_before or any(map(Path(file).is_relative_to, folders)):
            yield file


def _files_with_steps(resource: Resource) -> Iterator[str]:
    yield from files_included_by(resource)
    for step in registry_of(resource).steps.values():
        yield step.origin.file
        yield from (rule.origin.file for rule in step.rules or ())
        yield from (origin.file for _, origin in step.functions.values())


def _digest(path: Path) -> bytes:
    """Code that comes from no file, as from `exec` or a zip file, is known by its name."""
    return hashlib.sha256(path.read_bytes() if path.is_file() else str(path).encode()).digest()
