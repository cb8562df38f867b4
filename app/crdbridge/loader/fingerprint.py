"""A digest of an APP's code, by which replicas know that they convert alike."""

import hashlib
import sys
import sysconfig
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from crdbridge.loader.apps import load_app
from crdbridge.loader.resource import Resource, files_included_by, registry_of
from crdbridge_converters.values import canonical


def load_with_fingerprint(*specs: str) -> tuple[list[Resource], str]:
    """It covers the CRDs, the rules files, each module that loading imports, and crdbridge's version.

    Only contents count, so a copy of the APP in another folder has the same.
    """
    imported_before = set(sys.modules)
    resources = load_app(*specs)
    modules = [module for name, module in list(sys.modules.items()) if name not in imported_before]
    files = {file for module in modules if (file := vars(module).get("__file__")) and not _is_standard(file)}
    digests = {_digest(Path(file)) for file in files.union(*map(_files_with_steps, resources))}
    crds = sorted(canonical(registry_of(resource).crd.raw) for resource in resources)
    whole = b"\n".join([version("crdbridge").encode(), *crds, *sorted(digests)])
    return resources, hashlib.sha256(whole).hexdigest()[:16]


def _files_with_steps(resource: Resource) -> Iterable[str]:
    yield from files_included_by(resource)
    for step in registry_of(resource).steps.values():
        yield step.origin.file
        yield from (rule.origin.file for rule in step.rules or ())
        yield from (origin.file for _, origin in step.functions.values())


def _is_standard(file: str) -> bool:
    return file.startswith(sysconfig.get_path("stdlib")) and "site-packages" not in file


def _digest(path: Path) -> bytes:
    """Code that comes from no file, as from `exec` or a zip file, is known by its name."""
    return hashlib.sha256(path.read_bytes() if path.is_file() else str(path).encode()).digest()
