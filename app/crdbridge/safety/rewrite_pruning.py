"""Without a webhook, a rewrite drops each field that the storage version lacks."""

from collections.abc import Iterator, Mapping

from crdbridge.catalogue import Id
from crdbridge.cluster import urls
from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding
from crdbridge.safety.unknown_fields import UnknownFields
from crdbridge.state import versions
from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.comparison.change import Kind
from crdbridge_converters.schema.comparison.changes import changes
from crdbridge_converters.schema.paths import render


def would_be_pruned(cluster: Cluster, live: Crd, storage: str) -> Iterator[Finding]:
    if live.has_webhook:
        return
    for version in versions.stored(live):
        if version == storage:
            continue
        for path, holder in _fields_without_a_place(cluster, live, version, storage).items():
            yield Finding.of(
                Id.REWRITE_PRUNES,
                live.name,
                f"{storage} has no place for it and there is no webhook, so a rewrite drops it",
                version=version,
                path=path,
                object=holder,
                fix="serve converters for this CRD, or give up the field with --allow rewrite-prunes",
            )


def _fields_without_a_place(
    cluster: Cluster, live: Crd, version: str, storage: str
) -> Mapping[str, str | None]:
    """Each path, with an object that has it. Where the version is not served, its schema says."""
    source, target = live.versions[version].schema, live.versions[storage].schema
    if version in live.served:
        return UnknownFields(target, cluster.items(urls.objects(live, version))).holders
    lost = (
        each
        for each in changes(source, target)
        if each.kind in (Kind.FIELD_REMOVED, Kind.PRUNING_ENABLED) or (each.total and each.loses_data)
    )
    return dict.fromkeys(render(each.path) for each in lost)
