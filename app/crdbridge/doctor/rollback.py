"""Telling objects that a release broke from those that were written broken, and how to roll it back."""

from contextlib import suppress
from functools import cached_property

from crdbridge.cluster import urls
from crdbridge.doctor.checked_crd import CheckedCrd
from crdbridge.doctor.reader import KindReader, Reader, live_leases
from crdbridge.state.managed_fields import entries_of
from crdbridge.state.replicas import LABEL, READY, replicas_of
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import Object, dig

_HELM_RELEASE = "meta.helm.sh/release-name"
_REVISION = "deployment.kubernetes.io/revision"


class Rollback:
    """What cannot be read here only makes the advice less exact, and must not lose the finding."""

    def __init__(self, checked: CheckedCrd, reader: Reader, namespace: str, name: str) -> None:
        self._checked, self._reader = checked, reader
        self._namespace, self._name = namespace, name

    def may_mend(self, key: str, version: str) -> bool:
        """Was the object last written before the running release started? It can be read at `version`."""
        with suppress(CrdbridgeError):
            if self._started and (obj := KindReader(self._reader, self._checked.crd).get(version, key)):
                has_earlier_release = self._deployment_annotations.get(_REVISION) != "1"
                return has_earlier_release and _last_written(obj) < self._started
        return False

    def command(self) -> str:
        shell, namespace = self._checked.shell, f"--namespace={self._namespace}"
        if release := self._deployment_annotations.get(_HELM_RELEASE):
            return shell.helm("rollback", release, namespace)
        return shell("kubectl", "rollout", "undo", f"deployment/{self._name}", namespace)

    @cached_property
    def _started(self) -> str | None:
        """When the first ready replica of the release that started last did so."""
        first: dict[tuple[str, str], str] = {}
        for lease in live_leases(self._reader, self._namespace):
            [replica] = replicas_of([lease]).values()
            if lease["metadata"]["labels"][LABEL] == self._name and replica.state == READY:
                release, created = (
                    (replica.release, replica.fingerprint),
                    lease["metadata"]["creationTimestamp"],
                )
                first[release] = min(created, first.get(release, created))
        return max(first.values(), default=None)

    @cached_property
    def _deployment_annotations(self) -> dict[str, str]:
        path = urls.grouped("apps/v1", "deployments", self._namespace, self._name)
        with suppress(CrdbridgeError):
            return dig(self._reader.get("deployments.apps", path), "metadata", "annotations") or {}
        return {}


def _last_written(obj: Object) -> str:
    """The apiserver writes times in UTC and to the second, so they compare as text."""
    times = [entry["time"] for entry in entries_of(obj) if entry.get("time")]
    return str(max([obj["metadata"]["creationTimestamp"], *times]))
