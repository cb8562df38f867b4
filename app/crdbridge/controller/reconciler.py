"""The loop of `serve`, a turn at a time: plan for one CRD, assess, and act."""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace

from crdbridge import logs
from crdbridge.cluster.api_errors import ApiError, ClusterError, Conflict, Unreachable
from crdbridge.controller.context import Context
from crdbridge.controller.trust import Trust
from crdbridge.controller.verdicts import hold_on
from crdbridge.controller.view_holds import ViewHolds
from crdbridge.controller.work_queue import WorkQueue
from crdbridge.lifecycle.actions import Patch, Replace, Wait
from crdbridge.lifecycle.goals.release import Release
from crdbridge.lifecycle.ownership import points_at
from crdbridge.lifecycle.plan import Step
from crdbridge.lifecycle.writes import write
from crdbridge.safety.proposal import Proposal
from crdbridge.safety.unknown_fields import PreservedFields
from crdbridge.state import records, versions
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.live_crds import stored_objects
from crdbridge.state.replicas import READY
from crdbridge_converters.crd import Crd

_THREADS = 12
"""A turn is mostly waiting for the apiserver."""
_REST_SECONDS = 60
_LONGEST_RETRY = 30
_LONGEST_RETRY_OF_A_SCAN = 300
_WATCH_LAG_SECONDS = 5


@dataclass
class _Memory:
    """What is kept of one CRD between turns."""

    has_settled: bool = False
    ready_since: float | None = None
    """A turn has ended with nothing to do, or with a hold."""
    failures: int = 0
    held_at: str | None = None
    """The revision on which an action was last held. It is not tried again until `retry_at`."""
    retry_at: float = -math.inf
    written_over: str | None = None
    """The revision that we last wrote over. The watch should show the next one by `shown_by`."""
    shown_by: float = -math.inf
    was_behind: bool = False
    preserved: tuple[str, str] = ("", "")
    """A revision, and what turning preserveUnknownFields off would prune."""


