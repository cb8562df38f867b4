"""A replica's turns of the loop. A reconciler pursues one goal for every CRD, on threads of its own, so that
no scan of objects delays a caBundle. Whatever stops a turn becomes a hold, and is tried again after a pause.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

from crdbridge import logs
from crdbridge.cluster.api_errors import ApiError, Conflict
from crdbridge.controller import verdicts
from crdbridge.controller.comparisons import Comparisons
from crdbridge.controller.context import Context
from crdbridge.findings import Finding, errors
from crdbridge.lifecycle.actions import Action, CrdWrite, Wait
from crdbridge.lifecycle.loop import Planned, take_turn
from crdbridge.lifecycle.rewriting.all_objects import VersionsChanged
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold, Reason
from crdbridge.threads import WorkQueue
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError

_REST_SECONDS = 60
LONGEST_PAUSE = 600


@dataclass(frozen=True)
class _Setback:
    hold: Hold
    circumstances: object
    """The action is tried again at once when they change."""
    backoff: float
    retry_at: float


class Reconciler:
    topic: ClassVar[str]
    """Of its holds."""
    threads: ClassVar[int]
    pause_after_acting: ClassVar[float] = 0.1
    longest_backoff: ClassVar[float] = 30
    reason: ClassVar[Reason | None] = None
    """Of every hold that a failure gives, if they have one of their own."""

    def __init__(self, context: Context) -> None:
        self._context, self._clock = context, context.cluster.clock
        self._comparisons = Comparisons(context)
        self._setbacks: dict[str, _Setback] = {}
        self._not_before: dict[str, float] = {}
        self.queue = WorkQueue(self.topic, self.turn, self.threads)

    def turn(self, name: str) -> float | None:
        """Returns the seconds until the next."""
        state, began = self._context.state_of(name), self._clock.monotonic()
        if self._context.is_draining:
            return None
        if began < self._not_before.get(name, -math.inf):
            return self._not_before[name] - began
        evidence = self._comparisons.evidence(state)
        circumstances = (state.crd and state.crd.revision, evidence.outage)
        setback = self._setbacks.get(name)
        is_paused = setback and setback.circumstances == circumstances and began < setback.retry_at
        try:
            if setback and is_paused and isinstance(self.plan(state, began), Action):
                return self._comparisons.pause(name, setback.retry_at - began)
            planned, findings = take_turn(state, self, began, evidence, self._act_and_log)
            self._comparisons.note(name, planned, findings)
            if isinstance(planned, Action) and errors(findings):
                hold = verdicts.hold_on(planned, errors(findings))
            else:
                self._setbacks.pop(name, None)
                return self._end_turn(state, planned)
        except (Conflict, VersionsChanged, NoLongerPlanned):
            return 1  # The watch brings what to plan on.
        except Exception as error:
            hold = verdicts.hold_for(error, self.reason, self._context.settings.shows_values)
        self.rest(state, hold)
        backoff = min(1.5 * setback.backoff if setback else 1, self.longest_backoff)
        # What takes long, as a scan of many objects does, is repeated less often.
        now = self._clock.monotonic()
        pause = min(max(backoff, 5 * (now - began)), 10 * self.longest_backoff, LONGEST_PAUSE)
        self._setbacks[name] = _Setback(hold, circumstances, backoff, now + pause)
        return self._comparisons.pause(name, pause)

    def plan(self, state: State, now: float) -> Planned:
        raise NotImplementedError

    def act(self, state: State, action: Action) -> list[Finding]:
        assert isinstance(action, CrdWrite)
        try:
            written = Crd(action.write(self._context.cluster))
        except Conflict:
            raise
        except ApiError as error:  # It is about the CRD, so its whole text is anybody's to read.
            raise CrdbridgeError(f"the apiserver refused to write the CRD: {error}") from None
        logs.info(action.description, crd=state.name, served=written.served, storage=written.storage)
        if state.crd and self._context.settings.attach and not state.crd.has_webhook:
            self._context.holds.warn_of_missing_stanza(state.name)
        return []

    def rest(self, state: State, hold: Hold | None) -> None:
        """There is nothing to do for now."""
        self._context.holds.set(state.name, self.topic, hold)

    def _act_and_log(self, state: State, action: Action, findings: list[Finding]) -> list[Finding]:
        """Findings are logged only now, since what is held back is assessed again and again."""
        try:
            found = self.act(state, action)
        finally:
            self._not_before[state.name] = self._clock.monotonic() + self.pause_after_acting
        verdicts.report([*findings, *found], self._context)
        return found

    def _end_turn(self, state: State, planned: Planned) -> float:
        if isinstance(planned, Action):
            return self.pause_after_acting
        self.rest(state, planned if isinstance(planned, Hold) else None)
        return planned.seconds if isinstance(planned, Wait) else _REST_SECONDS


class NoLongerPlanned(Exception):
    pass
