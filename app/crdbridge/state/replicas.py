"""What a replica's Lease says about it. This is stored data: docs/formats.md describes it."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import msgspec

from crdbridge.state.holds import Hold
from crdbridge_converters.values import Object, dig

LABEL = "crdbridge/name"
ANNOTATION = "crdbridge/replica"

STARTING, STALLED, READY, DRAINING = "starting", "stalled", "ready", "draining"
"""A stalled replica stays unready for a reason that waiting will not mend, and holds no other back."""


class CrdReport(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a replica says of one of its CRDs."""

    digest: str
    """Of its CRD file."""
    versions: list[str]
    """Those that it converts."""
    needs: list[str] = []
    """Which of them are in use, or are about to be."""
    held: Hold | None = None
    hooked: bool = False
    """The admission hook has entries for it, or needs none."""
    pruning: float = 0
    """The `until` of the notice of pruning that it converts by."""


class Replica(msgspec.Struct, frozen=True):
    format: int = 1
    release: str = ""
    state: str = STARTING
    stalled: str = ""
    host: Annotated[str, msgspec.Meta(pattern=r"^[-.:0-9A-Za-z_]{0,253}\Z")] = ""
    address: dict[str, Any] = {}
    authorities: list[str] = []
    crds: dict[str, CrdReport] = {}
    migrates: bool = False
    fingerprint: str = ""
    """Of its files and of crdbridge's own code."""
    carry_format: int = 1
    """The newest format of carry annotations that it reads."""
    admits: bool = False
    """It answers the admission hook, and wants it registered."""

    def digest(self, crd: str) -> str | None:
        return self.crds[crd].digest if crd in self.crds else None

    def versions(self, crd: str) -> list[str]:
        return self.crds[crd].versions if crd in self.crds else []

    def lacks(self, crd: str, needed: Iterable[str]) -> list[str]:
        """Those of the versions that it cannot convert."""
        return [name for name in needed if name not in self.versions(crd)]

    def awaits_hook(self, crd: str) -> bool:
        return self.admits and crd in self.crds and not self.crds[crd].hooked

    def held(self, crd: str) -> Hold | None:
        return self.crds[crd].held if crd in self.crds else None


Replicas = Mapping[str, Replica]
"""By the name of each one's Lease."""


def called(replicas: Replicas) -> Replicas:
    """Those that take requests or, until one does, all of them."""
    return {name: each for name, each in replicas.items() if each.state in (READY, DRAINING)} or replicas


def common_carry_format(replicas: Replicas) -> int:
    """The newest that all of them read. A stalled or draining one may still be called."""
    return max(1, min(replica.carry_format for replica in replicas.values()))


def replicas_of(leases: Iterable[Object]) -> dict[str, Replica]:
    return {lease["metadata"]["name"]: replica_of(lease) for lease in leases}


def replica_of(lease: Object) -> Replica:
    """One that cannot be read converts nothing, so it holds changes back until it is gone."""
    try:
        return msgspec.json.decode(dig(lease, "metadata", "annotations", ANNOTATION) or "", type=Replica)
    except msgspec.DecodeError:
        return Replica()
