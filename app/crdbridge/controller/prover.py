"""Proving a release on the stored objects, one CRD a turn, while the replica is still unready."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from crdbridge.cluster.api_errors import ClusterError
from crdbridge.controller.context import Context
from crdbridge.controller.view_holds import ViewHolds
from crdbridge.controller.work_queue import WorkQueue
from crdbridge.lifecycle import proof
from crdbridge.state.holds import Hold
from crdbridge.state.replicas import STALLED, STARTING, Replicas

_THREADS = 4
_LONGEST_RETRY = 30
_LONGEST_RETRY_OF_A_SCAN = 300


@dataclass(frozen=True)
class _Result:
    hold: Hold | None
    versions_since: float
    """It stands for as long as the CRD's versions do."""
    failures: int = 0
    retry_at: float = -math.inf


class Prover:
    def __init__(self, context: Context, changed: Callable[[], None]) -> None:
        self._context, self._clock, self._changed = context, context.cluster.clock, changed
        self._views = ViewHolds(context)
        self._results: dict[str, _Result] = {}
        self._is_asked = False
        self._has_been_ready = False
        self._others_were_ready: bool | None = None
        self.queue = WorkQueue("compare the views of", self._turn_and_tell, _THREADS)

    def note_start(self, replicas: Replicas) -> None:
        """With no other replica ready at its start, this is a recovery, which nothing may delay."""
        if self._others_were_ready is None:
            self._others_were_ready = bool(proof.ready_replicas(replicas))

    def note_ready(self) -> None:
        """A replica that has answered requests has nothing more to prove, if it turns unready later."""
        self._has_been_ready = True

    def holds(self) -> dict[str, Hold]:
        if self._is_excused():
            return {}
        return {name: result.hold for name, result in list(self._results.items()) if result.hold}

    def unfinished(self) -> list[str]:
        """The CRDs that are yet to be compared. The first call starts the work."""
        if self._is_excused():
            return []
        if not self._is_asked:
            self._is_asked = True
            for name in self._context.crds:
                self.queue.add(name)
        return [name for name in self._context.crds if not self._is_current(name)]

    def _is_excused(self) -> bool:
        if self._has_been_ready:
            return True
        leases = self._context.leases
        return not self._others_were_ready or proof.is_proved_by_another(leases.me, leases.watched())

    def _is_current(self, name: str) -> bool:
        result = self._results.get(name)
        return result is not None and result.versions_since == self._context.crds[name].state.versions_since

    def _turn_and_tell(self, name: str) -> float | None:
        before = self._results.get(name)
        pause = self._turn(name)
        if self._results.get(name) != before:
            self._changed()
        return pause

    def _turn(self, name: str) -> float | None:
        context, watched = self._context, self._context.crds[name]
        if not self._is_asked or context.leases.me.state not in (STARTING, STALLED) or self._is_excused():
            return None
        state, began, last = context.state_of(name), self._clock.monotonic(), self._results.get(name)
        was_held = last is not None and last.hold is not None
        if self._is_current(name) and not was_held:
            return None
        can_compare = state.crd is not None and proof.is_answered_by_others(state.crd, state.replicas)
        if state.crd is None or not (can_compare or was_held):
            self._results[name] = _Result(None, state.versions_since)
            return None
        proposal = proof.taking_requests(
            watched.file, context.settings.installation, watched.registry, state.crd, state.replicas
        )
        # If the others have gone, it stays held: a wrong value is worse than a wait.
        if last and last.hold and (not can_compare or (began < last.retry_at and self._is_current(name))):
            hold = self._views.without_comparing(proposal)
            self._results[name] = _Result(hold, state.versions_since, last.failures, last.retry_at)
            return max(last.retry_at - began, 1) if hold else None
        try:
            hold = self._views.after_comparing(proposal)
        except ClusterError:
            return 1
        failures, now = (last.failures if last else 0) + 1, self._clock.monotonic()
        # A comparison of many objects is repeated less often.
        pause = min(max(min(failures, _LONGEST_RETRY), 5 * (now - began)), _LONGEST_RETRY_OF_A_SCAN)
        self._results[name] = _Result(hold, state.versions_since, failures, now + pause)
        return pause if hold else None
