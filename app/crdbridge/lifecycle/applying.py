"""`crdbridge apply`: every file is assessed and dry-run before any is written."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from crdbridge.catalogue import Id
from crdbridge.cluster.api_errors import ApiError, Conflict, Forbidden, Unauthorized
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.retrying import on_conflict
from crdbridge.findings import Finding, errors, waive
from crdbridge.lifecycle.actions import ApplyCrd
from crdbridge.lifecycle.crd_bodies import conversion_after, replacement
from crdbridge.lifecycle.loop import take_turn
from crdbridge.safety import fixes
from crdbridge.safety.proposal import Evidence, Proposal
from crdbridge.state.crd_state import State
from crdbridge.state.live_crds import find_crd, serves_v1beta1, wait_established
from crdbridge.state.records import OWNER
from crdbridge_converters.crd import V1, V1BETA1, Crd
from crdbridge_converters.errors import CrdbridgeError, InputError
from crdbridge_converters.values import dig, same, show

_STRICT = {"fieldValidation": "Strict"}
"""Or a misspelt keyword would be dropped unseen."""
_COMPARED = (("spec",), ("metadata", "labels"), ("metadata", "annotations"))


@dataclass(frozen=True)
class FileApplied:
    """The goal of `apply`. It takes one write. Only the apiserver can say if that changes anything."""

    file: Crd

    def plan(self, state: State, now: float) -> ApplyCrd:
        if state.is_being_deleted:
            raise CrdbridgeError(f"{state.name} is being deleted. Apply it once it has gone")
        body = replacement(self.file, state.crd)
        body["spec"]["conversion"] = conversion_after(self.file, state.crd)
        return ApplyCrd("write the CRD", Proposal(state.crd, Crd(body)), body)


@dataclass(frozen=True)
class Applied:
    findings: list[Finding]
    outcome: Literal["created", "configured", "unchanged"]


def expect_applicable(file: Crd) -> None:
    if file.raw.get("apiVersion") not in (V1, V1BETA1):
        raise InputError(f"{file.name}: a CRD is {V1} or {V1BETA1}, not {show(file.raw.get('apiVersion'))}")
    if not dig(file.raw, "metadata", "name"):
        raise InputError(f"{file.name}: metadata.name is missing")
    if not isinstance(dig(file.raw, "metadata", "labels") or {}, dict):
        raise InputError(f"{file.name}: metadata.labels is not a map")


def apply(cluster: Cluster, file: Crd, allow: list[str], *, dry_run: bool) -> Applied:
    """If there are errors, nothing was written."""
    if file.legacy and not serves_v1beta1(cluster):
        raise CrdbridgeError(
            f"{file.name} is {V1BETA1}, which this cluster no longer serves. Changing only its apiVersion "
            "would prune fields: run `crdbridge modernize` on the file, and apply the result"
        )
    applied = on_conflict(cluster.clock, lambda: _take_turn(cluster, file, allow, dry_run))
    if not dry_run and not errors(applied.findings):
        wait_established(cluster, file.name, file.raw["apiVersion"])
    return applied


def _take_turn(cluster: Cluster, file: Crd, allow: list[str], dry_run: bool) -> Applied:
    live, goal = find_crd(cluster, file.name, file.raw["apiVersion"]), FileApplied(file)
    state, now = State(file.name, live), cluster.clock.monotonic()
    findings = waive(_notes(live, file), allow, file, live) if live else []
    action = goal.plan(state, now)
    try:
        result = action.write(cluster, dryRun="All", **_STRICT)
    except (Unauthorized, Forbidden, Conflict):
        raise
    except ApiError as error:
        findings.append(Finding.of(Id.CRD_REFUSED, file.name, f"the apiserver refuses it: {error}"))
        result = action.body
    is_unchanged = live and all(same(dig(result, *place), dig(live.raw, *place)) for place in _COMPARED)

    def write(*_: object) -> list[Finding]:
        if not dry_run and not is_unchanged and not errors(findings):
            action.write(cluster, **_STRICT)
        return []

    findings += take_turn(state, goal, now, Evidence(cluster, allow, shows_values=True), write).findings
    return Applied(findings, "unchanged" if is_unchanged else "configured" if live else "created")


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
