"""The goals that a replica pursues, and how it carries out their actions."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from crdbridge import logs
from crdbridge.cluster.api_errors import ClusterError
from crdbridge.controller.context import Context
from crdbridge.controller.turns import LONGEST_PAUSE, NoLongerPlanned, Reconciler, views_hold
from crdbridge.findings import Finding, errors, waive
from crdbridge.lifecycle.actions import Action, Amend, ApplyCrd, Rewrite
from crdbridge.lifecycle.goals.migration import AutomaticMigration
from crdbridge.lifecycle.goals.observation import Observation
from crdbridge.lifecycle.goals.release import Release
from crdbridge.lifecycle.loop import Planned
from crdbridge.lifecycle.ownership import WantedStanza, address_for, is_ours
from crdbridge.lifecycle.pruning_notice import after_notice
from crdbridge.lifecycle.readiness import Proof
from crdbridge.lifecycle.rewriting.all_objects import AllObjects, RewriteOptions
from crdbridge.safety.proposal import Proposal
from crdbridge.safety.unknown_fields import PreservedFields
from crdbridge.safety.views.changed_views import not_compared
from crdbridge.state import records, versions
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.live_crds import stored_objects
from crdbridge.state.managed_fields import entries_of, is_of_a_migration, is_stale
from crdbridge.state.replicas import READY
from crdbridge.state.stanza import points_at
from crdbridge_converters.crd import Crd

_WATCH_LAG_SECONDS = 5
_MIGRATION_RATE = 50
"""Objects a second for each CRD: few enough to leave the process to conversions."""
_LOG_EVERY = 1000


class ReleaseReconciler(Reconciler):
    """Brings the cluster to this release's CRD."""

    topic, threads = "rollout", 12

    def __init__(self, context: Context, authorities: Callable[[], frozenset[bytes] | None]) -> None:
        super().__init__(context)
        self._authorities, self._ready_since = authorities, math.inf
        self.settled: set[str] = set()
        """The CRDs that have been created, if they were absent and may be."""
        self._written_over: dict[str, tuple[Crd | None, float]] = {}
        """What we last wrote over, and by when the watch should show the next."""
        self._behind: set[str] = set()
        self._preserved: dict[str, tuple[str, str]] = {}
        """A revision, and what turning preserveUnknownFields off would prune."""

    def turn(self, name: str) -> float | None:
        return self._lag(self._context.crds[name].state) or super().turn(name)

    def plan(self, state: State, now: float) -> Planned:
        context, watched = self._context, self._context.crds[state.name]
        if watched.denial:
            return Hold(Reason.REFUSED, f"cannot read the CRD: {watched.denial}")
        self._ready_since = min(self._ready_since, now) if context.leases.me.state == READY else math.inf
        goal = Release(
            watched.file,
            context.settings.installation,
            context.leases.name,
            watched.registry,
            self._authorities(),
            watched.was_ours,
            context.settings.settle,
            self._ready_since,
            watched.saw_it_attached,
        )
        return goal.plan(state, now)

    def act(self, state: State, action: Action) -> list[Finding]:
        leases = self._context.leases
        # Said before the last look at the Leases, so a replica that we miss cannot miss us.
        self._announce_needs(state.name, sorted(action.proposal.new.versions))
        leases.flush()
        confirmed = self.plan(replace(state, replicas=leases.listed()), self._clock.monotonic())
        if not isinstance(confirmed, Action) or type(confirmed) is not type(action):
            raise NoLongerPlanned
        if isinstance(confirmed, ApplyCrd):
            confirmed = after_notice(self._context.cluster, confirmed, leases.listed)
            state = replace(state, crd=confirmed.proposal.old)
        try:
            return super().act(state, confirmed)
        finally:  # Even a write that got no answer may have taken effect.
            self._written_over[state.name] = (state.crd, self._clock.monotonic() + _WATCH_LAG_SECONDS)

    def rest(self, state: State, hold: Hold | None) -> None:
        live = state.crd
        if not self._lag(state):
            is_ours = live and points_at(live, self._context.leases.me.address)
            self._announce_needs(state.name, versions.in_use(live) if live and is_ours else [])
        if live and hold and hold.reason == Reason.LEGACY:
            hold = Hold(hold.reason, f"{hold.message}. {self._preserved_fields(live)}")
        if live and not hold:
            self._note_rollback(live)
        super().rest(state, hold)
        self.settled.add(state.name)

    def _lag(self, state: State) -> float:
        """How much longer the watch may take to show our last write. Our `needs` stand until then."""
        over, shown_by = self._written_over.get(state.name, (None, -math.inf))
        is_unshown = (over and over.revision) == (state.crd and state.crd.revision)
        return max(shown_by - self._clock.monotonic(), 0) if is_unshown else 0

    def _announce_needs(self, name: str, needed: list[str]) -> None:
        leases = self._context.leases
        leases.report(name, needs=[each for each in needed if each in leases.me.versions(name)])

    def _preserved_fields(self, live: Crd) -> str:
        """The objects are read once for each revision of the CRD."""
        if self._preserved.get(live.name, ("", ""))[0] != live.revision:
            try:
                found = str(PreservedFields(live, stored_objects(self._context.cluster, live)))
            except ClusterError as error:
                return f"What turning it off would prune is not known: {error.without_values()}"
            self._preserved[live.name] = (live.revision, found)
        return self._preserved[live.name][1]

    def _note_rollback(self, live: Crd) -> None:
        file = self._context.crds[live.name].file
        if self._context.settings.attach or not file.is_behind(live):
            self._behind.discard(live.name)
        elif live.name not in self._behind and live.annotations.get(records.DIGEST) != file.digest:
            self._behind.add(live.name)
            logs.warning(
                "the CRD is from a later release and stays. A higher --release replaces it", crd=live.name
            )


