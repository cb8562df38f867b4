"""Reading a live CRD and its objects."""

from collections.abc import Iterator

from crdbridge.cluster import urls
from crdbridge.cluster.client import Cluster
from crdbridge_converters.crd import V1, V1BETA1, Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import Object, show


def read_crd(cluster: Cluster, name: str, api_version: str = V1) -> Crd:
    raw = cluster.get(urls.crds(name, api_version)) if name else None
    if raw is None:
        raise CrdbridgeError(
            f"the cluster has no CRD named {show(name, 260)}. A name is PLURAL.GROUP, as in: kubectl get crds"
        )
    return Crd(raw)


def serves_v1beta1(cluster: Cluster) -> bool:
    return cluster.get(f"/apis/{V1BETA1}") is not None


def reading_version(live: Crd) -> str | None:
    """The served version that needs the webhook least."""
    return live.storage if live.storage in live.served else next(iter(live.served), None)


def stored_objects(cluster: Cluster, live: Crd) -> Iterator[Object]:
    if version := reading_version(live):
        yield from cluster.items(urls.objects(live, version))
