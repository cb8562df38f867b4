"""Whether a release has arrived, for whoever must not report success before it has."""

import time
from dataclasses import dataclass
from datetime import datetime

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import Unreachable
from crdbridge.cluster.client import Cluster
from crdbridge.controller.rollout import unapplied
from crdbridge.upgrade.member import LABEL, READY, Members, members_of
from crdbridge.upgrade.records import OWNER, digest_of
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import Object, dig


@dataclass(frozen=True)
class Release:
    name: str
    namespace: str
    version: str
    attach: bool
    crds: list[Crd]


def wait(cluster: Cluster, release: Release, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    digests = {file.name: digest_of(file) for file in release.crds}
    first_seen: dict[str, str] = {}
    while reasons := _look(cluster, release, digests, first_seen):
        if time.monotonic() >= deadline:
            raise CrdbridgeError("\n".join([f"release {release.version} has not arrived:", *reasons]))
        time.sleep(min(1, seconds / 20))


def _is_alive(lease: Object, first_seen: dict[str, str]) -> bool:
    """The last replica to be killed leaves its Lease behind. A renewal shows life whatever the clocks say."""
    renewed = dig(lease, "spec", "renewTime")
    if not renewed:
        return False
    age = time.time() - datetime.fromisoformat(renewed).timestamp()
    fresh = abs(age) < (dig(lease, "spec", "leaseDurationSeconds") or 0)
    return first_seen.setdefault(lease["metadata"]["name"], renewed) != renewed or fresh


def _look(
    cluster: Cluster, release: Release, digests: dict[str, str], first_seen: dict[str, str]
) -> list[str]:
    try:
        leases = cluster.items(urls.leases(release.namespace), labelSelector=f"{LABEL}={release.name}")
        members = members_of([lease for lease in leases if _is_alive(lease, first_seen)])
        live = {name: Crd(raw) for name in digests if (raw := cluster.get(urls.crds(name)))}
    except Unreachable as error:
        return [str(error)]
    return [
        f"{file.name}: {reason}"
        for file in release.crds
        if (reason := _outstanding(release, file, digests[file.name], live.get(file.name), members))
    ]


def _outstanding(release: Release, file: Crd, digest: str, live: Crd | None, members: Members) -> str | None:
    ours = [
        each
        for each in members.values()
        if (each.release, each.digest(file.name)) == (release.version, digest)
    ]
    for member in sorted(ours, key=lambda member: not member.stalled):
        if reason := member.stalled or ((held := member.crds[file.name].held) and held.message):
            return reason
    if not any(member.state == READY for member in ours):
        return f"no replica of {release.namespace}/{release.name} with this release is ready"
    if (
        not live
        or not live.established
        or live.annotations.get(OWNER) != f"{release.namespace}/{release.name}"
    ):
        return "it is not yet installed"
    if not release.attach and unapplied(file, digest, release.version, live):
        return "it is not yet applied"
    return None
