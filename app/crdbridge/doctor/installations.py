"""Finding the live replicas of every crdbridge installation."""

from collections import defaultdict

from crdbridge.cluster import urls
from crdbridge.doctor.reader import Reader
from crdbridge.state.live_replicas import LiveLeases
from crdbridge.state.replicas import LABEL, Replica, replicas_of
from crdbridge_converters.values import Object, dig

Installations = dict[tuple[str, str], list[Replica]]
"""By namespace and name."""

_EVERYWHERE = "/apis/coordination.k8s.io/v1/leases"


def live_leases(reader: Reader, namespace: str | None) -> list[Object]:
    def list_leases() -> list[Object]:
        path = urls.leases(namespace) if namespace else _EVERYWHERE
        return dig(reader.page("leases.coordination.k8s.io", path, labelSelector=LABEL), "items") or []

    return LiveLeases(reader.clock, list_leases).read()


def installations(reader: Reader, namespace: str | None = None) -> Installations:
    found: Installations = defaultdict(list)
    for lease in live_leases(reader, namespace):
        metadata = lease["metadata"]
        found[metadata["namespace"], metadata["labels"][LABEL]] += replicas_of([lease]).values()
    return dict(found)
