"""What the gate finds, as `serve` uses it: a hold, or lines in the log."""

import shlex
from collections.abc import Iterable

from crdbridge import logs
from crdbridge.catalogue import Id
from crdbridge.controller.context import Context
from crdbridge.findings import ALLOW, Finding, annotated_waivers, waiver_for
from crdbridge.safety.assess import assess
from crdbridge.safety.evidence import Evidence
from crdbridge.safety.proposal import Proposal
from crdbridge.state.holds import Hold, Reason

_EXAMPLES = 3
_OBJECTS_LOGGED = 20
_FOR_AN_EVENT = (Id.OWNER_REFERENCE, Id.OWNER_REFERENCE_UNKNOWN)


def hold_on(proposal: Proposal, context: Context) -> Hold | None:
    """What does not hold it back is logged when it passes, since a hold is tried again and again."""
    found_errors: list[Finding] = []
    notes: list[Finding] = []
    objects_noted = 0
    for finding in assess(proposal, Evidence(context.cluster), context.settings.allow, unattended=True):
        if finding.severity == "error":
            found_errors.append(finding)
            if len(found_errors) == _EXAMPLES:
                break
        elif not finding.id.startswith("object-"):
            notes.append(finding)
        elif objects_noted < _OBJECTS_LOGGED:
            objects_noted += 1
            notes.append(finding)
    if found_errors:
        return _hold(proposal, found_errors)
    for finding in notes:
        log_finding(finding)
        if finding.id in _FOR_AN_EVENT and finding.severity != "info":
            context.holds.post_event(finding.crd, "OwnerReferences", str(finding))
    return None


def _hold(proposal: Proposal, found: list[Finding]) -> Hold:
    first = found[0]
    if first.id == Id.OBJECTS_UNREAD:
        return Hold(Reason.REFUSED, first.message)
    if first.id == Id.CONVERSION_FAILS:
        return Hold(
            Reason.PROBE, f"the storage version stays as it is, because {first.message}. Run: {first.fix}"
        )
    named = "; ".join(place_and_message(each) for each in found if each.object)
    if all(each.id == Id.OBJECT_UNCONVERTIBLE for each in found):
        return Hold(Reason.CONVERSION, f"mend or delete what does not convert: {named}")
    # The way out comes first, since an Event cuts a long message short.
    if first.id == Id.OBJECT_MANAGED_FIELDS:
        way_out = f"Run: {first.fix}"
    else:
        waiving = waiving_command(proposal, map(waiver_for, found))
        way_out = f"Mend them or the CRD, or accept the harm with: {waiving}"
    return Hold(
        Reason.HARM, f"the new CRD would harm stored objects. {way_out}. `crdbridge check` lists all: {named}"
    )


def place_and_message(finding: Finding) -> str:
    place = ", ".join(filter(None, (str(finding.object), finding.version, finding.path)))
    return f"{place}: {finding.message}"


def waiving_command(proposal: Proposal, waivers: Iterable[str]) -> str:
    earlier = annotated_waivers(proposal.old) if proposal.old else []
    annotation = f"{ALLOW}={','.join(dict.fromkeys([*earlier, *waivers]))}"
    return shlex.join(["kubectl", "annotate", "crd", proposal.new.name, "--overwrite", annotation])


def log_finding(finding: Finding) -> None:
    log = logs.info if finding.severity == "info" else logs.warning
    log("check found", **finding.model_dump(exclude={"message"}, exclude_none=True), detail=finding.message)
