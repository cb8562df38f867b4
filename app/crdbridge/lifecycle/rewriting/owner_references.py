"""Pointing other objects' ownerReferences at the version that stays."""

from collections.abc import Iterator
from functools import partial

from crdbridge.catalogue import Id
from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.retrying import on_conflict
from crdbridge.findings import Finding
from crdbridge.safety.proposal import Proposal
from crdbridge.safety.references import METADATA_ONLY, References
from crdbridge.state.managed_fields import entries_of, is_of_a_migration
from crdbridge_converters.values import Object, dig, name_of


def rewrite_owner_references(cluster: Cluster, proposal: Proposal) -> Iterator[Finding]:
    crd, dependents = proposal.new, References(cluster).dependents
    kinds = {each for name in proposal.removed for each in dependents[f"{crd.group}/{name}", crd.kind]}
    for resource, path in sorted(kinds):
        for obj in cluster.items(path, accept=METADATA_ONLY):
            try:
                if _owners(obj, proposal):
                    on_conflict(cluster.clock, partial(_rewrite, cluster, urls.member(path, obj), proposal))
            except ApiError as error:
                message = f"the ownerReferences of this {resource} object stay: {error}"
                yield proposal.finding(Id.REWRITE_FAILED, message, object=name_of(obj))


def _owners(obj: Object | None, proposal: Proposal) -> list[Object] | None:
    """Its ownerReferences as they should be, unless they are."""
    crd, owners = proposal.new, dig(obj, "metadata", "ownerReferences") or []
    new = {"apiVersion": f"{crd.group}/{crd.storage}"}
    wanted = [each | new if crd.version_of(each) in proposal.removed else each for each in owners]
    return wanted if wanted != owners else None


def _rewrite(cluster: Cluster, path: str, proposal: Proposal) -> None:
    """The second patch gives each reference back to its manager, who could otherwise not remove it."""
    obj = cluster.get(path)
    if obj and (owners := _owners(obj, proposal)):
        metadata = {"resourceVersion": obj["metadata"]["resourceVersion"], "ownerReferences": owners}
        written = cluster.merge(path, {"metadata": metadata})
        if any(map(is_of_a_migration, entries_of(written))):
            metadata = {"resourceVersion": written["metadata"]["resourceVersion"]}
            cluster.merge(path, {"metadata": metadata | {"managedFields": entries_of(obj)}})
