"""The goal of `wait`: a release has arrived. Only the replicas can bring that about."""

from dataclasses import dataclass

from crdbridge.cluster.api_errors import ClusterError, Forbidden, Unauthorized
from crdbridge.cluster.client import Cluster
from crdbridge.lifecycle.loop import take_turn
from crdbridge.lifecycle.ownership import Installation
from crdbridge.lifecycle.release_file import ReleaseFile
from crdbridge.safety import fixes
from crdbridge.safety.proposal import Evidence
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.live_crds import find_crd
from crdbridge.state.liveness import LiveLeases
from crdbridge.state.records import OWNER, awaits_reinstall
from crdbridge.state.replicas import READY
from crdbridge_converters.errors import CrdbridgeError


@dataclass(frozen=True)
class Arrival:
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
                return Hold(Reason.STALLED, replica.stalled)
        for replica in ours:
            # Objects migrate after a release has arrived.
            if (hold := replica.held(state.name)) and hold.reason != Reason.MIGRATION:
                return hold
        if not any(replica.state == READY for replica in ours):
            return Hold(
                Reason.ROLLOUT, f"no replica of {owner} with this release and these CRD files is ready"
            )
        if not live or not live.established or live.annotations.get(OWNER) != owner:
            return Hold(Reason.ROLLOUT, "it is not yet installed")
        wanted = None if self.installation.attach else file.unapplied(live)
        if isinstance(wanted, Hold):
            return wanted
        return Hold(Reason.ROLLOUT, "it is not yet applied") if wanted or awaits_reinstall(live) else None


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
