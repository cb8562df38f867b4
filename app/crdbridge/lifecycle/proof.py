"""What a replica must prove before it answers its first request. Nothing here calls a cluster."""

from crdbridge.lifecycle.ownership import Installation, points_at
from crdbridge.lifecycle.release_file import ReleaseFile
from crdbridge.safety.proposal import Proposal
from crdbridge.state.records import rank
from crdbridge.state.replicas import READY, Replica, Replicas
from crdbridge_converters.crd import Crd
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.registry import Registry


def ready_replicas(replicas: Replicas) -> list[Replica]:
    return [replica for replica in replicas.values() if replica.state == READY]


def is_proved_by_another(me: Replica, replicas: Replicas) -> bool:
    """A ready replica has our release, our files and our crdbridge version."""
    return any(
        (each.release, each.fingerprint) == (me.release, me.fingerprint) for each in ready_replicas(replicas)
    )


def is_answered_by_others(live: Crd, replicas: Replicas) -> bool:
    return any(live.name in each.crds and points_at(live, each.address) for each in ready_replicas(replicas))


def taking_requests(
    file: ReleaseFile, installation: Installation, registry: Registry, live: Crd, replicas: Replicas
) -> Proposal:
    """The proposal that this release's converters take over, under the CRD that it would install."""
    wanted = None if installation.attach else file.unapplied(live)
    new = wanted if isinstance(wanted, Crd) else live
    is_lower = any(_is_lower(file, each, live) for each in ready_replicas(replicas))
    return Proposal(
        live,
        new,
        live=True,
        pipeline=Pipeline(registry, new),
        changes_crd=False,
        changes_converters=True,
        is_rollback=is_lower,
    )


def _is_lower(file: ReleaseFile, running: Replica, live: Crd) -> bool:
    """Between equal releases, only a CRD file that the live one has replaced shows a rollback."""
    if rank(file.release) != rank(running.release):
        return rank(file.release) < rank(running.release)
    return file.digest != running.digest(live.name) and file.is_behind(live)
