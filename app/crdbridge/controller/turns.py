"""A replica's turns of the loop. A reconciler pursues one goal for every CRD, on threads of its own, so that
no scan of objects delays a caBundle. Whatever stops a turn becomes a hold, and is tried again after a pause.

In each hold the way out comes first, since an Event cuts a long message short.
"""

import math
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

from crdbridge import logs
from crdbridge.catalogue import Id
from crdbridge.cluster.api_errors import ApiError, ClusterError, Conflict, Unreachable
from crdbridge.controller.context import Context
from crdbridge.findings import ALLOW, Finding, annotated_waivers, errors, waiver_for
from crdbridge.lifecycle.actions import (
    Action,
    CrdWrite,
    Observe,
    Rewrite,
    TakeOver,
    TakeRequests,
    TakeRequestsForCrd,
    Wait,
)
from crdbridge.lifecycle.loop import Planned, take_turn
from crdbridge.lifecycle.rewriting.all_objects import VersionsChanged
from crdbridge.safety.probe import gives_no_answer
from crdbridge.safety.proposal import Evidence, Proposal
from crdbridge.safety.time_limit import ConverterHangs
from crdbridge.safety.views.changed_views import OF_VALUES
from crdbridge.state import versions
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.live_crds import count_objects
from crdbridge.threads import WorkQueue
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError

_REST_SECONDS = 60
LONGEST_PAUSE = 600
SILENCE_SECONDS = 60
_BETWEEN_PROBES = 2
_LOG_EVERY = 1000
_EXAMPLES = 3
_MOST_WAIVERS = 12
_OF_VIEWS = (*OF_VALUES, Id.VIEWS_NOT_COMPARED)
_MISSING_STANZA = (
    "the CRD named no webhook, and until it does a write at another version loses fields. "
    "With --crds attach, put spec.conversion in your manifest, without caBundle"
)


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
        self._comparisons = {name: _Comparison(context) for name in context.crds}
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
        comparison, setback = self._comparisons[name], self._setbacks.get(name)
        evidence = comparison.evidence(state)
        circumstances = (state.crd and state.crd.revision, evidence.outage)
        is_paused = setback and setback.circumstances == circumstances and began < setback.retry_at
        try:
            if setback and is_paused and isinstance(self.plan(state, began), Action):
                return comparison.pause(setback.retry_at - began)
            planned, findings = take_turn(state, self, began, evidence, self._act_and_log)
            comparison.note(planned, findings)
            if not isinstance(planned, Action):
                self._setbacks.pop(name, None)
                self.rest(state, planned if isinstance(planned, Hold) else None)
                return planned.seconds if isinstance(planned, Wait) else _REST_SECONDS
            if not errors(findings):
                self._setbacks.pop(name, None)
                return self.pause_after_acting
            hold = _hold_on(planned, errors(findings))
        except (Conflict, VersionsChanged, NoLongerPlanned):
            return 1  # The watch brings what to plan on.
        except Exception as error:
            hold = hold_for(error, self.reason, self._context.settings.shows_values)
        self.rest(state, hold)
        backoff = min(1.5 * setback.backoff if setback else 1, self.longest_backoff)
        # What takes long, as a scan of many objects does, is repeated less often.
        now = self._clock.monotonic()
        pause = min(max(backoff, 5 * (now - began)), 10 * self.longest_backoff, LONGEST_PAUSE)
        self._setbacks[name] = _Setback(hold, circumstances, backoff, now + pause)
        return comparison.pause(pause)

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
        if state.crd and self._context.settings.attach and not (state.crd.has_webhook or state.crd.xrd):
            logs.warning("stanza missing", crd=state.name, reason="attach", detail=_MISSING_STANZA)
            self._context.holds.post_event(state.name, "StanzaMissing", _MISSING_STANZA)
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
        _report([*findings, *found], self._context)
        return found


class NoLongerPlanned(Exception):
    pass


