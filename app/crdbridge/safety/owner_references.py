"""Objects whose ownerReferences name a version. The garbage collector needs that version to be served."""

from collections.abc import Iterator

from crdbridge.catalogue import Id
from crdbridge.cluster.api_errors import ClusterError
from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding
from crdbridge.safety.proposal import Evidence, Proposal
from crdbridge_converters.values import dig, name_of

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
_SECONDS = 20
_NAMED = 5


def owner_references(proposal: Proposal, evidence: Evidence) -> Iterator[Finding]:
    for version in proposal.withdrawn:
        if version not in evidence.owner_references:
            evidence.owner_references[version] = list(_search(evidence.reachable, proposal, version))
        yield from evidence.owner_references[version]


def _search(cluster: Cluster, proposal: Proposal, version: str) -> Iterator[Finding]:
    """In every kind that we may list."""
    crd = proposal.new
    unread: list[str] = []
    for path, name in _collections(cluster, unread):
        count, first = 0, None
        try:
            for obj in cluster.items(path, accept=_METADATA_ONLY, timeout=_SECONDS, retries=2):
                if version in map(crd.version_of, dig(obj, "metadata", "ownerReferences") or ()):
                    count, first = count + 1, first or name_of(obj)
        except ClusterError:
            unread.append(name)
        if count:
            yield proposal.finding(
                Id.OWNER_REFERENCE,
                f"{name} name {version} in ownerReferences, and will no longer be garbage collected "
                f"(objects: {count})",
                version=version,
                object=first,
                fix=f"have their controller write {crd.group}/{crd.storage} there, or patch them",
            )
    if unread:
        more = f" and {len(unread) - _NAMED} more" if len(unread) > _NAMED else ""
        message = f"could not look for ownerReferences in {', '.join(unread[:_NAMED])}{more}"
        yield proposal.finding(Id.OWNER_REFERENCE_UNKNOWN, message, version=version)


def _collections(cluster: Cluster, unread: list[str]) -> Iterator[tuple[str, str]]:
    """Each kind that can be listed: its path and its name."""
    roots = {"/api/v1": ""}
    for group in cluster.request("GET", "/apis")["groups"]:
        for each in (group["preferredVersion"], *group["versions"]):
            roots.setdefault(f"/apis/{each['groupVersion']}", f".{group['name']}")
    seen = {"events", "events.events.k8s.io", "componentstatuses"}
    for root, suffix in roots.items():
        try:
            resources = cluster.request("GET", root, timeout=_SECONDS, retries=0)["resources"]
        except ClusterError:
            unread.append(root)
            continue
        for resource in resources:
            name = resource["name"] + suffix
            if "list" in resource["verbs"] and "/" not in name and name not in seen:
                seen.add(name)
                yield f"{root}/{resource['name']}", name
