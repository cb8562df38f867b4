"""The plan: from a state, the next step towards a goal. Nothing here calls a cluster or reads a clock.

A plan remembers nothing. It starts from whatever state it finds, so work that was cut off goes on from there.
"""

from typing import Protocol

from crdbridge.lifecycle.actions import Action, Wait
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold

Step = Action | Hold | None
"""None when there is nothing to do."""

MOST_STEPS = 30
"""No goal takes as many, unless another writer keeps undoing them."""


class Goal(Protocol):
    def plan(self, state: State, now: float) -> Step: ...


def remaining_actions(state: State, goal: Goal, now: float) -> list[Action]:
    """What is left to do if each action has its expected outcome, without the waits."""
    actions: list[Action] = []
    for _ in range(MOST_STEPS):
        step = goal.plan(state, now)
        if step is None or isinstance(step, Hold):
            break
        if isinstance(step, Wait):
            now += step.seconds
        else:
            actions.append(step)
        state = step.outcome(state, now)
    return actions
