"""The cluster has this release's CRD, and it names our webhook. `serve` sees to it, and `wait` waits."""

from dataclasses import dataclass

from crdbridge.cluster.api_errors import ClusterError, Forbidden, Unauthorized
from crdbridge.cluster.client import Cluster
from crdbridge.findings import ALLOW
from crdbridge.lifecycle.actions import Amend, ApplyCrd, Reattach, RemoveVersion, TakeOver, Wait
from crdbridge.lifecycle.crd_bodies import ReleaseFile, merged, rearranged, replacement, without_versions
from crdbridge.lifecycle.goals.migration import retiring
from crdbridge.lifecycle.loop import Planned, take_turn
from crdbridge.lifecycle.ownership import (
    Installation,
    WantedStanza,
    address_for,
    barred,
    is_ours,
    named_elsewhere,
)
from crdbridge.lifecycle.readiness import cannot_convert
from crdbridge.safety import fixes
from crdbridge.safety.proposal import Evidence, Proposal
from crdbridge.state import records, versions
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.live_crds import find_crd
from crdbridge.state.liveness import LiveLeases
from crdbridge.state.records import OWNER, awaits_reinstall
from crdbridge.state.replicas import READY, STALLED, Replica, Replicas
from crdbridge.state.stanza import points_at
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.registry import Registry

_SLOW_APISERVERS = 5
"""Seconds in which every apiserver is taken to have loaded a new version."""
_SLOW_SERVICE = 10
"""Seconds in which a ready replica is taken to be behind its Service: a probe passes, and routes follow."""
_OF_A_REMOVAL = (Reason.HARM, Reason.REMOVAL, Reason.REFUSED)
"""These say why a stalled replica could not remove the version that it lacks."""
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

    def plan(self, state: State, now: float) -> Planned:
        live, me = state.crd, state.replicas[self.replica]
        if live is None:
            return self._create(state)
        if self.installation.leaves_stanza_of(live):
            return named_elsewhere(live, me) or _lacking(state, live, me, is_removing=False)
        if hold := barred(live, me, self.installation) or self._being_uninstalled(state, live):
            return hold
        if state.is_being_deleted:
            return Hold(Reason.DELETING, str(fixes.being_deleted(live)))
        wanted = None if self.installation.attach else self.file.unapplied(live)
        if hold := _lacking(state, live, me, is_removing=isinstance(wanted, Crd)):
            return hold
        if records.awaits_reinstall(live) and not isinstance(wanted, Crd):
            return self._reattach(state, live)
        if not is_ours(live, self.was_ours, me, self.installation) and (
            live.has_webhook or not isinstance(wanted, Crd)
        ):
            return self._claim(state, now, live)
        if not isinstance(wanted, Crd):
            return wanted
        unconverted = me.lacks(live.name, versions.cleaned(live))
        if me.state == STALLED and unconverted and not state.lacking(me):
            return self._make_room(live, wanted, unconverted)
        if (hold := self._other_files(state.active)) or me.state != READY:
            return hold
        if (leader := self._leader(state.active)) != self.replica:
            return state.replicas[leader].held(state.name)
        return self._upgrade(state, now, live, wanted)

    def _make_room(self, live: Crd, wanted: Crd, going: list[str]) -> RemoveVersion:
        """A replica is unready while the CRD lists a version that it lacks, so it removes unused ones."""
        now, then = without_versions(live, going), without_versions(wanted, going)
        patch = retiring(live, now, going, live.storage)
        return RemoveVersion(f"removed {', '.join(going)}", Proposal(live, then, self.registry), patch)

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

    def _reattach(self, state: State, live: Crd) -> Planned:
        """Undo `detach --unserve`, where no CRD file of ours is to be written."""
        if state.replicas[self.replica].state != READY:
            return None
        if hold := _waiting_for_converters(state):
            return hold
        unserved, active = records.listed(live, records.UNSERVED), state.active.values()
        returning = set(unserved).difference(*(each.lacks(live.name, unserved) for each in active))
        served = rearranged(live, live.versions, {*live.served, *returning}, live.storage)
        annotations = _REATTACHED | {records.CLEANED: ",".join(versions.cleaned(served)) or None}
        patch = self._stanza(state).patch(live)
        patch["metadata"]["annotations"] |= annotations
        patch["spec"]["versions"] = served.spec["versions"]
        proposal = Proposal(live, Crd(merged(live.raw, patch)), self.registry)
        return Reattach("attached the CRD again", proposal, patch)

    def _create(self, state: State) -> Planned:
        if self.installation.attach:
            mode = "observe" if self.installation.observe else "attach"
            return Hold(Reason.ABSENT, f"it is not installed, and --crds {mode} leaves that to you")
        # A stalled replica counts here: it may be about to start, now that the CRD has gone.
        return self._other_files(state.replicas) or self._apply(state, self.file.crd, self.file.crd)

    def _claim(self, state: State, now: float, live: Crd) -> Planned:
        """Write the owner and the stanza, and nothing else."""
        if not live.prunes:
            message = "preserveUnknownFields forbids a webhook: install what `crdbridge modernize` prints"
            return Hold(Reason.LEGACY, message)
        if state.replicas[self.replica].state != READY:
            return None
        if hold := _waiting_for_converters(state):
            return hold
        left = self.ready_since + min(self.settle, _SLOW_SERVICE) - now
        if left > 0 and live.has_webhook and not points_at(live, state.replicas[self.replica].address):
            return Wait("Waiting for requests to reach this replica, before it takes them over", left)
        patch = self._stanza(state).patch(live)
        if not live.has_webhook:
            return Amend("wrote spec.conversion", Proposal(live, live), patch)
        if (leader := self._leader(state.active)) != self.replica:
            return state.replicas[leader].held(state.name)
        coming = self.file.once_applied(live, self.installation.attach)
        return TakeOver("wrote spec.conversion", Proposal(live, coming, self.registry), patch)

    def _leader(self, active: Replicas) -> str:
        """Of the ready replicas of this release, the one that does what takes a scan of the objects."""
        mine = (READY, active[self.replica].release)
        return min(name for name, each in active.items() if (each.state, each.release) == mine)

    def _upgrade(self, state: State, now: float, live: Crd, wanted: Crd) -> Planned:
        first = _first_write(wanted, live)
        left = state.versions_since + min(self.settle, _SLOW_APISERVERS) - now
        if first.storage != live.storage and left > 0:
            return Wait(f"Waiting for every apiserver to serve {first.storage}", left)
        return self._apply(state, first, wanted)

    def _apply(self, state: State, crd: Crd, wanted: Crd) -> ApplyCrd:
        """`crd` is `wanted`, or the first of two writes that lead to it."""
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
        if live and crd is not wanted and ALLOW in live.annotations:
            # The waiver lasts until the storage version has followed.
            annotations[ALLOW] = live.annotations[ALLOW]
        body = merged(body, {"metadata": {"annotations": annotations}})
        return ApplyCrd("applied the CRD", Proposal(live, wanted, self.registry), body, creates_by_name=True)

    def _stanza(self, state: State) -> WantedStanza:
        address = address_for(state.crd, state.replicas[self.replica], state.replicas)
        return WantedStanza(self.installation, address, self.authorities)

    def _other_files(self, replicas: Replicas) -> Hold | None:
        others = [each for each in replicas.values() if each.digest(self.file.crd.name) != self.file.digest]
        if not others:
            return None
        named = ", ".join(sorted({each.release or "unknown" for each in others}))
        return Hold(Reason.ROLLOUT, f"waiting for the replicas with another CRD to stop (release {named})")


