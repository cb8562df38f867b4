"""A command's turns of the loop: to the goal's end, saying what is found and done."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Protocol

from crdbridge.catalogue import Id
from crdbridge.cluster.api_errors import Forbidden
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.retrying import on_conflict
from crdbridge.findings import Finding, errors
from crdbridge.lifecycle.actions import Action, CrdWrite, Rewrite, RewriteOwnerReferences, Wait
from crdbridge.lifecycle.loop import MOST_STEPS, Goal, remaining_actions, take_turn
from crdbridge.lifecycle.rewriting.all_objects import (
    AllObjects,
    ConversionFails,
    Observer,
    Outcome,
    RewriteOptions,
    VersionsChanged,
)
from crdbridge.lifecycle.rewriting.owner_references import rewrite_owner_references
from crdbridge.safety.proposal import Evidence
from crdbridge.state import records
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold
from crdbridge.state.live_crds import read_crd, wait_served
from crdbridge.state.liveness import LiveLeases
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError

_RESTARTS = 3


class Unsafe(CrdbridgeError):
    """The gate, or an action, has given errors. They have been shown."""

    def __init__(self, found: list[Finding]) -> None:
        super().__init__("; ".join(map(str, found)))
        self.errors = found


class Audience(Observer, Protocol):
    """Whoever ran the command."""

    def say(self, message: str) -> None: ...
    def show(self, findings: list[Finding]) -> None: ...


class Runner:
    def __init__(
        self, cluster: Cluster, name: str, audience: Audience, options: RewriteOptions, allow: Collection[str]
    ) -> None:
        self._cluster, self._clock, self._audience, self._options = cluster, cluster.clock, audience, options
        self._evidence = Evidence(cluster, allow, options.shows_values)
        self._shown: set[str] = set()
        self._leases: LiveLeases | None = None
        self._taken = self._restarts = 0
        self._last_wait = ""
        self.crd = read_crd(cluster, name)
        """As it was last read."""
        self._state = State(name, self.crd, versions_since=self._clock.monotonic())
        self.outcome = Outcome()
        """Of the last rewrite."""

    def preview(self, goal: Goal) -> list[Action]:
        """The actions that `run` would take, once the gate has passed the first. Nothing is written."""
        state, now = self._state, self._clock.monotonic()
        planned, findings = take_turn(state, goal, now, self._evidence)
        if isinstance(planned, Wait):
            findings = take_turn(state, goal, now + planned.seconds + 1, self._evidence).findings
        self._show(findings)
        return remaining_actions(state, goal, now)

    def run(self, goal: Goal) -> None:
        """Raises Unsafe, or CrdbridgeError for a hold."""
        while on_conflict(self._clock, lambda: self._take_turn(goal)) is not None:
            if self._taken >= MOST_STEPS:
                raise CrdbridgeError(
                    f"something else keeps changing {self.crd.name}. Stop it, and run this again"
                )

    def _take_turn(self, goal: Goal) -> Action | Wait | None:
        self._read_state()
        now = self._clock.monotonic()
        planned, findings = take_turn(self._state, goal, now, self._evidence, partial(self._act, goal))
        if isinstance(planned, Hold):
            raise CrdbridgeError(planned.message)
        if isinstance(planned, Wait):
            self._wait(planned, goal)
        self._show(findings)
        return planned

    def _read_state(self) -> None:
        self.crd = read_crd(self._cluster, self.crd.name)
        self._state = self._state.followed_by(self.crd, self._clock.monotonic())
        installation = records.installation(self.crd)
        if installation is None:
            return
        self._leases = self._leases or LiveLeases.of_installation(self._cluster, *installation)
        # A user who may not read the Leases does without the replicas' help.
        with suppress(Forbidden):
            self._state = replace(self._state, replicas=self._leases.replicas())

    def _show(self, findings: list[Finding]) -> None:
        self._audience.show([each for each in findings if str(each) not in self._shown])
        self._shown.update(map(str, findings))
        for finding in errors(findings):
            if finding.id == Id.CONVERSION_FAILS:
                raise ConversionFails(finding.crd, finding.message)
        if errors(findings):
            raise Unsafe(errors(findings))

    def _wait(self, wait: Wait, goal: Goal) -> None:
        if not self._taken and not self._last_wait:
            self.preview(goal)  # Nobody should wait for a refusal.
        if wait.description != self._last_wait:
            self._audience.say(wait.description)
        self._last_wait = wait.description
        self._audience.wait(wait.seconds)

    def _act(self, goal: Goal, state: State, action: Action, findings: list[Finding]) -> list[Finding]:
        self._show(findings)
        total = self._taken + len(remaining_actions(state, goal, self._clock.monotonic()))
        if total > 1:
            self._audience.say(f"Step {self._taken + 1} of {total}: {action.description}")
        self._last_wait, found = "", []
        if isinstance(action, CrdWrite):
            written = Crd(action.write(self._cluster))
            for version in set(written.served) - set(self.crd.served):
                wait_served(self._cluster, written, version)
        elif isinstance(action, Rewrite):
            found = self._rewrite(action)
        elif isinstance(action, RewriteOwnerReferences):
            found = list(rewrite_owner_references(self._cluster, action.proposal))
            self._state = action.outcome(self._state, self._clock.monotonic())
            self._evidence.references.clear()
        self._taken += 1
        return found

    def _rewrite(self, action: Rewrite) -> list[Finding]:
        try:
            self.outcome = AllObjects(self._cluster, action, self._options, self._audience).rewrite()
        except VersionsChanged as error:
            self._restarts += 1
            if self._restarts > _RESTARTS:
                raise
            self._audience.say(f"{error}, so it starts again")
            return []
        self._state = replace(self._state, rewritten_at=self._clock.monotonic())
        return self.outcome.findings
