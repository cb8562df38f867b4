"""The goal of `migrate`: every object at the storage version, with no stale managedFields entry."""

from dataclasses import dataclass, replace

from crdbridge.lifecycle.actions import (
    Amend,
    Rewrite,
    Wait,
)
from crdbridge.lifecycle.loop import Planned
from crdbridge.safety.proposal import Proposal
from crdbridge.state import records, versions
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.replicas import READY
from crdbridge_converters.crd import Crd
from crdbridge_converters.registry import Registry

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
        if not versions.needs_migration(crd):
            return None
        return once_settled(Rewrite(rewriting(crd), Proposal(crd, crd)), state, now, self.settle)


def _leader(state: State) -> str | None:
    """Of the replicas that can, the one of the latest release, which is the least likely to be replaced."""
    able = able_to_migrate(state)
    return max(able, key=lambda name: records.rank(state.replicas[name].release), default=None)
