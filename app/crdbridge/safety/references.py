"""What else in a cluster names a version of a CRD, and would break once that version is withdrawn.

Any object can in its ownerReferences. To read more of a kind, add it to KINDS, and to the chart's role.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from crdbridge.catalogue import Id, Severity
from crdbridge.cluster.api_errors import ClusterError
from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding, first_few
from crdbridge.safety.proposal import Proposal
from crdbridge.state.hooks import installation_of
from crdbridge_converters.crd import Crd, in_version_order
from crdbridge_converters.schema.paths import render, walk
from crdbridge_converters.values import Object, Place, dig, encode, name_of

_ADMISSION = "admissionregistration.k8s.io"
KINDS = {
    f"validatingadmissionpolicies.{_ADMISSION}": Id.POLICY_REFERENCE,
    f"validatingadmissionpolicybindings.{_ADMISSION}": Id.POLICY_REFERENCE,
    f"mutatingadmissionpolicies.{_ADMISSION}": Id.POLICY_REFERENCE,
    f"mutatingadmissionpolicybindings.{_ADMISSION}": Id.POLICY_REFERENCE,
    f"validatingwebhookconfigurations.{_ADMISSION}": Id.POLICY_REFERENCE,
    f"mutatingwebhookconfigurations.{_ADMISSION}": Id.POLICY_REFERENCE,
    "horizontalpodautoscalers.autoscaling": Id.AUTOSCALER_REFERENCE,
    "verticalpodautoscalers.autoscaling.k8s.io": Id.AUTOSCALER_REFERENCE,
    "scaledobjects.keda.sh": Id.AUTOSCALER_REFERENCE,
}
METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
_SECONDS = 20
_WHOLE_OBJECT = frozenset({"metadata", "spec", "fieldPath"})
_READ_IN_CEL = re.compile(r"(?<![\w.'\"])(object|oldObject|params)\b((?:\.\??\w+\b(?!\s*\())*)")
_ByResource = dict[tuple[str, str], tuple[int, str]]
"""By a resource and its path: how many objects, and the name of the first."""


def references_in(obj: Object, crd: Crd) -> Iterator[tuple[Place, str]]:
    """Each place that names the kind by `apiVersion` and `kind`, with the version there."""
    for place, value in walk(obj):
        # What has a body, or a path into one, is written for its version and is no mere reference.
        if place and (version := crd.version_of(value)) and _WHOLE_OBJECT.isdisjoint(value):
            yield place, version


class References:
    """One reading of every kind that we may list. `seconds` bounds it."""

    def __init__(self, cluster: Cluster, seconds: float = float("inf")) -> None:
        self._cluster, self._timeout = cluster, min(seconds or _SECONDS, _SECONDS)
        self._whole: list[tuple[str, Object]] = []
        self._unread: list[str] = []
        self.dependents: dict[tuple[str, str], _ByResource] = defaultdict(dict)
        """By an owner's apiVersion and kind."""
        deadline = cluster.clock.monotonic() + seconds
        for resource, path in sorted(self._collections().items(), key=lambda each: each[0] not in KINDS):
            if cluster.clock.monotonic() > deadline or not self._read(resource, path):
                self._unread.append(resource)

    def _collections(self) -> dict[str, str]:
        """The path of each kind that can be listed, by its name."""
        roots, found = {"/api/v1": ""}, dict[str, str]()
        for group in self._cluster.request("GET", "/apis", timeout=self._timeout)["groups"]:
            for each in (group["preferredVersion"], *group["versions"]):
                roots.setdefault(f"/apis/{each['groupVersion']}", f".{group['name']}")
        for root, suffix in roots.items():
            try:
                for each in self._cluster.request("GET", root, timeout=self._timeout, retries=0)["resources"]:
                    if "list" in each["verbs"] and each["name"] not in ("events", "componentstatuses"):
                        found.setdefault(each["name"] + suffix, f"{root}/{each['name']}")
            except ClusterError:
                self._unread.append(root)
        return found

    def _read(self, resource: str, path: str) -> bool:
        options: Object = {} if resource in KINDS else {"accept": METADATA_ONLY}
        try:
            for obj in self._cluster.items(path, timeout=self._timeout, retries=2, **options):
                if resource in KINDS and not installation_of(obj):  # Our own hook follows the CRD.
                    self._whole.append((resource, obj))
                for owner in dig(obj, "metadata", "ownerReferences") or ():
                    by_kind = self.dependents[owner["apiVersion"], owner["kind"]]
                    count, first = by_kind.get((resource, path), (0, name_of(obj)))
                    by_kind[resource, path] = count + 1, first
        except ClusterError:
            return False
        return True

    def of_withdrawn(self, proposal: Proposal) -> Iterator[Finding]:
        for version in proposal.withdrawn:
            yield from self.naming(proposal, version)
        if policies := [each for each in self._unread if _ADMISSION in each]:
            message = f"it is not known whether any of these names a version that goes: {first_few(policies)}"
            fix = "get permission to list them, or look yourself and then --allow policies-unknown"
            severity: Severity = "error" if proposal.removed else "warning"
            yield proposal.finding(Id.POLICIES_UNKNOWN, message, severity, fix=fix)
        if others := [each for each in self._unread if each not in policies]:
            message = f"it is not known whether objects of these name it: {first_few(others)}"
            yield proposal.finding(Id.OWNER_REFERENCE_UNKNOWN, message, version=proposal.withdrawn[0])

    def of_unserved(self, crd: Crd) -> Iterator[Finding]:
        """What names a version that is unserved or gone already."""
        named = {name.rpartition("/")[2] for name, kind in self.dependents if kind == crd.kind}
        for _, obj in self._whole:
            named.update(version for _, version in (*references_in(obj, crd), *_rules_in(obj, crd, own=True)))
        for version in in_version_order(named - {*crd.served, "*"}):
            yield from self.naming(Proposal(crd, crd), version)
        if self._unread and set(crd.versions) - set(crd.served):
            message = f"it is not known whether these name an unserved version: {first_few(self._unread)}"
            fix = "ask one who may list them"
            yield Finding.of(Id.OWNER_REFERENCE_UNKNOWN, crd.name, message, "info", fix=fix)

    def naming(self, proposal: Proposal, version: str) -> Iterator[Finding]:
        crd = proposal.new
        if not crd.served:
            return
        successor = crd.storage if crd.storage in crd.served else in_version_order(crd.served)[-1]
        dependents = self.dependents.get((f"{crd.group}/{version}", crd.kind), {})
        for (resource, _), (count, first) in dependents.items():
            harm = f"will no longer be garbage collected (objects: {count})"
            fix = f"have their controller write {successor} there"
            if version in proposal.live.versions:
                fix += f", or run: crdbridge retire {crd.name} {version} --rewrite-owner-references"
            message = f"{resource} name {version} in ownerReferences, and {harm}"
            yield proposal.finding(Id.OWNER_REFERENCE, message, version=version, object=first, fix=fix)
        for resource, obj in self._whole:
            yield from _Referrer(proposal, version, successor, resource, obj).findings()


