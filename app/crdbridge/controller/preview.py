"""Whether a release's replicas would stay unready, asked before any of them starts.

Helm's `--wait` runs no hook after an upgrade until they are ready, so only one before it can give the reason.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from crdbridge.catalogue import Id
from crdbridge.cluster.api_errors import ClusterError
from crdbridge.cluster.client import Cluster
from crdbridge.controller.turns import views_hold
from crdbridge.findings import errors
from crdbridge.lifecycle.actions import Action
from crdbridge.lifecycle.crd_bodies import ReleaseFile
from crdbridge.lifecycle.loop import take_turn
from crdbridge.lifecycle.ownership import Installation
from crdbridge.lifecycle.readiness import Proof, stalls
from crdbridge.safety.proposal import Evidence
from crdbridge.state.crd_state import State
from crdbridge.state.live_crds import find_crd
from crdbridge.state.liveness import LiveLeases
from crdbridge.state.replicas import READY, CrdReport, Replica
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.registry import Registry

_ME = ""


@dataclass(frozen=True)
class Preview:
    """It lets pass what it cannot find out. The replicas ask again, with the new release's permissions."""

    cluster: Cluster
    installation: Installation
    registries: list[Registry]
    release: str
    fingerprint: str
    allow: list[str]

    def expect_no_hold(self, seconds: float) -> None:
        """A stall ends when a migration does, so that is waited for."""
        clock = self.cluster.clock
        deadline = clock.monotonic() + seconds
        leases = LiveLeases.of_installation(self.cluster, *self.installation.owner.split("/", 1))
        reasons: list[str] = []
        with suppress(ClusterError):
            while list(self._stalls(states := self._states(leases))) and clock.monotonic() < deadline:
                clock.sleep(min(1, seconds / 20))
            reasons += self._stalls(states)
            reasons += () if reasons else self._changed_views(states)
        if reasons:
            problem = f"release {self.release} would be held. Mend this, and upgrade again:"
            raise CrdbridgeError("\n".join([problem, *reasons]))

    def _states(self, leases: LiveLeases) -> list[State]:
        """As a replica of this release would find them."""
        replicas = leases.replicas()
        address = next((each.address for each in replicas.values() if each.state == READY), {})
        reports = {
            each.crd.name: CrdReport(ReleaseFile.of(each, self.release).digest, each.versions)
            for each in self.registries
        }
        me = Replica(release=self.release, address=address, crds=reports, fingerprint=self.fingerprint)
        running = {name for each in replicas.values() for name in each.crds} if address else ()
        crds = filter(None, (find_crd(self.cluster, name) for name in sorted(running)))
        return [
            State(crd.name, self.installation.as_recorded(crd, address), {**replicas, _ME: me})
            for crd in crds
        ]

    def _stalls(self, states: list[State]) -> Iterator[str]:
        for state in states:
            me = state.replicas[_ME]
            # A replica removes by itself a version that is out of use.
            can_make_room = state.name in me.crds and not state.lacking(me) and not self.installation.attach
            if (
                state.crd
                and not can_make_room
                and (hold := stalls({state.name: state.crd}, me, state.replicas).get(state.name))
            ):
                yield f"{state.name}: {hold.message}"

    def _changed_views(self, states: list[State]) -> Iterator[str]:
        registries = {each.crd.name: each for each in self.registries}
        for state in states:
            if state.answering and (registry := registries.get(state.name)):
                running = {each.release for each in state.ready}
                goal = Proof(
                    ReleaseFile.of(registry, self.release), self.installation, _ME, registry, running
                )
                evidence = Evidence(self.cluster, self.allow, unattended=True)
                planned, findings = take_turn(state, goal, self.cluster.clock.monotonic(), evidence)
                wrong = [each for each in errors(findings) if each.id != Id.VIEWS_NOT_COMPARED]
                if wrong and isinstance(planned, Action):
                    yield f"{state.name}: {views_hold(planned.proposal, wrong).message}"
