"""Reading a live CRD and its objects, and waiting until the apiserver serves them."""

from collections.abc import Iterator
from typing import Any

from crdbridge.cluster import urls
from crdbridge.cluster.client import Cluster
from crdbridge.state import versions
from crdbridge_converters.crd import V1, V1BETA1, Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import Object, dig, show

_SECONDS = 60
_STALE_CONDITION_SECONDS = 3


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


def stored_objects(cluster: Cluster, live: Crd, version: str | None = None) -> Iterator[Object]:
    if version := version or versions.for_reading(live):
        yield from cluster.items(urls.objects(live, version))


def count_objects(cluster: Cluster, live: Crd, version: str, **options: Any) -> int:
    """About how many there are. The apiserver need not say."""
    page = cluster.request("GET", urls.objects(live, version), limit=1, **options)
    return len(page["items"]) + int(dig(page, "metadata", "remainingItemCount") or 0)


def wait_established(cluster: Cluster, name: str, api_version: str = V1) -> Crd:
    clock = cluster.clock
    began = clock.monotonic()
    while True:
        live, waited = read_crd(cluster, name, api_version), clock.monotonic() - began
        if live.established and dig(live.raw, "status", "acceptedNames") == live.spec["names"]:
            return live
        for condition in dig(live.raw, "status", "conditions") or ():
            refused = (condition["type"], condition["status"]) == ("NamesAccepted", "False")
            if refused and waited > _STALE_CONDITION_SECONDS:
                raise CrdbridgeError(f"{name} was written, but its names are refused: {condition['message']}")
        if waited > _SECONDS:
            raise CrdbridgeError(f"{name} was written, but is not established after {_SECONDS} s")
        clock.sleep(0.1)


def wait_served(cluster: Cluster, crd: Crd, version: str) -> None:
    deadline = cluster.clock.monotonic() + _SECONDS
    while cluster.get(urls.objects(crd, version), limit=1) is None:
        if cluster.clock.monotonic() > deadline:
            raise CrdbridgeError(f"{version} of {crd.name} is not served after {_SECONDS} s")
        cluster.clock.sleep(0.2)
