"""The goal of `serve`: the cluster has this release's CRD, and it names our webhook."""

from dataclasses import dataclass

from crdbridge.findings import ALLOW
from crdbridge.lifecycle.actions import Patch, Replace, Wait
from crdbridge.lifecycle.crd_bodies import merged, rearranged, replacement
from crdbridge.lifecycle.ownership import Installation, WantedStanza, address_for, barred, is_ours, points_at
from crdbridge.lifecycle.plan import Step
from crdbridge.lifecycle.proof import taking_requests
from crdbridge.lifecycle.readiness import cannot_convert
from crdbridge.lifecycle.release_file import ReleaseFile
from crdbridge.safety import fixes
from crdbridge.safety.proposal import Proposal
from crdbridge.state import records, versions
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.replicas import READY, STALLED, Replica, Replicas
from crdbridge_converters.crd import Crd
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.registry import Registry
from crdbridge_converters.values import dig

_SLOW_APISERVERS = 5
"""Seconds in which every apiserver is taken to have loaded a new version."""
_SLOW_SERVICE = 10
"""Seconds in which a ready replica is taken to be behind its Service: a probe passes, and routes follow."""
_REATTACHED: dict[str, str | None] = {records.DETACHED: None, records.UNSERVED: None}


@dataclass(frozen=True)
class Release:
    """As one replica pursues it. Every replica plans, and at most one finds that it is to write."""

    file: ReleaseFile
    installation: Installation
    replica: str
    """This one's name, among the state's replicas."""
    registry: Registry | None = None
    authorities: frozenset[bytes] | None = None
    was_ours: bool = False
    """The CRD had our owner annotation, before someone replaced it without."""
    settle: float = 0
    ready_since: float = 0
    """When this replica became ready."""
    saw_it_attached: bool = False
    """This replica has seen the CRD with no record of a detachment, so is no later install."""

    def plan(self, state: State, now: float) -> Step:
        live, me = state.crd, state.replicas[self.replica]
        if live is None:
            return self._create(state)
        if hold := barred(live, me, self.installation) or self._being_uninstalled(state, live):
            return hold
        if dig(live.raw, "metadata", "deletionTimestamp"):
            return None
        active = {name: replica for name, replica in state.replicas.items() if replica.state != STALLED}
        wanted = None if self.installation.attach else self.file.unapplied(live)
        if hold := _lacking(live, me, self.file.crd, is_removing=isinstance(wanted, Crd)):
            return hold
        if records.awaits_reinstall(live) and not isinstance(wanted, Crd):
            return self._reattach(state, live, active)
        if not is_ours(live, self.was_ours, me, self.installation) and (
            live.has_webhook or not isinstance(wanted, Crd)
        ):
            return self._claim(state, now, live, active)
        if not isinstance(wanted, Crd):
            return wanted
        if (hold := self._other_files(active)) or me.state != READY:
            return hold
        if (leader := self._leader(active)) != self.replica:
            return active[leader].held(state.name)
        return self._upgrade(state, now, live, wanted)

    def _being_uninstalled(self, state: State, live: Crd) -> Hold | None:
        """`detach --unserve` stands until every replica that was running at the time has stopped.

        A draining one counts: a pod that started during the uninstall is told to stop a moment after it.
        """
        if not records.is_detached_until_reinstall(live):
            return None
        if self.saw_it_attached:
            progress = "`detach --unserve` has begun" if live.has_webhook else "it is detached"
            undoing = f"kubectl annotate crd {live.name} {records.DETACHED}-"
            return Hold(
                Reason.DETACHED, f"{progress}, for an uninstall. To stay installed instead: {undoing}"
            )
        for name, replica in state.replicas.items():
            hold = replica.held(live.name)
            if name != self.replica and hold and hold.reason == Reason.DETACHED:
                return Hold(Reason.ROLLOUT, "waiting for the replicas that ran when it was detached to stop")
        return None

    def _reattach(self, state: State, live: Crd, active: Replicas) -> Step:
        """Undo `detach --unserve`, where no CRD file of ours is to be written."""
        if state.replicas[self.replica].state != READY:
            return None
        if hold := _waiting_for_converters(live, active):
            return hold
        converted = [set(each.versions(live.name)) for each in active.values()]
        returning = set(records.listed(live, records.UNSERVED)).intersection(*converted)
        served = rearranged(live, live.versions, {*live.served, *returning}, live.storage)
        annotations = _REATTACHED | {records.CLEANED: ",".join(versions.cleaned(served)) or None}
        patch = self._stanza(state).patch(live)
        patch["metadata"]["annotations"] |= annotations
        patch["spec"]["versions"] = served.spec["versions"]
        pipeline = Pipeline(self.registry, served) if self.registry else None
        proposal = Proposal(live, Crd(merged(live.raw, patch)), live=True, pipeline=pipeline)
        return Patch("attached the CRD again", proposal, live, patch)

    def _create(self, state: State) -> Step:
        if self.installation.attach:
            return Hold(Reason.ABSENT, "it is not installed, and --crds attach leaves that to you")
        # A stalled replica counts here: it may be about to start, now that the CRD has gone.
        return self._other_files(state.replicas) or self._replace(state, self.file.crd, None)

    def _claim(self, state: State, now: float, live: Crd, active: Replicas) -> Step:
        """Write the owner and the stanza, and nothing else."""
        if not live.prunes:
            message = "preserveUnknownFields forbids a webhook: install what `crdbridge modernize` prints"
            return Hold(Reason.LEGACY, message)
        if state.replicas[self.replica].state != READY:
            return None
        if hold := _waiting_for_converters(live, active):
            return hold
        left = self.ready_since + min(self.settle, _SLOW_SERVICE) - now
        if left > 0 and live.has_webhook and not points_at(live, state.replicas[self.replica].address):
            return Wait("Waiting for requests to reach this replica, before it takes them over", left)
        proposal = None
        if live.has_webhook and self.registry:
            if (leader := self._leader(active)) != self.replica:
                return active[leader].held(state.name)
            proposal = taking_requests(self.file, self.installation, self.registry, live, {})
        return Patch("wrote spec.conversion", proposal, live, self._stanza(state).patch(live))

    def _leader(self, active: Replicas) -> str:
        """Of the ready replicas of this release, the one that does what takes a scan of the objects."""
        mine = (READY, active[self.replica].release)
        return min(name for name, each in active.items() if (each.state, each.release) == mine)

    def _upgrade(self, state: State, now: float, live: Crd, wanted: Crd) -> Step:
        first = _first_write(wanted, live)
        left = state.versions_since + min(self.settle, _SLOW_APISERVERS) - now
        if first.storage != live.storage and left > 0:
            return Wait(f"Waiting for every apiserver to serve {first.storage}", left)
        # The gate judges where the release ends, even if that takes a second write.
        pipeline = Pipeline(self.registry, wanted) if self.registry else None
        return self._replace(state, first, Proposal(live, wanted, live=True, pipeline=pipeline))

    def _replace(self, state: State, crd: Crd, proposal: Proposal | None) -> Replace:
        live, stanza = state.crd, self._stanza(state)
        body = replacement(crd, live)
        if (
            live
            and live.has_webhook
            and is_ours(live, False, state.replicas[self.replica], self.installation)
        ):
            body["spec"]["conversion"] = live.spec["conversion"]
        else:
            body["spec"]["conversion"] = stanza.conversion(live)
        annotations = stanza.annotations() | self.file.annotations(live) | _REATTACHED
        if live and proposal and crd is not proposal.new and ALLOW in live.annotations:
            # The waiver lasts until the storage version has followed.
            annotations[ALLOW] = live.annotations[ALLOW]
        converted = state.replicas[self.replica].versions(crd.name)
        # No object can name a version that the cluster has not had, so one without a step is never in use.
        new = [name for name in versions.idle(crd) if not live or name not in live.versions]
        if unused := [name for name in new if name not in converted]:
            cleaned = {*unused, *records.listed(Crd(body), records.CLEANED)}
            annotations[records.CLEANED] = ",".join(name for name in crd.versions if name in cleaned)
        body = merged(body, {"metadata": {"annotations": annotations}})
        return Replace("applied the CRD", proposal, body, creates_by_name=True)

    def _stanza(self, state: State) -> WantedStanza:
        address = address_for(state.crd, state.replicas[self.replica], state.replicas)
        return WantedStanza(self.installation, address, self.authorities)

    def _other_files(self, replicas: Replicas) -> Hold | None:
        others = [each for each in replicas.values() if each.digest(self.file.crd.name) != self.file.digest]
        if not others:
            return None
        named = ", ".join(sorted({each.release or "unknown" for each in others}))
        return Hold(Reason.ROLLOUT, f"waiting for the replicas with another CRD to stop (release {named})")