class ProofReconciler(Reconciler):
    """Proves this release on the stored objects, before the replica first becomes ready."""

    topic, threads, reason = "views", 4, Reason.VIEWS

    def __init__(self, context: Context, changed: Callable[[], None]) -> None:
        super().__init__(context)
        self._changed, self._is_asked = changed, False
        self._earlier_releases: set[str] = set()
        self._proved: dict[str, float] = {}
        """By CRD, its `versions_since`. A proof stands for as long as those versions do."""
        self.is_over = False
        """A replica that has answered requests has nothing more to prove, if it turns unready later."""

    def holds(self) -> dict[str, Hold]:
        return {
            name: hold for name in self._context.crds if (hold := self._context.holds.get(name, self.topic))
        }

    def unfinished(self) -> list[str]:
        """The CRDs that are yet to be proved. The first call starts the work."""
        if not self._is_asked:
            replicas = self._context.leases.watched().values()
            self._earlier_releases = {each.release for each in replicas if each.state == READY}
            self._is_asked = True
            for name in self._context.crds:
                self.queue.add(name)
        return [name for name in self._context.crds if not self._is_proved(name)]

    def turn(self, name: str) -> float | None:
        return super().turn(name) if self._is_asked and not self._is_proved(name) else None

    def plan(self, state: State, now: float) -> Planned:
        context, watched = self._context, self._context.crds[state.name]
        goal = Proof(
            watched.file,
            context.settings.installation,
            context.leases.name,
            watched.registry,
            self._earlier_releases,
            context.settings.unready_if_held and not self._is_down(),
        )
        if state.crd or not watched.denial or not goal.may_have_something_to_prove(state):
            return goal.plan(state, now)
        unread = waive([not_compared(watched.file.crd, watched.denial, False)], context.settings.allow)
        return views_hold(Proposal(None, watched.file.crd), unread) if errors(unread) else None

    def act(self, state: State, action: Action) -> list[Finding]:
        self.rest(state, None)
        return []

    def rest(self, state: State, hold: Hold | None) -> None:
        super().rest(state, hold)
        if hold is None:
            self._proved[state.name] = state.versions_since
        self._changed()

    def _is_down(self) -> bool:
        """Does any kind wait for a replica? Nothing may block that recovery."""
        states = map(self._context.state_of, self._context.crds)
        return any(each.is_sent_to_replicas and not each.answering for each in states)

    def _is_proved(self, name: str) -> bool:
        return self.is_over or self._proved.get(name) == self._context.crds[name].state.versions_since


class ObservationReconciler(Reconciler):
    """Reports what would have been held, where another controller writes the CRD."""

    topic, threads = "observed", 2

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._known: dict[str, Crd] = {}
        self._judged: set[str] = set()

    def plan(self, state: State, now: float) -> Planned:
        name, context = state.name, self._context
        known = state.crd and self._known.setdefault(name, state.crd)
        return Observation(
            context.leases.name, context.crds[name].registry, known, name in self._judged
        ).plan(state, now)

    def act(self, state: State, action: Action) -> list[Finding]:
        assert state.crd
        self._known[state.name] = state.crd
        self._judged.add(state.name)
        return []


