"""Finding the Resources in an APP: a .py file, a rules file, a folder of them, or `module[:attribute]`."""

import os
import re
from fnmatch import fnmatch
from pathlib import Path
from types import ModuleType
from typing import Any

from crdbridge.documents.reading import SUFFIXES, documents_in, expect_regular_file, read_text
from crdbridge.loader.importing import import_file, import_named
from crdbridge.loader.resource import Resource, pipeline_of, registry_of, with_claim
from crdbridge_converters.errors import InputError

_NOT_CONVERTERS = (
    "test_*.py",
    "*_test.py",
    "tests.py",
    "conftest.py",
    "setup.py",
    "noxfile.py",
    "__main__.py",
)
_RULES_KEY = re.compile(r"""(^|[{,]\s*)["']?(crd|steps)["']?\s*:|^\s+["']?(crd|steps)["']?:""", re.MULTILINE)

_Loaded = list[tuple[Resource, str]]
"""Each with where it was defined, for messages."""


def load_app(*specs: str) -> list[Resource]:
    """Every Resource, checked. Python files are imported, so a process loads each of them once."""
    found: dict[str, tuple[Resource, str]] = {}
    for spec in dict.fromkeys(specs):
        loaded = _load(spec)
        if not loaded:
            raise InputError(
                f"{spec}: found no Resource: expected `Resource.from_crd(...)` at the top level of a "
                ".py file, or a rules file with `crd` and `steps`"
            )
        for resource, source in loaded:
            name = registry_of(resource).crd.name
            first, first_source = found.setdefault(name, (resource, source))
            if first is not resource:
                raise InputError(f"{name} has two Resources, in {first_source} and in {source}: keep one")
    # Only now: one file may add steps to another's Resource.
    resources = [each for resource, _ in found.values() for each in with_claim(resource)]
    for resource in resources:
        pipeline_of(resource)
    return resources


def app_paths(*specs: str) -> list[Path]:
    """The folders to watch. A file's siblings count: it may import them, or name them as its CRD."""
    paths = [locate_app(spec)[0] for spec in specs]
    return list(dict.fromkeys(path if path.is_dir() else path.parent for path in paths))


def locate_app(spec: str) -> tuple[Path, str]:
    """Its file or folder, and the attribute that it names, if any."""
    target, attribute = _split_attribute(spec)
    if _is_module(target, attribute):
        target = import_named(target).__file__ or "."
    return Path(target).absolute(), attribute


def _split_attribute(spec: str) -> tuple[str, str]:
    target, colon, attribute = spec.rpartition(":")
    return (target, attribute) if colon and not os.path.exists(spec) else (spec, "")


def _is_module(target: str, attribute: str) -> bool:
    if os.path.exists(target):
        return bool(attribute) and os.path.isdir(target) and target.isidentifier()
    return all(part.isidentifier() for part in target.split(".")) and not target.endswith((".py", *SUFFIXES))


def _load(spec: str) -> _Loaded:
    target, attribute = _split_attribute(spec)
    path = Path(target)
    if _is_module(target, attribute):
        return _from_module(import_named(target), target, attribute)
    if not os.path.exists(target):
        raise InputError(f"{target}: no such file or folder")
    if path.suffix == ".py":
        return _from_module(import_file(path), target, attribute)
    if attribute:
        raise InputError(f"{spec}: only a module or a .py file has attributes")
    return _from_folder(path) if path.is_dir() else _from_rules(path, named=True)


def _from_module(module: ModuleType, source: str, attribute: str = "") -> _Loaded:
    found = {name: value for name, value in vars(module).items() if isinstance(value, Resource)}
    if not attribute:
        return [(resource, f"{source}:{name}") for name, resource in found.items()]
    value = getattr(module, attribute, None)
    values: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, Resource) for item in values):
        raise InputError(f"{source} has no Resource named {attribute}; it has {', '.join(found) or 'none'}")
    return [(item, f"{source}:{attribute}") for item in values]


def _from_folder(folder: Path) -> _Loaded:
    found = []
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder}: cannot be read: {error.strerror}") from None
    for path in paths:
        is_python = path.suffix == ".py" and not any(fnmatch(path.name, each) for each in _NOT_CONVERTERS)
        if path.name.startswith(".") or path.is_dir() or not (is_python or path.suffix.lower() in SUFFIXES):
            continue
        expect_regular_file(path)
        found += _from_module(import_file(path), str(path)) if is_python else _from_rules(path, named=False)
    return found


def _from_rules(path: Path, *, named: bool) -> _Loaded:
    """A folder's other YAML is skipped, even if broken, unless it has the keys of a rules file."""
    text = read_text(path)
    if not named and not _RULES_KEY.search(text.plain().content):
        return []
    from crdbridge.loader.rules_file import resources_in, rules_among  # pydantic is slow to import.

    documents = documents_in(text)
    return resources_in(documents if named else rules_among(documents))
