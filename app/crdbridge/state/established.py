"""Waiting until the apiserver serves a CRD."""

from crdbridge.cluster import urls
from crdbridge.cluster.client import Cluster
from crdbridge.state.live_crds import read_crd
from crdbridge_converters.crd import V1, Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import dig

_SECONDS = 60
_STALE_CONDITION_SECONDS = 3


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