class Reconciler:
    def __init__(self, context: Context, trust: Trust) -> None:
        self._context, self._trust, self._clock = context, trust, context.cluster.clock
        self._memory: defaultdict[str, _Memory] = defaultdict(_Memory)
        self._views = ViewHolds(context)
        self.queue = WorkQueue("look after", self._turn, _THREADS)

    def has_settled(self, name: str) -> bool:
        """Has the CRD been created, if it was absent and may be?"""
        return self._memory[name].has_settled

    def _turn(self, name: str) -> float | None:
        if self._context.is_draining:
            return None
        if denial := self._context.crds[name].denial:
            self._settle(name, Hold(Reason.REFUSED, f"cannot read the CRD: {denial}"))
            return _REST_SECONDS
        try:
            return self._pursue(self._context.state_of(name))
        except ClusterError:
            return 1

    def _pursue(self, state: State) -> float:
        """Returns how long to rest."""
        memory, began = self._memory[state.name], self._clock.monotonic()
        revision = state.crd.revision if state.crd else None
        if memory.written_over == revision and began < memory.shown_by:
            # What we said that we need must stand until the watch shows why.
            return memory.shown_by - began
        step = self._plan(state)
        if not isinstance(step, Replace | Patch):
            memory.failures, memory.retry_at = 0, -math.inf
            self._rest(state, step if isinstance(step, Hold) else None)
            return step.seconds if isinstance(step, Wait) else _REST_SECONDS
        if memory.held_at == revision and began < memory.retry_at:
            return memory.retry_at - began
        hold = self._attempt(state, step)
        if hold:
            self._rest(state, hold)
            memory.failures += 1
            # A scan of many objects is repeated less often.
            pause = max(min(memory.failures, _LONGEST_RETRY), 5 * (self._clock.monotonic() - began))
            memory.held_at = revision
            memory.retry_at = self._clock.monotonic() + min(pause, _LONGEST_RETRY_OF_A_SCAN)
        return 0.1

    def _plan(self, state: State) -> Step:
        context, watched = self._context, self._context.crds[state.name]
        memory, now = self._memory[state.name], self._clock.monotonic()
        me = state.replicas.get(context.leases.name)
        if me is None or me.state != READY:
            memory.ready_since = None
        elif memory.ready_since is None:
            memory.ready_since = now
        goal = Release(
            watched.file,
            context.settings.installation,
            context.leases.name,
            watched.registry,
            self._trust.authorities(),
            watched.was_ours,
            context.settings.settle,
            now if memory.ready_since is None else memory.ready_since,
            watched.saw_it_attached,
        )
        return goal.plan(state, now)

    def _attempt(self, state: State, step: Replace | Patch) -> Hold | None:
        context, name, live = self._context, state.name, state.crd
        try:
            if step.proposal and (hold := self._hold_on(step.proposal)):
                return hold
            # Said before the last look at the Leases, so a replica that we miss cannot miss us.
            registry = context.crds[name].registry
            coming = step.proposal.new if step.proposal else live or registry.crd
            context.leases.report(name, needs=sorted(coming.versions.keys() & registry.versions))
            context.leases.flush()
            confirmed = self._plan(replace(state, replicas=context.leases.listed()))
            if isinstance(confirmed, Replace | Patch) and type(confirmed) is type(step):
                self._write(state, confirmed)
            return confirmed if isinstance(confirmed, Hold) else None
        except ApiError as error:
            return Hold(Reason.REFUSED, f"the apiserver refused: {error}")

    def _hold_on(self, proposal: Proposal) -> Hold | None:
        if proposal.changes_converters:
            return self._views.after_comparing(proposal)
        return hold_on(proposal, self._context)

    def _write(self, state: State, action: Replace | Patch) -> None:
        # After a conflict the watch brings what to plan on. With no answer, it shows the outcome.
        with suppress(Conflict, Unreachable):
            written = Crd(write(self._context.cluster, action))
            logs.info(action.description, crd=state.name, served=written.served, storage=written.storage)
            if state.crd and self._context.settings.attach and not state.crd.has_webhook:
                self._context.holds.warn_of_missing_stanza(state.name)
        memory = self._memory[state.name]
        memory.written_over = state.crd.revision if state.crd else None
        memory.shown_by = self._clock.monotonic() + _WATCH_LAG_SECONDS

    def _rest(self, state: State, hold: Hold | None) -> None:
        context, live = self._context, state.crd
        converted = context.crds[state.name].registry.versions
        used = versions.in_use(live) if live and points_at(live, context.leases.me.address) else []
        context.leases.report(state.name, needs=[name for name in used if name in converted])
        if live and hold and hold.reason == Reason.LEGACY:
            hold = Hold(hold.reason, f"{hold.message}. {self._preserved_fields(live)}")
        if live and not hold:
            self._note_rollback(live)
        self._settle(state.name, hold)

    def _settle(self, name: str, hold: Hold | None) -> None:
        self._context.holds.set(name, "rollout", hold)
        self._context.leases.report_hold(name, "rollout", hold)
        self._memory[name].has_settled = True

    def _preserved_fields(self, live: Crd) -> str:
        """The objects are read once for each revision of the CRD."""
        memory = self._memory[live.name]
        if memory.preserved[0] != live.revision:
            try:
                found = str(PreservedFields(live, stored_objects(self._context.cluster, live)))
            except ApiError as error:
                found = f"What turning it off would prune is not known: {error}"
            memory.preserved = (live.revision, found)
        return memory.preserved[1]

    def _note_rollback(self, live: Crd) -> None:
        memory, file = self._memory[live.name], self._context.crds[live.name].file
        is_behind = not self._context.settings.attach and file.is_behind(live)
        if is_behind and not memory.was_behind and live.annotations.get(records.DIGEST) != file.digest:
            logs.warning(
                "the CRD is from a later release and stays. A higher --release replaces it", crd=live.name
            )
        memory.was_behind = is_behind
