"""Whether a replica may take requests, and what it must prove first. Nothing here calls a cluster."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from crdbridge.lifecycle.actions import RollBack, TakeRequests, TakeRequestsForCrd
from crdbridge.lifecycle.crd_bodies import ReleaseFile
from crdbridge.lifecycle.ownership import Installation, barred, named_elsewhere
from crdbridge.safety import fixes
from crdbridge.safety.proposal import Proposal
from crdbridge.state import stanza
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.records import rank
from crdbridge.state.replicas import READY, STALLED, Replica, Replicas
from crdbridge_certs.inspecting import anchors
from crdbridge_converters.crd import Crd
from crdbridge_converters.registry import Registry


def untrusted(crds: Mapping[str, Crd], chain: bytes, replicas: Replicas, is_given: bool) -> dict[str, Hold]:
    """By CRD: those that send requests to us, and would refuse our certificate."""
    holds = {}
    for name, live in crds.items():
        if not State(name, live, replicas).is_sent_to_replicas:
            continue
        # With no caBundle the apiserver uses its own roots, which may well know a given certificate.
        if is_given and not stanza.ca_bundle(live) and not stanza.injector(live):
            continue
        if not anchors(chain, stanza.trusted(live)):
            holds[name] = Hold(Reason.UNTRUSTED, f"the caBundle of {name} does not trust our certificate")
    return holds


def stalls(crds: Mapping[str, Crd], me: Replica, replicas: Replicas) -> dict[str, Hold]:
    """By CRD: the versions that this replica would fail on, while another would not.

    Each that the CRD lists counts, since admission asks for unserved versions too.
    """
    lacking: dict[str, set[str]] = {}
    for replica in replicas.values():
        if replica.state == STALLED:
            continue
        for name, report in replica.crds.items():
            needed = set(report.needs)
            if (live := crds.get(name)) and stanza.points_at(live, replica.address):
                needed |= live.versions.keys() & report.versions
            # A kind with one version is never converted.
            if name in me.crds or len(needed) > 1:
                lacking.setdefault(name, set()).update(me.lacks(name, needed))
    return {name: _stalled(name, sorted(names), me, crds) for name, names in lacking.items() if names}


def overtaken(crds: Mapping[str, Crd], me: Replica, replicas: Replicas) -> dict[str, Hold]:
    """By CRD: why a ready replica should leave the requests to another.

    That one must convert all that this one does, or each of two could turn unready for the other.
    """
    for other in replicas.values():
        if other.state != READY or other.address != me.address or _lacking_beside(other, me, crds):
            continue
        if lacking := _lacking_beside(me, other, crds):
            return {name: _stalled(name, names, me, crds) for name, names in lacking.items()}
    return {}


def _stalled(name: str, lacking: list[str], me: Replica, crds: Mapping[str, Crd]) -> Hold:
    return Hold(Reason.STALLED, cannot_convert(name, lacking, me, crds.get(name)))


def _lacking_beside(replica: Replica, other: Replica, crds: Mapping[str, Crd]) -> dict[str, list[str]]:
    """By CRD: the versions in the CRD that only `other` converts."""
    lacking = {}
    for name, report in other.crds.items():
        used = report.needs
        if live := crds.get(name):
            used = list(live.versions) if stanza.points_at(live, other.address) else []
        names = replica.lacks(name, sorted(set(used) & set(report.versions)))
        # A kind with one version is never converted.
        if names and len(used) > 1:
            lacking[name] = names
    return lacking


def is_converted_by_another(source: str, desired: str, me: Replica, replicas: Replicas) -> bool:
    """Has a ready replica both these apiVersions, for a CRD for which we have not? A Lease names no kinds."""
    groups, _, needed = zip(source.rpartition("/"), desired.rpartition("/"), strict=True)
    return any(
        {name.partition(".")[2]} == set(groups) and me.lacks(name, needed) and not other.lacks(name, needed)
        for other in replicas.values()
        if other.state == READY
        for name in other.crds
    )


def cannot_convert(name: str, lacking: list[str], me: Replica, live: Crd | None) -> str:
    """What is wrong, and the way out."""
    problem = f"release {me.release} cannot convert {name} {', '.join(lacking)}, which the cluster still uses"
    if live is None:
        return (
            f"{problem}. Keep the CRD in this release, or while one that has it is running, "
            f"retire all but one of its versions and run: crdbridge detach {name}"
        )
    return f"{problem}. {fixes.without(live, lacking, me.versions(name))}"


@dataclass(frozen=True)
class Proof:
    """The goal of a replica that has yet to answer a request: its views are those of the running ones."""

    file: ReleaseFile
    installation: Installation
    replica: str
    """This one's name, among the state's replicas."""
    registry: Registry
    earlier_releases: Collection[str] = ()
    """Those that were ready when this replica started. One that came after it makes it no rollback."""
    includes_crd: bool = False
    """Stay unready for whatever would hold the release's CRD, for those who watch only the rollout."""

    def plan(self, state: State, now: float) -> TakeRequests | Hold | None:
        live, me = state.crd, state.replicas[self.replica]
        if not live or self._is_proved_by_another(state):
            return None
        proposal = Proposal(live, self.file.once_applied(live, self.installation.attach), self.registry)
        take = TakeRequestsForCrd if self.includes_crd and proposal.new is not live else TakeRequests
        if not state.is_sent_to_replicas:
            if self.installation.leaves_stanza_of(live):
                # OLM writes the stanza anew during an upgrade, and the comparison must wait for that.
                return named_elsewhere(live, me) if state.ready else None
            hold = barred(live, me, self.installation) if self.includes_crd else None
            return hold or (take("take requests", proposal) if take is TakeRequestsForCrd else None)
        if any(
            _is_lower(self.file, each, live) for each in state.ready if each.release in self.earlier_releases
        ):
            return RollBack("take requests", proposal)
        return take("take requests", proposal)

    def may_have_something_to_prove(self, state: State) -> bool:
        """By the Leases alone, where the CRD cannot be read."""
        is_answered = any(state.name in each.crds and each.crds[state.name].needs for each in state.ready)
        return is_answered and not self._is_proved_by_another(state)

    def _is_proved_by_another(self, state: State) -> bool:
        """Its own Lease is no proof. That says `ready` as soon as it tries to become so, and may fail to."""
        me = state.replicas[self.replica]
        others = [each for name, each in state.replicas.items() if name != self.replica]
        mine = (READY, me.release, me.fingerprint)
        return any((each.state, each.release, each.fingerprint) == mine for each in others)


def _is_lower(file: ReleaseFile, running: Replica, live: Crd) -> bool:
    """Between equal releases, only a CRD file that the live one has replaced shows a rollback."""
    if rank(file.release) != rank(running.release):
        return rank(file.release) < rank(running.release)
    return file.digest != running.digest(live.name) and file.is_behind(live)
