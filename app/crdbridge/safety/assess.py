"""The gate: the only judge of whether a proposal is safe.

It knows nothing of commands. What a proposal does decides which checks it gets, and it is safe if none of
them gives an error. To add a check, write a function that yields findings, and call it from here.
"""

from collections.abc import Collection, Iterable, Iterator

from crdbridge.catalogue import Id
from crdbridge.cluster.api_errors import ApiError, Forbidden, Unauthorized
from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding, errors, waive
from crdbridge.safety import fixes
from crdbridge.safety.carried_values import carried_values, carried_values_in_cluster
from crdbridge.safety.crd_changes import crd_changes
from crdbridge.safety.evidence import Evidence
from crdbridge.safety.manifests import manifest_would_undo
from crdbridge.safety.object_harm import harm_to, rules_left_out
from crdbridge.safety.owner_references import owner_references
from crdbridge.safety.probe import conversion_failure
from crdbridge.safety.proposal import Proposal
from crdbridge.safety.rewrite_pruning import would_be_pruned
from crdbridge.safety.stored_objects import could_harm, harm_to_stored, names_of_removed_versions
from crdbridge.safety.views.changed_views import changed_views
from crdbridge.safety.views.implied_waivers import implied_waivers
from crdbridge.safety.without_webhook import differences_without_webhook, webhook_still_needed
from crdbridge_converters.crd import Crd


def assess(
    proposal: Proposal, evidence: Evidence, allow: Collection[str] = (), *, unattended: bool = False
) -> Iterator[Finding]:
    """Findings as they turn up, with the waivers applied.

    `unattended` is for `serve`. Nobody is there to weigh what a stricter schema might do to clients, so only
    harm to what is really stored is an error.
    """
    return waived(proposal, _findings(proposal, evidence, unattended), allow)


def waived(proposal: Proposal, findings: Iterable[Finding], allow: Collection[str]) -> Iterator[Finding]:
    """With `allow` and the CRDs' own waivers applied."""
    # An old file's annotation was for an earlier change. The live CRD's is for this one.
    crds = [proposal.new, proposal.old] if proposal.old and proposal.live else [proposal.new]
    implied = []
    if proposal.changes_converters:
        implied = implied_waivers(proposal, lambda finding: not errors(waive([finding], allow, *crds)))
    for finding in findings:
        yield from waive([finding], [*allow, *implied], *crds)


def _findings(proposal: Proposal, evidence: Evidence, unattended: bool) -> Iterator[Finding]:
    try:
        if proposal.changes_crd:
            yield from _of_new_crd(proposal, evidence, unattended)
        if proposal.changes_converters:
            yield from _of_new_converters(proposal, evidence)
    except ApiError as error:
        if not proposal.from_file:
            raise
        denied = isinstance(error, Forbidden | Unauthorized)
        fix = None if denied else fixes.as_shell(fixes.command("doctor", proposal.new))
        yield proposal.finding(Id.OBJECTS_UNREAD, f"the objects cannot be listed: {error}", fix=fix)


def _of_new_converters(proposal: Proposal, evidence: Evidence) -> Iterator[Finding]:
    for finding in changed_views(proposal, evidence):
        # A rollback undoes what a later release changed. That is its purpose.
        if proposal.is_rollback and finding.id != Id.OBJECT_UNCONVERTIBLE:
            yield from _at_most_warnings([finding])
        else:
            yield finding


def _of_new_crd(proposal: Proposal, evidence: Evidence, unattended: bool) -> Iterator[Finding]:
    if proposal.from_file:
        yield from _at_most_warnings(_of_crds(proposal)) if unattended else _of_crds(proposal)
        yield from _of_given_objects(proposal, evidence, unattended)
    live, cluster = proposal.old, evidence.cluster
    if live and cluster and live.established:
        yield from _of_cluster(proposal, live, cluster, evidence, unattended)


def _of_crds(proposal: Proposal) -> Iterator[Finding]:
    yield from crd_changes(proposal)
    if not proposal.has_webhook:
        yield from differences_without_webhook(proposal)


def _of_given_objects(proposal: Proposal, evidence: Evidence, unattended: bool) -> Iterator[Finding]:
    sandbox = evidence.sandbox
    if sandbox:
        yield from sandbox.install(proposal)
    elif not unattended and (evidence.thorough or could_harm(proposal)):
        yield from rules_left_out(proposal)
    yield from harm_to(proposal, evidence.given, sandbox.dry_run if sandbox else None)
    yield from carried_values(proposal, evidence.given)


def _of_cluster(
    proposal: Proposal, live: Crd, cluster: Cluster, evidence: Evidence, unattended: bool
) -> Iterator[Finding]:
    if proposal.from_file and (
        could_harm(proposal) or evidence.sandbox or (proposal.pipeline and evidence.thorough)
    ):
        yield from harm_to_stored(cluster, proposal, evidence.sandbox.dry_run if evidence.sandbox else None)
    if (proposal.rewrites or proposal.moves_storage) and (failure := conversion_failure(cluster, proposal)):
        # Whoever applies a file by hand may be moving storage back, away from a version that is broken.
        by_hand = proposal.from_file and not unattended
        yield from _at_most_warnings([failure]) if by_hand else [failure]
        return
    if proposal.rewrites:
        yield from would_be_pruned(cluster, live, proposal.new.storage)
    elif not proposal.from_file:
        yield from names_of_removed_versions(cluster, proposal)
    if not proposal.from_file and not proposal.rewrites and live.has_webhook and not proposal.has_webhook:
        yield from webhook_still_needed(cluster, live)
    if proposal.until_reinstall:
        yield from manifest_would_undo(proposal, live)
    yield from carried_values_in_cluster(cluster, proposal)
    for version in proposal.withdrawn:
        if version not in evidence.owner_references:
            evidence.owner_references[version] = list(owner_references(cluster, proposal, version))
        yield from evidence.owner_references[version]


def _at_most_warnings(findings: Iterable[Finding]) -> Iterator[Finding]:
    for finding in findings:
        yield finding.model_copy(update={"severity": "warning"}) if finding.severity == "error" else finding