class _Comparison:
    """What is remembered between the comparisons of one CRD's views, and when its kind counts as down."""

    def __init__(self, context: Context) -> None:
        self._context, self._clock = context, context.cluster.clock
        self._errors: list[Finding] = []
        self._compared = 0
        self._silent_since: float | None = None
        """Since when every probe of the running webhook has gone unanswered."""

    def evidence(self, state: State) -> Evidence:
        settings, self._compared = self._context.settings, 0

        def progress(done: int, total: int) -> None:
            self._compared = done
            if done % _LOG_EVERY == 1:
                logs.info("comparing views", crd=state.name, done=done, total=total)

        return Evidence(
            self._context.cluster,
            settings.allow,
            settings.shows_values,
            unattended=True,
            earlier_view_errors=self._errors,
            outage=self._outage(state),
            progress=progress,
        )

    def note(self, planned: Planned, findings: list[Finding]) -> None:
        if not isinstance(planned, TakeRequests | TakeOver):
            self._silent_since = None
            return
        name, found = planned.proposal.new.name, errors(findings)
        self._errors = [each for each in found if each.id != Id.VIEWS_NOT_COMPARED]
        if all(each.id != Id.VIEWS_NOT_COMPARED for each in findings):
            logs.info("compared views", crd=name, objects=self._compared, errors=len(found))
        if found and not self._errors and self._silent_since is None:
            self._silent_since = self._clock.monotonic()  # Until a probe is answered.

    def pause(self, seconds: float) -> float:
        """Shorter while a webhook is being probed."""
        return seconds if self._silent_since is None else min(seconds, _BETWEEN_PROBES)

    def _outage(self, state: State) -> str | None:
        if state.is_sent_to_replicas and not state.answering:
            self._silent_since = None
            return "no other replica is ready"
        if self._silent_since is None:
            return None
        if state.crd is None or not gives_no_answer(self._context.cluster, state.crd):
            self._silent_since = None
        elif self._clock.monotonic() - self._silent_since >= SILENCE_SECONDS:
            return f"the running webhook has given no answer for {SILENCE_SECONDS} s"
        return None


def hold_for(error: Exception, reason: Reason | None, shows_values: bool) -> Hold:
    """Call it while the error is being handled. `reason`, if given, takes the place of the error's own."""
    if not isinstance(error, CrdbridgeError):
        logs.crash("a turn failed")
        return Hold(reason or Reason.UNKNOWN, f"crdbridge failed with {type(error).__name__}: see its log")
    if isinstance(error, ConverterHangs):
        return Hold(reason or Reason.CONVERSION, f"mend the converter or the object: {error}")
    usual = Reason.UNKNOWN if isinstance(error, Unreachable) else Reason.REFUSED
    return Hold(reason or usual, error.text(shows_values))


def _hold_on(action: Action, found: list[Finding]) -> Hold:
    """`found` are the errors."""
    is_of_its_crd = isinstance(action, TakeRequestsForCrd) and found[0].id not in _OF_VIEWS
    if isinstance(action, TakeRequests | TakeOver) and not is_of_its_crd:
        return views_hold(action.proposal, found)
    if isinstance(action, Observe):
        waiving = shlex.join(word for each in found[:_MOST_WAIVERS] for word in ("--allow", waiver_for(each)))
        message = f"{action.description} would have been held, but is another controller's to make"
        return Hold(
            Reason.HARM,
            f"{message}. To accept it: {waiving}. Found: {'; '.join(map(str, found[:_EXAMPLES]))}",
        )
    first, named = found[0], "; ".join(_place_and_message(each) for each in found[:_EXAMPLES] if each.object)
    if first.id == Id.REWRITE_FAILED:
        problem = f"storedVersions stays, since {len(found)} objects cannot be rewritten"
        way_out = "`crdbridge migrate --dry-run` gives each refusal in full"
        return Hold(Reason.MIGRATION, f"{problem}. {way_out}: {named}")
    if first.id in (Id.POLICY_REFERENCE, Id.POLICIES_UNKNOWN):
        waiving = _waiving_command(action.proposal, [first.id])
        return Hold(Reason.REMOVAL, f"{first}. To mend it: {first.fix}. To accept it: {waiving}")
    if first.id == Id.CRD_REFUSED:
        return Hold(Reason.REFUSED, first.message)
    if isinstance(action, Rewrite):
        return Hold(Reason.MIGRATION, f"storedVersions stays, because {first.message}. Run: {first.fix}")
    if first.id == Id.OBJECTS_UNREAD:
        return Hold(Reason.REFUSED, first.message)
    if first.id == Id.CONVERSION_FAILS:
        message = f"the storage version stays as it is, because {first.message}. Run: {first.fix}"
        return Hold(Reason.PROBE, message)
    if all(each.id == Id.OBJECT_UNCONVERTIBLE for each in found):
        return Hold(Reason.CONVERSION, f"mend or delete what does not convert: {named}")
    if first.id == Id.OBJECT_MANAGED_FIELDS:
        way_out = f"Run: {first.fix}"
    else:
        waiving = _waiving_command(action.proposal, map(waiver_for, found))
        way_out = f"Mend them or the CRD, or accept the harm with: {waiving}"
    listing = "`crdbridge check` lists all, with their values"
    return Hold(Reason.HARM, f"the new CRD would harm stored objects. {way_out}. {listing}: {named}")