class MigrationReconciler(Reconciler):
    """Migrates the objects when that is due."""

    topic, threads, reason = "migration", 2, Reason.MIGRATION
    pause_after_acting, longest_backoff = 1, LONGEST_PAUSE

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._to_repair: dict[str, tuple[object, bool]] = {}

    def plan(self, state: State, now: float) -> Planned:
        settings, name = self._context.settings, self._context.leases.name
        return AutomaticMigration(
            settings.installation.owner, name, settings.settle, self._has_entries_to_repair
        ).plan(state, now)

    def _has_entries_to_repair(self, crd: Crd) -> bool:
        """The objects are read once in a replica's life or, for an observed CRD, once for each change."""
        observes, occasion = self._context.settings.observe, self._occasion(crd.name)
        if not crd.established or not (observes or crd.schemas[crd.storage].has_defaults):
            return False
        if self._to_repair.get(crd.name, (None,))[0] != occasion:
            entries = (each for obj in stored_objects(self._context.cluster, crd) for each in entries_of(obj))
            self._to_repair[crd.name] = (
                occasion,
                any(is_of_a_migration(each) or is_stale(each, crd) for each in entries),
            )
        return self._to_repair[crd.name][1]

    def _occasion(self, name: str) -> float:
        return self._context.crds[name].state.versions_since if self._context.settings.observe else 0

    def act(self, state: State, action: Action) -> list[Finding]:
        if not isinstance(action, Rewrite):
            return super().act(state, action)
        context, name = self._context, state.name
        logs.info("migrating", crd=name, detail=action.description)
        registry, shows_values = context.crds[name].registry, context.settings.shows_values
        options = RewriteOptions(
            _MIGRATION_RATE, registry, shows_values=shows_values, annotates=not context.settings.observe
        )
        outcome = AllObjects(context.cluster, action, options, _Progress(context, name, self)).rewrite()
        if not errors(outcome.findings):
            self._to_repair[name] = self._occasion(name), False
            logs.info("migrated", crd=name, objects=outcome.objects, repaired=outcome.repaired)
        return outcome.findings


@dataclass(frozen=True)
class _Progress:
    """Logs a rewrite's progress, and ends it once the plan no longer asks this replica for it."""

    context: Context
    name: str
    goal: MigrationReconciler

    def advance(self, done: int, total: int) -> None:
        if done % _LOG_EVERY == 0:
            logs.info("migrating", crd=self.name, done=done, total=total)

    def wait(self, seconds: float) -> None:
        clock = self.context.cluster.clock
        if not isinstance(self.goal.plan(self.context.state_of(self.name), clock.monotonic()), Rewrite):
            raise NoLongerPlanned
        clock.sleep(seconds)


class StanzaReconciler(Reconciler):
    """Keeps `spec.conversion`, the stanza, as it should be in the CRDs that are ours.

    The pause after a write bounds the harm of a fight with a writer that we do not recognise.
    """

    topic, threads = "stanza", 4
    pause_after_acting, longest_backoff = 0.3, 0.5

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._pending: dict[str, Amend] = {}

    def ours(self) -> dict[str, Crd]:
        context = self._context
        return {
            name: live
            for name, live in context.live_crds().items()
            if is_ours(live, context.crds[name].was_ours, context.leases.me, context.settings.installation)
        }

    def is_intact(self, live: Crd) -> bool:
        """Apart from its caBundle."""
        return self._wanted(live, None).is_met_but_for_bundle(live)

    def repair(self, live: Crd, authorities: frozenset[bytes] | None) -> None:
        """In the background, and once: the next round asks again. None leaves the caBundle as it is."""
        patch = self._wanted(live, authorities).patch(live)
        self._pending[live.name] = Amend("wrote spec.conversion", Proposal(live, live), patch)
        self.queue.add(live.name)

    def is_refused(self, name: str) -> bool:
        """Did the apiserver refuse our last write of this CRD's stanza?"""
        setback = self._setbacks.get(name)
        return setback is not None and setback.hold.reason == Reason.REFUSED

    def note_all_intact(self) -> None:
        self._pending.clear()
        self._setbacks.clear()
        for name in self._context.crds:
            self._context.holds.set(name, self.topic, None)

    def turn(self, name: str) -> float | None:
        return super().turn(name) if name in self._pending else None

    def plan(self, state: State, now: float) -> Planned:
        action = self._pending.get(state.name)
        is_current = action and state.crd and action.proposal.live.revision == state.crd.revision
        return action if is_current else None

    def act(self, state: State, action: Action) -> list[Finding]:
        self._pending.pop(state.name, None)
        found = super().act(state, action)
        self.rest(state, None)
        return found

    def _wanted(self, live: Crd, authorities: frozenset[bytes] | None) -> WantedStanza:
        context = self._context
        address = address_for(live, context.leases.me, context.leases.watched())
        return WantedStanza(context.settings.installation, address, authorities)
