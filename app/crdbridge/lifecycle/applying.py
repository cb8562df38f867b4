"""`crdbridge apply`: every file is assessed and dry-run before any is written."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from crdbridge.catalogue import Id
from crdbridge.cluster.api_errors import ApiError, Conflict, Forbidden, NotFound, Unauthorized
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.retrying import on_conflict
from crdbridge.findings import Finding, errors, waive
from crdbridge.lifecycle.actions import Replace
from crdbridge.lifecycle.goals.file_applied import FileApplied
from crdbridge.lifecycle.writes import write
from crdbridge.safety import fixes
from crdbridge.safety.assess import assess
from crdbridge.safety.evidence import Evidence
from crdbridge.state.crd_state import State
from crdbridge.state.established import wait_established
from crdbridge.state.live_crds import find_crd, serves_v1beta1
from crdbridge.state.records import OWNER
from crdbridge_converters.crd import V1, V1BETA1, Crd
from crdbridge_converters.errors import CrdbridgeError, InputError
from crdbridge_converters.values import Object, dig, same, show

_COMPARED = (("spec",), ("metadata", "labels"), ("metadata", "annotations"))


@dataclass(frozen=True)
class Prepared:
    file: Crd
    action: Replace
    findings: list[Finding]
    outcome: Literal["created", "configured", "unchanged"]


def expect_applicable(file: Crd) -> None:
    if file.raw.get("apiVersion") not in (V1, V1BETA1):
        raise InputError(f"{file.name}: a CRD is {V1} or {V1BETA1}, not {show(file.raw.get('apiVersion'))}")
    if not dig(file.raw, "metadata", "name"):
        raise InputError(f"{file.name}: metadata.name is missing")
    if not isinstance(dig(file.raw, "metadata", "labels") or {}, dict):
        raise InputError(f"{file.name}: metadata.labels is not a map")


def prepare(cluster: Cluster, file: Crd, allow: list[str]) -> Prepared:
    """Writes nothing."""
    if file.legacy and not serves_v1beta1(cluster):
        raise CrdbridgeError(
            f"{file.name} is {V1BETA1}, which this cluster no longer serves. Changing only its apiVersion "
            "would prune fields: run `crdbridge modernize` on the file, and apply the result"
        )
    return on_conflict(cluster.clock, lambda: _prepare(cluster, file, allow))


def carry_out(cluster: Cluster, prepared: Prepared, allow: list[str]) -> Prepared:
    """What was written. If the CRD has since changed so that there are errors, nothing was."""
    unused = [prepared]

    def attempt() -> Prepared:
        current = unused.pop() if unused else _prepare(cluster, prepared.file, allow)
        if not errors(current.findings) and current.outcome != "unchanged":
            _write(cluster, current.action)
        return current

    done = on_conflict(cluster.clock, attempt)
    if not errors(done.findings):
        wait_established(cluster, done.file.name, done.file.raw["apiVersion"])
    return done


def _write(cluster: Cluster, action: Replace, **query: str) -> Object:
    try:
        # Strict, or a misspelt keyword would be dropped unseen.
        return write(cluster, action, fieldValidation="Strict", **query)
    except NotFound as error:
        raise Conflict(409, error.status) from None  # It was deleted meanwhile.


def _prepare(cluster: Cluster, file: Crd, allow: list[str]) -> Prepared:
    live = find_crd(cluster, file.name, file.raw["apiVersion"])
    action = FileApplied(file).plan(State(file.name, live), cluster.clock.monotonic())
    assert action.proposal
    notes = waive(_notes(live, file), allow, file, live) if live else []
    findings = [*notes, *assess(action.proposal, Evidence(cluster), allow)]
    try:
        result = _write(cluster, action, dryRun="All")
    except (Unauthorized, Forbidden, Conflict):
        raise
    except ApiError as error:
        findings.append(Finding.of(Id.CRD_REFUSED, file.name, f"the apiserver refuses it: {error}"))
        result = action.body
    if live is None:
        return Prepared(file, action, findings, "created")
    unchanged = all(same(dig(result, *place), dig(live.raw, *place)) for place in _COMPARED)
    return Prepared(file, action, findings, "unchanged" if unchanged else "configured")


def _notes(live: Crd, file: Crd) -> Iterator[Finding]:
    """Where the outcome is not what the file says."""
    if owner := live.annotations.get(OWNER):
        message = f"the installation {owner} serves it, and may write its own file's versions over these"
        yield Finding.of(Id.CRD_OWNED, live.name, message, fix="roll out the new CRD with the webhook")
    if live.has_webhook and dig(file.spec, "conversion", "strategy") == "None":
        message = "the file has strategy None, but the live webhook stays"
        yield Finding.of(
            Id.STANZA_KEPT, live.name, message, fix=fixes.as_shell(fixes.command("detach", live))
        )
