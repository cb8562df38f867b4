"""What a replica should do next about one CRD. Nothing here calls a cluster."""

from dataclasses import dataclass

from crdbridge.controller.ownership import barred, is_kept
from crdbridge.controller.readiness import lacks
from crdbridge.controller.settings import Settings
from crdbridge.upgrade import records
from crdbridge.upgrade.member import READY, STALLED, Hold, Member, Members
from crdbridge.upgrade.records import version
from crdbridge.upgrade.writing import rearranged
from crdbridge_converters.crd import Crd
from crdbridge_converters.values import dig


@dataclass(frozen=True)
class Claim:
    """Write the owner and the stanza, and nothing else."""


@dataclass(frozen=True)
class Write:
    """Create the CRD, or check and replace it."""

    crd: Crd
    goal: Crd
    """What it leads to, where the storage version follows in a later write."""


Step = Claim | Write | Hold | None


def is_behind(digest: str, release: str, live: Crd) -> bool:
    order = version(release).compare(version(live.annotations.get(records.RELEASE)))
    # Between equal releases, the CRD's memory of what it has been tells a rollback from an upgrade.
    return order < 0 or (order == 0 and digest in records.listed(live, records.SUPERSEDED))


def unapplied(file: Crd, digest: str, release: str, live: Crd) -> Crd | None:
    """What this release wants the live CRD to be, if it is not that already and is ours to change."""
    if is_behind(digest, release, live):
        return None
    retired = records.retired(live)
    if retired and version(release) <= version(retired.release):
        remaining = [name for name in file.versions if name not in retired.versions]
        storage = file.storage if file.storage in remaining else retired.storage
        if storage not in remaining or live.versions.keys() & set(retired.versions):
            return None
        served = file.served if storage == file.storage else [*file.served, storage]
        file = rearranged(file, remaining, served, storage)
    recorded = version(live.annotations.get(records.RELEASE)), live.annotations.get(records.DIGEST)
    return None if recorded == (version(release), digest) and _outline(file) == _outline(live) else file


def _outline(crd: Crd) -> object:
    return crd.versions.keys(), set(crd.served), crd.storage


def next_step(
    file: Crd, live: Crd | None, was_ours: bool, name: str, members: Members, settings: Settings
) -> Step:
    """`name` is this replica's, among the members."""
    me = members[name]
    digest = me.crds[file.name].digest
    if live is None:
        if settings.attach:
            return Hold("absent", "it is not installed, and --crds attach leaves that to you")
        # A stalled replica counts here, since deleting the CRD is its way out.
        return _other_releases(file, digest, members) or Write(file, file)
    if hold := barred(live, me, settings):
        return hold
    if dig(live.raw, "metadata", "deletionTimestamp"):
        return None
    active = {other: member for other, member in members.items() if member.state != STALLED}
    goal = None if settings.attach else unapplied(file, digest, me.release, live)
    if hold := _lacking(live, me, goal is not None):
        return hold
    if not is_kept(live, was_ours, me, settings) and (goal is None or live.has_webhook):
        return _claim(live, me, active)
    if goal is None:
        return None
    if (hold := _other_releases(file, digest, active)) or me.state != READY:
        return hold
    leader = min(
        other for other, member in active.items() if (member.state, member.release) == (READY, me.release)
    )
    return Write(_first_write(goal, live), goal) if leader == name else active[leader].crds[file.name].held


def _lacking(live: Crd, me: Member, removing: bool) -> Hold | None:
    versions = [name for name in records.in_use(live) if name not in me.versions(live.name)]
    if not versions or me.state != READY:
        return None
    message = lacks(live.name, versions, me, live)
    if removing:
        return Hold("removal", f"{message}. Or first roll out a release that has it with served: false")
    return Hold("versions", f"{message}. Converters must be rolled out before the CRD that needs them")


def _claim(live: Crd, me: Member, active: Members) -> Step:
    if not live.prunes:
        return Hold(
            "legacy", "preserveUnknownFields forbids a webhook: install what `crdbridge modernize` prints"
        )
    if me.state != READY:
        return None
    if any(set(records.in_use(live)) - set(member.versions(live.name)) for member in active.values()):
        return Hold("rollout", "waiting for the replicas that cannot convert all its versions to stop")
    return Claim()


def _other_releases(file: Crd, digest: str, members: Members) -> Hold | None:
    if releases := {member.release for member in members.values() if member.digest(file.name) != digest}:
        named = ", ".join(sorted(release or "unknown" for release in releases))
        return Hold("rollout", f"waiting for the replicas with another CRD to stop (release {named})")
    return None


def _first_write(goal: Crd, live: Crd) -> Crd:
    """A version is stored only once the apiserver has been seen to convert to it."""
    if goal.storage == live.storage or goal.storage in live.served or live.storage not in goal.versions:
        return goal
    if goal.storage in live.versions and goal.storage not in goal.served:
        return goal
    still_served = [live.storage] if live.storage in live.served else []
    return rearranged(goal, goal.versions, [*goal.served, *still_served], live.storage)
