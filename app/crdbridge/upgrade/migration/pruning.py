"""Without a webhook, a rewrite drops each field that the storage version lacks."""

from collections.abc import Iterator

from crdbridge.cluster import urls
from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding
from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.paths import generic, render
from crdbridge_converters.values import name_of


def would_be_pruned(cluster: Cluster, live: Crd, storage: str) -> Iterator[Finding]:
    if live.has_webhook:
        return
    target = live.versions[storage].schema
    for version in sorted({*live.stored_versions, live.storage} & live.versions.keys() - {storage}):
        holders: dict[str, str | None] = {}
        if version in live.served:
            for obj in cluster.items(urls.objects(live, version)):
                for place, _ in target.undeclared(obj):
                    holders.setdefault(render(generic(place)), name_of(obj))
        else:
            for path, node in live.versions[version].schema.walk():
                there = target.at(path)
                closed = there and node.open and not there.open
                if closed or (there is None and target.at(path[:-1])):
                    holders[render(path)] = None
        for where, holder in holders.items():
            yield Finding(
                id="rewrite-prunes",
                severity="error",
                crd=live.name,
                version=version,
                path=where,
                object=holder,
                message=f"{storage} has no place for it and there is no webhook, so a rewrite drops it",
                fix="serve converters for this CRD, or give up the field with --allow rewrite-prunes",
            )
