"""Which checks each kind of change gets. A change is safe if none of them gives an error.

A check that cannot be finished gives an error too, or raises. To add one, write a function that yields
findings, and call it from here.
"""

from collections.abc import Iterable, Iterator

from crdbridge.catalogue import Id
from crdbridge.cluster.api_errors import ApiError, Forbidden, Unauthorized
from crdbridge.findings import Finding
from crdbridge.safety import fixes
from crdbridge.safety.crd_changes import bundle_gap, crd_changes
from crdbridge.safety.dry_run import refusals
from crdbridge.safety.object_harm import (
    could_harm,
    harm_to,
    harm_to_stored,
    managed_at_removed_versions,
    rules_left_out,
)
from crdbridge.safety.probe import conversion_failure
from crdbridge.safety.proposal import Evidence, Proposal
from crdbridge.safety.references import References
from crdbridge.safety.views.changed_views import changed_views
from crdbridge.safety.waiting_values import objects_to_rewrite, waiting_values
from crdbridge.safety.withdrawn_versions import (
    carried_values,
    incomplete_objects,
    objects_to_withdraw_from,
)
from crdbridge.safety.without_webhook import (
    differences_without_webhook,
    manifest_would_undo,
    webhook_still_needed,
    would_be_pruned,
)
from crdbridge.state.live_crds import stored_objects

Findings = Iterator[Finding]


def of_new_crd(proposal: Proposal, evidence: Evidence) -> Findings:
    """A CRD that brings schemas of its own."""
    of_crds = [*crd_changes(proposal), *differences_without_webhook(proposal)]
    yield from _at_most_warnings(of_crds) if evidence.unattended else of_crds
    if evidence.thorough:
        yield from bundle_gap(proposal, evidence)
    if evidence.sandbox:
        yield from evidence.sandbox.install(proposal)
    elif not evidence.unattended and (evidence.thorough or could_harm(proposal)):
        yield from rules_left_out(proposal)
    if not evidence.sandbox and (evidence.thorough or evidence.unattended):
        yield from refusals(proposal, evidence)
    yield from harm_to(proposal, evidence, evidence.given)
    yield from carried_values(proposal, evidence.given)
    if proposal.moves_storage:
        yield from waiting_values(proposal, evidence.given)
    try:
        if evidence.cluster and proposal.old and proposal.old.established:
            yield from _of_stored_objects(proposal, evidence)
    except ApiError as error:
        denied = isinstance(error, Forbidden | Unauthorized)
        fix = None if denied else fixes.as_shell(fixes.command("doctor", proposal.new))
        message = f"the objects cannot be listed: {error.text(evidence.shows_values)}"
        yield proposal.finding(Id.OBJECTS_UNREAD, message, fix=fix)


def _of_stored_objects(proposal: Proposal, evidence: Evidence) -> Findings:
    if could_harm(proposal) or evidence.sandbox or (proposal.registry and evidence.thorough):
        yield from harm_to_stored(proposal, evidence)
    if proposal.moves_storage and (failure := conversion_failure(proposal, evidence, proposal.still_served)):
        # Whoever applies a file by hand may be moving storage back, away from a version that is broken.
        yield from [failure] if evidence.unattended else _at_most_warnings([failure])
    else:
        yield from _of_withdrawn_versions(proposal, evidence)
        if proposal.moves_storage:
            yield from waiting_values(proposal, objects_to_rewrite(evidence.reachable, proposal))


def of_observed_crd(proposal: Proposal, evidence: Evidence) -> Findings:
    """Another controller writes it, and may have done so already. No read then shows what was pruned."""
    for finding in of_new_crd(proposal, evidence):
        is_unseen = proposal.new.revision and finding.id in (Id.FIELD_REMOVED, Id.PRUNING_ENABLED)
        is_held = finding.id == Id.VERSION_REMOVED or (is_unseen and finding.version in proposal.stored)
        yield finding.model_copy(update={"severity": "error"}) if is_held else finding


def of_new_converters(proposal: Proposal, evidence: Evidence) -> Findings:
    """Converters that take the running webhook's place."""
    return changed_views(proposal, evidence)


def of_rollback(proposal: Proposal, evidence: Evidence) -> Findings:
    """Earlier converters undo what a later release changed. That is their purpose."""
    for finding in changed_views(proposal, evidence):
        if finding.id in (Id.OBJECT_UNCONVERTIBLE, Id.VIEWS_NOT_COMPARED):
            yield finding
        else:
            yield from _at_most_warnings([finding])


def of_migration(proposal: Proposal, evidence: Evidence) -> Findings:
    """Every object is written again, and then the proposal's versions go, if any do."""
    if proposal.removed:
        yield from refusals(proposal, evidence)
    if failure := conversion_failure(proposal, evidence, proposal.still_served):
        yield failure
        return
    yield from would_be_pruned(evidence.reachable, proposal.live, proposal.new.storage)
    yield from waiting_values(proposal, objects_to_rewrite(evidence.reachable, proposal))
    yield from _of_withdrawn_versions(proposal, evidence)


def of_removal(proposal: Proposal, evidence: Evidence) -> Findings:
    """Versions go, with no further rewrite."""
    yield from refusals(proposal, evidence)
    for obj in stored_objects(evidence.reachable, proposal.live):
        yield from managed_at_removed_versions(proposal, obj)
    yield from _of_withdrawn_versions(proposal, evidence)


def of_unserving(proposal: Proposal, evidence: Evidence) -> Findings:
    """Versions stop being served until a reinstall. They keep their place, and their carried values."""
    live = proposal.live
    # The webhook is going, and may have gone. Only a migration of the stored objects takes it.
    is_migrated = proposal.stored == [live.storage]
    if failure := conversion_failure(proposal, evidence, [live.storage] if is_migrated else live.served):
        yield failure
        return
    yield from would_be_pruned(evidence.reachable, live, live.storage)
    yield from manifest_would_undo(proposal)
    if not is_migrated:
        for obj in objects_to_withdraw_from(evidence.reachable, proposal):
            yield from incomplete_objects(proposal, obj)
    yield from _at_most_warnings(_of_references(proposal, evidence))


def of_detaching(proposal: Proposal, evidence: Evidence) -> Findings:
    if proposal.live.has_webhook and proposal.live.established:
        yield from webhook_still_needed(evidence.reachable, proposal.live)


def _of_withdrawn_versions(proposal: Proposal, evidence: Evidence) -> Findings:
    yield from carried_values(proposal, objects_to_withdraw_from(evidence.reachable, proposal))
    yield from _of_references(proposal, evidence)


def _of_references(proposal: Proposal, evidence: Evidence) -> Findings:
    if proposal.withdrawn:
        evidence.references[:] = evidence.references or [References(evidence.reachable)]
        yield from evidence.references[0].of_withdrawn(proposal)


def _at_most_warnings(findings: Iterable[Finding]) -> Findings:
    for finding in findings:
        yield finding.model_copy(update={"severity": "warning"}) if finding.severity == "error" else finding
