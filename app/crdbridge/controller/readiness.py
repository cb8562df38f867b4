"""Whether a replica that is starting may take requests."""

from collections.abc import Mapping

from crdbridge.controller.ownership import points_at
from crdbridge.upgrade import stanza
from crdbridge.upgrade.member import STALLED, Hold, Member, Members
from crdbridge.upgrade.records import in_use
from crdbridge_certs.inspecting import anchors
from crdbridge_converters.crd import Crd


def distrusting(crds: Mapping[str, Crd], chain: bytes, members: Members, given: bool) -> list[str]:
    """With no caBundle the apiserver uses its own roots, which may well know a given certificate."""
    return [
        name
        for name, live in crds.items()
        if any(points_at(live, member.address) for member in members.values())
        and not (given and not stanza.ca_bundle(live) and not stanza.injector(live))
        and not anchors(chain, stanza.trusted(live))
    ]


def stalls(crds: Mapping[str, Crd], me: Member, members: Members) -> dict[str, Hold]:
    """By CRD: the versions that this replica would fail on, while another would not."""
    lacking: dict[str, set[str]] = {}
    for member in members.values():
        for name, offer in member.crds.items() if member.state != STALLED else ():
            needed = set(offer.needs)
            if (live := crds.get(name)) and points_at(live, member.address):
                needed |= set(in_use(live)) & set(offer.versions)
            # A kind with one version is never converted.
            if name in me.crds or len(needed) > 1:
                lacking.setdefault(name, set()).update(needed - set(me.versions(name)))
    return {
        name: Hold("stalled", lacks(name, sorted(versions), me, crds.get(name)))
        for name, versions in lacking.items()
        if versions
    }


def lacks(name: str, versions: list[str], me: Member, live: Crd | None) -> str:
    """What is wrong, and the way out."""
    problem = (
        f"release {me.release} cannot convert {name} {', '.join(versions)}, which the cluster still uses"
    )
    if live is None:
        return f"{problem}. Delete the CRD, or retire its old versions and run: crdbridge detach {name}"
    remaining = [version for version in live.versions if version in me.versions(name)]
    storage = f" --storage {remaining[-1]}" if live.storage in versions and remaining else ""
    commands = " && ".join(f"crdbridge retire {name} {version}{storage}" for version in versions)
    return f"{problem}. While a release that can is running: {commands}"
