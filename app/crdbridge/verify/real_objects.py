"""Real objects, from files and from a cluster."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from crdbridge.catalogue import Id
from crdbridge.cluster import urls
from crdbridge.cluster.client import Cluster
from crdbridge.documents.crd_objects import objects_by_crd
from crdbridge.documents.reading import PathLike, Text, documents_in, read_objects
from crdbridge.state.live_crds import read_crd
from crdbridge.verify.faults import Fault
from crdbridge.verify.samples import Sample
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError, InputError
from crdbridge_converters.schema.cel_rules import unevaluated_rules
from crdbridge_converters.schema.field_paths import path_of
from crdbridge_converters.schema.node import CEL
from crdbridge_converters.schema.paths import render
from crdbridge_converters.schema.pruning import as_stored, pruned_places
from crdbridge_converters.schema.validation import Violation, violations
from crdbridge_converters.values import NotJson, Object, checked_clone, encode, name_of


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
    usable = [
        version
        for version in (live.storage, *live.served)
        if version in live.served and version in crd.versions
    ]
    if not usable:
        raise CrdbridgeError(
            f"the cluster serves none of the versions of {crd.name} that the converters know"
        )
    head = {"apiVersion": f"{crd.group}/{usable[0]}", "kind": crd.kind}
    return (head | obj for obj in cluster.items(urls.objects(live, usable[0])))


class Admitted(NamedTuple):
    sample: Sample
    """The object as the apiserver would pass it on."""
    faults: list[Fault]
    convertible: bool


def _reason(broken: Violation) -> str:
    return broken.message if broken.keyword == CEL else f"breaks the schema's `{broken.keyword}`"


def admit(crd: Crd, given: Object, *, stored: bool) -> Admitted:
    version = str(crd.version_of(given))
    schema = crd.versions[version].schema
    obj = as_stored(schema, given)
    obj["metadata"] = obj.get("metadata") or {}
    broken = violations(schema, obj)
    reasons = [
        (place, "is not declared, so the apiserver drops it") for place in pruned_places(schema, given)
    ]
    reasons += [(each.place, _reason(each)) for each in broken]
    faults = [
        Fault(Id.INVALID_OBJECT, version, render(path_of(schema, place)) or None, message=reason)
        for place, reason in reasons
    ]
    if not broken:
        for each in unevaluated_rules(schema, obj):
            path = render(path_of(schema, each.place)) or None
            faults.append(Fault(Id.CEL_NOT_EVALUATED, version, path, each.rule.text, each.message))
    # What is stored gets converted, whatever today's schema says of it.
    sample = Sample(obj, version, whole=stored or not broken, name=name_of(obj))
    return Admitted(sample, faults, convertible=stored or all(each.keyword != "type" for each in broken))