def views_hold(proposal: Proposal, found: list[Finding]) -> Hold:
    """What is known to be wrong matters more than what is not known."""
    name, wrong = proposal.new.name, [each for each in found if each.id != Id.VIEWS_NOT_COMPARED]
    waivers = list(
        dict.fromkeys(
            Id.ZERO_VALUES if Id.ZERO_VALUES in each.also_waived_by else waiver_for(each)
            for each in wrong or found
        )
    )
    flags = shlex.join(word for waiver in waivers for word in ("--allow", waiver))
    accepting = f"accept that with `{flags}` (the chart's `allow`) or: {_waiving_command(proposal, waivers)}"
    if not wrong:
        problem = f"it is not known whether this release would change what stored objects of {name} mean"
        cause = f"{found[0].id}: {found[0].message}"
        return Hold(Reason.VIEWS, f"{problem}. Mend the cause, or {accepting}\nFound: {cause}")
    if len(waivers) > _MOST_WAIVERS:
        accepting = f"see all {len(waivers)} waivers that it would take with: crdbridge check --app APP"
    named = "; ".join(f"{each.id}: {_place_and_message(each)}" for each in wrong[:_EXAMPLES])
    more = f"; and {len(wrong) - _EXAMPLES} more" if len(wrong) > _EXAMPLES else ""
    return Hold(
        Reason.VIEWS,
        f"this release would change what stored objects of {name} mean. Mend the release or the objects, or "
        f"{accepting}\nFound (crdbridge check --app APP shows the values): {named}{more}",
    )


def _report(findings: list[Finding], context: Context) -> None:
    """Of an action that went ahead."""
    for finding in findings:
        is_unproved = finding.id == Id.VIEWS_NOT_COMPARED
        if finding.id == Id.CRD_NEW or (is_unproved and not _may_have_objects(finding.crd, context)):
            continue
        log = logs.info if finding.severity == "info" else logs.warning
        fields = finding.model_dump(exclude={"message"}, exclude_none=True)
        log("check found", **fields, detail=finding.message)
        if finding.id in (Id.OWNER_REFERENCE, Id.OWNER_REFERENCE_UNKNOWN) and finding.severity != "info":
            context.holds.post_event(finding.crd, "OwnerReferences", str(finding))
        if finding.id in (Id.POLICY_REFERENCE, Id.AUTOSCALER_REFERENCE) and finding.severity != "info":
            context.holds.post_event(finding.crd, "References", f"{finding}. To mend it: {finding.fix}")
        if is_unproved:
            message = f"release {context.settings.release} went ahead unproved: {finding.message}"
            context.holds.post_event(finding.crd, "Unproved", message)


def _may_have_objects(name: str, context: Context) -> bool:
    """At a first install there is nothing to prove a release on."""
    live = context.crds[name].live
    with suppress(ClusterError):
        if live and (version := versions.for_reading(live)):
            return bool(count_objects(context.cluster, live, version, timeout=2, retries=0))
    return True


def _place_and_message(finding: Finding) -> str:
    place = ", ".join(filter(None, (str(finding.object), finding.version, finding.path)))
    return f"{place}: {finding.message}"


def _waiving_command(proposal: Proposal, waivers: Iterable[str]) -> str:
    earlier = annotated_waivers(proposal.old) if proposal.old else []
    annotation = f"{ALLOW}={','.join(dict.fromkeys([*earlier, *waivers]))}"
    return shlex.join(["kubectl", "annotate", "crd", proposal.new.name, "--overwrite", annotation])
