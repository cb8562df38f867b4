"""One CRD under examination, and the wording that its findings share."""

import shlex
from dataclasses import dataclass
from typing import Any

from crdbridge.catalogue import Severity
from crdbridge.findings import Finding
from crdbridge.upgrade import records
from crdbridge_converters.crd import Crd
from crdbridge_converters.values import encode

IDS = (
    *("service-missing", "service-port-missing", "no-ready-endpoint"),
    *("ca-bundle-empty", "ca-bundle-invalid", "ca-bundle-expired", "ca-bundle-expiring"),
    *("probe-failed", "unlistable-object", "stranded-objects", "not-probed"),
    *("stale-stored-versions", "stale-managed-fields", "versions-differ", "two-writers"),
    *("manifest-without-stanza", "manifest-has-ca-bundle", "version-not-converted"),
    *("no-replicas", "replica-stalled", "held-back", "forbidden", "not-checked"),
    "preserve-unknown-fields",
)
_MESSAGE_LENGTH = 1500


@dataclass(frozen=True)
class Shell:
    """Writes commands for the cluster that was examined, which need not be the current one."""

    kubeconfig: str | None = None
    context: str | None = None

    def __call__(self, *words: str) -> str:
        chosen = {"--kubeconfig": self.kubeconfig, "--context": self.context}
        return shlex.join([*words, *(f"{flag}={value}" for flag, value in chosen.items() if value)])


@dataclass(frozen=True)
class Case:
    crd: Crd
    shell: Shell

    @property
    def owner(self) -> tuple[str, str] | None:
        """The namespace and name of the crdbridge installation that keeps the stanza."""
        namespace, _, name = self.crd.annotations.get(records.OWNER, "").partition("/")
        return (namespace, name) if namespace and name else None

    @property
    def outage(self) -> Severity:
        """How bad a broken webhook is. A kind with one version is never converted."""
        return "error" if len(self.crd.versions) > 1 else "warning"

    def finding(self, id: str, severity: Severity, message: str, fix: str, **place: str | None) -> Finding:
        return finding(self.crd.name, id, severity, message, fix, **place)

    def crdbridge(self, command: str, *words: str) -> str:
        return self.shell("crdbridge", command, self.crd.name, *words)

    def kubectl(self, verb: str, *words: str) -> str:
        """A command on the CRD itself."""
        return self.shell("kubectl", verb, "crd", self.crd.name, *words)


def finding(crd: str, id: str, severity: Severity, message: str, fix: str, **place: str | None) -> Finding:
    assert id in IDS
    short = message if len(message) <= _MESSAGE_LENGTH else f"{message[:_MESSAGE_LENGTH]}..."
    return Finding(id=id, severity=severity, crd=crd, message=short, fix=fix, **place)


def as_json(value: Any) -> str:
    return encode(value).decode()
