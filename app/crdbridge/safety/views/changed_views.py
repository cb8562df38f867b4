"""The check that the gate calls: every view of every object, compared."""

from collections.abc import Iterator

from crdbridge.catalogue import Id
from crdbridge.findings import Finding
from crdbridge.safety import fixes
from crdbridge.safety.evidence import Evidence
from crdbridge.safety.proposal import Proposal
from crdbridge.safety.views.candidate import Candidate
from crdbridge.safety.views.comparison import mismatches
from crdbridge.safety.views.live_views import LiveViews, NotAllRead
from crdbridge.safety.views.tally import Tally
from crdbridge.state.records import OWNER
from crdbridge_converters.values import name_of


def changed_views(proposal: Proposal, evidence: Evidence) -> Iterator[Finding]:
    old, pipeline, cluster = proposal.old, proposal.pipeline, evidence.cluster
    if old is None or pipeline is None:
        return
    today_carries = OWNER in old.annotations if cluster else evidence.old_converters_carry
    candidate, tally = Candidate(old, proposal.new, pipeline, today_carries), Tally(proposal)
    for example, views in evidence.offline_views:
        shared = {name: view for name, view in views.items() if name in candidate.versions}
        tally.add(mismatches(candidate, shared), example)
    if cluster and old.has_webhook and old.established and candidate.versions:
        try:
            _compare_stored(LiveViews(cluster, old, candidate.versions), candidate, tally, evidence)
        except NotAllRead as error:
            # A release may be what mends the running webhook, so this is no reason to hold it back.
            message = f"not every view was compared, since the running webhook cannot give them: {error}"
            yield proposal.finding(
                Id.VIEWS_NOT_COMPARED, message, fix=fixes.as_shell(fixes.command("doctor", old))
            )
    yield from tally.findings()


def _compare_stored(source: LiveViews, candidate: Candidate, tally: Tally, evidence: Evidence) -> None:
    total = source.count()
    for done, views in enumerate(source, 1):
        found = mismatches(candidate, views)
        if found:
            obj = next(iter(views.values()))
            if not tally.has_all(found):
                # The apiserver's cache may hold what an earlier release gave.
                found = mismatches(candidate, source.read_again(obj))
            tally.add(found, name_of(obj))
        evidence.progress(done, max(done, total))