def _waiting_for_converters(state: State) -> Hold | None:
    if any(map(state.lacking, state.active.values())):
        return Hold(Reason.ROLLOUT, "waiting for the replicas that cannot convert all its versions to stop")
    return None


def _lacking(state: State, live: Crd, me: Replica, is_removing: bool) -> Hold | None:
    lacking = state.lacking(me)
    if not lacking or me.state != READY:
        return None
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


@dataclass(frozen=True)
class Arrival:
    """The goal of `wait`. Only the replicas can bring it about."""

    installation: Installation
    file: ReleaseFile

    def plan(self, state: State, now: float) -> Hold | None:
        """A replica's Lease has what its own last turn said, so this need not judge anything again."""
        live, file, owner = state.crd, self.file, self.installation.owner
        if live and state.is_being_deleted:
            return Hold(Reason.DELETING, str(fixes.being_deleted(live)))
        ours = [
            each
            for each in state.replicas.values()
            if (each.release, each.digest(state.name)) == (file.release, file.digest)
        ]
        for replica in ours:
            if replica.stalled:
                hold = replica.held(state.name)
                return (
                    hold if hold and hold.reason in _OF_A_REMOVAL else Hold(Reason.STALLED, replica.stalled)
                )
        for replica in ours:
            # Objects migrate after a release has arrived.
            if (hold := replica.held(state.name)) and hold.reason != Reason.MIGRATION:
                return hold
        if not any(replica.state == READY for replica in ours):
            return Hold(
                Reason.ROLLOUT, f"no replica of {owner} with this release and these CRD files is ready"
            )
        live = live and self.installation.as_recorded(live, ours[0].address)
        if not live or not live.established or live.annotations.get(OWNER) != owner:
            return Hold(Reason.ROLLOUT, "it is not yet installed")
        wanted = None if self.installation.attach else file.unapplied(live)
        if isinstance(wanted, Hold):
            return wanted
        if wanted or awaits_reinstall(live):
            return Hold(Reason.ROLLOUT, "it is not yet applied")
        if all(replica.awaits_hook(state.name) for replica in ours):
            return Hold(Reason.ROLLOUT, "its admission hook is not yet registered")
        return None


def wait(cluster: Cluster, installation: Installation, files: list[ReleaseFile], seconds: float) -> None:
    clock = cluster.clock
    deadline = clock.monotonic() + seconds
    leases = LiveLeases.of_installation(cluster, *installation.owner.split("/", 1))
    while reasons := _outstanding(cluster, leases, [Arrival(installation, file) for file in files]):
        if clock.monotonic() >= deadline:
            raise CrdbridgeError("\n".join([f"release {files[0].release} has not arrived:", *reasons]))
        clock.sleep(min(1, seconds / 20))


def _outstanding(cluster: Cluster, leases: LiveLeases, goals: list[Arrival]) -> list[str]:
    reasons = []
    try:
        replicas = leases.replicas()
        for goal in goals:
            state = State(goal.file.crd.name, find_crd(cluster, goal.file.crd.name), replicas)
            planned = take_turn(state, goal, cluster.clock.monotonic(), Evidence(cluster)).planned
            if isinstance(planned, Hold):
                reasons.append(f"{state.name}: {planned.message}")
    except (Unauthorized, Forbidden):
        raise
    except ClusterError as error:
        return [str(error)]
    return reasons
