"""Running a plan to its end, for a command: read the state, plan, assess, act, and again."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from crdbridge.catalogue import Id
from crdbridge.cluster.api_errors import Forbidden
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.retrying import on_conflict
from crdbridge.findings import Finding, errors, waive
from crdbridge.lifecycle.actions import Action, Patch, Replace, Rewrite, Wait
from crdbridge.lifecycle.plan import MOST_STEPS, Goal, remaining_actions
from crdbridge.lifecycle.rewriting.all_objects import (
    AllObjects,
    ConversionFails,
    Observer,
    Outcome,
    RewriteOptions,
    VersionsChanged,
)
from crdbridge.lifecycle.writes import write
from crdbridge.safety.assess import assess
from crdbridge.safety.evidence import Evidence
from crdbridge.state import records
from crdbridge.state.crd_state import State
from crdbridge.state.established import wait_served
from crdbridge.state.holds import Hold
from crdbridge.state.live_crds import read_crd
from crdbridge.state.live_replicas import LiveLeases
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError

_RESTARTS = 3


class Unsafe(CrdbridgeError):
    """The gate, or an action, has given errors. They have been shown."""

    def __init__(self, found: list[Finding]) -> None:
        super().__init__("; ".join(map(str, found)))
        self.errors = found


@dataclass(frozen=True)
class Audience:
    """Whoever ran the command."""

    observer: Observer
    show: Callable[[list[Finding]], None] = lambda findings: None
    allow: Collection[str] = ()


class Runner:
    def __init__(
        self, cluster: Cluster, name: str, audience: Audience, options: RewriteOptions | None = None
    ) -> None:
        self._cluster, self._clock, self._audience = cluster, cluster.clock, audience
        self._options = options or RewriteOptions()
        self._evidence = Evidence(cluster)
        self._shown: set[str] = set()
        self._leases: LiveLeases | None = None
        self._taken = self._restarts = 0
        self._last_wait = ""
        self._has_assessed = False
        self.crd = read_crd(cluster, name)
        """As it was last read."""
        self._state = State(name, self.crd, versions_since=self._clock.monotonic())
        self.outcome = Outcome()
        """Of the last rewrite."""

    def preview(self, goal: Goal) -> list[Action]:
        """The actions that `run` would take, once the gate has passed the first. Nothing is written."""
        actions = remaining_actions(self._state, goal, self._clock.monotonic())
        if actions:
            self._assess(actions[0])
        return actions

    def run(self, goal: Goal) -> None:
        """Raises Unsafe, or CrdbridgeError for a hold."""
        while on_conflict(self._clock, lambda: self._take_next_step(goal)) is not None:
            if self._taken >= MOST_STEPS:
                raise CrdbridgeError(
                    f"something else keeps changing {self.crd.name}. Stop it, and run this again"
                )

    def _take_next_step(self, goal: Goal) -> Action | None:
        self._read_state()
        step = goal.plan(self._state, self._clock.monotonic())
        if isinstance(step, Hold):
            raise CrdbridgeError(step.message)
        if isinstance(step, Wait):
            self._wait(step, goal)
        elif step:
            self._assess(step)
            self._announce(step, goal)
            self._act(step)
            self._taken += 1
        return step

    def _read_state(self) -> None:
        self.crd = read_crd(self._cluster, self.crd.name)
        self._state = self._state.followed_by(self.crd, self._clock.monotonic())
        self._read_replicas()

    def _read_replicas(self) -> None:
        installation = records.installation(self.crd)
        if installation is None:
            return
        self._leases = self._leases or LiveLeases.of_installation(self._cluster, *installation)
        # A user who may not read the Leases does without the replicas' help.
        with suppress(Forbidden):
            self._state = replace(self._state, replicas=self._leases.replicas())

    def _assess(self, action: Action) -> None:
        self._has_assessed = True
        if action.proposal:
            self._show(assess(action.proposal, self._evidence, self._audience.allow))

    def _show(self, found: Iterable[Finding]) -> None:
        findings = list(found)
        self._audience.show([each for each in findings if str(each) not in self._shown])
        self._shown.update(map(str, findings))
        for finding in errors(findings):
            if finding.id == Id.CONVERSION_FAILS:
                raise ConversionFails(finding.crd, finding.message)
        if errors(findings):
            raise Unsafe(errors(findings))

    def _announce(self, action: Action, goal: Goal) -> None:
        total = self._taken + len(remaining_actions(self._state, goal, self._clock.monotonic()))
        if total > 1:
            self._audience.observer.say(f"Step {self._taken + 1} of {total}: {action.description}")

    def _wait(self, wait: Wait, goal: Goal) -> None:
        if not self._has_assessed:
            self.preview(goal)  # Nobody should wait for a refusal.
        if wait.description != self._last_wait:
            self._audience.observer.say(wait.description)
        self._last_wait = wait.description
        self._audience.observer.wait(wait.seconds)

    def _act(self, action: Replace | Patch | Rewrite) -> None:
        self._last_wait = ""
        if isinstance(action, Rewrite):
            self._rewrite(action)
            return
        written = Crd(write(self._cluster, action))
        for version in set(written.served) - set(self.crd.served):
            wait_served(self._cluster, written, version)

    def _rewrite(self, action: Rewrite) -> None:
        observer = self._audience.observer
        try:
            self.outcome = AllObjects(self._cluster, action, self._options, observer).rewrite()
        except VersionsChanged as error:
            self._restarts += 1
            if self._restarts > _RESTARTS:
                raise
            observer.say(f"{error}, so it starts again")
            return
        self._show(waive(self.outcome.findings, self._audience.allow, self.crd))
        self._state = replace(self._state, rewritten_at=self._clock.monotonic())
