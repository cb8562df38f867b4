"""The goal of `migrate`: every object at the storage version, with no stale managedFields entry.

That of `retire` is a migration away from one version, which then leaves the CRD.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from crdbridge.lifecycle.actions import (
    Amend,
    RearrangeVersions,
    RemoveVersion,
    Rewrite,
    RewriteOwnerReferences,
    Wait,
)
from crdbridge.lifecycle.crd_bodies import rearranged
from crdbridge.lifecycle.loop import Planned
from crdbridge.safety.proposal import Proposal
from crdbridge.state import records, versions
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.replicas import READY
from crdbridge_converters.crd import Crd, in_version_order
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.registry import Registry
from crdbridge_converters.values import Object, encode, show

_REPLICAS_SECONDS = 600
_POLL_SECONDS = 0.5


def once_settled(rewrite: Rewrite, state: State, now: float, settle: float) -> Rewrite | Wait:
    """A write that began before the versions changed can still store the old one, or name it."""
    left = state.versions_since + settle - now
    if versions.needs_migration(rewrite.proposal.live) and left > 0:
        return Wait(f"Waiting {settle:g}s for writes that are under way", left)
    return rewrite


def rewriting(crd: Crd) -> str:
    return f"rewrite every object at {crd.storage}, and trim storedVersions"


def able_to_migrate(state: State) -> list[str]:
    """The replicas' names."""
    replicas = state.replicas.items()
    return sorted(
        name for name, each in replicas if each.migrates and each.state == READY and not state.lacking(each)
    )


def with_replicas_help(
    rewrite: Rewrite, state: State, now: float, settle: float, registry: Registry | None
) -> Planned:
    """A command with no converters leaves what it cannot translate to the replicas, which have them."""
    crd = rewrite.proposal.live
    # The hook of an uninstall has the latest release's converters, even if that release was held back.
    has_converters = registry is not None and set(versions.in_use(crd)) <= set(registry.versions)
    helped = not has_converters and bool(able_to_migrate(state))
    if not helped or state.rewritten_at is None:
        return once_settled(replace(rewrite, may_drop=not helped), state, now, settle)
    if now - state.rewritten_at > _REPLICAS_SECONDS:
        return Hold(
            Reason.MIGRATION,
            f"the replicas have not finished migrating {crd.name}. See their log, or give --app",
        )
    return Wait("Waiting for the replicas, whose converters can translate the rest", _POLL_SECONDS)


@dataclass(frozen=True)
class Migration:
    """Asked for by hand. It rewrites even where the records see no need, as after a backup was restored."""

    settle: float

    def plan(self, state: State, now: float) -> Planned:
        if state.crd is None or state.rewritten_at is not None:
            return None
        return once_settled(
            Rewrite(rewriting(state.crd), Proposal(state.crd, state.crd)), state, now, self.settle
        )


@dataclass(frozen=True)
class AutomaticMigration:
    """As `serve` does it: when the records show a need, and on one replica."""

    owner: str
    replica: str
    """This one's name."""
    settle: float
    has_entries_to_repair: Callable[[Crd], bool] = lambda crd: False
    """In managedFields, though no record says so. An earlier migration may own a field, for one."""

    def plan(self, state: State, now: float) -> Planned:
        crd = state.crd
        if crd is None or not crd.has_webhook or crd.annotations.get(records.OWNER) != self.owner:
            return None
        if _leader(state) != self.replica:
            return None
        # A manifest that serves a cleaned version again knows nothing of the record.
        recorded = records.listed(crd, records.CLEANED)
        still_idle = [name for name in recorded if name in versions.idle(crd)]
        if still_idle != recorded:
            patch = {"metadata": {"annotations": {records.CLEANED: ",".join(still_idle) or None}}}
            return Amend("forget that a version was cleaned", Proposal(crd, crd), patch)
        if not versions.needs_migration(crd) and not self.has_entries_to_repair(crd):
            return None
        return once_settled(Rewrite(rewriting(crd), Proposal(crd, crd)), state, now, self.settle)


def _leader(state: State) -> str | None:
    """Of the replicas that can, the one of the latest release, which is the least likely to be replaced."""
    able = able_to_migrate(state)
    return max(able, key=lambda name: records.rank(state.replicas[name].release), default=None)


def is_retired(live: Crd, version: str) -> bool:
    record = records.retired(live)
    return record is not None and version in record.versions and version not in live.versions


