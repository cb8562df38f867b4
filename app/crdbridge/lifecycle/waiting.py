"""`crdbridge wait`: whether a release has arrived, for whoever must not report success before it has."""

from crdbridge.cluster.api_errors import ClusterError, Forbidden, Unauthorized
from crdbridge.cluster.client import Cluster
from crdbridge.lifecycle.ownership import Installation
from crdbridge.lifecycle.release_file import ReleaseFile
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold
from crdbridge.state.live_crds import find_crd
from crdbridge.state.live_replicas import LiveLeases
from crdbridge.state.records import OWNER, awaits_reinstall
from crdbridge.state.replicas import READY
from crdbridge_converters.errors import CrdbridgeError


def wait(cluster: Cluster, installation: Installation, files: list[ReleaseFile], seconds: float) -> None:
    clock = cluster.clock
    deadline = clock.monotonic() + seconds
    leases = LiveLeases.of_installation(cluster, *installation.owner.split("/", 1))
    while reasons := _look(cluster, leases, installation, files):
        if clock.monotonic() >= deadline:
            raise CrdbridgeError("\n".join([f"release {files[0].release} has not arrived:", *reasons]))
        clock.sleep(min(1, seconds / 20))


def _look(
    cluster: Cluster, leases: LiveLeases, installation: Installation, files: list[ReleaseFile]
) -> list[str]:
    try:
        replicas = leases.replicas()
        states = [State(file.crd.name, find_crd(cluster, file.crd.name), replicas) for file in files]
    except (Unauthorized, Forbidden):
        raise
    except ClusterError as error:
        return [str(error)]
    return [
        f"{state.name}: {reason}"
        for state, file in zip(states, files, strict=True)
        if (reason := outstanding(state, installation, file))
    ]


def outstanding(state: State, installation: Installation, file: ReleaseFile) -> str | None:
    """A replica's Lease has what its plan and the gate last said, so this need not judge anything again."""
    ours = [
        each
        for each in state.replicas.values()
        if (each.release, each.digest(state.name)) == (file.release, file.digest)
    ]
    for replica in ours:
        if replica.stalled:
            return replica.stalled
    for replica in ours:
        if hold := replica.held(state.name):
            return hold.message
    if not any(replica.state == READY for replica in ours):
        return f"no replica of {installation.owner} with this release and these CRD files is ready"
    live = state.crd
    if not live or not live.established or live.annotations.get(OWNER) != installation.owner:
        return "it is not yet installed"
    wanted = None if installation.attach else file.unapplied(live)
    if isinstance(wanted, Hold):
        return wanted.message
    return "it is not yet applied" if wanted or awaits_reinstall(live) else None
