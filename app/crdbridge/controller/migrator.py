"""Migrating objects when that is due. It takes long, so it has threads of its own."""

from collections import Counter
from collections.abc import Callable

from crdbridge import logs
from crdbridge.cluster.api_errors import Conflict, Unreachable
from crdbridge.controller.context import Context
from crdbridge.controller.work_queue import WorkQueue
from crdbridge.findings import errors
from crdbridge.lifecycle.actions import Patch, Rewrite, Wait
from crdbridge.lifecycle.goals.migration import AutomaticMigration
from crdbridge.lifecycle.plan import Step
from crdbridge.lifecycle.rewriting.all_objects import AllObjects, RewriteOptions, VersionsChanged
from crdbridge.lifecycle.writes import write
from crdbridge.safety.assess import assess
from crdbridge.safety.evidence import Evidence
from crdbridge.state.holds import Hold, Reason
from crdbridge_converters.errors import CrdbridgeError

_THREADS = 2
_RATE = 50
"""Objects a second for each CRD: few enough to leave the process to conversions."""
_REST_SECONDS = 60
_WATCH_LAG_SECONDS = 1
_LONGEST_RETRY = 600
_LOG_EVERY = 1000
_EXAMPLES = 3


class _NoLongerOurs(Exception):
    pass


class Migrator:
    def __init__(self, context: Context) -> None:
        self._context, self._clock = context, context.cluster.clock
        self._goal = AutomaticMigration(
            context.settings.installation.owner, context.leases.name, context.settings.settle
        )
        self._failures: Counter[str] = Counter()
        self._not_before: dict[str, float] = {}
        self.queue = WorkQueue("migrate", self._turn, _THREADS)

    def _plan(self, name: str) -> Step:
        return self._goal.plan(self._context.state_of(name), self._clock.monotonic())

    def _turn(self, name: str) -> float:
        step, began = self._plan(name), self._clock.monotonic()
        if not isinstance(step, Patch | Rewrite):
            self._note(name, None, 0)
            return step.seconds if isinstance(step, Wait) else _REST_SECONDS
        if (left := self._not_before.get(name, began) - began) > 0:
            return left
        try:
            problem = self._act(step)
        except (Conflict, Unreachable, VersionsChanged, _NoLongerOurs):
            return _WATCH_LAG_SECONDS
        except CrdbridgeError as error:
            problem = str(error)
        pause = _WATCH_LAG_SECONDS
        if problem:
            # Each attempt writes every object, so a long one is repeated less often.
            busy = self._clock.monotonic() - began
            pause = min(max(2 ** (self._failures[name] + 1), round(5 * busy)), _LONGEST_RETRY)
        self._note(name, problem, pause)
        return pause

    def _note(self, name: str, problem: str | None, pause: float) -> None:
        self._context.holds.set(name, "migration", Hold(Reason.MIGRATION, problem) if problem else None)
        self._failures[name] = self._failures[name] + 1 if problem else 0
        self._not_before[name] = self._clock.monotonic() + pause

    def _act(self, action: Patch | Rewrite) -> str | None:
        """Returns the problem, if there is one."""
        context, name = self._context, action.crd.name
        if isinstance(action, Patch):
            write(context.cluster, action)
            return None
        if unsafe := errors(assess(action.proposal, Evidence(context.cluster), unattended=True)):
            return f"storedVersions stays, because {unsafe[0].message}. Run: {unsafe[0].fix}"
        logs.info("migrating", crd=name, detail=action.description)
        progress = _Progress(context, name, lambda: isinstance(self._plan(name), Rewrite))
        options = RewriteOptions(_RATE, context.crds[name].registry)
        outcome = AllObjects(context.cluster, action, options, progress).rewrite()
        for finding in outcome.findings:
            logs.warning("migration finding", finding=str(finding))
        if failed := errors(outcome.findings):
            examples = "; ".join(f"{each.object}: {each.message}" for each in failed[:_EXAMPLES])
            return f"storedVersions stays, since {len(failed)} objects cannot be rewritten: {examples}"
        logs.info("migrated", crd=name, objects=outcome.objects, repaired=outcome.repaired)
        return None


class _Progress:
    """Logs a rewrite's progress, and ends it once the plan no longer asks this replica for it."""

    def __init__(self, context: Context, name: str, is_still_planned: Callable[[], bool]) -> None:
        self._clock, self._name, self._is_still_planned = context.cluster.clock, name, is_still_planned

    def say(self, message: str) -> None:
        logs.info("migrating", crd=self._name, detail=message)

    def advance(self, done: int, total: int) -> None:
        if done % _LOG_EVERY == 0:
            logs.info("migrating", crd=self._name, done=done, total=total)

    def wait(self, seconds: float) -> None:
        if not self._is_still_planned():
            raise _NoLongerOurs
        self._clock.sleep(seconds)
