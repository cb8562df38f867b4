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
from crdbridge.verify.advice import FIXES
from crdbridge.verify.differing_fields import ABSENT, differences, without_carry
from crdbridge.verify.origins import file_and_line, origin_of
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError, InputError, Origin
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.rules.only import Only
from crdbridge_converters.schema.field_paths import path_of, path_of_error
from crdbridge_converters.schema.paths import Path, covered, render, without_picks
from crdbridge_converters.values import Object, Place, clone, dig, show

_Difference = tuple[Place, Any, Any]


@dataclass(frozen=True)
class GoldenFile:
    crd: str
    version: str
    document: Document


@dataclass(frozen=True)
class GoldenPair:
    source: GoldenFile
    expected: GoldenFile


def read_goldens(
    given: Iterable[PathLike], pipelines: list[Pipeline], sources: Iterable[str]
) -> list[GoldenPair]:
    """Each two files of a folder, both ways. With `sources`, only from those versions."""
    given, sources = list(given), list(sources)
    folders: dict[FilePath, list[GoldenFile]] = defaultdict(list)
    for file in files_in(given):
        folders[FilePath(file).parent].append(_read(file, pipelines))
    pairs = []
    for folder, files in folders.items():
        versions = {each.version for each in files}
        if len(versions) < len(files):
            raise InputError(f"{folder}: a golden has one file for each version, but two have the same")
        if len(versions) < 2 or len({each.crd for each in files}) > 1:
            raise InputError(f"{folder}: a golden is a folder with one object at two or more versions")
        pairs += [GoldenPair(*pair) for pair in permutations(files, 2)]
    for version in sources:
        if all(pair.source.version != version for pair in pairs):
            raise InputError(f"no golden has the version {show(version)} to convert from")
    return [pair for pair in pairs if not sources or pair.source.version in sources]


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


def golden_findings(pipeline: Pipeline, pair: GoldenPair) -> Iterator[Finding]:
    """One for each field that differs, so that each can be waived alone."""
    ends = source, target = pair.source.version, pair.expected.version
    try:
        converted = pipeline.convert(clone(pair.source.document.value), target)
    except ConversionError as error:
        path = path_of_error(pipeline.schemas[(error.versions or ends)[0]], error.path)
        message = f"{pair.source.document.source} does not convert to {target}: {error.reason}"
        origin = error.origin or origin_of(pipeline.registry, ends, source, path)
        yield _finding(pair, source, path, message, origin)
        return
    way_back = pipeline.route_between(target, source)
    by_path: dict[str, list[_Difference]] = defaultdict(list)
    for place, wanted, got in differences(_compared(pair.expected.document.value), _compared(converted)):
        field = path_of(pipeline.schemas[target], place)
        if got is not ABSENT or not _source_cannot_hold(way_back, field):
            by_path[render(field)].append((place, wanted, got))
    for path, found in by_path.items():
        where = pair.expected.document.where(found[0][0])
        message = f"converting from {source} does not give what {where} has"
        origin = origin_of(pipeline.registry, ends, target, path)
        yield _finding(pair, target, path, message, origin, _diff(pair, found))


def _compared(obj: Object) -> Object:
    """Go's encoder writes `status: {}` for an object that has no status, so recorded goldens have it."""
    return {name: value for name, value in without_carry(obj).items() if (name, value) != ("status", {})}


def _source_cannot_hold(way_back: list[Direction], path: Path) -> bool:
    """Does an `only` rule say so?"""
    for direction in way_back:
        for pattern, rule in direction.declarations:
            if isinstance(rule, Only) and covered(without_picks(pattern), path) is not None:
                return True
        path = direction.follow(path)
    return False


def _finding(
    pair: GoldenPair, version: str, path: str | None, message: str, origin: Origin, diff: str | None = None
) -> Finding:
    fix = FIXES[Id.GOLDEN_DIFFERS]
    more = {"version": version, "path": path, "fix": fix, "diff": diff, **file_and_line(origin)}
    return Finding.of(Id.GOLDEN_DIFFERS, pair.source.crd, message, **more)


def _diff(pair: GoldenPair, found: list[_Difference]) -> str:
    lines = [f"--- {pair.expected.document.source}", f"+++ {pair.source.document.source}, converted"]
    for place, wanted, got in found:
        lines.append(f"@@ {render(place)} @@")
        for line in list(difflib.unified_diff(_yaml(place, wanted), _yaml(place, got), lineterm=""))[3:]:
            lines.append(" ..." if line.startswith("@@") else line)
    return "\n".join(lines)


def _yaml(place: Place, value: Any) -> list[str]:
    if value is ABSENT:
        return []
    return dump_value([value] if isinstance(place[-1], int) else {place[-1]: value}).splitlines()