def _waiting_for_converters(live: Crd, active: Replicas) -> Hold | None:
    if any(set(versions.in_use(live)) - set(each.versions(live.name)) for each in active.values()):
        return Hold(Reason.ROLLOUT, "waiting for the replicas that cannot convert all its versions to stop")
    return None


def _lacking(live: Crd, me: Replica, file: Crd, is_removing: bool) -> Hold | None:
    lacking = [name for name in versions.in_use(live) if name not in me.versions(live.name)]
    if not lacking or me.state != READY:
        return None
    if without_steps := [name for name in lacking if name in file.versions]:
        message = f"release {me.release} has no step for {live.name} {', '.join(without_steps)}"
        return Hold(Reason.VERSIONS, f"{message}, still in use. {fixes.out_of_use(live, without_steps)}")
    message = cannot_convert(live.name, lacking, me, live)
    if is_removing:
        return Hold(
            Reason.REMOVAL, f"{message}. A release that has it with served: false prepares its removal"
        )
    return Hold(Reason.VERSIONS, f"{message}. Converters must be rolled out before the CRD that needs them")


def _first_write(wanted: Crd, live: Crd) -> Crd:
    """A version is stored only once the apiserver has been seen to convert to it."""
    if wanted.storage == live.storage or wanted.storage in live.served or live.storage not in wanted.versions:
        return wanted
    if wanted.storage in live.versions and wanted.storage not in wanted.served:
        return wanted
    still_served = [live.storage] if live.storage in live.served else []
    return rearranged(wanted, wanted.versions, [*wanted.served, *still_served], live.storage)
