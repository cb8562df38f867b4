"""The objects that a user supplies: from files, from a cluster, and in goldens.

A golden is a folder that holds one object at several versions, as VERSION.yaml.
"""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path as FilePath
from typing import Any

from crdbridge.catalogue import Id
from crdbridge.cluster import urls
from crdbridge.cluster.client import Cluster
from crdbridge.documents.crd_objects import objects_by_crd
from crdbridge.documents.reading import Document, PathLike, Text, documents_in, files_in, read_objects
from crdbridge.documents.writing import dump_value
from crdbridge.findings import Finding
from crdbridge.state.live_crds import read_crd
from crdbridge.verify.conversion_checks import ConversionChecks
from crdbridge.verify.differing_fields import ABSENT, differences, is_declared, without_carry
from crdbridge.verify.faults import Fault, field_at, finding_of
from crdbridge.verify.samples import Sample
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import ConversionError, CrdbridgeError, InputError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.cel_rules import unevaluated_rules
from crdbridge_converters.schema.field_paths import path_of, path_of_error
from crdbridge_converters.schema.node import CEL
from crdbridge_converters.schema.paths import Path, render
from crdbridge_converters.schema.pruning import as_stored, pruned_places
from crdbridge_converters.schema.validation import violations
from crdbridge_converters.values import (
    NotJson,
    Object,
    Place,
    checked_clone,
    clone,
    dig,
    encode,
    name_of,
    show,
)


def read_given(given: Iterable[PathLike | dict[str, Any]], crds: list[Crd]) -> list[Object]:
    """The objects of these kinds, from files, folders and dicts."""
    given = list(given)
    files = [each for each in given if not isinstance(each, dict)]
    try:
        lines = [encode(checked_clone(each)).decode() for each in given if isinstance(each, dict)]
    except NotJson as error:
        raise InputError(f"an object holds {error}") from None
    documents = [obj for each in documents_in(Text("objects", "\n".join(lines))) for obj in each.objects()]
    sources = ["objects", *files] if lines else files
    found = objects_by_crd(sources, documents + read_objects(files), ((crd, crd.versions) for crd in crds))
    return [obj for objects in found.values() for obj in objects]


def stored_in(cluster: Cluster, crd: Crd) -> Iterator[Object]:
    """At the live storage version if it is served, since reading that calls no webhook."""
    live = read_crd(cluster, crd.name)
    usable = [each for each in (live.storage, *live.served) if each in live.served and each in crd.versions]
    if not usable:
        raise CrdbridgeError(
            f"the cluster serves none of the versions of {crd.name} that the converters know"
        )
    head = {"apiVersion": f"{crd.group}/{usable[0]}", "kind": crd.kind}
    return (head | obj for obj in cluster.items(urls.objects(live, usable[0])))


def real_faults(
    pipeline: Pipeline, checks: ConversionChecks, given: Object, *, stored: bool
) -> tuple[list[Fault], Sample]:
    """What is wrong with an object and its conversions, and the object as the apiserver would pass it on."""
    version = str(pipeline.crd.version_of(given))
    schema = pipeline.crd.versions[version].schema
    obj = as_stored(schema, given)
    obj["metadata"] = obj.get("metadata") or {}
    faults = []

    def add(id: Id, place: Place | Path, message: str, cause: str = "") -> None:
        faults.append(Fault(id, version, field_at(schema, place), cause, message))

    for place in pruned_places(schema, given):
        add(Id.INVALID_OBJECT, place, "is not declared, so the apiserver drops it")
    broken = violations(schema, obj)
    for each in broken:
        reason = each.message if each.keyword == CEL else f"breaks the schema's `{each.keyword}`"
        add(Id.INVALID_OBJECT, each.place, reason)
    if not broken:
        for rule in unevaluated_rules(schema, obj):
            add(Id.CEL_NOT_EVALUATED, rule.place, rule.message, rule.rule.text)
    # What is stored gets converted, whatever today's schema says of it.
    sample = Sample(obj, version, whole=stored or not broken, name=name_of(obj))
    if version not in pipeline.versions:
        message = f"no step converts {version}: add one, or move the object to another version"
        add(Id.STORED_OBJECT_REFUSED if stored else Id.OBJECT_REFUSED, (), message)
    elif stored or all(each.keyword != "type" for each in broken):
        faults += checks.faults(sample)
    return faults, sample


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
    header = [f"--- {expected.document.source}", f"+++ {given.document.source}, converted"]
    diffs: dict[Fault, list[str]] = {}
    for place, wanted, got in differences(_compared(expected.document.value), _compared(converted)):
        field = path_of(pipeline.schemas[target], place)
        if got is not ABSENT or not is_declared(way_back, field, lambda step: step.exclusive):
            message = f"converting from {source} does not give what {expected.document.where(place)} has"
            fault = Fault(Id.GOLDEN_DIFFERS, target, render(field), message=message, ends=ends)
            diffs.setdefault(fault, header.copy()).extend(_diff(place, wanted, got))
    for fault, lines in diffs.items():
        yield finding_of(pipeline, fault, diff="\n".join(lines))


def _compared(obj: Object) -> Object:
    """Go's encoder writes `status: {}` for an object that has no status, so recorded goldens have it."""
    return {name: value for name, value in without_carry(obj).items() if (name, value) != ("status", {})}


def _diff(place: Place, wanted: Any, got: Any) -> Iterator[str]:
    yield f"@@ {render(place)} @@"
    for line in list(difflib.unified_diff(_yaml(place, wanted), _yaml(place, got), lineterm=""))[3:]:
        yield " ..." if line.startswith("@@") else line


def _yaml(place: Place, value: Any) -> list[str]:
    if value is ABSENT:
        return []
    return dump_value([value] if isinstance(place[-1], int) else {place[-1]: value}).splitlines()
