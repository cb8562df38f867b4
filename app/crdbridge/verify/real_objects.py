"""Real objects, from files and from a cluster."""

from collections.abc import Iterable, Iterator
from typing import Any

from crdbridge.catalogue import Id
from crdbridge.cluster import urls
from crdbridge.cluster.client import Cluster
from crdbridge.documents.crd_objects import objects_by_crd
from crdbridge.documents.reading import PathLike, Text, documents_in, read_objects
from crdbridge.state.live_crds import read_crd
from crdbridge.verify.conversion_checks import ConversionChecks
from crdbridge.verify.faults import Fault, field_at
from crdbridge.verify.samples import Sample
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError, InputError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.cel_rules import unevaluated_rules
from crdbridge_converters.schema.node import CEL
from crdbridge_converters.schema.paths import Path
from crdbridge_converters.schema.pruning import as_stored, pruned_places
from crdbridge_converters.schema.validation import violations
from crdbridge_converters.values import NotJson, Object, Place, checked_clone, encode, name_of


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