def _rules_in(obj: Object, crd: Crd, own: bool = False) -> Iterator[tuple[Place, str]]:
    """The admission rules for the kind, with each version that they list. `own` wants its group named."""
    groups = {crd.group} if own else {crd.group, "*"}
    for place, rule in walk(obj):
        if isinstance(rule, dict) and isinstance(rule.get("apiVersions"), list):
            resources = {each.partition("/")[0] for each in rule.get("resources") or ()}
            if groups & set(rule.get("apiGroups") or ()) and {crd.plural, "*"} & resources:
                yield from ((place, version) for version in rule["apiVersions"])


@dataclass(frozen=True)
class _Referrer:
    """An object that may name `version`, and should name `successor` instead."""

    proposal: Proposal
    version: str
    successor: str
    resource: str
    obj: Object

    def findings(self) -> Iterator[Finding]:
        crd, id = self.proposal.new, KINDS[self.resource]
        edits: dict[Place, Any] = {}
        variables: set[str] = set()
        for place, version in references_in(self.obj, crd):
            if version == self.version and "ownerReferences" not in place:
                edits[(*place, "apiVersion")] = f"{crd.group}/{self.successor}"
                variables.add("params")
        # Admission converts a request to a version that is only unserved, unless it must match exactly.
        is_broken = bool(edits) or self.version not in crd.versions
        for place in self._rules_left_with_no_version():
            rule, is_exact = dig(self.obj, *place), dig(self.obj, *place[:-2], "matchPolicy") == "Exact"
            named = {*rule["apiGroups"], *(each.partition("/")[0] for each in rule["resources"])}
            is_shared = is_exact or named != {crd.group, crd.plural}
            kept = [each for each in rule["apiVersions"] if is_shared or each != self.version]
            edits[(*place, "apiVersions")] = [*kept, self.successor]
            variables |= {"object", "oldObject"}
            is_broken |= is_exact
        if not edits:
            return
        harm = "would stop applying as it does" if id == Id.POLICY_REFERENCE else "would lose its target"
        message = f"this {self.resource.partition('.')[0]} object names {self.version}, and {harm}"
        severity: Severity | None = None if is_broken else "warning"
        place_of = {"version": self.version, "object": name_of(self.obj), "path": render(next(iter(edits)))}
        yield self.proposal.finding(id, message, severity, fix=self._fix(edits, variables), **place_of)

    def _rules_left_with_no_version(self) -> Iterator[Place]:
        """A rule beside it, for the same requests at a version that stays served, takes its place."""
        crd = self.proposal.new
        rules = list(_rules_in(self.obj, crd))
        requests = {at: (at[:-1], dig(self.obj, *at) | {"apiVersions": None}) for at, _ in rules}
        covered = [requests[at] for at, version in rules if version in (*crd.served, "*")]
        return (at for at, version in rules if version == self.version and requests[at] not in covered)

    def _fix(self, edits: dict[Place, Any], variables: Collection[str]) -> str:
        metadata = self.obj["metadata"]
        target = [self.resource, metadata["name"]]
        target += [f"--namespace={metadata['namespace']}"] if metadata.get("namespace") else []
        keeps_both = any(self.version in each for each in edits.values() if isinstance(each, list))
        for place, text in walk(self.obj):
            if place and str(place[-1]).lower().endswith("expression") and isinstance(text, str):
                translated = self._translated(text, variables)
                if translated is None or (keeps_both and translated != text):
                    advice = f"name {self.successor} there, and rewrite {render(place)} for its fields"
                    return f"{advice}: {shlex.join(['kubectl', 'edit', *target])}"
                edits = edits | ({place: translated} if translated != text else {})
        patch = [
            {"op": "replace", "path": "".join(f"/{step}" for step in place), "value": value}
            for place, value in edits.items()
        ]
        command = shlex.join(["kubectl", "patch", *target, "--type=json", "--patch", encode(patch).decode()])
        return f"once its webhook reads {self.successor}: {command}" if "webhooks" in self.obj else command

    def _translated(self, text: str, variables: Collection[str]) -> str | None:
        """CEL for the successor. None unless each field that it reads stays as it is, or is only renamed."""
        result = text
        for read in reversed(list(_READ_IN_CEL.finditer(text))):
            if read[1] in variables:
                path = tuple(re.findall(r"\w+", read[2]))
                new = self.proposal.unchanged_field(self.version, self.successor, path)
                if new is None or len(new) != len(path):
                    return None
                dots = re.findall(r"\.\??", read[2])
                spelt = "".join(f"{dot}{name}" for dot, name in zip(dots, new, strict=True))
                result = result[: read.start(2)] + spelt + result[read.end(2) :]
        return result
