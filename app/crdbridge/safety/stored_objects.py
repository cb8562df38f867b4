"""Judging the objects that a cluster holds, a page at a time."""

from collections.abc import Iterator

from crdbridge.catalogue import Id
from crdbridge.cluster import urls
from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding
from crdbridge.safety.admission import DryRun
from crdbridge.safety.object_harm import harm_to, managed_at_removed_versions
from crdbridge.safety.proposal import Proposal
from crdbridge.state import versions
from crdbridge.state.live_crds import stored_objects
from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.comparison.changes import changes

_BY_SCHEMA = (Id.OBJECT_REJECTED, Id.OBJECT_PRUNED, Id.OBJECT_ALREADY_INVALID)


def could_harm(proposal: Proposal) -> bool:
    """If not, there is no need to read the objects."""
    old, new = proposal.old, proposal.new
    if old is None:
        return False
    if old.versions.keys() != new.versions.keys() or proposal.moves_storage:
        return True
    if (old.has_webhook and not proposal.has_webhook) or set(new.served) - set(old.served):
        return True
    return any(_is_stricter(old, new, name) for name in new.versions)


def _is_stricter(old: Crd, new: Crd, version: str) -> bool:
    return bool(changes(old.versions[version].schema, new.versions[version].schema))


def harm_to_stored(cluster: Cluster, proposal: Proposal, dry_run: DryRun | None) -> Iterator[Finding]:
    live = proposal.old
    assert live
    first = versions.for_reading(live)
    if first is None:
        yield proposal.finding(Id.OBJECTS_UNREAD, "no version is served, so no object was judged", "warning")
        return
    yield from harm_to(proposal, stored_objects(cluster, live), dry_run, also_judged_at=live.versions)
    if proposal.pipeline or not (live.has_webhook and proposal.has_webhook):
        return
    # With no converters at hand, the cluster's own webhook shows the objects at the other versions.
    for version in live.served:
        if (
            version != first
            and version in proposal.served_or_stored
            and _is_stricter(live, proposal.new, version)
        ):
            found = harm_to(proposal, cluster.items(urls.objects(live, version)), dry_run)
            yield from (each for each in found if each.id in _BY_SCHEMA and each.version == version)


def names_of_removed_versions(cluster: Cluster, proposal: Proposal) -> Iterator[Finding]:
    """All that can go wrong with an object where no schema changes."""
    if proposal.old and proposal.removed:
        for obj in stored_objects(cluster, proposal.old):
            yield from managed_at_removed_versions(proposal, obj)
