"""The one loop by which a CRD is changed, whoever asks for it.

    cluster --read--> State --plan--> Action --assess--> findings --no error--> act --> cluster

`serve` takes turns for ever. `apply`, `migrate`, `retire` and `detach` take them to the end. `check`, `wait`
and a dry run stop before acting.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from crdbridge.findings import Finding, errors, waive
from crdbridge.lifecycle.actions import Action, Wait
from crdbridge.safety.proposal import Evidence
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold

MOST_STEPS = 30
"""No goal takes as many, unless another writer keeps undoing them."""
_MOST_OBJECT_ERRORS = 3
_MOST_OBJECT_NOTES = 20

Planned = Action | Wait | Hold | None
"""None when there is nothing to do."""


class Goal(Protocol):
    def plan(self, state: State, now: float) -> Planned:
        """It calls no cluster and remembers nothing, so work that was cut off goes on from where it stood."""


class Turn(NamedTuple):
    planned: Planned
    findings: list[Finding]


Act = Callable[[State, Action, list[Finding]], Iterable[Finding]]
"""Carries out an action that passed with these findings. It returns those that only the work could show."""


def take_turn(state: State, goal: Goal, now: float, evidence: Evidence, act: Act | None = None) -> Turn:
    """What is not known is not safe: a check that cannot be finished gives an error, or raises."""
    planned = goal.plan(state, now)
    if not isinstance(planned, Action):
        return Turn(planned, [])
    found = (finding for check in planned.must_pass for finding in check(planned.proposal, evidence))
    findings = _assess(planned, found, evidence)
    if act and not errors(findings):
        findings += _assess(planned, act(state, planned, findings), evidence)
    return Turn(planned, findings)


def _assess(action: Action, found: Iterable[Finding], evidence: Evidence) -> list[Finding]:
    """Applies the waivers. `serve` needs only examples of harm to objects, and reads no further."""
    old, new = action.proposal.old, action.proposal.new
    # An old file's annotation was for an earlier change. The live CRD's is for this one.
    crds = [new, old] if old and not action.proposal.offline else [new]
    findings, of_objects = [], list[Finding]()
    for each in found:
        [finding] = waive([each], evidence.allow, *crds)
        if not evidence.unattended or not finding.is_of_one_object:
            findings.append(finding)
        elif finding.severity == "error" or len(of_objects) < _MOST_OBJECT_NOTES:
            of_objects.append(finding)
            if len(errors(of_objects)) == _MOST_OBJECT_ERRORS:
                break
    return findings + of_objects


def remaining_actions(state: State, goal: Goal, now: float) -> list[Action]:
    """What is left to do if each action has its expected outcome, without the waits."""
    actions: list[Action] = []
    for _ in range(MOST_STEPS):
        planned = goal.plan(state, now)
        if isinstance(planned, Wait):
            now += planned.seconds
        elif isinstance(planned, Action):
            actions.append(planned)
            state = planned.outcome(state, now)
        else:
            break
    return actions
