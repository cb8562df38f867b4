"""What a replica remembers between its comparisons of views, and when it takes a kind to be down."""

from crdbridge import logs
from crdbridge.catalogue import Id
from crdbridge.controller.context import Context
from crdbridge.findings import Finding, errors
from crdbridge.lifecycle.actions import TakeOver, TakeRequests
from crdbridge.lifecycle.loop import Planned
from crdbridge.safety.probe import gives_no_answer
from crdbridge.safety.proposal import Evidence
from crdbridge.state.crd_state import State
from crdbridge.state.stanza import points_at

SILENCE_SECONDS = 60
_BETWEEN_PROBES = 2
_LOG_EVERY = 1000


class Comparisons:
    """Each dict is by CRD."""

    def __init__(self, context: Context) -> None:
        self._context, self._clock = context, context.cluster.clock
        self._errors: dict[str, list[Finding]] = {}
        self._compared: dict[str, int] = {}
        self._silent_since: dict[str, float] = {}
        """Since when every probe of the running webhook has gone unanswered."""

    def evidence(self, state: State) -> Evidence:
        settings, name = self._context.settings, state.name
        self._compared[name] = 0

        def progress(done: int, total: int) -> None:
            self._compared[name] = done
            if done % _LOG_EVERY == 1:
                logs.info("comparing views", crd=name, done=done, total=total)

        return Evidence(
            self._context.cluster,
            settings.allow,
            settings.shows_values,
            unattended=True,
            earlier_view_errors=self._errors.get(name, ()),
            outage=self._outage(state),
            progress=progress,
        )

    def note(self, name: str, planned: Planned, findings: list[Finding]) -> None:
        if not isinstance(planned, TakeRequests | TakeOver):
            self._silent_since.pop(name, None)
            return
        found = errors(findings)
        self._errors[name] = [each for each in found if each.id != Id.VIEWS_NOT_COMPARED]
        if all(each.id != Id.VIEWS_NOT_COMPARED for each in findings):
            logs.info("compared views", crd=name, objects=self._compared[name], errors=len(found))
        if found and not self._errors[name]:
            self._silent_since.setdefault(name, self._clock.monotonic())  # Until a probe is answered.

    def pause(self, name: str, seconds: float) -> float:
        """Shorter while a webhook is being probed."""
        return min(seconds, _BETWEEN_PROBES) if name in self._silent_since else seconds

    def _outage(self, state: State) -> str | None:
        live, name = state.crd, state.name
        is_ours = live and any(points_at(live, each.address) for each in state.replicas.values())
        if is_ours and not state.answering:
            self._silent_since.pop(name, None)
            return "no other replica is ready"
        if name not in self._silent_since:
            return None
        if live is None or not gives_no_answer(self._context.cluster, live):
            del self._silent_since[name]
        elif self._clock.monotonic() - self._silent_since[name] >= SILENCE_SECONDS:
            return f"the running webhook has given no answer for {SILENCE_SECONDS} s"
        return None
