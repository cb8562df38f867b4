"""What a turn finds or fails on, in the words of `serve`: a hold, an Event, or lines in the log.

In each hold the way out comes first, since an Event cuts a long message short.
"""

import shlex
from collections.abc import Iterable
from contextlib import suppress

from crdbridge import logs
from crdbridge.catalogue import Id
from crdbridge.cluster.api_errors import ClusterError, Unreachable
from crdbridge.controller.context import Context
from crdbridge.findings import ALLOW, Finding, annotated_waivers, waiver_for
from crdbridge.lifecycle.actions import Action, Rewrite, TakeOver, TakeRequests
from crdbridge.safety.proposal import Proposal
from crdbridge.safety.time_limit import ConverterHangs
from crdbridge.state import versions
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.live_crds import count_objects
from crdbridge_converters.errors import CrdbridgeError

_EXAMPLES = 3
_MOST_WAIVERS = 12


def hold_for(error: Exception, reason: Reason | None, shows_values: bool) -> Hold:
    """Call it while the error is being handled. `reason`, if given, takes the place of the error's own."""
    if not isinstance(error, CrdbridgeError):
        logs.crash("a turn failed")
        return Hold(reason or Reason.UNKNOWN, f"crdbridge failed with {type(error).__name__}: see its log")
    if isinstance(error, ConverterHangs):
        return Hold(reason or Reason.CONVERSION, f"mend the converter or the object: {error}")
    usual = Reason.UNKNOWN if isinstance(error, Unreachable) else Reason.REFUSED
    return Hold(reason or usual, error.text(shows_values))


def hold_on(action: Action, found: list[Finding]) -> Hold:
    """`found` are the errors."""
    if isinstance(action, TakeRequests | TakeOver):
        return views_hold(action.proposal, found)
    first, named = found[0], "; ".join(_place_and_message(each) for each in found[:_EXAMPLES] if each.object)
    if first.id == Id.REWRITE_FAILED:
        problem = f"storedVersions stays, since {len(found)} objects cannot be rewritten"
        return Hold(
            Reason.MIGRATION, f"{problem}. `crdbridge migrate --dry-run` gives each refusal in full: {named}"
        )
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
        return Hold(
            Reason.VIEWS,
            f"{problem}. Mend the cause, or {accepting}\nFound: {found[0].id}: {found[0].message}",
        )
    if len(waivers) > _MOST_WAIVERS:
        accepting = f"see all {len(waivers)} waivers that it would take with: crdbridge check --app APP"
    named = "; ".join(f"{each.id}: {_place_and_message(each)}" for each in wrong[:_EXAMPLES])
    more = f"; and {len(wrong) - _EXAMPLES} more" if len(wrong) > _EXAMPLES else ""
    return Hold(
        Reason.VIEWS,
        f"this release would change what stored objects of {name} mean. Mend the release or the objects, or "
        f"{accepting}\nFound (crdbridge check --app APP shows the values): {named}{more}",
    )


def report(findings: list[Finding], context: Context) -> None:
    """Of an action that went ahead."""
    for finding in findings:
        is_unproved = finding.id == Id.VIEWS_NOT_COMPARED
        if finding.id == Id.CRD_NEW or (is_unproved and not _may_have_objects(finding.crd, context)):
            continue
        log = logs.info if finding.severity == "info" else logs.warning
        log(
            "check found",
            **finding.model_dump(exclude={"message"}, exclude_none=True),
            detail=finding.message,
        )
        if finding.id in (Id.OWNER_REFERENCE, Id.OWNER_REFERENCE_UNKNOWN) and finding.severity != "info":
            context.holds.post_event(finding.crd, "OwnerReferences", str(finding))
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
