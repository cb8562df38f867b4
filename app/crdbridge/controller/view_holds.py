"""The hold `views`: what the gate finds when it compares this release's views with the running webhook's."""

import shlex

from crdbridge import logs
from crdbridge.catalogue import Id
from crdbridge.controller.context import Context
from crdbridge.controller.verdicts import log_finding, place_and_message, waiving_command
from crdbridge.findings import Finding, errors, waiver_for
from crdbridge.safety.assess import assess, waived
from crdbridge.safety.evidence import Evidence
from crdbridge.safety.proposal import Proposal
from crdbridge.state.holds import Hold, Reason

_EXAMPLES = 3
_MOST_WAIVERS = 12
_LOG_EVERY = 1000


class ViewHolds:
    """It remembers each CRD's errors. Only a whole comparison, or a waiver, takes them away."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._errors: dict[str, list[Finding]] = {}

    def after_comparing(self, proposal: Proposal) -> Hold | None:
        context, name = self._context, proposal.new.name
        logs.info("comparing views", crd=name)
        compared = 0

        def progress(done: int, total: int) -> None:
            nonlocal compared
            compared = done
            if done % _LOG_EVERY == 0:
                logs.info("comparing views", crd=name, done=done, total=total)

        evidence = Evidence(context.cluster, progress=progress)
        found = list(assess(proposal, evidence, context.settings.allow, unattended=True))
        is_whole = not any(each.id in (Id.VIEWS_NOT_COMPARED, Id.OBJECTS_UNREAD) for each in found)
        if is_whole or not self._errors.get(name):
            self._errors[name] = [each for each in errors(found) if each.id != Id.OBJECTS_UNREAD]
        logs.info("compared views", crd=name, objects=compared, errors=len(self._errors[name]))
        hold = self.without_comparing(proposal) or _hold_if_unread(found)
        if hold is None:
            for finding in found:
                log_finding(finding)
        return hold

    def without_comparing(self, proposal: Proposal) -> Hold | None:
        """What was last found, less what has been waived since."""
        found = errors(
            waived(proposal, self._errors.get(proposal.new.name, []), self._context.settings.allow)
        )
        return _hold(proposal, found) if found else None


def _hold_if_unread(found: list[Finding]) -> Hold | None:
    for finding in errors(found):
        if finding.id == Id.OBJECTS_UNREAD:
            way_out = f"Mend that, or go without the comparison: --allow {Id.OBJECTS_UNREAD}"
            return Hold(Reason.VIEWS, f"the views cannot be compared, since {finding.message}. {way_out}")
    return None


def _hold(proposal: Proposal, found: list[Finding]) -> Hold:
    waivers = list(
        dict.fromkeys(Id.ZERO_VALUES if each.also_waived_by else waiver_for(each) for each in found)
    )
    if len(waivers) > _MOST_WAIVERS:
        accepting = f"see all {len(waivers)} waivers that it would take with: crdbridge check --app APP"
    else:
        flags = shlex.join(word for waiver in waivers for word in ("--allow", waiver))
        accepting = (
            f"accept that with `{flags}` (the chart's `allow`) or: {waiving_command(proposal, waivers)}"
        )
    named = "; ".join(f"{each.id}: {place_and_message(each)}" for each in found[:_EXAMPLES])
    more = f"; and {len(found) - _EXAMPLES} more" if len(found) > _EXAMPLES else ""
    # The way out comes first, since an Event cuts a long message short.
    return Hold(
        Reason.VIEWS,
        f"this release would change what stored objects of {proposal.new.name} mean. "
        f"Mend the release or the objects, or {accepting}\nFound: {named}{more}",
    )
