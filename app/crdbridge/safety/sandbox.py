"""Dry runs in a throwaway control plane, where a real apiserver judges the CRD and evaluates CEL."""

from collections.abc import Iterator
from contextlib import contextmanager

from crdbridge.catalogue import Id
from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError
from crdbridge.cluster.client import Cluster
from crdbridge.controlplane.dev_extra import dev_extra
from crdbridge.findings import Finding
from crdbridge.safety.proposal import Proposal
from crdbridge.state.live_crds import serves_v1beta1, wait_established
from crdbridge_converters.crd import KIND, V1, V1BETA1, Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.schema.node import PRESERVE
from crdbridge_converters.values import Object, dig

_LAST_WITH_V1BETA1 = "1.21"
_REFUSALS = (400, 413, 422)
_SKIPPED_RULES = "some validation rules were not checked"


class Sandbox:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._copies: dict[Crd, Crd] = {}

    def install(self, proposal: Proposal) -> Iterator[Finding]:
        """The old CRD too, to tell new faults from old ones. It may be one that no apiserver takes today."""
        new = proposal.new
        api_version = V1BETA1 if new.legacy else V1
        metadata = {"name": new.name, "annotations": new.annotations}
        spec = {key: value for key, value in new.spec.items() if key != "conversion"}
        body = {"apiVersion": api_version, "kind": KIND, "metadata": metadata, "spec": spec}
        try:
            self._cluster.create(urls.crds(None, api_version), body, dryRun="All")
            self._copy(new)
        except ApiError as error:
            yield proposal.finding(Id.CRD_REFUSED, f"the apiserver refuses it: {error}")
            return
        try:
            if proposal.old:
                self._copy(proposal.old)
        except ApiError as error:
            if error.code not in _REFUSALS:
                raise

    def _copy(self, crd: Crd) -> None:
        """In a group of its own, all served, and with no subresource, since a create would skip status."""
        group = f"copy{len(self._copies)}.crdbridge.test"
        versions = [
            {"name": name, "served": True, "storage": name == crd.storage}
            | {"schema": {"openAPIV3Schema": version.schema.raw or {"type": "object", PRESERVE: True}}}
            for name, version in crd.versions.items()
        ]
        spec: Object = {"group": group, "scope": "Cluster", "names": {"kind": crd.kind, "plural": "copies"}}
        body: Object = {"apiVersion": V1, "kind": KIND, "metadata": {"name": f"copies.{group}"}}
        if crd.legacy and serves_v1beta1(self._cluster):
            body["apiVersion"] = V1BETA1
            # v1beta1 refuses a schema that every version repeats.
            if len({str(each["schema"]) for each in versions}) == 1:
                spec["validation"] = [each.pop("schema") for each in versions].pop()
        body["spec"] = spec | {"versions": versions}
        self._cluster.create(urls.crds(None, body["apiVersion"]), body)
        self._copies[crd] = wait_established(self._cluster, f"copies.{group}")

    def dry_run(self, crd: Crd, version: str, obj: Object) -> dict[str, str]:
        """Why the object is refused, by path."""
        if (copy := self._copies.get(crd)) is None:
            return {}
        given = obj.get("metadata") or {}
        names = {key: given[key] for key in ("name", "generateName") if given.get(key)}
        body = obj | {"apiVersion": f"{copy.group}/{version}", "metadata": names or {"name": "unnamed"}}
        try:
            self._cluster.create(urls.objects(copy, version), body, dryRun="All", fieldValidation="Ignore")
        except ApiError as error:
            if error.code not in _REFUSALS:
                raise CrdbridgeError(f"the local control plane failed: {error}") from None
            refused: dict[str, str] = {}
            for cause in dig(error.status, "details", "causes") or [{"message": error.message}]:
                if _SKIPPED_RULES not in cause["message"]:
                    path = cause.get("field", "").removeprefix("<nil>")
                    refused[path] = "; ".join(filter(None, (refused.get(path), cause["message"])))
            return refused
        return {}


@contextmanager
def sandbox(legacy: bool) -> Iterator[Sandbox]:
    with dev_extra():
        from crdbridge.controlplane.plane import LocalPlane

    with LocalPlane(_LAST_WITH_V1BETA1 if legacy else None) as plane:
        yield Sandbox(Cluster(str(plane.kubeconfig)))
