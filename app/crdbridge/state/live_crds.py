"""Reading a live CRD and its objects."""

from collections.abc import Iterator

from crdbridge.cluster import urls
from crdbridge.cluster.client import Cluster
from crdbridge.state import versions
from crdbridge_converters.crd import V1, V1BETA1, Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import Object, show


def find_crd(cluster: Cluster, name: str, api_version: str = V1) -> Crd | None:
    raw = cluster.get(urls.crds(name, api_version)) if name else None
    return Crd(raw) if raw else None


def read_crd(cluster: Cluster, name: str, api_version: str = V1) -> Crd:
    crd = find_crd(cluster, name, api_version)
    if crd is None:
        raise CrdbridgeError(
            f"the cluster has no CRD named {show(name, 260)}. A name is PLURAL.GROUP, as in: kubectl get crds"
        )
    return crd


def serves_v1beta1(cluster: Cluster) -> bool:
    return cluster.get(f"/apis/{V1BETA1}") is not None


def stored_objects(cluster: Cluster, live: Crd) -> Iterator[Object]:
    if version := versions.for_reading(live):
        yield from cluster.items(urls.objects(live, version))