def storage_after(live: Crd, version: str, asked: str | None) -> str:
    """Where the version's objects go. Raises CrdbridgeError if it cannot be retired as asked."""
    if version not in live.versions:
        raise CrdbridgeError(
            f"{live.name} has {', '.join(live.versions)}, and no {show(version)}. "
            f"If managedFields still name it: crdbridge migrate {live.name}"
        )
    others = [name for name in in_version_order(live.versions) if name != version]
    if not others:
        raise CrdbridgeError(
            f"{version} is the only version of {live.name}, so its objects have nowhere to go. "
            f"First roll out a release that has both {version} and its successor, and converts between them"
        )
    if asked is not None and asked not in others:
        raise CrdbridgeError(f"--storage is one of {', '.join(others)}, not {show(asked)}")
    if asked is None and live.storage == version:
        raise CrdbridgeError(
            f"{version} is the storage version of {live.name}. Say where its objects go: "
            f"crdbridge retire {live.name} {version} --storage {others[-1]}"
        )
    return asked or live.storage


def _unconverted(storage: str, crd: Crd, state: State) -> Hold | None:
    """A replica may run without a cleaned version, and would fail once that is served again."""
    active = state.active.values()
    lacking = sorted({each.release or "unknown" for each in active if each.lacks(crd.name, [storage])})
    if not lacking or storage not in versions.cleaned(crd):
        return None
    return Hold(
        Reason.RETIREMENT,
        f"release {', '.join(lacking)} is running, and cannot convert {crd.name} {storage}. "
        f"Choose another --storage, or first roll out a release that has {storage}",
    )


@dataclass(frozen=True)
class Retirement:
    version: str
    storage: str
    settle: float
    registry: Registry | None = None
    rewrites_owners: bool = False

    def plan(self, state: State, now: float) -> Planned:
        crd, version, storage = state.crd, self.version, self.storage
        if crd is None or version not in crd.versions:
            return None
        if storage not in crd.versions:
            return Hold(
                Reason.RETIREMENT, f"something else has removed {storage} from {crd.name}. Run this again"
            )
        final = rearranged(crd, crd.versions.keys() - {version}, {*crd.served, storage}, storage)
        rest = Proposal(crd, final, self.registry)
        if hold := _unconverted(storage, crd, state):
            return hold
        if storage not in crd.served:
            served = rearranged(crd, crd.versions, {*crd.served, storage}, crd.storage)
            return RearrangeVersions(f"serve {storage}", rest, self._patch(crd, served))
        if storage != crd.storage:
            stored = rearranged(crd, crd.versions, crd.served, storage)
            return RearrangeVersions(f"make {storage} the storage version", rest, self._patch(crd, stored))
        if version in crd.served and versions.stored(crd) != [storage]:
            return once_settled(Rewrite(rewriting(crd), rest), state, now, self.settle)
        if self.rewrites_owners and not state.has_rewritten_owners:
            return RewriteOwnerReferences(f"point ownerReferences at {storage}", rest)
        if version in crd.served:
            unserved = rearranged(crd, crd.versions, set(crd.served) - {version}, storage)
            return RearrangeVersions(f"stop serving {version}", rest, self._patch(crd, unserved))
        # The record alone is not trusted: a restored backup brings old entries back.
        if state.rewritten_at is None or version in versions.in_use(crd):
            rewrite = Rewrite(f"move managedFields from {version} to {storage}", rest)
            return with_replicas_help(rewrite, state, now, self.settle, self.registry)
        return RemoveVersion(f"remove {version} from the CRD", rest, self._patch(crd, final))

    def _patch(self, crd: Crd, changed: Crd) -> Object:
        return retiring(crd, changed, [self.version], self.storage)


def retiring(crd: Crd, changed: Crd, going: list[str], storage: str) -> Object:
    """A merge patch that also records the retirement, so that no replica undoes it."""
    earlier = records.retired(crd)
    gone = [name for name in earlier.versions if name not in crd.versions] if earlier else []
    retired = records.Retired(crd.annotations.get(records.RELEASE, "0.0.0"), sorted({*going, *gone}), storage)
    cleaned = [name for name in versions.cleaned(crd) if name in versions.idle(changed)]
    annotations = {records.RETIRED: encode(retired).decode(), records.CLEANED: ",".join(cleaned) or None}
    return {"metadata": {"annotations": annotations}, "spec": {"versions": changed.spec["versions"]}}
