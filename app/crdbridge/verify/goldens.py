"""Goldens: folders that each hold one object at several versions, as VERSION.yaml."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path as FilePath
from typing import Any

from crdbridge.catalogue import Id
from crdbridge.documents.crd_objects import objects_by_crd
from crdbridge.documents.reading import Document, PathLike, files_in, read_objects
from crdbridge.documents.writing import dump_value
from crdbridge.findings import Finding
from crdbridge.verify.differing_fields import ABSENT, differences, is_declared, without_carry
from crdbridge.verify.faults import Fault, finding_of
from crdbridge_converters.errors import ConversionError, InputError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.field_paths import path_of, path_of_error
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import Object, Place, clone, dig, show

_Difference = tuple[Place, Any, Any]


@dataclass(frozen=True)
class GoldenFile:
    crd: str
    version: str
    document: Document


GoldenPairs = list[tuple[GoldenFile, GoldenFile]]


def read_goldens(given: Iterable[PathLike], pipelines: list[Pipeline], sources: list[str]) -> GoldenPairs:
    """Each two files of a folder, both ways. With `sources`, only from those versions."""
    folders: dict[FilePath, list[GoldenFile]] = defaultdict(list)
    for file in files_in(given):
        folders[FilePath(file).parent].append(_read(file, pipelines))
    pairs: GoldenPairs = []
    for folder, files in folders.items():
        versions = {each.version for each in files}
        if len(versions) < len(files):
            raise InputError(f"{folder}: a golden has one file for each version, but two have the same")
        if len(versions) < 2 or len({each.crd for each in files}) > 1:
            raise InputError(f"{folder}: a golden is a folder with one object at two or more versions")
        pairs += permutations(files, 2)
    for version in sources:
        if all(given.version != version for given, _ in pairs):
            raise InputError(f"no golden has the version {show(version)} to convert from")
    return [pair for pair in pairs if not sources or pair[0].version in sources]


def _read(file: str, pipelines: list[Pipeline]) -> GoldenFile:
    documents = read_objects([file])
    if len(documents) != 1:
        raise InputError(f"{file}: a golden's file holds one object, not {len(documents)}")
    (document,) = documents
    (name,) = objects_by_crd([file], documents, ((each.crd, each.crd.versions) for each in pipelines))
    version = document.value["apiVersion"].rpartition("/")[2]
    where = document.where(("apiVersion",))
    if not any(each.crd.name == name and version in each.versions for each in pipelines):
        raise InputError(f"{where}: no step converts {version}: add one, or remove this file")
    if FilePath(file).name.partition(".")[0] != version:
        raise InputError(f"{where}: the object is at {version}, so its file must be named {version}.yaml")
    for part in ("labels", "annotations"):
        if not isinstance(dig(document.value, "metadata", part), dict | None):
            raise InputError(f"{document.where(('metadata', part))}: {part} must map strings to strings")
    return GoldenFile(name, version, document)


def golden_findings(pipeline: Pipeline, given: GoldenFile, expected: GoldenFile) -> Iterator[Finding]:
    """One for each field that differs, so that each can be waived alone."""
    ends = source, target = given.version, expected.version
    try:
        converted = pipeline.convert(clone(given.document.value), target)
    except ConversionError as error:
        path = path_of_error(pipeline.schemas[(error.versions or ends)[0]], error.path)
        message = f"{given.document.source} does not convert to {target}: {error.reason}"
        yield finding_of(pipeline, Fault(Id.GOLDEN_DIFFERS, source, path, "", message, error.origin, ends))
        return
    way_back = pipeline.route_between(target, source)
    by_path: dict[str, list[_Difference]] = defaultdict(list)
    for place, wanted, got in differences(_compared(expected.document.value), _compared(converted)):
        field = path_of(pipeline.schemas[target], place)
        if got is not ABSENT or not is_declared(way_back, field, lambda step: step.exclusive):
            by_path[render(field)].append((place, wanted, got))
    for path, found in by_path.items():
        where = expected.document.where(found[0][0])
        message = f"converting from {source} does not give what {where} has"
        fault = Fault(Id.GOLDEN_DIFFERS, target, path, message=message, ends=ends)
        yield finding_of(pipeline, fault, diff=_diff(given, expected, found))


def _compared(obj: Object) -> Object:
    """Go's encoder writes `status: {}` for an object that has no status, so recorded goldens have it."""
    return {name: value for name, value in without_carry(obj).items() if (name, value) != ("status", {})}


def _diff(given: GoldenFile, expected: GoldenFile, found: list[_Difference]) -> str:
    lines = [f"--- {expected.document.source}", f"+++ {given.document.source}, converted"]
    for place, wanted, got in found:
        lines.append(f"@@ {render(place)} @@")
        for line in list(difflib.unified_diff(_yaml(place, wanted), _yaml(place, got), lineterm=""))[3:]:
            lines.append(" ..." if line.startswith("@@") else line)
    return "\n".join(lines)


def _yaml(place: Place, value: Any) -> list[str]:
    if value is ABSENT:
        return []
    return dump_value([value] if isinstance(place[-1], int) else {place[-1]: value}).splitlines()
