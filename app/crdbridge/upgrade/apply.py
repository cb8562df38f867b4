"""Installing or upgrading a CRD from its file, once `check` and the apiserver have passed it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from crdbridge.catalogue import Id
from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError
from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding, errors
from crdbridge.upgrade.check.judging import check, unevaluated, waived
from crdbridge.upgrade.check.live import check_stored, could_harm
from crdbridge.upgrade.check.upgrade import Upgrade
from crdbridge.upgrade.established import wait_established
from crdbridge.upgrade.live import serves_v1beta1
from crdbridge.upgrade.records import OWNER
from crdbridge.upgrade.writing import conversion_after, replacement
from crdbridge_converters.crd import V1, V1BETA1, Crd
from crdbridge_converters.errors import CrdbridgeError, InputError
from crdbridge_converters.values import Object, dig, same, show

_ATTEMPTS = 8
_COMPARED = (("spec",), ("metadata", "labels"), ("metadata", "annotations"))


@dataclass(frozen=True)
class Plan:
    file: Crd
    body: Object
    """It names the resourceVersion that was checked, so it cannot replace anything else."""
    findings: list[Finding]
    outcome: Literal["created", "configured", "unchanged"]


def expect_applicable(file: Crd) -> None:
    if file.raw.get("apiVersion") not in (V1, V1BETA1):
        raise InputError(f"{file.name}: a CRD is {V1} or {V1BETA1}, not {show(file.raw.get('apiVersion'))}")
    if not dig(file.raw, "metadata", "name"):
        raise InputError(f"{file.name}: metadata.name is missing")
    if not isinstance(dig(file.raw, "metadata", "labels") or {}, dict):
        raise InputError(f"{file.name}: metadata.labels is not a map")


def plan(cluster: Cluster, file: Crd, allow: list[str]) -> Plan:
    """Writes nothing."""
    if file.legacy and not serves_v1beta1(cluster):
        raise CrdbridgeError(
            f"{file.name} is {V1BETA1}, which this cluster no longer serves. Changing only its apiVersion "
            "would prune fields: run `crdbridge modernize` on the file, and apply the result"
        )
    for _ in range(_ATTEMPTS):
        try:
            return _plan(cluster, file, allow)
        except ApiError as error:
            if error.code != 409:
                raise
    raise _contended(file)


def carry_out(cluster: Cluster, planned: Plan, allow: list[str]) -> Plan:
    """The plan that was written; or one with errors, if the CRD has since changed so that it has them."""
    for _ in range(_ATTEMPTS):
        if errors(planned.findings):
            return planned
        try:
            if planned.outcome != "unchanged":
                _write(cluster, planned.body)
        except ApiError as error:
            if error.code not in (404, 409):
                raise
            planned = plan(cluster, planned.file, allow)
            continue
        wait_established(cluster, planned.file.name, planned.body["apiVersion"])
        return planned
    raise _contended(planned.file)


def _contended(file: Crd) -> CrdbridgeError:
    return CrdbridgeError(
        f"{file.name} was not applied: another writer changed it {_ATTEMPTS} times meanwhile"
    )


def _write(cluster: Cluster, body: Object, **query: str) -> Object:
    # Strict, or a misspelt keyword would be dropped unseen.
    query["fieldValidation"] = "Strict"
    if "resourceVersion" in body["metadata"]:
        return cluster.replace(urls.crds(body["metadata"]["name"], body["apiVersion"]), body, **query)
    return cluster.create(urls.crds(None, body["apiVersion"]), body, **query)


def _plan(cluster: Cluster, file: Crd, allow: list[str]) -> Plan:
    raw = cluster.get(urls.crds(file.name, file.raw["apiVersion"]))
    live = Crd(raw) if raw else None
    if dig(raw, "metadata", "deletionTimestamp"):
        raise CrdbridgeError(f"{file.name} is being deleted. Apply it once it has gone")
    body = replacement(file, live)
    body["spec"]["conversion"] = conversion_after(file, live)
    upgrade = Upgrade(live, Crd(body), live=True)
    found = chain(_notes(upgrade, file), check(upgrade))
    if could_harm(upgrade):
        found = chain(found, unevaluated(upgrade), check_stored(cluster, upgrade))
    findings = list(waived(upgrade, found, allow))
    try:
        result = _write(cluster, body, dryRun="All")
    except ApiError as error:
        if error.code in (401, 403, 409):
            raise
        findings.append(upgrade.finding(Id.CRD_REFUSED, "error", f"the apiserver refuses it: {error}"))
        result = body
    unchanged = all(same(dig(result, *place), dig(raw, *place)) for place in _COMPARED)
    return Plan(file, body, findings, "unchanged" if unchanged else "configured" if live else "created")


def _notes(upgrade: Upgrade, file: Crd) -> Iterator[Finding]:
    live = upgrade.old
    if live and (owner := live.annotations.get(OWNER)):
        message = f"the installation {owner} serves it, and may write its own file's versions over these"
        yield upgrade.finding(Id.CRD_OWNED, "warning", message, fix="release the CRD with the converters")
    if live and live.has_webhook and dig(file.spec, "conversion", "strategy") == "None":
        message = "the file has strategy None, but the live webhook stays"
        yield upgrade.finding(Id.STANZA_KEPT, "warning", message, fix=upgrade.command("detach"))
